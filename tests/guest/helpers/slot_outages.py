# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Outages that take both slot cards at once. The cards are away within each `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager

from .consumers import remove_card, wait_in
from .load import returns
from .slot_lab import SlotLab


def _stops(lab: SlotLab) -> list[int]:
    console = lab.machine.console.text()
    return [console.count(f"{guest.pci}: the adapter has stopped") for guest in lab.guests]


def _all_grew(earlier: list[int], now: list[int]) -> bool:
    return all(map(int.__lt__, earlier, now))


@contextmanager
def _awaiting_returns(lab: SlotLab) -> Iterator[None]:
    earlier = [*map(returns, lab.guests)]
    yield
    wait_in(lab.machine, lambda: _all_grew(earlier, [*map(returns, lab.guests)]), "their return")


@contextmanager
def daemon_killed(lab: SlotLab) -> Iterator[None]:
    with _awaiting_returns(lab):
        lab.qprnicd.end("KILL")
        yield
        lab.qprnicd.start()


@contextmanager
def daemon_stopped(lab: SlotLab) -> Iterator[None]:
    with _awaiting_returns(lab):
        earlier = _stops(lab)
        lab.qprnicd.signal("STOP")
        wait_in(lab.machine, lambda: _all_grew(earlier, _stops(lab)), "the cut-off")
        yield
        lab.qprnicd.signal("CONT")


@contextmanager
def driver_unloaded(lab: SlotLab) -> Iterator[None]:
    remove_card(lab.machine, "rmmod qprnic")
    yield
    lab.guests[0].bring_up()


SHARED_OUTAGES = {"kill": daemon_killed, "stop": daemon_stopped, "rmmod": driver_unloaded}
