# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""When "qprnic-lab run" explains what happened to its command."""

import re

import pytest

from harness.model.waiting import wait_for
from harness.setups import ROCE
from qprnic_lab import Config, Lab
from qprnic_lab.commands import run

pytestmark = pytest.mark.lab(ROCE)


class _Borrowed:
    """A lab that outlasts the command, as one that is up does."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def __getattr__(self, name: str) -> object:
        return getattr(self._lab, name)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


@pytest.mark.parametrize(
    ("choice", "status", "explained"),
    [("failure", 0, False), ("failure", 1, True), ("Always", 0, True), ("never", 1, False)],
)
def test_when_the_lab_explains(
    lab: Lab, capfd: pytest.CaptureFixture[str], choice: str, status: int, explained: bool
) -> None:
    command = ["sh", "-c", f"mistakes deregistered no-grh; exit {status}"]
    assert run.main(_Borrowed(lab), command, 60, 1, Config(explain=choice)) == status
    reasons = re.findall(r"^  (?!cure)([a-z-]+): ", capfd.readouterr().err, re.MULTILINE)
    assert reasons == ["deregistered", "deregistered", "no-grh"] * explained


def test_a_timeout_shows_the_cause_the_qps_and_the_stacks(
    lab: Lab, capfd: pytest.CaptureFixture[str]
) -> None:
    # It starts beforehand, since a busy machine may take longer to start it than any timeout.
    process = lab.guests[0].start(["hang", "no_receive"])
    wait_for(lambda: process.stdout, "the program to hang", seconds=120)
    assert run.main(_Borrowed(lab), ["sleep", "600"], 0.1, 1, Config()) == run.TIMED_OUT
    printed = capfd.readouterr().err
    assert f"(hang, pid {int(process.stdout)}) hangs\n  no-receive: " in printed
    assert "the oldest is send, wr_id 0\n  it waits for a receive at" in printed
    assert re.search(r"ibv_get_cq_event .*\n  #\d await_event \(\S*hang.c:\d+\)", printed)


@pytest.mark.parametrize(
    ("expected", "line"),
    [
        ([], "3 verbs were refused (2 no-grh, 1 in-use); see --explain always"),
        (["No_GRH"], "1 verb was refused (1 in-use); see --explain always"),
        (["no-grh", "in-use"], None),
    ],
)
def test_a_passing_run_counts_its_refused_verbs(
    lab: Lab, capfd: pytest.CaptureFixture[str], expected: list[str], line: str | None
) -> None:
    command = ["mistakes", "no-grh", "in-use", "no-grh"]
    assert run.main(_Borrowed(lab), command, 60, 1, Config(), expected) == 0
    said = re.findall(r"^qprnic-lab: (.*)", capfd.readouterr().err, re.MULTILINE)
    assert (said, lab.qprnicctl("expect")) == ([*filter(None, [line]), "passed"], [])
