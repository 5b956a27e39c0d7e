# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The pytest plugin, from an empty project on the host."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from guest.helpers.recipes import RECIPES
from harness import debian_12
from harness.launcher import SECONDS, as_on_the_host
from qprnic_lab import Config
from qprnic_lab.remote import address

MORE = """
from pathlib import Path

BACKTRACE = "echo l >/proc/sysrq-trigger"

def test_commands_start_in_the_project(lab):
    lab.guests[1].output("echo made >by-a-guest")
    assert Path("by-a-guest").read_text() == "made\\n"

def test_an_expected_warning_can_be_taken(lab):
    lab.guests[0].output(BACKTRACE)
    assert "Call Trace:" in lab.guests[0].new_kernel_log()

def test_warns(lab):
    lab.guests[0].output(f"rping -c -C 1 -a $QPRNIC_PEER; sh -c 'kill -SEGV $$'; {BACKTRACE}")
"""

# Each failure costs the next test a boot, so these guests are the smallest.
FAILURES = """
import unittest
import pytest

pytestmark = pytest.mark.lab(guests=1, cpus=1, protocol=None)
BACKTRACE = "echo l >/proc/sysrq-trigger"

@pytest.fixture
def warns_at_teardown(lab):
    yield
    lab.guests[0].output(BACKTRACE)

@pytest.fixture
def fails_to_set_up(lab):
    lab.guests[0].output("touch /tmp/half-done")
    raise RuntimeError

@pytest.fixture
def guest(request, lab):
    request.instance.guest = lab.guests[0]

@pytest.mark.usefixtures("guest")
class TestCase(unittest.TestCase):
    def test_in_a_class(self):
        self.guest.output("touch /tmp/shared")

    def test_shares_its_lab(self):
        self.guest.output("test -e /tmp/shared")

def test_asks_late(request):
    assert len(request.getfixturevalue("lab").guests) == 1

@pytest.mark.lab(cpus=[1, 2])
def test_asks_late_for_two(request):
    request.getfixturevalue("lab")

def test_teardown(warns_at_teardown): pass
def test_set_up(fails_to_set_up): pass

@pytest.mark.xfail
def test_expected_to_fail(lab):
    lab.guests[0].output(f"test ! -e /tmp/half-done && {BACKTRACE}")
    assert False
"""


def run_pytest(project, source):
    (project / "test_more.py").write_text(source)
    return subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "qprnic_lab.pytest_plugin",
            "--strict-markers",
            "-rA",
        ],
        cwd=project,
        env={name: value for name, value in as_on_the_host().items() if "PYTEST" not in name},
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


@pytest.mark.boots
def test_the_manuals_example_and_a_warning(tmp_path):
    shutil.copy(RECIPES / "test_loss.py", tmp_path)
    before = address.names()
    printed = run_pytest(tmp_path, MORE).stdout
    assert " 1 failed, 3 passed in " in printed, printed
    assert "FAILED test_more.py::test_warns[lab]" in printed
    reason = r"^\d\d:\d\d:\d\d\.\d{3} guest1 .*\n  no-listener: 10.71.0.2 answers that nothing"
    assert len(re.findall(reason, printed, re.MULTILINE)) == 1
    assert "taints kernel" not in printed
    assert printed.count("to see where it crashed, run: gdb ") == 1
    assert printed.count("booting 2 guests") <= 1
    assert address.names() == before


@pytest.mark.boots
@pytest.mark.parametrize("is_old", [False, pytest.param(True, marks=pytest.mark.long)])
def test_each_failure_goes_to_the_test_that_caused_it(tmp_path, monkeypatch, is_old):
    if is_old:
        old = debian_12.files("python3-pytest", "python3-pluggy", "python3-attr", "python3-py")
        monkeypatch.setenv("PYTHONPATH", f"{old}/usr/lib/python3/dist-packages", os.pathsep)
        (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -p no:xdist -p no:timeout")
    printed = run_pytest(tmp_path, FAILURES).stdout
    assert ("pluggy-1.0." in printed) == is_old, printed
    outcomes = re.findall(r"^([A-Z]+) test_more.py::(?:TestCase::)?(\w+)", printed, re.MULTILINE)
    assert sorted(outcomes) == [
        ("ERROR", "test_set_up"),
        ("ERROR", "test_teardown"),
        ("FAILED", "test_asks_late_for_two"),
        ("FAILED", "test_expected_to_fail"),
        ("PASSED", "test_asks_late"),
        ("PASSED", "test_in_a_class"),
        ("PASSED", "test_shares_its_lab"),
        ("PASSED", "test_teardown"),
    ], printed
    assert "give one value for each option" in printed


def test_a_marker_may_have_the_name_of_an_option(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = protocol: mine\naddopts = --co")
    source = "import pytest\n@pytest.mark.lab(protocol=['roce', 'iwarp'])\ndef test_it(lab): pass"
    assert "test_it[protocol=iwarp]" in run_pytest(tmp_path, source).stdout


def test_a_project_without_a_lab_loads_none_of_it(tmp_path):
    source = "import sys\ndef test_it(): assert 'qprnic_lab.config' not in sys.modules"
    assert run_pytest(tmp_path, source).returncode == os.EX_OK


def test_a_project_may_have_its_own_fixture_named_lab(tmp_path):
    source = (
        "import pytest\n@pytest.fixture\ndef lab(): return 1\ndef test_it(lab): assert lab == 1"
    )
    assert run_pytest(tmp_path, source).returncode == os.EX_OK


def test_a_wrong_marker_is_named(tmp_path):
    for marker, message in (
        ("gests=2", "has no gests; it takes"),
        ("cpus=0", "from 1 to 64"),
        ("packages=[3]", "--package takes text, as typed, not [3]"),
    ):
        source = f"import pytest\n@pytest.mark.lab({marker})\ndef test_it(lab): pass"
        assert message in run_pytest(tmp_path, source).stdout


def test_variables_can_be_a_dictionary():
    assert Config(env={"A": 1, "B": "x=y"}) == Config(env=["A=1", "B=x=y"])
