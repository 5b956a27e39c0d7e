# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Loading the slot and the driver, and unloading only what was loaded for them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..messages import LabError, say
from . import system
from .checks import STOCK_MODULES

SLOT, DRIVER = "qprnic_slot", "qprnic"

_BOUND = Path("/sys/bus/pci/drivers/qprnic")


def _is_loaded(name: str) -> bool:
    return Path("/sys/module", name, "initstate").exists()


def _name(file: str | Path) -> str:
    return Path(file).name.partition(".")[0].replace("-", "_")


def load(files: Sequence[Path], record: Path) -> None:
    """Each name goes into `record` before its module is loaded."""
    plan = system.run("modprobe", "--show-depends", "--all", *STOCK_MODULES)
    stock = dict.fromkeys(map(_name, re.findall(r"^insmod (\S+)", plan, re.MULTILINE)))
    new_stock = [name for name in stock if not _is_loaded(name)]
    ours = [file for file in files if not _is_loaded(_name(file))]
    with record.open("a") as file:
        file.writelines(f"{name}\n" for name in (*new_stock, *map(_name, ours)))
    if new_stock:
        system.run("modprobe", "--all", *STOCK_MODULES)
    for module in ours:
        try:
            system.run("insmod", module)
        except LabError as error:
            raise LabError(f"{error}; dmesg may say more") from None


def unload(record: Path) -> None:
    """Unload what `record` names, and remove it. Whatever others have come to use stays."""
    if not record.exists():
        return
    names = [name for name in dict.fromkeys(record.read_text().split()) if _is_loaded(name)]
    # The slot goes first, and takes with it the cards that a killed qprnicd has left.
    if SLOT in names and not _has_daemon():
        _remove(SLOT)
    if DRIVER in names and not any(_BOUND.glob("*:*")):
        _remove(DRIVER)
    stock = [name for name in reversed(names) if name not in (SLOT, DRIVER)]
    if stock and not any(Path("/sys/class/infiniband").glob("*")):
        # rmmod goes on after a module that is in use.
        with suppress(LabError):
            system.run("rmmod", *stock)
    if staying := [name for name in names if _is_loaded(name)]:
        say(f"note: these modules stay loaded, since others use them: {' '.join(staying)}")
    record.unlink()


def _has_daemon() -> bool:
    """Whether a qprnicd that is not ours has the slot open."""
    for descriptor in Path("/proc").glob("[0-9]*/fd/*") if _users(SLOT) else ():
        with suppress(OSError):
            if descriptor.readlink() == Path("/dev", SLOT):
                return True
    return False


def _users(name: str) -> int:
    return int(Path("/sys/module", name, "refcnt").read_text())


def _remove(name: str) -> None:
    try:
        system.wait_for(lambda: not _users(name), name, 10)
    except LabError:
        raise LabError(
            f"the module {name} is still in use; end the programs that had the card open, and "
            "then run: sudo qprnic-lab unplug"
        ) from None
    system.run("rmmod", name)
