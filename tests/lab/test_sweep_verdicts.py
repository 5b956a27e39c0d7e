# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How a sweep tells a hang from slowness, and from a server that is right to wait."""

from collections import Counter

import pytest

from qprnic_lab.sweep import judge, results
from qprnic_lab.sweep.judge import Suspect
from qprnic_lab.sweep.patience import Patience, Tick
from qprnic_lab.sweep.session import outcome_of
from qprnic_lab.sweep.trial import Ending
from qprnic_lab.sweep.watcher import Process

SLEEPER = Process(1, 10, "server")
CQ, PD = ("cq", "accept (s.c:3)"), ("pd", "main (s.c:9)")


def ticks_until_stuck(tick_at, clean_seconds=1.0, **options):
    patience = Patience(2, clean_seconds)
    for index in range(3000):
        patience.add(tick_at(index))
        if patience.has_run_out(**options):
            return index
    return None


def test_patience_is_added_to_the_time_of_the_clean_run():
    assert ticks_until_stuck(lambda _: Tick(0.125, [SLEEPER])) == 24
    assert ticks_until_stuck(lambda _: Tick(0.125, [SLEEPER]), clean_seconds=10) == 96


def test_time_counts_only_as_far_as_the_node_has_had_a_cpu():
    assert ticks_until_stuck(lambda _: Tick(0.125, [SLEEPER], share=0.125)) == 8 * 24
    assert ticks_until_stuck(lambda _: Tick(0.125, [SLEEPER], share=0)) is None


def test_a_process_that_waits_for_a_cpu_is_not_using_up_its_time():
    def starved(index):
        return Tick(0.125, [Process(1, 10, "nice", state="running", cpu_seconds=index / 64)])

    assert ticks_until_stuck(starved) == 8 * 24


@pytest.mark.parametrize(
    "tick_at",
    [
        lambda index: Tick(0.125, [SLEEPER], packets=min(index, 100)),
        lambda index: Tick(0.125, [SLEEPER], is_disturbed=index <= 100),
        lambda index: Tick(0.125, [SLEEPER, Process(1, min(index, 100) + 20, "client")]),
    ],
    ids=["traffic", "a card that is away", "new processes"],
)
def test_any_sign_of_life_starts_the_wait_anew(tick_at):
    assert ticks_until_stuck(tick_at) == 100 + 16


def test_the_silence_between_two_tries_of_the_cm_is_no_hang():
    def retrying(index):
        return Tick(0.125, [SLEEPER], packets=min(index // 39, 15))

    assert ticks_until_stuck(retrying, is_connected=True) == 15 * 39 + 48


def test_a_process_is_asleep_only_if_it_neither_ran_nor_has_a_timeout():
    patience, timed = Patience(2, 0), Process(1, 11, "timed", state="timed")
    for index in range(10):
        ticking = Process(1, 12, "ticking", cpu_seconds=index)
        patience.add(Tick(0.125, [SLEEPER, timed, ticking]))
    assert [patience.is_asleep(each) for each in (SLEEPER, timed, ticking)] == [True, False, False]


def suspect(name="server", state="asleep", accepts="none", rdma="rdma", **facts):
    return Suspect(Process(1, len(name), name, rdma, state, accepts), **facts)


LISTENER = {"listens": True, "accepts": "main"}
POLLER = {"state": "running", "load": 1}
# What is left once the client has failed cleanly, and what that comes to.
DESERTED = {
    "a server that no client has reached": (suspect(**LISTENER), ""),
    "a server that polls for a client that went without a word": (suspect(**POLLER), ""),
    "a server that has turned a client away": (suspect(was_struck=True, **LISTENER), ""),
    "a server that puts off its clean-up": (suspect(failed_ends=1, **LISTENER), ""),
    "a script at a barrier": (suspect(rdma="none", state="timed"), ""),
    "a server that ignores a flush": (suspect(failed_ends=1, **POLLER), "spin"),
    "a server that sleeps through a flush": (suspect(failed_ends=1), "hang"),
    "a server whose main thread is stuck": (
        suspect(failed_ends=1, listens=True, accepts="other"),
        "hang",
    ),
    "a server that no longer accepts": (suspect(was_struck=True, listens=True), "hang"),
    "a client that is stuck in its error path": (suspect(was_struck=True), "hang"),
    "a server that spins on a dead device": (suspect(rdma="lost", **LISTENER, **POLLER), "spin"),
    "a program that is stuck in the kernel": (suspect(rdma="none", state="blocked"), "hang"),
}


@pytest.mark.parametrize("name", DESERTED)
def test_who_is_right_to_wait_for_a_peer_that_has_gone(name):
    left, kind = DESERTED[name]
    assert judge.judge([left], {}, has_ended=False, is_deserted=True).kind == kind


def test_if_all_wait_and_none_has_given_up_the_caller_is_to_blame():
    server, client = suspect(**LISTENER), suspect("a client")
    verdict = judge.judge([server, client], {}, has_ended=False, is_deserted=False)
    assert (verdict.kind, verdict.culprits) == ("hang", [client])


def staying(held=(PD,), clean=None, **facts):
    residents = judge.residents([suspect(held=Counter([PD]), **(clean or {}))])
    return judge.judge([suspect(held=Counter(held), **facts)], residents, True, True)


def test_a_server_leaks_what_it_gave_back_in_the_clean_run():
    assert staying().kind == staying(held=()).kind == ""
    verdict = staying(held=(PD, CQ, CQ))
    assert (verdict.kind, verdict.surplus) == ("leak", {CQ: 2})
    assert staying(held=[("pd", "reopen (s.c:20)")]).kind == ""


def test_a_connection_that_looks_alive_is_no_leak():
    assert staying(held=(PD, CQ), live_qps=1).kind == ""
    assert staying(held=(PD, CQ), live_qps=1, was_struck=True).kind == "leak"


def test_a_server_spins_only_if_it_rested_after_the_clean_run():
    assert staying(**POLLER).kind == "spin"
    assert staying(clean=POLLER, **POLLER).kind == ""


def test_a_pass_is_final_only_once_nothing_can_wake_by_itself():
    resting = judge.residents([suspect()])
    assert judge.is_final([suspect(is_asleep=True)], {}, has_ended=False)
    assert not judge.is_final([suspect(is_asleep=True), suspect("sleep", rdma="none")], {}, False)
    assert not judge.is_final([suspect("other")], resting, has_ended=True)
    assert judge.is_final([suspect(), suspect("sleep", rdma="none")], resting, has_ended=True)
    assert not judge.is_final([suspect(load=0.6)], resting, has_ended=True)


def test_only_a_fault_that_struck_and_was_judged_gives_a_pass():
    hang = Ending(results.Failure("hang", "a", "a waits for ever"))
    assert outcome_of(Ending(), 1, "", False) == ("passed", "recovered")
    assert outcome_of(Ending(), 1, "status 1", False) == ("passed", "failed cleanly")
    assert outcome_of(Ending(), 0, "", False)[0] == "not-reached"
    assert outcome_of(hang, 0, "", False) == ("not-reached", "even so, a waits for ever")
    assert outcome_of(Ending(is_decided=False), 1, "", False)[0] == "undecided"
    assert outcome_of(Ending(), 1, "a timeout", True)[0] == "undecided"
