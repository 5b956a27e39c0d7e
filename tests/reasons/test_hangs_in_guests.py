# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Each way to wait for ever gets its name, and the lab reads the stacks and the objects."""

import re
from itertools import batched, chain

import pytest

from harness.manual import code_in, tables
from harness.model.waiting import wait_for
from harness.reasons import NUMBERS
from harness.setups import IWARP, ROCE, slow
from qprnic_lab import CommandTimeoutError, Explainer, Lab, Process, hangs, stacks
from qprnic_lab.paths import CHECKOUT

in_a_guest = pytest.mark.lab(slow(ROCE), slow(IWARP), guests=1)

_SOURCE = CHECKOUT / "tests/guest/tools/hang.c"
_CASES = re.findall(r"^CASE\((\w+)\)", _SOURCE.read_text(), re.MULTILINE)
_ONLY_ON_ROCE = ("no_receive", "peer_gone")
# These come last: two connections that time out in the end, and the cases that need a CPU.
_LAST_ROUNDS = (
    ("unfinished_batch", "unanswered_request", "unread_event_of_a_listener"),
    ("not_finished_yet",),
    ("unpolled_full_queue", "nobody_sends_to_a_poller"),
)


def start(lab: Lab, case: str) -> tuple[int, Process]:
    process = lab.guests[0].start(["hang", case])
    wait_for(lambda: process.stdout.endswith("\n") or not process.running, case, seconds=120)
    assert process.running, process.stderr
    return int(process.stdout), process


def causes_of(lab: Lab, cases: tuple[str, ...]) -> dict[str, list[str]]:
    pids = {case: start(lab, case)[0] for case in cases}
    hang = hangs.examine(lab)
    lab.guests[0].kill_commands()
    print(hang)
    assert {program.pid for program in hang.programs} >= set(pids.values())
    return {
        case: [cause.name for cause in hang.causes if cause.who.endswith(f"pid {pid})")]
        for case, pid in pids.items()
    }


@in_a_guest
def test_each_hang_gets_its_cause_and_no_other(lab: Lab) -> None:
    lacking = _ONLY_ON_ROCE if lab.config.protocol == "iwarp" else ()
    others = [case for case in _CASES if case not in chain(lacking, *_LAST_ROUNDS)]
    found = {}
    for cases in [*batched(others, 8), *_LAST_ROUNDS]:
        found |= causes_of(lab, cases)
    names = [*hangs.CURES, *NUMBERS]
    assert found.pop("cq_overrun")[0] == "cq-overrun"
    if lab.config.protocol == "iwarp":
        # There the card itself sees that a request has no answer, and says so at both ends.
        assert found.pop("unanswered_request") in (["not-accepted"], ["unanswered-request"])
        assert set(found.pop("unread_event_of_a_listener")) - {"not-accepted"} == {"unread-event"}
    assert found == {
        case: [max((n for n in names if case.startswith(n.replace("-", "_"))), key=len)]
        for case in found
    }


@pytest.mark.lab(slow(ROCE), guests=1)
def test_a_command_is_examined_before_its_timeout_kills_it(lab: Lab) -> None:
    explainer, guest = Explainer(lab), lab.guests[0]
    guest.on_timeout = explainer.note_timeout
    with pytest.raises(CommandTimeoutError):
        start(lab, "lost_event")[1].wait(0.1)
    assert re.search(
        r"hangs\n  lost-event: (.*\n)+  #\d ibv_get_cq", explainer.text("always", True)
    )


@in_a_guest
def test_a_program_that_waits_for_a_dead_card(lab: Lab) -> None:
    start(lab, "no_connection_to_any_address")
    with lab.fault(lab.guests[0], "vanish"):
        lab.guests[0].wait_until("! test -e /sys/class/infiniband/$QPRNIC_DEV")
        assert "card-failed" in [cause.name for cause in hangs.examine(lab).causes]
    lab.guests[0].kill_commands()
    assert lab.lost_cards() == []
    lab.guests[0].bring_up()


@in_a_guest
def test_objects_are_listed_with_their_lines_until_their_process_ends(lab: Lab) -> None:
    pid, process = start(lab, "peer_gone" if lab.config.protocol == "roce" else "nobody_sends")
    counts: dict[str, int] = {}
    for row in lab.qprnicctl("objects"):
        assert (row["name"], row["process"], row["pid"]) == ("guest1", "hang", pid)
        counts[row["kind"]] = counts.get(row["kind"], 0) + row["count"]
        if row["kind"] == "qp":
            assert re.fullmatch(r"end_new \(\S+/support/verbs.c:\d+\)", row["made_at"][0])
    ends = 1 if lab.config.protocol == "roce" else 2
    assert (counts["context"], counts["cq"], counts["qp"]) == (1, 2 * ends, ends)
    print(table := lab.guests[0].output("qprnicctl objects"))
    assert re.search(rf"^1 +guest1 +hang +{pid} +qp +1 +\d+ +end_new .*, from ", table, re.M)
    process.kill()
    process.wait()
    wait_for(lambda: not lab.qprnicctl("objects"), "the objects to go")


@pytest.mark.lab(slow(ROCE), guests=1)
def test_the_stacks_of_a_hang_and_of_a_crash(lab: Lab) -> None:
    dumps, (pid, process) = lab.core_dumps(), start(lab, "lost_event")
    (waiting,) = stacks.running(lab.guests[0], [pid])
    process.kill(11)
    process.wait()
    (dump,) = lab.core_dumps() - dumps
    crashed = stacks.crashed(lab, dump)
    print(waiting, crashed, sep="\n")
    assert (crashed.pid, crashed.signal, crashed.signature) == (pid, 11, waiting.signature)
    assert re.search(r"ibv_get_cq_event .*\n  #\d await_event \(\S*hang.c:\d+\)", str(crashed))


def test_each_cause_is_described() -> None:
    described = [code_in(row[0])[0] for row in tables("reasons.md")["The causes of hangs"]]
    assert set(hangs.CURES) <= set(described) <= {*hangs.CURES, *NUMBERS}
