# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Saved guests, which spare a lab the boot of an emulated kernel.

A guest is saved while it waits in its initramfs. It has no card, disk or folder of the host's yet,
so it depends only on its kernel, its initramfs and its QEMU, and holds nothing of a user's. The
QEMU that restores it has those devices, and the guest finds them by scanning its PCI bus again.
"""

import dataclasses
import json
import os
import shutil
import socket
from contextlib import closing
from pathlib import Path
from typing import Any

from .. import storage
from ..config import Config
from ..messages import LabError, say
from ..paths import CACHE
from ..prepare import kernels
from ..steps import Step, cached, digest, identity, remove_unless_kept, use_record
from . import accelerator, qemu
from .console import find_warning
from .initramfs import Initramfs
from .instance import Instance

_MOST_KEPT = 8
_SPARE_MIB = 1024
_SAVING_SECONDS = 120


def suits(config: Config, kvm: bool) -> bool:
    """KVM boots quickly anyway, and a user who changes or debugs the boot needs a real one.

    Other kernels than Debian's may have ib_cm built in, whose ids must differ from guest to guest.
    """
    is_changed = config.append or config.qemu_options or config.gdb
    return not kvm and not is_changed and config.kernel in kernels.SUITES


def get(machine: qemu.Machine, initramfs: Initramfs, logs: Path, seconds: float) -> Path | None:
    """The saved state for this machine, which is booted now if need be. None if that fails."""
    bare = dataclasses.replace(machine, card_sockets=(), virtio_cards=())
    # An emulated guest has calibrated its clock against this host's cycle counter.
    name = f"guest-{digest(accelerator.boot_of_host())}"
    files = [machine.image, Path(shutil.which(qemu.PROGRAM) or qemu.PROGRAM)]
    inputs = [bare.hardware(), initramfs.digest(), *map(identity, files)]

    def make(_step: Step, folder: Path) -> None:
        _make_room(name)
        storage.require(CACHE, _SPARE_MIB)
        booting = dataclasses.replace(bare, initramfs=initramfs.for_saving())
        with closing(Instance(bare.name, logs, folder)) as instance:
            _save(booting, instance, folder / "state", seconds)

    try:
        return cached(name, inputs, "booting a guest, to save it for later labs", make) / "state"
    except LabError as error:
        say(f"note: each guest boots by itself, since none could be saved: {error}")
        return None


def discard(state: Path) -> None:
    """Have the next lab save its guest again."""
    state.with_name(".complete").unlink(missing_ok=True)


def _make_room(name: str) -> None:
    folders = [each for each in CACHE.glob("guest-*-*") if use_record(each).exists()]
    usable = [each for each in folders if each.name.startswith(name)]
    usable.sort(key=lambda each: use_record(each).stat().st_mtime)
    for folder in set(folders) - set(usable[-_MOST_KEPT:]):
        remove_unless_kept(folder)


def _save(machine: qemu.Machine, instance: Instance, state: Path, seconds: float) -> None:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            channel = instance.start(machine.command, monitor=theirs)
        channel.greet()
        if not channel.await_boot(seconds):
            raise LabError(instance.why_it_stopped() if channel.closed else "it did not boot")
        if warning := find_warning(instance.console.text()):
            raise LabError(f"its kernel logged {warning.splitlines()[0]}")
        try:
            _migrate(ours, state)
            with state.open("rb") as file:
                os.fsync(file.fileno())
        except BaseException as error:
            state.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise LabError(f"QEMU did not save it: {error}") from None
            raise


def _migrate(monitor: socket.socket, state: Path) -> None:
    wanted = [{"capability": name, "state": True} for name in ("events", qemu.SAVED_FORMAT)]
    requests: dict[str, dict[str, Any]] = {
        "qmp_capabilities": {},
        "migrate-set-capabilities": {"capabilities": wanted},
        "migrate-set-parameters": {"max-bandwidth": 1 << 40},
        "migrate": {"uri": f"file:{state}"},
    }
    monitor.settimeout(_SAVING_SECONDS)
    for command, arguments in requests.items():
        monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
    with monitor.makefile("rb") as lines:
        for message in map(json.loads, lines):
            status = message.get("data", {}).get("status")
            if status == "completed":
                return
            if "error" in message or status == "failed":
                raise OSError(message.get("error", {}).get("desc", "the migration failed"))
    raise OSError("it ended")
