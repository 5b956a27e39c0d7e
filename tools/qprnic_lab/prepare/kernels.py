# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kernels that guests boot: Debian's, and those that the lab builds with checkers."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..messages import LabError, say
from ..paths import CACHE, PACKAGE
from ..steps import JOBS, Step, cached, digest, keep
from . import kconfig, packages, versions
from .root import BACKPORTS, SUITE

SUITES = {"lts": SUITE, "previous": BACKPORTS, "latest": BACKPORTS}
NAMES = (*SUITES, "debug", "kcsan")
# What the driver and the guest's init cannot do without.
NEEDED = """
    X86_64 MODULES PCI_MSI INET IPV6 ETHERNET INFINIBAND INFINIBAND_USER_ACCESS
    INFINIBAND_ADDR_TRANS CONFIGFS_FS DEBUG_FS BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT DEVTMPFS
    TMPFS PROC_FS SYSFS PRINTK UNIX UNIX98_PTYS SERIAL_8250_CONSOLE VIRTIO_PCI VIRTIO_CONSOLE
    VIRTIO_FS OVERLAY_FS
""".split()  # noqa: SIM905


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
        # The vmlinux in Debian's package of headers holds only BTF.
        symbols = CACHE / f"symbols-{digest(self.release)}"
        folder = keep(symbols) if self.name in SUITES else self.headers
        return folder / "vmlinux" if (folder / "vmlinux").exists() else None

    def has(self, option: str) -> bool:
        return kconfig.read(self.headers / ".config").get(option, "n") != "n"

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
    """Fetch the vmlinux of one of Debian's kernels."""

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


def _own_options(*names: str) -> dict[str, str]:
    configs = (kconfig.read(PACKAGE / f"kconfig/{name}.config") for name in names)
    return {option: value for config in configs for option, value in config.items()}


def driver_options() -> dict[str, str]:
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
    required: dict[str, str] | None = None,
) -> None:
    """Make tinyconfig plus `wanted`, and check `required`: by default, all that is to be on."""
    config = objects / ".config"
    step.run("make", "-C", tree, f"O={objects}", *variables, "tinyconfig")
    (objects / "lab.config").write_text("".join(f"{k}={v}\n" for k, v in wanted.items()))
    merge = tree / "scripts/kconfig/merge_config.sh"
    step.run("sh", merge, "-m", config.name, "lab.config", cwd=objects)
    step.run("make", "-C", tree, f"O={objects}", *variables, "olddefconfig")
    switched_on = {name: value for name, value in wanted.items() if value != "n"}
    kconfig.check(tree, config, switched_on if required is None else required)


def check_needed(config: Path, advice: str) -> None:
    options = kconfig.read(config)
    names = (f"CONFIG_{name}" for name in NEEDED)
    if missing := [name for name in names if options.get(name, "n") == "n"]:
        raise LabError(f"the kernel lacks {' '.join(missing)}; {advice}")


def _built(name: str, more: dict[str, str]) -> Kernel:
    tree = source()
    wanted = _own_options("driver", "guest", "debug", name) | more
    # Only modules built later are instrumented, so every race that it reports is the driver's.
    variables = ["CFLAGS_KCSAN="] if name == "kcsan" else []

    def build(step: Step, folder: Path) -> None:
        # The user may switch a checker off, and with it the lab's options for that checker.
        configure(step, tree, folder, wanted, required=more or None)
        check_needed(folder / ".config", "is one off in --kconfig?")
        step.run("make", "-C", folder, JOBS, *variables, "bzImage", "modules")
        step.run(
            "make", "-C", folder, f"INSTALL_MOD_PATH={folder / 'installed'}", "modules_install"
        )

    title = f"building the {name} kernel (once; about 30 CPU-minutes)"
    folder = cached(f"kernel-{name}", [tree.name, sorted(wanted.items())], title, build)
    if more:
        _check_changes(tree, folder / ".config", wanted, more)
    modules = next(folder.glob("installed/lib/modules/*"))
    own_name = folder.name.removeprefix("kernel-") if more else name
    return Kernel(own_name, folder / "arch/x86/boot/bzImage", folder, modules)


def _check_changes(tree: Path, config: Path, wanted: dict[str, str], more: dict[str, str]) -> None:
    """Check --kconfig at every use, so that the user knows if it has switched a checker off."""
    kconfig.check(tree, config, more)
    actual = kconfig.read(config)
    if lost := [name for name, value in wanted.items() if value != "n" and name not in actual]:
        say(f"note: --kconfig has also switched off {' '.join(lost)}")


def get(name: str, more_options: dict[str, str] | None = None) -> Kernel:
    """One of NAMES, fetched or built now if this is its first use."""
    return _packaged(name) if name in SUITES else _built(name, more_options or {})
