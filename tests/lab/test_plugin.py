# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The pytest plugin, from an empty project on the host."""

import os
import shutil
import subprocess
import sys

from guest.helpers.recipes import RECIPES
from harness.launcher import SECONDS, as_on_the_host
from qprnic_lab.remote import address

MORE = """
from pathlib import Path

def test_commands_start_in_the_project(lab):
    lab.guests[1].output("echo made >by-a-guest")
    assert Path("by-a-guest").read_text() == "made\\n"

def test_an_expected_warning_can_be_taken(lab):
    lab.guests[0].output("echo 'BUG: expected' >/dev/kmsg")
    assert "BUG: expected" in lab.guests[0].new_kernel_log()

def test_warns(lab):
    lab.guests[0].output("rping -c -C 1 -a $QPRNIC_PEER; echo 'BUG: staged' >/dev/kmsg")
"""


def run_pytest(project, source):
    (project / "test_more.py").write_text(source)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "qprnic_lab.pytest_plugin", "--strict-markers"],
        cwd=project,
        env={name: value for name, value in as_on_the_host().items() if "PYTEST" not in name},
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


def test_the_manuals_example_and_a_warning(tmp_path):
    shutil.copy(RECIPES / "test_loss.py", tmp_path)
    before = address.names()
    printed = run_pytest(tmp_path, MORE).stdout
    assert " 1 failed, 3 passed in " in printed, printed
    assert "FAILED test_more.py::test_warns[lab]" in printed
    assert "  no-listener: 10.71.0.2 answers that nothing listens" in printed
    assert printed.count("booting 2 guests") <= 1
    assert address.names() == before


def test_a_project_may_have_its_own_fixture_named_lab(tmp_path):
    source = (
        "import pytest\n@pytest.fixture\ndef lab(): return 1\ndef test_it(lab): assert lab == 1"
    )
    assert run_pytest(tmp_path, source).returncode == os.EX_OK


def test_a_wrong_marker_is_named(tmp_path):
    for marker, message in (("gests=2", "has no gests; it takes"), ("cpus=0", "from 1 to 64")):
        source = f"import pytest\n@pytest.mark.lab({marker})\ndef test_it(lab): pass"
        assert message in run_pytest(tmp_path, source).stdout
