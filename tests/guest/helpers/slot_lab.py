# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Two slot cards in one guest, each of which tests can use as they would a guest's card.

Both cards are in the first network namespace, since some of the kernel's consumers work in no
other. Routes send each card's traffic to the other through the switch.
"""

import copy
import json
from collections.abc import Sequence

from qprnic_lab import Card, Guest, Lab, LabError, Switch, product

from .peers import Dialogue

FOLDER = "/run/slot"
CONTROL = f"{FOLDER}/control"
_SECONDS = 180
_TABLE = 71

# A program takes a second to load under the checkers, so one passes on all requests.
_RELAY = f"""
import socket, sys
for line in sys.stdin.buffer:
    with socket.socket(socket.AF_UNIX) as control:
        control.connect({CONTROL!r})
        control.sendall(line)
        print(control.makefile().readline(), end="", flush=True)
"""
_LOAD = f"""
    set -e
    mkdir {FOLDER}
    modprobe --all ib_uverbs iw_cm rdma_ucm tun
    insmod $QPRNIC_MODULE
    insmod $QPRNIC_SLOT_MODULE
    echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
    ip -batch - <<<'rule add preference 20 table local
        rule add preference 10 iif lo to 10.71.0.0/24 table {_TABLE}
        rule delete preference 0'
"""


class Qprnicd:
    """A qprnicd in a guest. It outlives the test that has started it."""

    def __init__(self, machine: Guest, name: str, arguments: Sequence[str]) -> None:
        self._machine, self._arguments = machine, " ".join(arguments)
        self._files = f"{FOLDER}/{name}"
        self.pid = 0

    def start(self) -> None:
        """With the priority that plug gives it. Else a load can starve it until it is cut off."""
        files = self._files
        script = f"""
            cd {FOLDER}; rm -f {files}.status; : >{files}.out
            setsid nice -n -10 sh -c 'qprnicd {self._arguments} & echo $! >{files}.pid
                wait $!; echo $? >{files}.status' >{files}.out 2>>{files}.log </dev/null &
            until [[ -s {files}.out || -e {files}.status ]]; do sleep 0.1; done
            echo "$(<{files}.pid) $(<{files}.out)"
        """
        pid, _, printed = self._machine.output(script, _SECONDS).partition(" ")
        assert printed == "qprnicd: ready\n", self.log()
        self.pid = int(pid)

    def signal(self, name: str) -> None:
        self._machine.output(f"kill -{name} {self.pid}")

    def end(self, signal: str) -> int:
        """Returns the exit status."""
        status = f"{self._files}.status"
        script = f"kill -{signal} {self.pid}; until [[ -s {status} ]]; do sleep 0.1; done"
        return int(self._machine.output(f"{script}; cat {status}", _SECONDS))

    def log(self) -> str:
        return self._machine.output(["cat", f"{self._files}.log"])


class _Node(Guest):
    """The guest as one of its cards sees it."""

    def bring_up(self, *module_parameters: str) -> None:
        """Sets up both cards, since they have one driver."""
        cards = sorted([*self.cards, *self.peer.cards], key=lambda card: card.guest_number)
        addresses = " ".join(f"{card.addr},{card.addr6}" for card in cards)
        variables = (f"QPRNIC_CARD_ADDRESSES={addresses}", "QPRNIC_VIRTIO_CARDS=")
        lines = self.output(["env", *variables, "qprnic-up", *module_parameters], _SECONDS)
        for card, line in zip(cards, lines.splitlines(), strict=True):
            card.pci, card.dev, card.netdev = line.split()
        routes = "\n".join(
            f"route replace {peer.addr} dev {card.netdev} src {card.addr} table {_TABLE}"
            for card, peer in (cards, cards[::-1])
        )
        self.output(f"ip -batch - <<<'{routes}'")


class SlotLab(Switch):
    _latest: "SlotLab | None" = None

    @classmethod
    def of(cls, lab: Lab) -> "SlotLab":
        """For a lab of one guest without a card. The first test that asks plugs the cards in."""
        if not cls._latest or cls._latest.lab is not lab:
            cls._latest = cls(lab)
        # This starts the relay now. Beside a test's load, Python would take minutes to start.
        cls._latest.qprnicctl("list")
        return cls._latest

    def __init__(self, lab: Lab) -> None:
        self.lab, self.config, self.kernel = lab, lab.config, lab.kernel
        (self.machine,) = lab.guests
        self.machine.variables |= {
            "QPRNIC_SLOT_MODULE": str(product.slot(lab.kernel)),
            "QPRNIC_CONTROL": CONTROL,
        }
        self.guests = [self._node(number) for number in (1, 2)]
        self.guests[0].peer, self.guests[1].peer = self.guests[::-1]
        adapters = [
            f"--adapter slot=keep,name={guest.adapter},protocol={lab.config.protocol}"
            for guest in self.guests
        ]
        self.qprnicd = Qprnicd(self.machine, "qprnicd", ["--control", CONTROL, *adapters])
        self._relay: Dialogue | None = None
        self.machine.output(_LOAD, _SECONDS)
        self.qprnicd.start()
        self.guests[0].bring_up()

    def _node(self, number: int) -> Guest:
        node = copy.copy(self.machine)
        node.__class__ = _Node
        node.number, node.cards = number, [Card(self.config.protocol, number, 0)]
        node.variables = dict(self.machine.variables)
        return node

    def qprnicctl(self, *words: str) -> list[dict]:
        if not self._relay or not self._relay.process.running:
            self._relay = Dialogue(self.machine, ["python3", "-IS", "-c", _RELAY])
        self._relay.tell(" ".join(words))
        answer = json.loads(self._relay.expect(""))
        if "error" in answer:
            raise LabError(answer["error"])
        return next(iter(answer.values()))


def with_cards(lab: Lab) -> Lab | SlotLab:
    """The lab itself if its guests have cards, and else its slot cards."""
    return lab if lab.config.cards else SlotLab.of(lab)
