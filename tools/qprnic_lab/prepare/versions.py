# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The versions that were tested, and those that Debian gave to this cache."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..messages import LabError
from ..paths import CACHE, ROOT

# A version counts as tested if it begins with these numbers. Documentation/install.md repeats them.
TESTED = {
    "QEMU": "11.1",
    "libvfio-user of QEMU": "11.1",
    "rdma-core": "56",
    "Linux lts": "6.12",
    "Linux previous": "7.2",
    "Linux latest": "7.3",
    "Linux source": "7.3",
}
TESTED_ON = "2026-12-26"
# The first QEMU that has the device vfio-user-pci.
_OLDEST_QEMU = "10.1"


def numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def is_of(version: str, series: str) -> bool:
    return numbers(version)[: len(numbers(series))] == numbers(series)


def installed() -> dict[str, str]:
    """The upstream version of each package that is wholly installed in the build root."""
    # Not by dpkg-query: exec and doctor call this on the host, which need not have dpkg.
    status = ROOT / "var/lib/dpkg/status"
    stanza = r"^Package: (\S+)\nStatus: \w+ ok installed\n(?:.+\n)*?Version: (?:\d+:)?([^-\n]+)"
    text = status.read_text(errors="replace") if status.exists() else ""
    return dict(re.findall(stanza, text, re.MULTILINE))


def of_linux(source: Path) -> str:
    top = (source / "Makefile").read_text(errors="replace")
    return ".".join(re.findall(r"^[A-Z]+ = (\d+)$", top, re.MULTILINE)[:3])


def _complete(name: str) -> Iterable[Path]:
    return (mark.parent for mark in CACHE.glob(f"{name}-*/.complete"))


def in_cache() -> dict[str, str]:
    """The version in the cache of each component of TESTED that has been fetched."""
    packages = installed()
    found = {"QEMU": packages.get("qemu-system-x86"), "rdma-core": packages.get("libibverbs1")}
    for folder in _complete("libvfio-user"):
        for tarball in folder.glob("source/qemu_*.orig.*"):
            found["libvfio-user of QEMU"] = tarball.name.removeprefix("qemu_").split(".orig")[0]
    for name in ("lts", "previous", "latest"):
        for folder in _complete(f"kernel-{name}"):
            found[f"Linux {name}"] = (folder / "release").read_text()
    for folder in _complete("linux-source"):
        found["Linux source"] = of_linux(folder)
    return {name: version for name in TESTED if (version := found.get(name))}


def untested() -> str:
    """A clause that names each version in the cache that was not tested; else nothing."""
    return ", ".join(
        f"{name} {version} (tested: {TESTED[name]})"
        for name, version in in_cache().items()
        if not is_of(version, TESTED[name])
    )


def check_qemu() -> None:
    if numbers(version := installed()["qemu-system-x86"]) < numbers(_OLDEST_QEMU):
        raise LabError(
            f"the mirror gave QEMU {version}, and the card needs {_OLDEST_QEMU} or later"
        )
