# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Putting the nodes and their cards back as they were, so that no case depends on another."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..cards import Card
from ..guest import Guest
from ..messages import LabError
from ..running import Row, RunningLab

_SECONDS = 90
_POLL_SECONDS = 0.05
_TIME_WAIT_LIMIT = "/proc/sys/net/ipv4/tcp_max_tw_buckets"
# The first line changes whenever the device is registered anew. A native node has only a mirror of
# the device's folder, which may outlive the device, and it gets the device's file a moment late.
_DEVICE = """
    cd "/sys/class/infiniband/$0" && set -- device/infiniband_verbs/* &&
    test -c "/dev/infiniband/${1##*/}" &&
    stat -Lc %i ports && cat ports/1/state ports/1/gids/[0-7] "$1/ibdev"
"""


def _look_at(guest: Guest, card: Card) -> tuple[str, set[str]]:
    lines = guest.system.run(["sh", "-c", _DEVICE, card.dev]).stdout.splitlines()
    return "".join(lines[:1]), set(lines[1:])


class Cards:
    """The lab's cards, and the state to which they must return."""

    def __init__(self, lab: RunningLab) -> None:
        self._lab = lab
        self.by_port = {
            card.adapter: (guest, card)
            for guest in lab.guests
            for card in guest.cards
            if not card.is_peer
        }
        self._faults = {row["id"] for row in lab.qprnicctl("fault", "list")}
        self._stats = self.stats()
        self._devices = {port: _look_at(*place) for port, place in self.by_port.items()}
        self._struck = set(self._faults)
        self._failed: set[str] = set()  # the ports whose device has not been replaced yet

    def stats(self) -> dict[str, Row]:
        return {
            row["name"]: row for row in self._lab.qprnicctl("stats") if row["name"] in self.by_port
        }

    def faults(self) -> list[Row]:
        return self._note(self._lab.qprnicctl("fault", "list"))

    def _note(self, faults: list[Row]) -> list[Row]:
        """Until the driver has replaced it, the device of a card that has failed looks well."""
        for row in faults:
            if (
                row["fault"] in ("fatal", "vanish")
                and row["hits"]
                and row["id"] not in self._struck
            ):
                self._struck.add(row["id"])
                self._failed.add(row["name"])
        return faults

    def are_back(self, stats: dict[str, Row]) -> bool:
        """Whether every card works, as far as its node too is concerned."""
        return all(self._is_back(port, row) for port, row in stats.items())

    def _is_back(self, port: str, row: Row) -> bool:
        before = self._stats[port]
        if (row["state"], row["link"]) != (before["state"], before["link"]):
            return False
        if row["link_downs"] == before["link_downs"]:
            return port not in self._failed
        identity, facts = _look_at(*self.by_port[port])
        old_identity, old_facts = self._devices[port]
        if not old_facts <= facts or (port in self._failed and identity == old_identity):
            return False
        self._devices[port] = identity, old_facts
        self._failed.discard(port)
        before["link_downs"] = row["link_downs"]
        return True

    def clear_faults(self) -> None:
        """Those of the command too, but not those that were there before the sweep."""
        for row in self._lab.qprnicctl("fault", "list"):
            if row["id"] not in self._faults:
                self._note(self._lab.qprnicctl("fault", "clear", row["name"], str(row["id"])))

    def await_return(self) -> None:
        if not _until(lambda: self.are_back(self.stats())):
            raise LabError(f"a card was not back {_SECONDS} s after its fault had been cleared")

    def accept_qps(self) -> None:
        """What a clean run leaves in the kernel, such as a module's own QPs, may stay."""
        for port, row in self.stats().items():
            self._stats[port]["qps"] = row.get("qps", 0)

    def await_release(self) -> None:
        def surplus() -> list[str]:
            counts = {port: row.get("qps", 0) for port, row in self.stats().items()}
            return [port for port, count in counts.items() if count > self._stats[port]["qps"]]

        if not _until(lambda: not surplus()):
            raise LabError(
                f"the case has left QPs on {', '.join(surplus())} that no process of its own "
                "holds; give the sweep a cleanup command that ends them"
            )


def _until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def refuse_strangers(lab: RunningLab) -> None:
    for row in lab.qprnicctl("objects") + lab.qprnicctl("qps"):
        if row["pid"]:
            raise LabError(
                f"{row['process']} (pid {row['pid']}) already uses {row['name']}; a sweep must "
                "start each server itself, so that it can start it anew for every case"
            )


def _set_time_wait_limit(guest: Guest, limit: str) -> None:
    with suppress(LabError):
        guest.system.run(["sh", "-c", f"echo {int(limit)} >{_TIME_WAIT_LIMIT}"])


def _variables(guest: Guest) -> list[str]:
    """LeakSanitizer cannot work in a traced process, and a clean failure need not free memory."""
    own = guest.variables | guest.user_space.variables
    asan = ":".join(filter(None, [own.get("ASAN_OPTIONS"), "abort_on_error=1:detect_leaks=0"]))
    # Without this variable, the provider does not tell the card of a process's objects.
    return [f"ASAN_OPTIONS={asan}", f"QPRNIC_EXPLAIN={own.get('QPRNIC_EXPLAIN') or '/dev/kmsg'}"]


@contextmanager
def prepared(lab: RunningLab) -> Iterator[None]:
    """Sets the nodes up for a sweep, until the block ends."""
    with ExitStack() as undo:
        for guest in lab.guests:
            undo.callback(setattr, guest, "user_space", guest.user_space)
            guest.set_variables(_variables(guest))
            # A connection in TIME_WAIT would keep the next case's server from its port.
            swap = f"cat {_TIME_WAIT_LIMIT} && echo 0 >{_TIME_WAIT_LIMIT}"
            if (done := guest.system.run(["sh", "-c", swap])).status == 0:
                undo.callback(_set_time_wait_limit, guest, done.stdout)
        yield
