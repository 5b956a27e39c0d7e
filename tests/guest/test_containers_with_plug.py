# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Containers on a machine into which `plug` has put cards. A guest without a card stands for it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pytest

from guest.helpers import containers
from guest.helpers.containers import PINGS, SECONDS
from harness.setups import CONTAINERS
from qprnic_lab import Counters, Guest, Lab

pytestmark = pytest.mark.lab(
    {"guests": 1, "cards": 0, "long": True}, packages=CONTAINERS["packages"]
)

_IMAGES = {"docker": "rdma-bookworm", "podman": "rdma-testing"}
_SPECIFICATION = "/run/cdi/qprnic.json"


class Plugged(NamedTuple):
    dev: str
    netdev: str


@pytest.fixture
def guest(lab: Lab) -> Guest:
    for engine, image in _IMAGES.items():
        containers.load(lab.guests[0], engine, image)
    return lab.guests[0]


@pytest.fixture
def cards(guest: Guest) -> Iterator[list[Plugged]]:
    _, *rows = guest.output("qprnic-lab plug --cards 2", SECONDS).splitlines()
    yield [Plugged(*row.split()[2:4]) for row in rows]
    guest.output(f"qprnic-lab unplug && test ! -e {_SPECIFICATION}", SECONDS)


def test_two_stock_containers_exchange_data_from_card_to_card(guest, cards):
    """Each has an engine, a card, a user and a release of libibverbs of its own."""
    commands = []
    for number, (card, (engine, image)) in enumerate(zip(cards, _IMAGES.items(), strict=True), 2):
        network = f"--driver macvlan --opt parent={card.netdev} --subnet 10.5.0.0/24"
        guest.output(f"{engine} network create {network} rdma")
        options = f"--device qprnic.local/card={card.dev} --network rdma --ip 10.5.0.{number}"
        commands.append(f"{engine} run --rm {options} --user 100{number} {image}")
    containers.ping(guest, *commands, "10.5.0.2")
    guest.output("docker network rm rdma && podman network rm rdma")
    server, client = (
        Counters.parse(guest.output(f"rdma statistic show link {card.dev}/1")) for card in cards
    )
    assert (server["tx_read_requests"], server["rx_read_requests"]) == (PINGS, 0)
    assert (client["rx_write_requests"], client["tx_write_requests"]) == (PINGS, 0)


def test_the_hook_hands_over_the_containers_root_before_its_program_starts(guest, cards):
    """A guest cannot build a provider, so this launcher only notes what it finds in the root."""
    noting = 'ls "${2#--for=}"/usr/lib/x86_64-linux-gnu/libibverbs.so.1.* >"${1#--store=}/seen"'
    script = (
        "import sys, pathlib; sys.path.append('/run/qprnic'); from in_guest import cdi\n"
        "store = pathlib.Path('/run/qprnic/providers')\n"
        "cdi.install(sys.argv[2:], store, ['sh', '-c', sys.argv[1]])"
    )
    guest.output(["python3", "-c", script, noting, *(card.dev for card in cards)])
    each = " ".join(f"--device qprnic.local/card={card.dev}" for card in cards)
    looking = "cat /run/qprnic/providers/seen; ls /usr/lib/*/libibverbs.so.1.*; ibv_devices"
    for engine, image in _IMAGES.items():
        printed = guest.output(
            f"{engine} run --rm --network host {each} {image} sh -ec '{looking}'"
        )
        seen, own, *_ = printed.splitlines()
        assert seen.startswith("/var/lib/") and seen.endswith(own)
        assert sorted(re.findall(r"^ +(qprnic\d)\s", printed, re.MULTILINE)) == [
            c.dev for c in cards
        ]


def test_a_process_that_exec_adds_has_the_card_and_the_limit_of_ulimit(guest, cards):
    guest.output("prlimit --memlock=65536 --pid $(pidof containerd)")
    for engine, image in _IMAGES.items():
        options = f"{containers.WITH_CARD} --network host --ulimit memlock=-1:-1"
        printed = guest.output(
            f"set -e; ulimit -l 64; {engine} run --detach --name idle {options} {image} sleep 600;"
            f"{engine} exec --user 1001 idle sh -ec 'ulimit -l; ibv_devinfo'; {engine} kill idle;"
            f"{engine} rm --force idle",
            SECONDS,
        )
        assert printed.splitlines()[1] == "unlimited"
        assert printed.count("PORT_ACTIVE") == len(cards)
