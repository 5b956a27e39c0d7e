# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What is said of programs that back out of a connection, or exit, under a real kernel."""

import pytest

from guest.helpers.peers import Connection
from harness.model.waiting import wait_for
from harness.setups import IWARP, ROCE
from qprnic_lab import Explainer, Lab

pytestmark = pytest.mark.lab(ROCE, IWARP)


def test_a_client_backs_out_of_the_accept(lab: Lab) -> None:
    explainer = Explainer(lab)
    lab.guests[0].output("give-up accept")
    (row,) = explainer.reasons()
    reason, facts = {
        "roce": ("rejected", "the client at 10.71.0.1 rejected the accept"),
        "iwarp": ("peer-aborted", "with no disconnect"),
    }[lab.config.protocol]
    assert (row["reason"], row["process"]) == (reason, "give-up")
    assert facts in row["facts"]


def test_only_a_verb_is_refused_for_a_bound_window(lab: Lab) -> None:
    guest, explainer = lab.guests[0], Explainer(lab)
    before = guest.counters()
    guest.output("give-up window")
    lab.check()
    refusals = [row for row in explainer.reasons() if "bound window" in row["facts"]]
    assert [row["reason"] for row in refusals] == ["in-use"]
    after = guest.counters()
    assert all(after[name] == before[name] for name in ("active_mrs", "active_mws"))


def test_a_process_that_is_killed_has_destroyed_nothing(lab: Lab) -> None:
    connection, explainer = Connection(*lab.guests).flood(), Explainer(lab)
    connection.server.process.kill()
    connection.client.expect("done")
    connection.client.process.kill()
    rows = wait_for(explainer.reasons, "a reason")
    assert all(" exited" in row["facts"] for row in rows), rows
