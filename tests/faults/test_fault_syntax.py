# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What qprnicctl fault takes, what it refuses, and how faults are listed and cleared."""

import pytest

from harness.control import FLAGS, Control
from harness.model.fixtures import Launcher

USAGE = 2

ACCEPTED = {
    "drop 1% seed=7": "probability=1% seed=7",
    "drop 1 % seed 7": "probability=1% seed=7",
    "drop 1\u00a0% seed=7\r": "probability=1% seed=7",
    "drop 0.01 seed=7": "probability=0.01 seed=7",
    "drop .5% seed=0x10": "probability=.5% seed=0x10",
    "drop 1E-03 seed=7": "probability=1E-03 seed=7",
    "DROP --Probability=100% --seed 7": "probability=100% seed=7",
    "reorder 0.05 seed=7": "probability=0.05 seed=7",
    "delay 5ms": "time=5ms",
    "delay 5 ms count=1": "time=5ms count=1",
    "delay  1.5S\tqp=0x000011": "time=1.5S qp=0x000011",
    "delay 200\u00b5s": "time=200\u00b5s",
    "delay 1% 2min seed=7": "probability=1% time=2min seed=7",
    "delay 5ms 0.5 seed=7": "time=5ms probability=0.5 seed=7",
    "fail_wr status=IBV_WC_RETRY_EXC_ERR": "status=IBV_WC_RETRY_EXC_ERR",
}
REFUSED = {
    "drop 1": "probability '1' is ambiguous",
    "drop 5": "probability '5' is ambiguous",
    "drop 1.0": "probability '1.0' is ambiguous",
    "drop 0,5%": "probability '0,5%' is ambiguous",
    "delay 5": "time '5' is ambiguous",
    "link-down 0.5": "time '0.5' is ambiguous",
    "delay 5m": "time '5m' is ambiguous",
    "delay 5 m": "time '5m' is ambiguous",
    "delay 1,000ms": "time '1,000ms' is ambiguous",
    "drop qp=011": "qp '011' is ambiguous",
    "drop opcode=11": "opcode '11' is ambiguous",
    "drop 0%": "must be above 0",
    "drop 101%": "at most 100%",
    "drop probability=-1%": "is not like 1%",
    "drop probability=nan": "is not like 1%",
    "drop probability=0x1p-2": "is not like 1%",
    "drop 1%%": "is not like 1%",
    "delay 5d": "is not like 200us",
    "delay 5h": "from 1us to 60min",
    "delay 61min": "from 1us to 60min",
    "delay 1e999s": "from 1us to 60min",
    "delay": "delay needs a time",
    "fail-wr": "fail-wr needs a status",
    "fail-wr status=0": "there is no status '0'; use one of loc-len-err",
    "drop count=0": "count must be a whole number from 1",
    "drop count=-1": "count must be a whole number from 1",
    "drop count=1.5": "count must be a whole number from 1",
    "drop count=99999999999999999999": "count must be a whole number from 1",
    "drop count": "'count' needs a value",
    "drop count=1 count=2": "count is given twice",
    "drop seed=1": "a seed needs a probability",
    "drop 1pct": "probability '1pct' is not like 1%",
    "delay 5ms 1pct": "nor like 1% or 0.01 for a probability",
    "reorder 5d": "is not like 200us",
    "fail-command state=rtr": "a state needs opcode=modify-qp",
    "fatal opcode=write state=rtr": "a state needs opcode=modify-qp",
    "fatal opcode=create-qp type=rc": "a type picks work requests",
    "fatal opcode=post": "bind-mw, receive, or a command such as create-qp",
    "link-down opcode=receive": "there is no opcode 'receive'",
    "fail-wr opcode=receive status=rem-op-err": "a receive can fail with loc-len-err",
    "tally nth=1": "tally takes no nth",
    "drop 5ms": "drop takes no time",
    "drop colour=red": "there is no setting 'colour'; use one of probability",
    "explode": "there is no fault 'explode'; use one of drop",
    "": "give a port and a fault",
}


@pytest.fixture
def control(qprnicd: Launcher) -> Control:
    return Control(qprnicd("roce", "iwarp", flags=FLAGS))


def test_values_are_taken_as_people_type_them(control: Control) -> None:
    shown = {
        typed: control.qprnicctl("fault", "add", 1, typed)[0]["settings"] for typed in ACCEPTED
    }
    assert shown == ACCEPTED


def test_what_is_ambiguous_or_wrong_is_refused_by_name(control: Control) -> None:
    for typed, cause in REFUSED.items():
        done = control.run("fault", "add", 1, *typed.split())
        assert (done.returncode, done.stdout) == (USAGE, ""), typed
        assert cause in done.stderr, typed
    assert control.qprnicctl("fault", "list") == []


def test_what_the_adapter_cannot_do_is_refused(control: Control) -> None:
    for words, cause in {
        "add 3 drop": "there is no port '3'",
        "add 2 drop opcode=send": "iWARP's frames are pieces of a TCP stream",
        "add 1 qp-error qp=9": "no working QP 9",
        "add 1 fatal": "not running",
        "clear 1 77": "port 1 has no fault 77",
    }.items():
        done = control.run("fault", *words.split())
        assert done.returncode == 1
        assert cause in done.stderr
    assert control.qprnicctl("fault", "list") == []


def test_faults_are_listed_and_cleared_by_id_by_port_or_all(control: Control) -> None:
    ids = [control.qprnicctl("fault", "add", n, "drop count=1")[0]["id"] for n in (1, 1, 2, 2, 1)]
    assert control.run("fault", "list", 2).stdout.splitlines() == [
        "PORT  NAME  ID  FAULT  STATE   SEEN  HITS  SETTINGS",
        "2     -     3   drop   active  0     0     count=1",
        "2     -     4   drop   active  0     0     count=1",
    ]
    for words, cleared in (((1, 2), [2]), ((2,), [3, 4]), ((), [1, 5])):
        assert [row["id"] for row in control.qprnicctl("fault", "clear", *words)] == cleared
        ids = [number for number in ids if number not in cleared]
        assert sorted(row["id"] for row in control.qprnicctl("fault", "list")) == ids


def test_an_adapter_has_at_most_32_faults(control: Control) -> None:
    for _ in range(32):
        control.fault(1, "drop")
    assert "at most 32 faults" in control.run("fault", "add", 1, "drop").stderr
