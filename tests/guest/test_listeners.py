# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""iWARP's listeners, which are the driver's own, and their counters."""

import pytest

from guest.helpers import views
from guest.helpers.peers import Dialogue
from harness.setups import IWARP, TWELVE_CPUS
from qprnic_lab import counters
from qprnic_lab.lab import Lab

pytestmark = pytest.mark.lab(IWARP)

_CREATED, _DESTROYED = "cm_listens_created", "cm_listens_destroyed"
_CHURN = 2400


def test_live_listeners_are_listed_and_counted(lab: Lab) -> None:
    guest = lab.guests[0]
    (before,) = views.snapshots(guest)
    listeners = [Dialogue(guest, ["peer", "0", address]) for address in (guest.addr, guest.addr6)]
    ports = [int(listener.expect("listening")) for listener in listeners]
    assert set(views.debugfs(guest, "listeners").splitlines()) == {
        f"{guest.addr}:{ports[0]} backlog 5 pending 0",
        f"[{guest.addr6}]:{ports[1]} backlog 5 pending 0",
    }
    assert views.snapshots(guest)[0].listeners == 2

    guest.kill_commands()
    (after,) = views.snapshots(guest)
    assert views.debugfs(guest, "listeners") == ""
    assert views.moved(before.hw, after.hw) == {_CREATED: 2, _DESTROYED: 2}


@pytest.mark.lab(TWELVE_CPUS)
def test_destroyed_never_exceeds_created_while_every_cpu_churns(lab: Lab) -> None:
    guest = lab.guests[0]
    before = views.ethtool(guest)
    churn = guest.start(["churn-listeners", str(_CHURN // lab.config.cpus)])
    live = []
    while churn.running:
        text = guest.output(f"for _ in {{1..10}}; do ethtool -S {guest.netdev}; done")
        samples = map(counters.named_numbers, text.split("NIC statistics:")[1:])
        live += [sample[_CREATED] - sample[_DESTROYED] for sample in samples]
    churn.wait().check()

    assert min(live) >= 0
    moved = views.moved(before, views.ethtool(guest))
    assert (moved[_CREATED], moved[_DESTROYED]) == (_CHURN, _CHURN)
