# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""QEMU's command line for one guest."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..cards import Card
from ..config import Config
from ..in_guest import frames

# No wide vectors, which are slow to emulate; RDRAND, so that nothing waits for entropy.
_EMULATED_CPU = "Nehalem,+rdrand"
# QEMU gives a card up for good once an access has taken this long. Its default is 5 s.
_ADAPTER_TIMEOUT_MS = 3600 * 1000
_KERNEL_OPTIONS = (
    "console=ttyS0",
    "loglevel=5",
    "printk.devkmsg=on",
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


def find_disconnection(output: str) -> str | None:
    """The line in which QEMU has given up its connection to an adapter."""
    found = re.search(r"vfio_user.*(timed out|to socket|closed).*|unexpected reply", output)
    return f"QEMU said: {found[0]}" if found else None


@dataclass(frozen=True)
class Machine:
    name: str
    config: Config
    kvm: bool
    image: Path
    initramfs: Path
    console: Path
    agent_descriptor: int
    export_sockets: Mapping[str, Path]
    card_sockets: Sequence[Path]
    virtio_cards: Sequence[Card]

    def command(self) -> list[str]:
        accelerator, cpu = ("kvm", "host") if self.kvm else ("tcg,thread=multi", _EMULATED_CPU)
        words = [
            *("qemu-system-x86_64", "-name", self.name, "-nodefaults", "-no-user-config"),
            *("-no-reboot", "-display", "none", "-nic", "none"),
            *("-machine", "q35,memory-backend=ram,sata=off,smbus=off,i8042=off"),
            *("-accel", accelerator, "-cpu", cpu, "-smp", str(self.config.cpus)),
            # Shared, because the adapter and virtiofsd reach guest memory by mapping it.
            *("-object", f"memory-backend-memfd,id=ram,share=on,size={self.config.memory}M"),
            *("-kernel", str(self.image), "-initrd", str(self.initramfs)),
            *("-append", " ".join([*_KERNEL_OPTIONS, f"qprnic_lab_name={self.name}"])),
            *("-serial", f"file:{self.console}"),
            *("-chardev", f"socket,id=agent,fd={self.agent_descriptor}"),
            *("-device", "virtio-serial-pci,max_ports=2"),
            *("-device", f"virtserialport,chardev=agent,name={frames.PORT_NAME}"),
        ]
        for tag, path in self.export_sockets.items():
            words += ["-chardev", f"socket,id={tag},path={path}"]
            words += ["-device", f"vhost-user-fs-pci,chardev={tag},tag={tag}"]
        for path in self.card_sockets:
            card = {
                "driver": "vfio-user-pci",
                "socket": {"type": "unix", "path": str(path)},
                "x-msg-timeout": _ADAPTER_TIMEOUT_MS,
            }
            words += ["-device", json.dumps(card)]
        for nic in self.virtio_cards:
            tap = f"tap,id={nic.tap},ifname={nic.tap},script=no,downscript=no"
            virtio = f"virtio-net-pci,netdev={nic.tap},mac={nic.mac},rx_queue_size=1024,romfile="
            words += ["-netdev", tap, "-device", virtio]
        return words
