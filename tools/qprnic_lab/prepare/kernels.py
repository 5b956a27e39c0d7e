# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kernels that guests boot, and the one that the driver is only compiled against."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..paths import PACKAGE
from ..report import LabError
from ..steps import JOBS, Step, cached
from . import packages, versions
from .root import BACKPORTS, SUITE

SUITES = {"lts": SUITE, "latest": BACKPORTS}
_DRIVER_CONFIG = PACKAGE / "kconfig" / "driver.config"
_GUEST_CONFIG = PACKAGE / "kconfig" / "guest.config"
_DEBUG_CONFIG = PACKAGE / "kconfig" / "debug.config"
_KCSAN_CONFIG = PACKAGE / "kconfig" / "kcsan.config"
_EVERY_GUEST = (_DRIVER_CONFIG, _GUEST_CONFIG)


@dataclass(frozen=True)
class Kernel:
    name: str
    image: Path
    headers: Path  # the folder for "make -C"
    modules: Path  # .../lib/modules/RELEASE

    @property
    def release(self) -> str:
        return self.modules.name


def packaged_image(release: str) -> Path:
    return Path(f"/boot/vmlinuz-{release}")


def choose_release(current: str, offered: set[str], series: str) -> str:
    """The suite's current release, unless it has left the tested series and that is still there."""
    if versions.is_of(current, series):
        return current
    images = (re.fullmatch(r"linux-image-(\d[^-]*-amd64)", package) for package in offered)
    whole = [image[1] for image in images if image and f"linux-headers-{image[1]}" in offered]
    tested = [release for release in whole if versions.is_of(release, series)]
    return max(tested, key=versions.numbers, default=current)


def _packaged(name: str) -> Kernel:
    suite = SUITES[name]
    packages.install(packages.COMPILERS)

    # The choice is kept, so that a new Debian upload does not change the kernel between two runs.
    def choose(step: Step, folder: Path) -> None:
        offered = packages.offered(step, "linux-")
        headers = packages.first_dependency(f"linux-headers-amd64/{suite}", "linux-headers-")
        current = headers.removeprefix("linux-headers-")
        series = versions.TESTED[f"Linux {name}"]
        (folder / "release").write_text(choose_release(current, offered, series))

    choice = cached(f"kernel-{name}", [suite], f"looking up the {name} kernel", choose)
    release = (choice / "release").read_text()
    # tiny-initramfs satisfies the image's dependency without bringing in udev and systemd.
    names = f"linux-image-{release}/{suite} linux-headers-{release}/{suite} tiny-initramfs"
    try:
        packages.install(packages.Group(f"Linux {release}", names))
    except LabError:
        # By the next attempt, the mirror may have dropped this release.
        shutil.rmtree(choice, ignore_errors=True)
        raise
    modules = Path("/usr/lib/modules") / release
    return Kernel(name, packaged_image(release), modules / "build", modules)


def unpack_source(step: Step, folder: Path, suite: str, version: str, *members: str) -> None:
    """Put a kernel's source into `folder`: all of it, or what the patterns match.

    It is of this version's series or, once the mirror has dropped that, of the suite's own.
    """
    package = "linux-source-{}.{}".format(*versions.numbers(version))
    if package not in packages.offered(step, package):
        package = packages.first_dependency(f"linux-source/{suite}", "linux-source-")
    packages.download(step, folder, "download", f"{package}/{suite}")
    archive = next(folder.glob("*.deb"))
    step.run("dpkg-deb", "--extract", archive, folder / "package")
    tarball = next(folder.glob("package/usr/src/linux-source-*.tar.xz"))
    options = ("--no-same-owner", "--strip-components=1", "--wildcards")
    step.run("tar", "-xf", tarball, "-C", folder, *options, *members)
    archive.unlink()
    shutil.rmtree(folder / "package")


def source() -> Path:
    """The unpacked, unconfigured source of the latest kernel."""

    def unpack(step: Step, folder: Path) -> None:
        unpack_source(step, folder, BACKPORTS, versions.TESTED["Linux latest"])

    packages.install(packages.COMPILERS, packages.KERNEL_BUILD)
    return cached("linux-source", [BACKPORTS], "fetching the latest kernel's source", unpack)


def _options(config: str) -> dict[str, str]:
    return dict(re.findall(r"^(CONFIG_\w+)=(.*)$", config, re.MULTILINE))


def least_options() -> dict[str, str]:
    """What the driver needs on top of tinyconfig."""
    return _options(_DRIVER_CONFIG.read_text())


def configure(
    step: Step, tree: Path, objects: Path, wanted: dict[str, str], *variables: str
) -> None:
    config = objects / ".config"
    step.run("make", "-C", tree, f"O={objects}", *variables, "tinyconfig")
    with config.open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in wanted.items())
    step.run("make", "-C", tree, f"O={objects}", *variables, "olddefconfig")
    # Kconfig silently drops what it cannot honour, and a checker that is off finds nothing.
    actual = _options(config.read_text())
    lost = [name for name, value in wanted.items() if value != "n" and actual.get(name) != value]
    if lost:
        raise LabError(f"{tree} refused {' '.join(lost)}; update {_DEBUG_CONFIG.parent}")


def _built(name: str, configs: list[Path], *variables: str) -> Kernel:
    tree = source()
    wanted = _options("".join(config.read_text() for config in (*_EVERY_GUEST, *configs)))

    def build(step: Step, folder: Path) -> None:
        configure(step, tree, folder, wanted)
        step.run("make", "-C", folder, JOBS, *variables, "bzImage", "modules")
        step.run(
            "make", "-C", folder, f"INSTALL_MOD_PATH={folder / 'installed'}", "modules_install"
        )

    title = f"building the {name} kernel (once; about 30 CPU-minutes)"
    folder = cached(f"kernel-{name}", [tree.name, sorted(wanted.items())], title, build)
    modules = next(folder.glob("installed/lib/modules/*"))
    return Kernel(name, folder / "arch/x86/boot/bzImage", folder, modules)


def headers_without_debugfs() -> Path:
    """A kernel prepared for compiling modules, though not for linking them, with no debugfs."""
    tree = source()
    wanted = least_options()

    def prepare(step: Step, folder: Path) -> None:
        configure(step, tree, folder, wanted)
        step.run("make", "-C", folder, JOBS, "modules_prepare")

    title = "configuring a kernel without debugfs"
    return cached("kernel-minimal", [tree.name, sorted(wanted.items())], title, prepare)


_PROVIDERS: dict[str, Callable[[], Kernel]] = {
    "lts": lambda: _packaged("lts"),
    "latest": lambda: _packaged("latest"),
    "debug": lambda: _built("debug", [_DEBUG_CONFIG]),
    # Only modules built later are instrumented, so every race that it reports is the driver's.
    "kcsan": lambda: _built("kcsan", [_DEBUG_CONFIG, _KCSAN_CONFIG], "CFLAGS_KCSAN="),
}
NAMES = tuple(_PROVIDERS)


def get(name: str) -> Kernel:
    """The named kernel, fetched or built now if this is its first use."""
    return _PROVIDERS[name]()
