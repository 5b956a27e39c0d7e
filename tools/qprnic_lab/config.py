# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a lab consists of, checked before anything starts."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from . import cards, shares
from .prepare import kernels
from .report import LabError
from .shares import Share
from .vm import accelerator

MAX_CPUS = 64
MIN_MEMORY_MIB = 256


@dataclass(frozen=True)
class Config:
    guests: int = 1
    cpus: int = 2
    memory: int = 2048  # MiB for each guest; the host gives only what the guest touches
    kernel: str = "lts"
    protocol: str | None = cards.DEFAULT_PROTOCOL  # None: no card, and nothing of it is built
    peer: str | None = None  # the last guest has this driver instead of the card
    shares: tuple[Path | Share, ...] = ()
    packages: tuple[str, ...] = ()  # Debian's, beyond what every guest has
    accel: str = field(default_factory=accelerator.requested)

    def __post_init__(self) -> None:
        self._check_protocol()
        self._check_peer()
        most_guests = cards.MAX_ADAPTERS // max(
            1, len(cards.PERSONALITIES.get(self.protocol or "", ()))
        )
        if not 1 <= self.guests <= most_guests:
            raise LabError(f"--guests must be from 1 to {most_guests}, not {self.guests}")
        if not 1 <= self.cpus <= MAX_CPUS:
            raise LabError(f"--cpus must be from 1 to {MAX_CPUS}, not {self.cpus}")
        if self.memory < MIN_MEMORY_MIB:
            raise LabError(f"--memory is in MiB, at least {MIN_MEMORY_MIB}, not {self.memory}")
        if self.kernel not in kernels.NAMES:
            raise LabError(f"--kernel must be one of {', '.join(kernels.NAMES)}, not {self.kernel}")
        if self.accel not in accelerator.CHOICES:
            known = ", ".join(accelerator.CHOICES)
            raise LabError(f"--accel must be one of {known}, not {self.accel}")
        self.folders()
        for name in self.packages:
            # apt takes a hyphen at the end for an order to remove the package.
            if not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*[a-z0-9+]", name):
                raise LabError(f"--package {name!r} is no Debian package's name; give one each")

    def folders(self) -> list[Share]:
        return [each if isinstance(each, Share) else shares.find(each) for each in self.shares]

    def cards_of(self, guest_number: int) -> list[cards.Card]:
        if self.peer and guest_number == self.guests:
            return [cards.Card(cards.PEERS[self.peer], guest_number, 0, self.peer)]
        return cards.cards_of(guest_number, self.protocol, cards.Host(has_uplink=bool(self.peer)))

    def _check_peer(self) -> None:
        if self.peer is None:
            return
        if self.peer not in cards.PEERS:
            raise LabError(f"--peer must be {' or '.join(cards.PEERS)}, not {self.peer}")
        if self.protocol != cards.PEERS[self.peer]:
            raise LabError(f"--peer {self.peer} needs --protocol {cards.PEERS[self.peer]}")
        if self.guests < 2:
            raise LabError("--peer takes the last guest, so --guests must be at least 2")

    def _check_protocol(self) -> None:
        if self.protocol is not None and self.protocol not in cards.PERSONALITIES:
            known = ", ".join(cards.PERSONALITIES)
            raise LabError(f"--protocol must be one of {known}, not {self.protocol}")
