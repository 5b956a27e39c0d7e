# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Sweeps of programs whose bugs are known, in one lab that is up."""

import json
import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from guest.helpers.recipes import RECIPES
from harness.launcher import SECONDS, as_on_the_host, qprnic_lab, verdict
from qprnic_dev import builds

pytestmark = [pytest.mark.long, pytest.mark.boots]

NAME = f"sweep-{os.getpid()}"
REFUSED_MR = "guest1 fail-command opcode=create-mr nth=1"
RPING = """
rping -s -C 2 &
until rdma resource show cm_id | grep -q LISTEN; do sleep 0.05; done
rping -c -C 2 -a $QPRNIC_ADDR; wait
"""
PROJECT = """
import pytest

pytestmark = [pytest.mark.lab(guests=1), pytest.mark.sweep(kinds="create", patience=2)]

def test_twin(lab):
    assert lab.guests[0].run("careless twin").status == 0

def test_client(lab):
    assert lab.guests[0].run("careless client").status == 0

def test_broken(lab):
    assert lab.guests[0].run("false").status == 0
"""


@pytest.fixture(scope="module")
def up():
    builds.guest_programs()
    assert qprnic_lab("up", "--name", NAME).returncode == 0
    yield
    assert qprnic_lab("down", NAME).returncode == 0


@pytest.fixture
def sweep(up, tmp_path):
    def run(*words):
        """The finished program, with its JSON as `report`."""
        path = tmp_path / "report.json"
        done = qprnic_lab("sweep", "--in", NAME, "--patience", "2", "--json", path, *words)
        print(done.stdout, done.stderr)
        done.report = json.loads(path.read_text())
        return done

    return run


def outcomes(done):
    return [(case["outcome"], case["note"]) for case in done.report["cases"]]


def test_the_page_of_a_sweep_has_its_failures(sweep, tmp_path):
    page = tmp_path / "page.html"
    done = sweep("--kind", "create", "--report", page, "--", "sh", "-c", "careless client || true")
    assert f"<h1>{verdict(done)}</h1>" in page.read_text()
    assert "The first is: guest1 fail-command opcode=create-cq nth=1" in page.read_text()


def test_an_unchecked_creation_is_a_crash_with_its_stack_and_its_replay(sweep, tmp_path):
    command = ["--", "sh", "-c", "careless client || true"]
    done = sweep("--kind", "create", "--junit", tmp_path / "junit.xml", *command)
    assert (done.returncode, verdict(done)) == (1, "FAILED: 4 cases: 3 passed, 1 failed in 1 way")
    (crash,) = done.report["failures"]
    assert crash["summary"].startswith("careless got SIGSEGV in open_qp")
    assert crash["cases"] == ["guest1 fail-command opcode=create-cq nth=1"]
    assert "careless.c:" in crash["details"] and f"  replay: {crash['replay']}\n" in done.stdout
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 1

    (tmp_path / "known").write_text("crash careless open_qp\n")
    _, action, *words = shlex.split(crash["replay"])
    again = qprnic_lab(action, "--known", tmp_path / "known", *words)
    assert (again.returncode, verdict(again)) == (0, "passed: 1 case: 0 passed, 1 known")


def test_a_wait_for_success_is_a_hang_whatever_the_status(sweep):
    cases = [f"--case=guest1 fail-wr nth=1 status={s}" for s in ("retry-exc-err", "rem-op-err")]
    (hang,) = sweep(*cases, "--", "careless", "client").report["failures"]
    assert (hang["summary"], len(hang["cases"])) == ("careless waits for ever in await_success", 2)
    assert "is in ERR" in hang["details"] and "write, wr_id 1, failed" in hang["reasons"]


def test_the_careful_twin_passes_every_case(sweep):
    done = sweep("--", "careless", "twin")
    assert done.returncode == 0
    assert {outcome for outcome, _ in outcomes(done)} == {"passed"}
    kinds = {case["kind"] for case in done.report["cases"]}
    assert kinds == {"create", "register", "transition", "request", "link", "card"}


@pytest.mark.parametrize(
    ("manner", "summary"),
    [
        ("tidy", None),
        ("leaky", "careless keeps objects that it gave back in the clean run: 1 cq"),
        ("restless", "careless spins in serve"),
    ],
)
def test_a_server_that_stays_is_compared_with_its_clean_run(sweep, manner, summary):
    done = sweep("--case", REFUSED_MR, "--", "sh", "-c", f"(careless {manner} &) | head -1")
    assert [each["summary"] for each in done.report["failures"]] == ([summary] if summary else [])
    assert done.returncode == bool(summary)


def test_a_server_may_wait_for_a_client_that_has_failed(sweep):
    done = sweep("--case", REFUSED_MR, "--", "sh", "-c", RPING)
    assert outcomes(done) == [("passed", "rping waits for a peer that has gone")]


def test_a_crash_behind_ssh_and_a_kernel_warning_are_seen(sweep):
    case = "--case=guest1 fail-command opcode=create-cq nth=1"
    script = "ssh guest1 \"careless 'client'\" || true"
    assert sweep(case, "--", "sh", "-c", script).report["failures"][0]["kind"] == "crash"
    script = "careless twin || echo l >/proc/sysrq-trigger"
    assert sweep(case, "--", "sh", "-c", script).report["failures"][0]["kind"] == "warning"


def test_a_fault_that_is_not_reached_is_no_pass_and_a_budget_ends_a_sweep(sweep):
    done = sweep("--case", "guest1 fatal nth=99", "--", "careless", "twin")
    assert (done.returncode, verdict(done)) == (1, "FAILED: 1 case: 0 passed, 1 not reached")
    done = sweep("--budget", "1us", "--", "careless", "twin")
    assert (done.returncode, {outcome for outcome, _ in outcomes(done)}) == (1, {"not-run"})


def test_what_cannot_be_swept_is_refused_by_name(sweep):
    for words, cause in (
        (["--", "false"], "the command exited with status 1 in guest 1"),
        (["--", "true"], "the clean run did nothing on a card"),
        (["--case", "guest1 explode", "--", "true"], "there is no fault 'explode'"),
        (["--case", "guest9 fatal", "--", "true"], "a card that this lab lacks"),
    ):
        done = sweep(*words)
        assert done.returncode == 125 and cause in verdict(done)


def test_a_cleanup_runs_after_each_run_and_the_nodes_are_left_as_they_were(sweep):
    script = "mkdir /tmp/once && { sleep 1000 & careless twin; }"
    done = sweep("--kind=register", "--cleanup", "rmdir /tmp/once", "--", "sh", "-c", script)
    assert outcomes(done) == [("passed", "failed cleanly")]
    left = "pgrep sleep; qprnicctl fault list; grep -x 0 /proc/sys/net/ipv4/tcp_max_tw_buckets"
    assert qprnic_lab("run", "--in", NAME, "--", "sh", "-c", left).stdout == ""


def test_the_manuals_bug_is_replayed():
    case = "guest2 fail-command opcode=create-mr nth=1"
    done = qprnic_lab("sweep", "--guests", "2", "--case", case, "--", RECIPES / "ucmatose.sh")
    assert (done.returncode, verdict(done)) == (1, "FAILED: 1 case: 0 passed, 1 failed in 1 way")
    assert done.stdout.startswith("crash: ucmatose got SIGSEGV")
    assert "#0 ibv_dereg_mr " in done.stdout


def test_the_plugin_sweeps_a_test(tmp_path):
    builds.guest_programs()
    (tmp_path / "test_it.py").write_text(PROJECT)
    options = "-p qprnic_lab.pytest_plugin --strict-markers -rA"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options.split()],
        cwd=tmp_path,
        env={name: value for name, value in as_on_the_host().items() if "PYTEST" not in name},
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )
    print(done.stdout)
    for line in (
        "PASSED test_it.py::test_twin",
        "4 cases: 4 passed",
        "crash: careless got SIGSEGV in open_qp",
        "replay: pytest 'test_it.py::test_client[lab]' '--qprnic-case=guest1 fail-command",
        "FAILED test_it.py::test_broken[lab] - AssertionError: assert 1 == 0",
    ):
        assert line in done.stdout
    assert "qprnic: why" not in done.stdout
