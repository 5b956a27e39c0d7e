# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A Debian 13 with systemd and udev that knows nothing of the checkout or of the lab's root."""

from dataclasses import dataclass
from pathlib import Path

from harness.programs import assert_clean
from qprnic_dev import dependencies
from qprnic_lab import build_root
from qprnic_lab.build_root import Step, cached

# DKMS and the libraries of qprnicd are left out, since the packages must depend on them.
_CONTENTS = "tiny-initramfs systemd udev kmod rdma-core ibverbs-utils rdmacm-utils iproute2"


@dataclass(frozen=True)
class CleanRoot:
    folder: Path

    def entering(self, *visible: Path) -> list[str]:
        """The start of a command that runs in this root, and sees only these folders of ours."""
        variables = ("--setenv", "PATH", build_root.SEARCH_PATH, "--setenv", "LANG", "C.UTF-8")
        return [*build_root.entering(self.folder, *visible), "--clearenv", *variables]

    def apt_get(self, step: Step, *arguments: str, visible: tuple[Path, ...] = ()) -> None:
        step.run(*self.entering(*visible), *build_root.AS_ROOT, "apt-get", "--yes", *arguments)

    def install(self, debs: list[Path]) -> None:
        step = Step("install", "installing the packages in a clean root")
        self.apt_get(step, "update")
        self.apt_get(step, "install", *map(str, debs), visible=tuple(debs))

    def copy(self, folder: Path) -> "CleanRoot":
        assert_clean("cp", "--archive", "--reflink=auto", self.folder, folder)
        return CleanRoot(folder)


def pristine() -> CleanRoot:
    """The root stays in the cache, so change only a copy of it."""
    # DKMS must build for the kernel that the lab boots.
    release = build_root.kernel("lts").release
    contents = f"linux-image-{release} linux-headers-{release} {_CONTENTS}"

    def make(step: Step, folder: Path) -> None:
        new = CleanRoot(folder / "root")
        new.folder.mkdir()
        certificates = f'--aptopt=Acquire::https::CAInfo "{build_root.HOST_CERTIFICATES}"'
        # The build root has one user only, which rules out mmdebstrap's other modes.
        build_root.bootstrap(step, new.folder, "--mode=fakechroot", certificates)
        new.apt_get(step, "update")
        new.apt_get(step, "install", *contents.split())
        new.apt_get(step, "clean")

    build_root.install(dependencies.PACKAGE_CHECKS, dependencies.BOOTSTRAP)
    title = f"making a clean Debian root with the cache's Linux {release}"
    return CleanRoot(cached("clean-root", [build_root.SUITE, contents], title, make) / "root")
