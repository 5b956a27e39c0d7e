# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What tests and commands can do with a lab, whichever process holds it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from .cards import Card
from .guest import Counters, Guest
from .messages import LabError

Row = dict[str, Any]
_Self = TypeVar("_Self", bound="RunningLab")
_LINK_KEYS = ("rate", "delay", "jitter", "buffer", "ecn", "pfc")


class Fault:
    """One that is set, or was."""

    def __init__(self, lab: "RunningLab", port: str, row: Row) -> None:
        self._lab: RunningLab | None = lab
        self._port = port
        self._row = row

    def _current(self) -> Row:
        if self._lab:
            rows = self._lab.qprnicctl("fault", "list", self._port)
            self._row = next((row for row in rows if row["id"] == self._row["id"]), self._row)
        return self._row

    @property
    def hits(self) -> int:
        """How often it has struck."""
        return int(self._current()["hits"])

    @property
    def seen(self) -> int:
        """How often it could have."""
        return int(self._current()["seen"])

    def clear(self) -> None:
        if not self._lab:
            return
        listed = self._lab.qprnicctl("fault", "list", self._port)
        if any(row["id"] == self._row["id"] for row in listed):
            (self._row,) = self._lab.qprnicctl("fault", "clear", self._port, str(self._row["id"]))
        self._lab = None


class RunningLab(ABC):
    """Use it in a `with` block."""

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
    def qprnicctl(self, *words: str) -> list[Row]:
        """The rows of its JSON answer."""

    def check(self) -> None:
        if found := self.problems():
            raise LabError("\n".join(found))

    def guest(self, number: int) -> Guest:
        if not 1 <= number <= len(self.guests):
            raise LabError(f"there is no guest {number}; this lab has {len(self.guests)}")
        return self.guests[number - 1]

    @contextmanager
    def fault(self, where: Guest | Card, fault: str) -> Iterator[Fault]:
        """Set a fault, in the words of "qprnicctl fault add", until the block ends."""
        rows = self.qprnicctl("fault", "add", where.adapter, *fault.split())
        if not rows:
            raise LabError(f"{fault!r} sets no fault that could be cleared")
        active = Fault(self, where.adapter, rows[0])
        try:
            yield active
        finally:
            active.clear()

    @contextmanager
    def link(self, where: Guest | Card, settings: str) -> Iterator[None]:
        """Change a link, in the words of "qprnicctl link set", until the block ends."""
        (before,) = self.qprnicctl("link", "show", where.adapter)
        self.qprnicctl("link", "set", where.adapter, settings)
        try:
            yield
        finally:
            self.qprnicctl("link", "set", where.adapter, *(f"{k}={before[k]}" for k in _LINK_KEYS))

    def congestion(self, where: Guest | Card) -> Counters:
        """Its queue, drops, marks and pauses, as "qprnicctl stats" gives them."""
        return Counters(self.qprnicctl("stats", where.adapter)[0]["congestion"])

    def working_folder(self, here: Path) -> Path:
        """This folder of the host's where the guests can write to it, else root's home."""
        return here if any(map(here.is_relative_to, self.shared)) else Path("/root")

    def core_dumps(self) -> set[Path]:
        return set(self.logs.glob("cores/*.core"))

    def _join_peers(self) -> None:
        for guest in self.guests:
            guest.peer = self.guests[guest.number % len(self.guests)]
