# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Incremental builds of the product into build/. Each returns the path of what it has built."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import storage
from .messages import LabError, error_line, progress
from .paths import BUILD, CHECKOUT, on_host
from .prepare import libraries, root
from .prepare.kernels import NAMES, Kernel
from .steps import JOBS, digest, identity, locked

BUILD_SECONDS = 900
BUILD_MIB = 32
KUNIT_OPTION = "CONFIG_INFINIBAND_QPRNIC_KUNIT_TEST=m"
# Programs that are built into this folder are on every guest's PATH.
GUEST_PROGRAMS = BUILD / "guest"

_DRIVER_SOURCES = ("Kbuild", "*.c", "*.h", "include/**/*", "tests/kunit/**/*")
_CHANGELOG = CHECKOUT / "debian/changelog"  # Kbuild reads the release from it
_SLOT_SOURCES = ("slot/Kbuild", "slot/*.[ch]", "include/**/*slot*.h")


def _matching(patterns: tuple[str, ...]) -> list[Path]:
    return sorted(path for pattern in patterns for path in CHECKOUT.glob(pattern) if path.is_file())


def driver_sources() -> list[Path]:
    return _matching(_DRIVER_SOURCES)


def slot_sources() -> list[Path]:
    return _matching(_SLOT_SOURCES)


def link_driver_sources(folder: Path) -> None:
    link_sources(driver_sources(), folder)


def link_sources(sources: list[Path], folder: Path) -> None:
    """Mirror `sources` in `folder` by links: Linux 6.12 writes objects beside their sources."""
    wanted = {folder / source.relative_to(CHECKOUT): source for source in sources}
    for link in list(folder.rglob("*")):
        if link.is_symlink() and link.readlink() != wanted.get(link):
            link.unlink()
    for link, source in wanted.items():
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)


def kbuild_arguments(headers: Path, folder: Path) -> list[str]:
    """The arguments with which make builds the driver that is linked into `folder`."""
    return [
        *("-C", str(headers), f"M={folder}", "W=1"),
        # For source lines in a stack trace, even if the kernel itself has none.
        "KCFLAGS=-g",
        # Type information for BPF would need pahole, and nothing here reads it.
        "CONFIG_DEBUG_INFO_BTF_MODULES=",
    ]


def driver(kernel: Kernel) -> Path:
    """qprnic.ko. For a kernel with KUnit, tests/kunit/qprnic_kunit.ko is built beneath it."""
    folder = BUILD / "driver" / kernel.name
    options = [KUNIT_OPTION] if kernel.name.startswith(("debug", "kcsan")) else []
    return _module("the driver", kernel, driver_sources(), folder, folder / "qprnic.ko", *options)


def without_symbols(module: Path) -> Path:
    """A copy for guests to load. They would read 20 MB of debugging information, and drop it."""
    stripped = module.with_name(f"{module.stem}-stripped.ko")
    with locked(BUILD / "lock", "building"):
        if not stripped.exists() or stripped.stat().st_mtime_ns != module.stat().st_mtime_ns:
            # By a rename, since another lab's guest may be reading it.
            new = stripped.with_suffix(".new")
            _build(stripped.name, "objcopy", "--strip-debug", str(module), str(new))
            shutil.copystat(module, new)
            new.replace(stripped)
    return stripped


def slot(kernel: Kernel) -> Path:
    """qprnic_slot.ko, the software PCI slot."""
    folder = BUILD / "slot" / kernel.name
    return _module("the slot", kernel, slot_sources(), folder, folder / "slot/qprnic_slot.ko")


def _module(
    what: str, kernel: Kernel, sources: list[Path], folder: Path, module: Path, *options: str
) -> Path:
    """Kbuild takes over a second to find that it has nothing to do, so it is not always asked."""
    arguments = [*kbuild_arguments(kernel.headers, module.parent), *options, "modules"]
    record = folder / "built-from"
    with _building(f"{what} for Linux {kernel.release}", folder):
        inputs = digest(arguments, _changes([*sources, _CHANGELOG]), identity(kernel.image))
        # Only the headers of the lab's own kernels cannot change while their image stays.
        may_skip = kernel.name in NAMES and module.exists() and record.exists()
        if not may_skip or record.read_text() != digest(inputs, _changes([module])):
            link_sources(sources, folder)
            _make(what, *arguments)
            record.write_text(digest(inputs, _changes([module])))
    return module


def _changes(files: list[Path]) -> list[tuple[Path, int]]:
    """Unlike the time of modification, this one cannot be set back."""
    return [(file, file.stat().st_ctime_ns) for file in files]


def adapter(name: str = "adapter", *variables: str) -> Path:
    """qprnicd, with qprnicctl beside it. A build with other make variables needs its own name."""
    return (
        make("adapter", BUILD / name, f"VFIO_USER={libraries.vfio_user()}", *variables) / "qprnicd"
    )


def perftest_hooks() -> Path:
    """The library with which the lab keeps perftest's two ends in order."""
    return make("tools/qprnic_lab/perftest", BUILD / "perftest") / "perftest-hooks.so"


def watcher() -> Path:
    """The program with which a sweep follows a command's processes."""
    return make("tools/qprnic_lab/watch", BUILD / "watch") / "qprnic-watch"


def agent() -> Path:
    """The program that runs a node's commands, with qprnic-wake beside it."""
    return make("tools/qprnic_lab/agent", BUILD / "agent") / "qprnic-agent"


def ssh() -> Path:
    return make("tools/qprnic_lab/ssh", BUILD / "ssh") / "ssh"


def provider() -> Path:
    """The provider's shared object, whose name carries libibverbs' private ABI number."""
    folder = make("provider", BUILD / "provider", f"RDMA_CORE={libraries.rdma_core_headers()}")
    return max(folder.glob("libqprnic-rdmav*.so"), key=lambda library: library.stat().st_mtime)


def make(source: str, output: Path, *variables: str) -> Path:
    """Run the Makefile in a folder of the checkout with O=`output`, and return `output`."""
    with _building(f"{source}/", output):
        _make(f"{source}/", "-C", str(CHECKOUT / source), f"O={output}", *variables)
    return output


@contextmanager
def _building(what: str, output: Path) -> Iterator[None]:
    storage.require(BUILD, BUILD_MIB)
    with locked(BUILD / "lock", "building"):
        # Only a first build takes long enough to be worth a line.
        if not output.exists():
            progress.step(f"building {what}")
            output.mkdir(parents=True)
        yield


def _make(what: str, *arguments: str) -> None:
    # make names a FIFO after its PID, which two labs' build roots can share, but not their /run.
    temporary = ["TMPDIR=/run"] if root.inside() else []
    _build(what, "env", *temporary, "make", "--silent", JOBS, *arguments)


def _build(what: str, *command: str) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=BUILD_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise LabError(f"building {what} took over {BUILD_SECONDS} s") from None
    if done.returncode != 0:
        raise LabError(f"building {what} failed: {error_line(done.stdout)}\n{done.stdout.rstrip()}")
    sys.stderr.write(on_host(done.stdout))
