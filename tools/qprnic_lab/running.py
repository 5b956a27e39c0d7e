# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What tests and commands can do with a lab, whichever process holds it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, TypeVar

from .cards import OUR_DRIVER, Card, require_card
from .guest import Counters, Guest
from .messages import LabError
from .tracing import Trace

Row = dict[str, Any]
_Self = TypeVar("_Self", bound="RunningLab")
Port = Guest | Card | str | int  # a guest stands for its first card
LINK_KEYS = ("rate", "delay", "jitter", "buffer", "ecn", "pfc")


def _name(port: Port) -> str:
    return port.adapter if isinstance(port, Guest | Card) else str(port)


class Fault(AbstractContextManager["Fault"]):
    """A fault that has been set. A `with` block clears it, and its counts stay readable."""

    def __init__(self, switch: "Switch", port: str, row: Row) -> None:
        self._switch: Switch | None = switch
        self._port = port
        self._row = row

    def __exit__(self, *_: object) -> None:
        self.clear()

    def _current(self) -> Row:
        if self._switch:
            rows = self._switch.qprnicctl("fault", "list", self._port)
            self._row = next((row for row in rows if row["id"] == self._row["id"]), self._row)
        return self._row

    @property
    def hits(self) -> int:
        """How often the fault has taken effect."""
        return int(self._current()["hits"])

    @property
    def seen(self) -> int:
        """How many events the fault could have taken effect on."""
        return int(self._current()["seen"])

    def clear(self) -> None:
        if not self._switch:
            return
        number, listed = self._row["id"], self._switch.qprnicctl("fault", "list", self._port)
        if any(row["id"] == number for row in listed):
            (self._row,) = self._switch.qprnicctl("fault", "clear", self._port, str(number))
        self._switch = None


class Switch(ABC):
    """A lab is one. For a qprnicd of your own, subclass this and say how to run qprnicctl."""

    has_expected = False  # whether expect() has been called

    @abstractmethod
    def qprnicctl(self, *words: str) -> list[Row]:
        """Run qprnicctl, and return the rows of its JSON answer."""

    def require_card(self, what: str) -> None:  # noqa: B027
        """Raise, naming `what`, if another driver stands in for the card."""

    def fault(self, where: Port, fault: str) -> Fault:
        """Set a fault, in the words of "qprnicctl fault add"."""
        self.require_card("lab.fault()")
        rows = self.qprnicctl("fault", "add", _name(where), *fault.split())
        if not rows:
            raise LabError(f"{fault!r} sets no fault that could be cleared")
        return Fault(self, _name(where), rows[0])

    def link(self, where: Port, settings: str) -> AbstractContextManager[object]:
        """Change a link, in the words of "qprnicctl link set". A `with` block changes it back."""
        self.require_card("lab.link()")
        port, undo = _name(where), ExitStack()
        (before,) = self.qprnicctl("link", "show", port)
        self.qprnicctl("link", "set", port, settings)
        undo.callback(self.qprnicctl, "link", "set", port, *(f"{k}={before[k]}" for k in LINK_KEYS))
        return undo

    def expect(self, *reasons: str) -> AbstractContextManager[object]:
        """Let these reasons and findings pass unremarked, until the test or a `with` block ends."""
        self.require_card("lab.expect()")
        before, undo = [row["reason"] for row in self.qprnicctl("expect")], ExitStack()
        self.qprnicctl("expect", *reasons)
        self.has_expected = True
        undo.callback(self.qprnicctl, "expect", "none", *before)
        return undo

    def congestion(self, where: Port) -> Counters:
        """The port's queue, drops, marks and pauses, as "qprnicctl stats" gives them."""
        self.require_card("lab.congestion()")
        return Counters(self.qprnicctl("stats", _name(where))[0]["congestion"])


class RunningLab(Switch):
    """A lab's guests and cards. The lab starts when a `with` block enters it."""

    logs: Path

    def __init__(self) -> None:
        self.guests: list[Guest] = []
        self.shared: list[Path] = []  # the host's folders that guests can write to

    def __enter__(self: _Self) -> _Self:
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def problems(self) -> list[str]:
        """Each kernel warning and finding since the last call, and each part that has stopped."""

    @abstractmethod
    def lost_cards(self) -> list[str]:
        """Each card that has a driver and no fault, and yet does not come back to life."""

    @abstractmethod
    def trace(self, with_timeline: bool) -> AbstractContextManager[Trace]:
        """Record what the cards do, from the start of a `with` block until Trace.stop()."""

    @property
    def has_card(self) -> bool:
        return any(not card.is_peer for guest in self.guests for card in guest.cards)

    @property
    def driver(self) -> str:
        """The value of --driver. Guest 1 is never the one that --peer changes."""
        cards = self.guests[0].cards if self.guests else []
        return cards[0].driver if cards else OUR_DRIVER

    def require_card(self, what: str) -> None:
        require_card(self.driver, what)

    def check(self) -> None:
        if found := self.problems():
            raise LabError("\n".join(found))

    def guest(self, number: int) -> Guest:
        if not 1 <= number <= len(self.guests):
            raise LabError(f"there is no guest {number}; this lab has {len(self.guests)}")
        return self.guests[number - 1]

    def working_folder(self, here: Path) -> Path:
        """Where commands start: `here` if it is in a writable share, and otherwise at home."""
        return here if any(map(here.is_relative_to, self.shared)) else self.guests[0].home

    def core_dumps(self) -> set[Path]:
        return set(self.logs.glob("cores/*.core"))

    def _join_peers(self) -> None:
        for guest in self.guests:
            guest.peer = self.guests[guest.number % len(self.guests)]
