# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Puts each card into its node, and keeps it there when its driver registers it anew."""

import os
import select
import shutil
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..messages import LabError
from . import system
from .devices import Device

_NETLINK_KOBJECT_UEVENT, _KERNEL_GROUP = 15, 1
# From the top of a root.
_FILES, _CLASS = Path("dev/infiniband"), Path("sys/class/infiniband")
# Where node-init keeps it.
_MACHINES_SYSFS = Path("/run/qprnic/sys")
_SHARED_MODE = Path("/sys/module/ib_core/parameters/netns_mode")
# rdma takes a namespace only by a name, so the namespace gets one that nobody else sees.
_MOVING = """
    mount -n -t tmpfs tmpfs /run
    mkdir /run/netns
    ln -s "$1" /run/netns/node
    rdma dev set "$0" netns node
"""


class Placement:
    def __init__(self, devices: Mapping[int, Sequence[Device]]) -> None:
        """`devices` has each node's cards, by the id of a process in its namespaces."""
        self._devices = devices

    @contextmanager
    def kept(self) -> Iterator[None]:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_KOBJECT_UEVENT) as events:
            events.bind((0, _KERNEL_GROUP))
            for pid in self._devices:
                self._place(pid)
            stop, stopping = socket.socketpair()
            watcher = threading.Thread(target=self._watch, args=(events, stop), daemon=True)
            watcher.start()
            try:
                yield
            finally:
                stopping.close()
                watcher.join(system.SECONDS)
                stop.close()

    def _watch(self, events: socket.socket, stop: socket.socket) -> None:
        while stop not in select.select([events, stop], [], [])[0]:
            event = None
            # If events were lost, any card may have changed.
            with suppress(OSError):
                event = events.recv(8192)
            for pid, own in self._devices.items():
                if event is None or any(f"/{each.pci}/".encode() in event for each in own):
                    # A card that is still changing sends another event, and a node may have ended.
                    with suppress(OSError, LabError):
                        self._place(pid)

    def _place(self, pid: int) -> None:
        own, root = self._devices[pid], Path(f"/proc/{pid}/root")
        # The id of a node that has ended may by now be that of a process with the machine's /dev.
        if (root / _FILES).samefile("/" / _FILES):
            return
        is_shared = _SHARED_MODE.read_text().strip() == "Y"
        if is_shared:
            _mirror_class(root / _CLASS, own)
        _mirror_files(root / _FILES, {"rdma_cm", *(name for each in own for name in each.files())})
        for index, device in enumerate(own):
            if netdev := device.netdev:
                system.run("ip", "link", "set", netdev, "netns", str(pid), "name", f"eth{index}")
            if not is_shared and (dev := device.dev):
                system.run("unshare", "--mount", "sh", "-ec", _MOVING, dev, f"/proc/{pid}/ns/net")


def _mirror_files(folder: Path, names: set[str]) -> None:
    """libibverbs lists only the devices whose files it finds."""
    for file in folder.iterdir():
        if file.name not in names:
            file.unlink()
    for name in names:
        if not (folder / name).exists():
            original = ("/" / _FILES / name).stat()
            os.mknod(folder / name, original.st_mode, original.st_rdev)
            (folder / name).chmod(original.st_mode)


def _mirror_class(folder: Path, own: Sequence[Device]) -> None:
    """Linux shows a shared device in every namespace, but its counters only in the first."""
    originals = [each.resolve() for device in own for each in device.folder.glob("infiniband/*")]
    for mirror in folder.iterdir():
        if mirror.name not in (each.name for each in originals):
            shutil.rmtree(mirror)
    for original in originals:
        mirror = folder / original.name
        mirror.mkdir(exist_ok=True)
        mirror.chmod(0o755)
        for entry in original.iterdir():
            target = _MACHINES_SYSFS / entry.relative_to("/sys") if entry.name == "ports" else entry
            with suppress(FileExistsError):
                (mirror / entry.name).symlink_to(target)
