# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The private headers that a provider needs, from the source of any release of rdma-core."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from ..messages import LabError
from ..paths import CACHE
from ..steps import Step, cached, digest
from . import mirror, packages
from .root import BACKPORTS, SUITE

RELEASES_VARIABLE = "QPRNIC_RDMA_CORE_RELEASES"

_RELEASES = "https://github.com/linux-rdma/rdma-core/releases/download"
_SUITES = (SUITE, "bookworm", "testing", "unstable", BACKPORTS)
_HEADER_SOURCES = ("CMakeLists.txt", "buildlib/config.h.in", "[clku]*/**/*.h", "*/*.map.in")
_SYMBOLS = "libibverbs.map"


def contents(folder: Path, *patterns: str) -> str:
    """A digest of the names and the contents of some files."""
    files = sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return digest(*((file.relative_to(folder), file.read_bytes()) for file in files))


def series(release: str) -> int:
    """56 for 56.1. The point releases of a series keep its ABI, so one provider serves them all."""
    return int(release.partition(".")[0])


def headers(version: str, source: Path | None) -> Path:
    """An include folder for this series: from `source`, else from Debian, else from upstream."""
    if source:
        _check_version(source, version, "the source folder")

    def generate(step: Step, folder: Path) -> None:
        download = folder / "download"
        download.mkdir()
        generate_headers(step, source or _fetch(step, download, version), folder)
        shutil.rmtree(download)
        _failure_log(version).unlink(missing_ok=True)

    packages.install(packages.COMPILERS)
    inputs = [series(version), _SYMBOLS, source and contents(source, *_HEADER_SOURCES)]
    title = f"generating the provider headers of rdma-core {version}"
    return cached("provider-headers", inputs, title, generate) / "include"


def symbol_versions(include: Path) -> dict[str, str]:
    """The default version of each symbol of the libibverbs that these headers are for."""
    script = re.sub(r"/\*.*?\*/", "", include.with_name(_SYMBOLS).read_text(), flags=re.DOTALL)
    # A symbol that has several versions is listed under each, and the newest comes last.
    return {
        symbol: version
        for version, body in re.findall(r"([\w.]+)\s*\{(.*?)\}", script, re.DOTALL)
        for symbol in re.findall(r"(\w+);", body)
    }


def was_unavailable(version: str) -> bool:
    """Whether the last attempt to fetch this release's source failed."""
    return _failure_log(version).exists()


def _failure_log(version: str) -> Path:
    return CACHE / "logs" / f"no-source-of-rdma-core-{version}.log"


def generate_headers(step: Step, tree: Path, folder: Path) -> None:
    """Make `folder`/include from a source tree, which stays as it is."""
    objects = folder / "objects"
    options = ("-GNinja", "-DNO_MAN_PAGES=1", "-DNO_PYVERBS=1", "-DCMAKE_INSTALL_PREFIX=/usr")
    step.run("cmake", *options, "-S", tree.absolute(), "-B", objects)
    step.run("ninja", "-C", objects, "kern-abi")
    # cmake fills this folder with links into the source; the copy stands alone.
    shutil.copytree(objects / "include", folder / "include")
    shutil.copy(objects / "libibverbs" / _SYMBOLS, folder)
    shutil.rmtree(objects)


def release_in(tree: Path, what: str = "the folder of --rdma-core") -> str:
    top = tree / "CMakeLists.txt"
    text = top.read_text(errors="replace") if top.is_file() else ""
    found = re.search(r'^set\(PACKAGE_VERSION "(\d+\.[^"]+)"\)', text, re.MULTILINE)
    if not found or not (tree / "libibverbs/driver.h").is_file():
        raise LabError(f"{what} is not the top of rdma-core's source")
    return found[1]


def _check_version(tree: Path, version: str, what: str) -> None:
    if series(found := release_in(tree, what)) != series(version):
        raise LabError(f"{what} holds rdma-core {found}, and not {version}")


def _fetch(step: Step, folder: Path, version: str) -> Path:
    for suite in _SUITES:
        # A mirror need not carry every suite, nor every file that it lists. The log says so.
        with suppress(LabError):
            if tarball := _from_debian(step, folder / suite, suite, version):
                break
    else:
        tarball = _from_upstream(step, folder, version)
    tree = folder / "source"
    tree.mkdir()
    step.run("tar", "-xf", tarball, "-C", tree, "--no-same-owner", "--strip-components=1")
    _check_version(tree, version, tarball.name)
    return tree


def _from_debian(step: Step, state: Path, suite: str, version: str) -> Path | None:
    options = mirror.apt_options_for(step, state, "deb-src", suite)
    offered = subprocess.check_output(
        ["apt-cache", *options, "madison", "rdma-core"], text=True, timeout=600
    )
    if not (found := re.search(rf"\| *({series(version)}\.\d+-\S+) \|", offered)):
        return None
    wanted = f"rdma-core={found[1]}"
    step.run("apt-get", *options, "source", "--download-only", "--tar-only", wanted, cwd=state)
    return next(state.glob("*.orig.tar.?z"))


def _from_upstream(step: Step, folder: Path, version: str) -> Path:
    releases = os.environ.get(RELEASES_VARIABLE, "").strip().rstrip("/") or _RELEASES
    tarball = folder / f"rdma-core-{version}.tar.gz"
    address = f"{releases}/v{version}/{tarball.name}"
    try:
        # By apt, which knows the proxy and the certificates.
        step.run("/usr/lib/apt/apt-helper", "download-file", address, tarball)
    except LabError as error:
        log = _failure_log(version)
        shutil.copy(step.log, log)
        cause = str(error).partition("\n")[0].partition(" failed: ")[2]
        raise LabError(
            f"neither the Debian mirror nor {address} gave the source of rdma-core {version} "
            f"({cause}); see {log}"
        ) from None
    return tarball
