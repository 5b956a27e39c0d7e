# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kernels that guests boot, and the one that the driver is only compiled against."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..paths import CACHE, PACKAGE
from ..report import LabError
from ..steps import JOBS, Step, cached, digest
from . import packages, versions
from .root import BACKPORTS, SUITE

SUITES = {"lts": SUITE, "latest": BACKPORTS}
NAMES = (*SUITES, "debug", "kcsan")


@dataclass(frozen=True)
class Kernel:
    name: str
    image: Path
    headers: Path  # the folder for "make -C"
    modules: Path  # .../lib/modules/RELEASE

    @property
    def release(self) -> str:
        return self.modules.name

    @property
    def vmlinux(self) -> Path | None:
        """The image with its symbols. Debian's are there once they have been fetched."""
        # The one among Debian's headers holds only BTF.
        folder = CACHE / f"symbols-{digest(self.release)}" if self.name in SUITES else self.headers
        return folder / "vmlinux" if (folder / "vmlinux").exists() else None

    def has(self, option: str) -> bool:
        return read_options(self.headers / ".config").get(option, "n") != "n"

    def require(self, option: str, purpose: str) -> None:
        if not self.has(option):
            raise LabError(f"{purpose} needs {option}, which this kernel lacks; see --kconfig")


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


def fetch_symbols(kernel: Kernel) -> None:
    """For one of Debian's kernels."""

    def fetch(step: Step, folder: Path) -> None:
        packages.download(step, folder, "download", f"linux-image-{kernel.release}-dbg")
        archive, member = (
            next(folder.glob("*.deb")),
            f"./usr/lib/debug/boot/vmlinux-{kernel.release}",
        )
        script = 'dpkg-deb --fsys-tarfile "$0" | tar -xO --occurrence "$1" >part && mv part vmlinux'
        step.run("sh", "-c", script, archive, member, cwd=folder)
        archive.unlink()

    if kernel.name not in SUITES:
        raise LabError(f"--gdb needs vmlinux, which {kernel.headers} lacks")
    cached("symbols", [kernel.release], f"fetching the symbols of Linux {kernel.release}", fetch)


def read_options(config: Path) -> dict[str, str]:
    return dict(re.findall(r"^(CONFIG_\w+)=(.*)$", config.read_text(), re.MULTILINE))


def read_users_options(config: Path) -> dict[str, str]:
    """Strictly, since Kconfig would pass over a line that it cannot read."""
    options = {}
    text = config.read_text(encoding="utf-8-sig", errors="replace")
    for number, typed in enumerate(text.splitlines(), 1):
        line = re.sub(r"^# *(CONFIG_\w+) is not set$", r"\1=n", typed.strip())
        found = re.fullmatch(r'(?i:CONFIG_)?(\w+) *= *("(?:[^"\\]|\\.)*"|[\w-]+)(?:\s+#.*)?', line)
        if found:
            name = found[1] if not found[1].islower() else found[1].upper()
            options[f"CONFIG_{name}"] = found[2].lower() if found[2] in "YMN" else found[2]
        elif line and not line.startswith("#"):
            raise LabError(f"{config}, line {number}: expected CONFIG_NAME=VALUE, not {line!r}")
    return options


def _own_options(*names: str) -> dict[str, str]:
    configs = (read_options(PACKAGE / f"kconfig/{name}.config") for name in names)
    return {option: value for config in configs for option, value in config.items()}


def least_options() -> dict[str, str]:
    """What the driver needs on top of tinyconfig."""
    return _own_options("driver")


def options_for_a_tree() -> dict[str, str]:
    return _own_options("driver", "guest")


def configure(
    step: Step,
    tree: Path,
    objects: Path,
    wanted: dict[str, str],
    *variables: str,
    insist_on: Iterable[str] | None = None,
) -> None:
    """Every option must take effect, or those in `insist_on`."""
    config = objects / ".config"
    step.run("make", "-C", tree, f"O={objects}", *variables, "tinyconfig")
    with config.open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in wanted.items())
    step.run("make", "-C", tree, f"O={objects}", *variables, "olddefconfig")
    # Kconfig silently drops what it cannot honour, and a checker that is off finds nothing.
    actual = read_options(config)
    names = wanted if insist_on is None else insist_on
    lost = [name for name in names if wanted[name] not in ("n", actual.get(name))]
    if lost:
        settings = " ".join(f"{name}={wanted[name]}" for name in lost)
        raise LabError(f"{tree} refused {settings}: it has no such option, or that needs another")


def _built(name: str, more: dict[str, str]) -> Kernel:
    tree = source()
    wanted = _own_options("driver", "guest", "debug", name) | more
    # Only modules built later are instrumented, so every race that it reports is the driver's.
    variables = ["CFLAGS_KCSAN="] if name == "kcsan" else []

    def build(step: Step, folder: Path) -> None:
        configure(step, tree, folder, wanted)
        step.run("make", "-C", folder, JOBS, *variables, "bzImage", "modules")
        step.run(
            "make", "-C", folder, f"INSTALL_MOD_PATH={folder / 'installed'}", "modules_install"
        )

    title = f"building the {name} kernel (once; about 30 CPU-minutes)"
    folder = cached(f"kernel-{name}", [tree.name, sorted(wanted.items())], title, build)
    modules = next(folder.glob("installed/lib/modules/*"))
    own_name = folder.name.removeprefix("kernel-") if more else name
    return Kernel(own_name, folder / "arch/x86/boot/bzImage", folder, modules)


def headers_without_debugfs() -> Path:
    """A kernel prepared for compiling modules, though not for linking them, with no debugfs."""
    tree = source()
    wanted = least_options()

    def prepare(step: Step, folder: Path) -> None:
        configure(step, tree, folder, wanted)
        step.run("make", "-C", folder, JOBS, "modules_prepare")

    title = "configuring a kernel without debugfs"
    return cached("kernel-minimal", [tree.name, sorted(wanted.items())], title, prepare)


def get(name: str, more_options: dict[str, str] | None = None) -> Kernel:
    """One of NAMES, fetched or built now if this is its first use."""
    return _packaged(name) if name in SUITES else _built(name, more_options or {})
