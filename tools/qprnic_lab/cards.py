# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Which cards each --protocol gives a guest, and their addresses."""

from dataclasses import dataclass
from pathlib import Path

from .messages import LabError
from .vm.network import UPLINK

DEFAULT_PROTOCOL = "roce"
# The protocols of a guest's cards, in PCI order. The plain QPRNIC_* variables name the first.
PROTOCOLS: dict[str, tuple[str, ...]] = {
    "roce": ("roce",),
    "iwarp": ("iwarp",),
    "both": ("roce", "iwarp"),
}
# The drivers that --peer puts in the last guest and --driver in every guest, and what each speaks.
PEERS = {"rxe": "roce", "siw": "iwarp"}
OUR_DRIVER = "qprnic"
DRIVERS = (OUR_DRIVER, *PEERS)
MAX_ADAPTERS = 64
MAX_CARDS = 8  # in one guest


@dataclass(frozen=True)
class Host:
    """One qprnicd of a lab. Only the benchmark has more than one."""

    name: str = ""
    has_uplink: bool = False
    program: Path | None = None  # a build other than the product's
    settings: tuple[str, ...] = ()  # KEY=VALUE for each adapter, added to those of Config

    @property
    def tap(self) -> str:
        return UPLINK + self.name


@dataclass
class Card:
    """One adapter of one guest. Its names are empty until the guest's driver has found it."""

    protocol: str
    guest_number: int
    index: int
    driver: str = OUR_DRIVER  # or one of PEERS, over virtio-net
    host: Host = Host()
    pci: str = ""
    dev: str = ""
    netdev: str = ""
    second_of_both: bool = False

    @property
    def is_peer(self) -> bool:
        return self.driver in PEERS

    @property
    def adapter(self) -> str:
        """Its port, as qprnicctl names it."""
        if self.is_peer:
            return UPLINK
        suffix = "iwarp" if self.second_of_both else f"card{self.index + 1}"
        return f"guest{self.guest_number}" + (f"-{suffix}" if self.index else "")

    @property
    def tap(self) -> str:
        """The name of a virtio-net card's tap."""
        return f"{self.driver}-{self.guest_number}-{self.index}"

    @property
    def mac(self) -> str:
        return f"02:71:70:00:{self.index:02x}:{self.guest_number:02x}"

    @property
    def addr(self) -> str:
        return f"10.71.{self.index}.{self.guest_number}"

    @property
    def addr6(self) -> str:
        return f"fd71:7072:6e69:{self.index + 1}::{self.guest_number}"

    def variables(self, peer: "Card") -> dict[str, str]:
        prefixes = [f"QPRNIC_CARD{self.index + 1}"]
        prefixes += ["QPRNIC_IWARP"] if self.second_of_both else [] if self.index else ["QPRNIC"]
        values = {
            "DEV": self.dev,
            "NETDEV": self.netdev,
            "ADAPTER": self.adapter,
            "PCI": self.pci,
            "ADDR": self.addr,
            "ADDR6": self.addr6,
            "PEER": peer.addr,
            "PEER6": peer.addr6,
        }
        return {f"{prefix}_{name}": value for prefix in prefixes for name, value in values.items()}


def require_card(driver: str, what: str) -> None:
    """Refuse `what`, which only our card can do, for any other driver."""
    if driver != OUR_DRIVER:
        raise LabError(f"{what} needs the qprnic card, and cannot work with the driver {driver}")


def cards_of(guest_number: int, protocol: str | None, count: int, host: Host) -> list[Card]:
    protocols = PROTOCOLS[protocol] * count if protocol else ()
    return [
        Card(name, guest_number, index, host=host, second_of_both=(protocol, index) == ("both", 1))
        for index, name in enumerate(protocols)
    ]
