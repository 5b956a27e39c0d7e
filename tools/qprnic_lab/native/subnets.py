# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Addresses for plugged cards that take no traffic from the machine's other networks."""

import json
from collections.abc import Iterable
from ipaddress import IPv4Interface, IPv4Network

from ..messages import LabError
from . import system

# Tried in this order, since a VPN may route a whole private range. The last is for benchmarks.
_RANGES = ("10.72.0.0/16", "172.27.0.0/16", "192.168.128.0/17", "198.18.0.0/16")
_PREFIX_LENGTH = 24
# A shorter prefix is a default route, or a part of one as VPNs make them.
_SHORTEST_ROUTE = 8


def in_use() -> list[IPv4Network]:
    """The networks of every route, and of every address, even on an interface that is down."""
    routes = json.loads(system.run("ip", "-json", "-4", "route", "show", "table", "all") or "[]")
    links = json.loads(system.run("ip", "-json", "-4", "address", "show"))
    names = [route["dst"] for route in routes if route["dst"] != "default"]
    names += [f"{a['local']}/{a['prefixlen']}" for link in links for a in link.get("addr_info", ())]
    return [IPv4Network(name, strict=False) for name in names]


def _overlap(subnet: IPv4Network, used: Iterable[IPv4Network]) -> IPv4Network | None:
    return next((n for n in used if n.prefixlen >= _SHORTEST_ROUTE and n.overlaps(subnet)), None)


def first_address(used: list[IPv4Network], chosen: IPv4Interface | None) -> IPv4Interface:
    if chosen:
        if taken := _overlap(chosen.network, used):
            raise LabError(f"--address {chosen} overlaps {taken}, which this machine uses already")
        return chosen
    for whole in map(IPv4Network, _RANGES):
        for subnet in whole.subnets(new_prefix=_PREFIX_LENGTH):
            if not _overlap(subnet, used):
                return IPv4Interface((subnet[1], _PREFIX_LENGTH))
    raise LabError(f"this machine uses all of {', '.join(_RANGES)}; give --address")


def addresses(first: IPv4Interface, count: int) -> list[IPv4Interface]:
    subnet = first.network
    if first.ip == subnet[0] or int(first.ip) + count > int(subnet[-1]):
        cards = "a card" if count == 1 else f"{count} cards"
        raise LabError(f"--address {first}: {subnet} has no room for {cards} from {first.ip} on")
    return [IPv4Interface((first.ip + index, subnet.prefixlen)) for index in range(count)]


def read(text: str) -> IPv4Interface:
    try:
        found = IPv4Interface(text.strip() if "/" in text else f"{text.strip()}/{_PREFIX_LENGTH}")
    except ValueError:
        raise LabError(f"takes an IPv4 address, as in 10.72.0.1/24, not {text!r}") from None
    if found.is_multicast or found.is_loopback or found.is_reserved or found.is_unspecified:
        raise LabError(f"{found.ip} is no address that a card can have")
    return found
