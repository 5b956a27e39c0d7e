# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--dry-run: the command line of each guest's QEMU, which is not started."""

import shlex
from pathlib import Path

from .. import artifacts
from ..config import Config
from ..disks import Image, chain
from ..messages import printable
from ..paths import BUILD
from ..vm import accelerator, adapter, qemu

# These stand for what exists only while a lab runs.
_RUNTIME, _LOGS = Path("/run/LAB"), BUILD / "logs/LAB"
_AGENT_DESCRIPTOR, _GDB_DESCRIPTOR = 3, 4


def _command(number: int, config: Config, made: artifacts.Artifacts) -> list[str]:
    name, cards = f"guest{number}", config.cards_of(number)
    virtio = [card for card in cards if card.is_peer]
    kernel = made.kernel_for(cards)
    machine = qemu.Machine(
        name=name,
        config=config,
        kvm=accelerator.choose(config.accel, made.kernel.image).is_kvm,
        image=kernel.image,
        initramfs=_RUNTIME / f"initramfs-{name}.cpio",
        card_sockets=[adapter.socket_path(_RUNTIME, card) for card in cards if not card.is_peer],
        virtio_cards=virtio,
    )
    tags = [export.tag for export in made.layout(_LOGS).exports(kernel)]
    blank = [Image(_RUNTIME / "blank", "raw")]
    connections = qemu.Connections(
        console=_LOGS / f"{name}.console",
        agent=_AGENT_DESCRIPTOR,
        exports={tag: _RUNTIME / f"{name}-{tag}" for tag in tags},
        disks=[chain(disk) if isinstance(disk, Path) else blank for disk in config.disks],
        gdb=_GDB_DESCRIPTOR if config.gdb else None,
    )
    return machine.command(connections)


def main(config: Config) -> int:
    numbers = range(1, config.guests + 1)
    made = artifacts.gather(
        config, [card for number in numbers for card in config.cards_of(number)]
    )
    for number in numbers:
        print(printable(shlex.join(_command(number, config, made))))
    return 0
