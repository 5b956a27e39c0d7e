# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab plug and unplug: cards in this machine itself, for its own programs."""

import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Interface
from pathlib import Path

from ..config import Config
from ..messages import LabError, print_table, say
from ..native import changes, checks, devices, installing, keeper, parts, subnets, system
from ..native.changes import Changes
from ..native.devices import Device
from ..running import LINK_KEYS
from ..vm.network import MTU

# Where qprnicctl looks when it is given no socket.
CONTROL = Path("/run/qprnicd-slot/control")

_NAME = "plug"
_NETDEVS = Path("/sys/class/net")
_ACTIVE_SECONDS = 30


@dataclass(frozen=True)
class _Card:
    name: str
    protocol: str
    mac: str
    address: IPv4Interface


def plug(config: Config, tap: str | None, address: IPv4Interface | None) -> int:
    checks.require_root("plug")
    checks.require(parts.needed_checks())
    _check_unplugged()
    if tap and not (_NETDEVS / tap / "tun_flags").exists():
        raise LabError(f"--tap {tap}: no such tap; make it with: ip tuntap add {tap} mode tap")
    # Every user must be able to read what is installed.
    os.umask(0o022)
    settings = _settings(config)
    packaged = parts.packaged_programs()
    built = None if packaged else parts.get()
    # What a killed plug or a reboot has left goes first, with its addresses.
    with changes.exclusively():
        _check_unplugged()
        _undo()
    with changes.exclusively():
        _check_unplugged()
        cards, own = _plan(config, address), Changes(_NAME)
        try:
            own.folder.mkdir()
            own.load(built.modules if built else parts.signed_modules())
            programs = installing.install(built, own) if built else packaged
            assert programs
            found = _start(own, programs, cards, settings, tap)
            _configure(own, found, tap)
            installing.offer_to_containers(built, [each.dev for each in found.values()], own)
        except BaseException:
            _undo()
            raise
    _show(found)
    return 0


def unplug() -> int:
    checks.require_root("unplug")
    with changes.exclusively():
        was_plugged = _undo()
    say("unplugged" if was_plugged else "no card was plugged in")
    return 0


def _undo() -> bool:
    own = Changes(_NAME)
    had_cards = own.folder.exists()
    had_files = installing.uninstall()
    own.undo()
    return had_cards or had_files


def _check_unplugged() -> None:
    if Changes(_NAME).has_daemon():
        raise LabError("cards are plugged in already; first run: sudo qprnic-lab unplug")
    if CONTROL.exists() and not Changes(_NAME).folder.exists():
        raise LabError(
            f"another qprnicd has {CONTROL}; if that is the service, first run: "
            "sudo systemctl stop qprnicd-slot"
        )


def _settings(config: Config) -> list[str]:
    """The links' settings too go on the command line, so that a new qprnicd has them as well."""
    links = {}
    for link in config.links:
        for setting in re.split(r"\s*,\s*|\s+(?=\w+\s*=)", link.settings.strip(" ,")):
            key, equals, value = (part.strip() for part in setting.partition("="))
            if key.lower() not in LINK_KEYS or not equals:
                raise LabError(f"--link takes {'=, '.join(LINK_KEYS)}=, not {setting!r}")
            links[key.lower()] = value
    return [*config.adapter_settings(), *(f"{key}={value}" for key, value in links.items())]


def _plan(config: Config, chosen: IPv4Interface | None) -> list[_Card]:
    protocols = [card.protocol for card in config.cards_of(1)]
    addresses = subnets.addresses(subnets.first_address(subnets.in_use(), chosen), len(protocols))
    # Random, since a tap may lead to another machine's cards.
    prefix = f"02:{secrets.token_bytes(4).hex(':')}"
    return [
        _Card(f"card{number}", protocol, f"{prefix}:{number:02x}", address)
        for number, (protocol, address) in enumerate(zip(protocols, addresses, strict=True), 1)
    ]


def _start(
    own: Changes, programs: Path, cards: Sequence[_Card], settings: Sequence[str], tap: str | None
) -> dict[_Card, Device]:
    devices.keep_managers_off(own, (card.mac for card in cards))
    own.make_folder(CONTROL.parent, 0o700)
    own.will_create(CONTROL)
    command = [str(programs / "qprnicd"), f"--control={CONTROL}"]
    command += [f"--tap={tap}"] if tap else []
    for card in cards:
        identity = f"slot=keep,name={card.name},protocol={card.protocol},mac={card.mac}"
        command += ["--adapter", ",".join([identity, *settings])]
    keeper.start(own, command)
    found = devices.find(programs / "qprnicctl", CONTROL)
    return {card: found[card.name] for card in cards}


def _configure(own: Changes, found: dict[_Card, Device], tap: str | None) -> None:
    mtu = MTU
    if tap:
        master = _NETDEVS / tap / "master"
        uplink = master.resolve().name if master.exists() else tap
        mtu = min(MTU, int((_NETDEVS / uplink / "mtu").read_text()))
        own.will_overwrite(_arp_ignore(uplink))
        _arp_ignore(uplink).write_text("1")
    commands = []
    for card, device in found.items():
        _arp_ignore(device.netdev).write_text("1")
        commands += [
            f"link set {device.netdev} mtu {mtu} up",
            f"address add {card.address} dev {device.netdev}",
        ]
    system.run("ip", "-batch", "-", feed="\n".join(commands))
    for card, device in found.items():
        system.wait_for(device.is_active, f"the port of {card.name}", _ACTIVE_SECONDS)


def _arp_ignore(netdev: str) -> Path:
    """Without it, every interface of the machine answers ARP for a card's address."""
    return Path("/proc/sys/net/ipv4/conf", netdev, "arp_ignore")


def _show(found: dict[_Card, Device]) -> None:
    rows = [("PORT", "PROTOCOL", "DEVICE", "NETDEV", "ADDRESS", "PCI")]
    rows += [
        (card.name, card.protocol, device.dev, device.netdev, str(card.address), device.pci)
        for card, device in found.items()
    ]
    print_table(rows)
