# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""QEMU's command line for one guest."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..cards import Card
from ..config import Config
from ..disks import Image
from ..in_guest import frames
from ..paths import visible

PROGRAM = "qemu-system-x86_64"
# Each page has its own place in the file, so restoring neither reads nor allocates the empty ones.
SAVED_FORMAT = "mapped-ram"

# No wide vectors, which are slow to emulate; RDRAND, so that nothing waits for entropy.
_EMULATED_CPU = "Nehalem,+rdrand"
# QEMU gives a card up for good once an access has taken this long. Its default is 5 s.
_ADAPTER_TIMEOUT_MS = 3600 * 1000
_AGENT_SLOT, _FIRST_CARD_SLOT, _LAST_SLOT = 0x01, 0x04, 0x1E
_KERNEL_OPTIONS = (
    "console=ttyS0",
    "loglevel=5",
    "printk.devkmsg=on",
    # The agent must read each record before a burst of others replaces it.
    "log_buf_len=4M",
    "panic=-1",
    "oops=panic",
    "mitigations=off",
    "cryptomgr.notests",
    # Else emulation can run stale translations of a page that the adapter or virtiofsd wrote.
    "init_on_alloc=1",
    # On a busy host, the kernel's checks of its timers fail for no fault of the timers.
    "no_timer_check",
    "tsc=reliable",
)


def boots_on_one_cpu(config: Config, kvm: bool) -> bool:
    """Linux patches most of its code as it boots, which parallel emulation can get wrong."""
    return not kvm and config.emulation == "parallel" and config.cpus > 1


def find_disconnection(output: str) -> str | None:
    """The line in which QEMU has given up its connection to an adapter."""
    found = re.search(r"vfio_user.*(timed out|to socket|closed).*|unexpected reply", output)
    return f"QEMU said: {found[0]}" if found else None


@dataclass(frozen=True)
class Connections:
    """What the host has made ready for one QEMU. The numbers are descriptors."""

    console: Path
    agent: int
    exports: Mapping[str, Path]  # virtiofsd's sockets, by their tags
    disks: Sequence[Sequence[Image]] = ()  # each with its backing files
    gdb: int | None = None
    monitor: int | None = None  # for QMP


@dataclass(frozen=True)
class Machine:
    name: str
    config: Config
    kvm: bool
    image: Path
    card_sockets: Sequence[Path]
    virtio_cards: Sequence[Card]
    # It starts from one of these two.
    initramfs: Path | None = None
    saved_state: Path | None = None

    def hardware(self) -> list[str]:
        """The options that must be the same when a guest is saved and when it is restored."""
        config = self.config
        threads = "multi" if config.emulation == "parallel" else "single"
        accelerator, cpu = ("kvm", "host") if self.kvm else (f"tcg,thread={threads}", _EMULATED_CPU)
        options = [*_KERNEL_OPTIONS, *(["nokaslr"] if config.gdb else [])]
        options += ["maxcpus=1"] if boots_on_one_cpu(config, self.kvm) else []
        return [
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"),
            *("-machine", "q35,memory-backend=ram,sata=off,smbus=off,i8042=off"),
            *("-accel", accelerator, "-cpu", config.cpu_model or cpu, "-smp", str(config.cpus)),
            *("-m", f"{config.memory}M", "-kernel", str(self.image)),
            *("-append", " ".join([*options, config.append]).strip()),
            *("-device", f"virtio-serial-pci,max_ports=2,addr={_AGENT_SLOT}.0,multifunction=on"),
            *("-device", f"virtserialport,chardev=agent,name={frames.PORT_NAME}"),
        ]

    def command(self, connections: Connections) -> list[str]:
        config = self.config
        # The adapter and virtiofsd reach guest memory by mapping it. A guest that is to be saved
        # has neither, and saving shared memory would make the host allocate all of it.
        memory = "memfd,share=on" if connections.exports else "ram"
        words = [
            *(PROGRAM, "-name", self.name, *self.hardware()),
            *("-object", f"memory-backend-{memory},id=ram,size={config.memory}M"),
            *("-serial", f"file:{connections.console}"),
            *("-chardev", f"socket,id=agent,fd={connections.agent}"),
        ]
        if self.saved_state:
            words += ["-global", f"migration.{SAVED_FORMAT}=on"]
            words += ["-incoming", f"file:{self.saved_state}"]
        else:
            words += ["-initrd", str(self.initramfs)]
        # The folders share the top slots, so that a card keeps its address however many there are.
        for index, (tag, path) in enumerate(connections.exports.items()):
            place = f"addr={_LAST_SLOT - index // 8:x}.{index % 8},multifunction=on"
            words += ["-chardev", f"socket,id={tag},path={path}"]
            words += ["-device", f"vhost-user-fs-pci,chardev={tag},tag={tag},{place}"]
        for slot, path in enumerate(self.card_sockets, _FIRST_CARD_SLOT):
            card = {
                "driver": "vfio-user-pci",
                "socket": {"type": "unix", "path": str(path)},
                "addr": f"{slot:x}",
                "x-msg-timeout": _ADAPTER_TIMEOUT_MS,
            }
            words += ["-device", json.dumps(card)]
        for nic in self.virtio_cards:
            tap = f"tap,id={nic.tap},ifname={nic.tap},script=no,downscript=no"
            virtio = f"virtio-net-pci,netdev={nic.tap},mac={nic.mac},rx_queue_size=1024,romfile="
            words += ["-netdev", tap, "-device", virtio]
        # The disks share the agent's slot. Left to itself, QEMU would give them the cards' slots.
        for number, images in enumerate(connections.disks, 1):
            # With a snapshot, each guest's writes are its own and the file stays as it is.
            words += ["-drive", f"if=none,id=disk{number},snapshot=on,{_drive_options(images)}"]
            words += ["-device", f"virtio-blk-pci,drive=disk{number},addr={_AGENT_SLOT}.{number}"]
        if connections.gdb is not None:
            words += ["-chardev", f"socket,id=gdb,fd={connections.gdb},server=on,wait=off"]
            words += ["-gdb", "chardev:gdb"]
        if connections.monitor is not None:
            words += ["-chardev", f"socket,id=qmp,fd={connections.monitor}", "-qmp", "chardev:qmp"]
        # Last, so that the user's devices take the slots that are left, and later options win.
        return words + [word for text in config.qemu_options for word in shlex.split(text)]


def _drive_options(images: Sequence[Image]) -> str:
    """Each backing file is named, since it is not where the image above it expects it."""
    options = []
    for depth, image in enumerate(images):
        prefix, file = "backing." * depth, str(visible(image.path)).replace(",", ",,")
        options += [f"{prefix}driver={image.format}", f"{prefix}file.filename={file}"]
    return ",".join(options)
