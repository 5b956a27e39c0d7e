# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the tests, the linters and the packaging need beyond what the lab itself does."""

from qprnic_lab import build_root
from qprnic_lab.build_root import Group, install

from . import builds, linters

APPLICATIONS = Group(
    "the programs of the manual's recipes",
    "nvme-cli nfs-kernel-server libfabric-bin openmpi-bin python3-mpi4py ucx-utils "
    "prometheus-node-exporter open-iscsi",
)
ARM64 = Group("the compiler for arm64", "gcc-aarch64-linux-gnu")
PACKAGING = Group("Debian's packaging tools", "build-essential debhelper dh-dkms python3-docutils")
PYTHON_PACKAGING = Group(
    "Python's packaging tools", "dh-python python3-build python3-hatchling python3-installer"
)
PACKAGE_CHECKS = Group("the checker of packages", "lintian")
BOOTSTRAP = Group("the tools that make a Debian root", "mmdebstrap fakechroot")
WIRE = Group("the tools that inspect and disturb a wire", "tshark nftables")
DEBUGGERS = Group("the debuggers", "gdb valgrind")
BROWSER = Group("a browser", "chromium")
OPENPGP = Group("an OpenPGP tool", "sq")
PROMTOOL = Group("the checker of metrics and alert rules", "promtool")
SPARSE = Group("sparse", "sparse")
TESTING = Group(
    "pytest and the linters",
    "python3-pytest python3-pytest-timeout python3-pytest-xdist mypy clang clang-format "
    "clang-tidy libclang-rt-dev shellcheck bubblewrap git perl python3-pyte "
    "python3-pycparser cpp python3-docutils python3-markdown-it",
)


def for_pytest() -> None:
    """Enough to start pytest. The tests then set up what they need themselves."""
    install(TESTING)


def for_linting() -> None:
    install(TESTING, SPARSE)
    linters.RUFF.program()
    linters.SPARSE.program()
    build_root.kernel("lts")
    build_root.kernel("latest")
    builds.headers_without_debugfs()
    build_root.vfio_user()
    build_root.rdma_core_headers()


def for_testing() -> None:
    build_root.prepare_for_guests()
    for_linting()
    install(APPLICATIONS, WIRE, BOOTSTRAP, OPENPGP, build_root.ARCHIVES, PROMTOOL)
    build_root.siw(build_root.kernel("lts"))
    build_root.kernel("debug")
