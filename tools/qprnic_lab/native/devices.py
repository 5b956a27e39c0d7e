# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A slot card as the kernel shows it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..messages import LabError
from ..vm import adapter
from . import system
from .changes import Changes

_REGISTRATION_SECONDS = 30


@dataclass(frozen=True)
class Device:
    pci: str

    @property
    def folder(self) -> Path:
        return Path("/sys/bus/pci/devices", self.pci)

    def _only(self, kind: str) -> str:
        return next((each.name for each in self.folder.glob(f"{kind}/*")), "")

    @property
    def netdev(self) -> str:
        """Empty while it is in another network namespace."""
        return self._only("net")

    @property
    def dev(self) -> str:
        return self._only("infiniband")

    def files(self) -> list[str]:
        """The names of its files in /dev/infiniband."""
        return [each.parent.name for each in self.folder.glob("infiniband_*/*/dev")]

    def is_active(self) -> bool:
        return "ACTIVE" in (self.folder / f"infiniband/{self.dev}/ports/1/state").read_text()

    def await_registration(self) -> None:
        if not (self.folder / "driver").exists():
            raise LabError(f"the driver did not accept {self.pci}; see dmesg")
        system.wait_for(
            lambda: self.netdev and self.dev and self.files(),
            f"the RDMA device and the netdev of {self.pci}",
            _REGISTRATION_SECONDS,
        )


def find(qprnicctl: Path, control: Path) -> dict[str, Device]:
    """The slot cards of a qprnicd by their ports' names, once each has its final names."""
    rows = adapter.ask(qprnicctl, control, ["list"])
    found = {row["name"]: Device(row["pci"]) for row in rows if "pci" in row}
    for device in found.values():
        device.await_registration()
    if system.has_udev():
        system.run("udevadm", "settle")
    return found


def keep_managers_off(changes: Changes, macs: Iterable[str]) -> None:
    """Else NetworkManager or systemd-networkd takes a new card, and replaces its addresses."""
    if not system.has_udev():
        return
    rules = Path(f"/run/udev/rules.d/90-qprnic-{changes.folder.name}.rules")
    changes.will_create(rules)
    rules.write_text(
        f'SUBSYSTEM=="net", ATTR{{address}}=="{"|".join(macs)}", '
        'ENV{NM_UNMANAGED}="1", ENV{ID_NET_MANAGED_BY}="qprnic-lab"\n'
    )
    system.run("udevadm", "control", "--reload")
