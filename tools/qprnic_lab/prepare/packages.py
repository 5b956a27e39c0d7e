# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Debian packages in the build root, in groups, so that each job installs only what it needs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..messages import LabError
from ..paths import CACHE, ROOT
from ..processes import query
from ..steps import Step, digest, locked
from . import versions
from .root import BACKPORTS, require_inside

# Inside the root, so that the stamps go when the root does.
_STAMPS = ROOT / "var/lib/qprnic"
_UPDATE = ("apt-get", "update", "--error-on=any")
# Only one user exists in the root, so dpkg's changes of ownership must be pretended.
AS_ROOT = (
    "env",
    "DEBIAN_FRONTEND=noninteractive",
    "INITRD=No",
    "FAKEROOTDONTTRYCHOWN=1",
    "fakeroot",
)
# With these, NAME/SUITE brings only the backports that it needs. --target-release would bring newer
# libraries too, with which later packages of the stable suite conflict.
_FEWEST_BACKPORTS = ("--solver=3.0", "--no-strict-pinning")


@dataclass(frozen=True)
class Group:
    purpose: str
    names: str
    post_install: tuple[str, ...] = ()  # a command to run once they are installed

    @property
    def stamp(self) -> Path:
        return _STAMPS / digest(self.names, *self.post_install)

    def is_installed(self) -> bool:
        """Also true if other groups have brought all its packages, which spares a download."""
        return self.stamp.exists() or (
            not self.post_install and versions.installed().keys() >= set(self.names.split())
        )


COMPILERS = Group(
    "the compilers",
    "gcc make libc6-dev perl pkgconf meson cmake ninja-build patch xz-utils kmod libjson-c-dev "
    "libcmocka-dev libibverbs-dev librdmacm-dev libnl-3-dev libnl-route-3-dev libisal-dev "
    "libmicrohttpd-dev libncurses-dev libsmartcols-dev libcap-dev libseccomp-dev bubblewrap",
)
EMULATOR = Group("QEMU", f"qemu-system-x86/{BACKPORTS}")
GUEST = Group(
    "the guests' programs",
    "virtiofsd busybox-static ibverbs-utils ibverbs-providers rdmacm-utils perftest "
    "python3-pyverbs iproute2 ethtool iputils-ping socat procps pciutils elfutils "
    "openssh-client rsync libjs-chart.js",
    # Debian compresses rdma-core's tests, as it does all documentation.
    ("gunzip", "--recursive", "--force", "/usr/share/doc/rdma-core/tests"),
)
KERNEL_BUILD = Group("the kernel's build tools", "bc bison flex libelf-dev libssl-dev lz4 perl")
# The umoci of the stable suite cannot read layers that are compressed with zstd.
ARCHIVES = Group(
    "the tools that unpack images",
    f"bzip2 lz4 xz-utils zstd libarchive-tools skopeo umoci/{BACKPORTS}",
)


def install(*groups: Group) -> None:
    require_inside()
    for group in groups:
        if group.is_installed():
            continue
        title = f"installing {group.purpose} in the build root"
        with apt_lock():
            if group.is_installed():
                continue
            if not ROOT.samefile("/"):
                raise LabError(f"under exec --package, the lab cannot install {group.purpose}")
            step = Step("packages", title)
            apt_install(step, group.names.split())
            if group.post_install:
                step.run(*group.post_install)
            _STAMPS.mkdir(exist_ok=True)
            group.stamp.touch()


def apt_install(step: Step, names: Sequence[str], entering: Sequence[str] = ()) -> None:
    """Install into the build root, or into the root that the command `entering` enters."""
    step.run(*entering, *_UPDATE)
    # Finishes whatever an interrupted installation left half done.
    step.run(*entering, *AS_ROOT, "dpkg", "--configure", "--pending", "--force-depends")
    step.run(*entering, *AS_ROOT, "apt-get", "install", "--yes", "--fix-broken")
    # The root may hold newer packages than the mirror does, if it was filled from another.
    options = ("--yes", "--allow-downgrades", *_FEWEST_BACKPORTS)
    step.run(*entering, *AS_ROOT, "apt-get", "install", *options, *names)
    step.run(*entering, "apt-get", "clean")


def source_version(package: str) -> str:
    """The version of the source from which an installed package was built."""
    return query("dpkg-query", "--show", "--showformat=${source:Version}", package)


def offered(step: Step, prefix: str) -> set[str]:
    """The packages that the mirror has today, of those whose names begin so."""
    with apt_lock():
        step.run(*_UPDATE)
        return set(query("apt-cache", "pkgnames", prefix).split())


def first_dependency(metapackage: str, prefix: str) -> str:
    """The versioned package for which a metapackage stood at the last update."""
    description = query("apt-cache", "show", metapackage)
    found = re.search(rf"^Depends:.*?({re.escape(prefix)}\d[^\s,]*)", description, re.MULTILINE)
    if not found:
        raise LabError(f"the Debian mirror has no {metapackage}; QPRNIC_MIRROR names another")
    return found[1]


def download(step: Step, folder: Path, *arguments: str) -> None:
    """Run an apt-get command that fetches files into `folder`."""
    with apt_lock():
        step.run(*_UPDATE)
        step.run("apt-get", *arguments, cwd=folder)


@contextmanager
def apt_lock() -> Iterator[None]:
    with locked(CACHE / "locks" / "apt", "installing packages"):
        yield
