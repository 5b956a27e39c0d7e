# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A Debian 13 with systemd and udev that knows nothing of the checkout or of the lab's root."""

from dataclasses import dataclass
from pathlib import Path

from harness.programs import assert_clean
from qprnic_dev import dependencies
from qprnic_lab.prepare import layers, packages, root
from qprnic_lab.steps import Step, cached

# Not DKMS, nor the libraries of qprnicd: the packages under test must ask for those.
_CONTENTS = (
    "linux-image-amd64 linux-headers-amd64 tiny-initramfs systemd udev kmod rdma-core "
    "ibverbs-utils rdmacm-utils iproute2 ethtool"
)


@dataclass(frozen=True)
class CleanRoot:
    folder: Path

    def entering(self, *visible: Path) -> list[str]:
        """The start of a command that runs in it, and sees only these folders of ours."""
        return [
            *layers.entering(self.folder, *visible),
            *("--clearenv", "--setenv", "PATH", root.SEARCH_PATH, "--setenv", "LANG", "C.UTF-8"),
        ]

    def apt_get(self, step: Step, *arguments: str, visible: tuple[Path, ...] = ()) -> None:
        step.run(*self.entering(*visible), *packages.AS_ROOT, "apt-get", "--yes", *arguments)

    def install(self, debs: list[Path]) -> None:
        step = Step("install", "installing the packages in a clean root")
        self.apt_get(step, "update")
        self.apt_get(step, "install", *map(str, debs), visible=tuple(debs))

    def copy(self, folder: Path) -> "CleanRoot":
        assert_clean("cp", "--archive", "--reflink=auto", self.folder, folder)
        return CleanRoot(folder)


def pristine() -> CleanRoot:
    """It stays in the cache, so change only a copy."""

    def make(step: Step, folder: Path) -> None:
        new = CleanRoot(folder / "root")
        new.folder.mkdir()
        certificates = f'--aptopt=Acquire::https::CAInfo "{root.HOST_CERTIFICATES}"'
        # The build root has one user only, which rules out mmdebstrap's other modes.
        root.bootstrap(step, new.folder, "--mode=fakechroot", certificates)
        new.apt_get(step, "update")
        new.apt_get(step, "install", *_CONTENTS.split())
        new.apt_get(step, "clean")

    packages.install(dependencies.PACKAGE_CHECKS, dependencies.BOOTSTRAP)
    title = "making a clean Debian root"
    return CleanRoot(cached("clean-root", [root.SUITE, _CONTENTS], title, make) / "root")
