# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Which cases a sweep makes of a clean run's events."""

import pytest

from qprnic_lab import LabError
from qprnic_lab.sweep import plan
from qprnic_lab.sweep.plan import Case, Event


def event(opcode, count=1, protocol="roce", port="guest1", **details):
    return Event(port, protocol, opcode, count, **details)


RUN = [
    event("create-pd"),
    event("create-cq", 2),
    event("create-qp"),
    event("create-mr", 3),
    *(event("modify-qp", state=state) for state in ("init", "rtr", "rts", "err")),
    event("query-qp"),
    event("write", 1_000_000, type="rc"),
    event("receive", 4, type="rc"),
    event("destroy-qp"),
    event(plan.CONNECTION),
]


def faults(events, *kinds, seed=1):
    return [case.fault for case in plan.cases(events, seed, kinds or plan.KINDS)]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 6, 10**12])
def test_a_sample_has_the_first_the_second_the_last_and_a_few_more(count):
    picked = plan.sample(count, 2, "seed")
    assert len(set(picked)) == len(picked) == min(count, 5)
    assert {1, min(2, count), count} <= set(picked)
    assert (min(picked), max(picked)) == (1, count)


def test_the_seed_alone_decides_the_rest():
    assert faults(RUN) == faults(RUN) != faults(RUN, seed=2)
    assert faults(RUN, "create") == faults(RUN, "create", seed=2)


def test_each_creation_registration_and_transition_is_failed_in_turn():
    assert sorted(faults(RUN, "create", "register", "transition")) == [
        f"fail-command opcode={each}"
        for each in (
            *("create-cq nth=1", "create-cq nth=2"),
            *("create-mr nth=1", "create-mr nth=2", "create-mr nth=3"),
            *("create-pd nth=1", "create-qp nth=1"),
            *(f"modify-qp state={state} nth=1" for state in ("init", "rtr", "rts")),
        )
    ]


def test_a_million_writes_get_each_status_in_a_short_sweep():
    writes = [fault for fault in faults(RUN, "request") if "write" in fault]
    assert len(writes) == 8
    assert {fault.partition("status=")[2] for fault in writes} == {
        *("", "retry-exc-err", "rem-access-err", "rem-inv-req-err", "rem-op-err"),
        *("loc-prot-err", "loc-len-err", "loc-qp-op-err"),
    }
    assert {"nth=1", "nth=2", "nth=1000000"} < {fault.split()[3] for fault in writes}
    assert len(faults(RUN)) < 50


def test_a_request_gets_only_the_statuses_that_a_card_could_give_it():
    def statuses(opcode, kind, protocol="roce"):
        return " ".join(plan.statuses(event(opcode, type=kind, protocol=protocol)))

    assert "rnr" in statuses("send", "rc") and "rnr" not in statuses("read", "rc")
    assert "retry" not in statuses("send", "rc", "iwarp")
    assert (
        statuses("send", "ud")
        == statuses("write", "uc")
        == "loc-prot-err loc-len-err loc-qp-op-err"
    )
    assert statuses("receive", "ud") == "loc-prot-err loc-qp-op-err"
    assert statuses("bind-mw", "rc") == "mw-bind-err loc-qp-op-err"


def test_the_link_and_the_card_go_in_each_phase():
    phases = [
        *(f"opcode=write type=rc nth={nth}" for nth in (500_000, 1, 1_000_000)),
        "opcode=create-qp nth=1",
        *(f"opcode=modify-qp state={state} nth=1" for state in ("rtr", "rts", "err")),
    ]
    assert set(faults(RUN, "link")) == {f"link-down {phase} time=5s" for phase in phases}
    phases += ["opcode=receive type=rc nth=1"]
    assert set(faults(RUN, "card")) == {f"fatal {phase}" for phase in phases}


def test_a_connection_is_refused_and_last_of_all_stalled():
    assert faults(RUN, "connect") == ["refuse-connection nth=1", "stall-connection nth=1"]
    assert faults(RUN)[-1] == "stall-connection nth=1"


def test_a_small_budget_still_reaches_every_kind_on_every_card():
    both = RUN + [event(e.opcode, e.count, port="guest2", type=e.type, state=e.state) for e in RUN]
    first = plan.cases(both, 1)[:24]
    assert {(case.port, case.kind) for case in first} == {
        (port, kind) for port in ("guest1", "guest2") for kind in plan.KINDS
    }


def test_kinds_and_cases_are_taken_as_people_type_them():
    assert plan.read_kinds("Create, LINK\r") == ["create", "link"]
    assert plan.read_case(" Guest1\tfatal  nth=3\r\n") == Case("guest1", "fatal nth=3")
    for read, text, cause in (
        (plan.read_kinds, "create,cards", "there is no kind 'cards'"),
        (plan.read_kinds, "", "there is no kind ''"),
        (plan.read_case, "fatal", "expected a port and a fault"),
        (plan.read_case, "", "expected a port and a fault"),
    ):
        with pytest.raises(LabError, match=cause):
            read(text)
