# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The test harness, run on sample tests: what must count as a failure does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from qprnic_lab.paths import CHECKOUT

WITHOUT_GUESTS = """
import pytest

@pytest.fixture
def bad_teardown():
    yield
    raise OSError

def test_passes(): pass
def test_fails(): assert False
def test_skips(): pytest.skip()
def test_teardown_fails(bad_teardown): pass

@pytest.mark.xfail
def test_is_expected_to_fail(): assert False
"""

WITH_A_WARNING = """
import pytest

@pytest.mark.lab(guests=1, protocol=None)
def test_warns(lab):
    lab.guests[0].output("echo l >/proc/sysrq-trigger")
"""


def run_sample(folder: Path, source: str) -> subprocess.CompletedProcess[str]:
    (folder / "test_sample.py").write_text(source)
    plugins = ("-pqprnic_lab.pytest_plugin", "-pharness.labs", "-pharness.verdict")
    return subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "-oqprnic_shares="],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": f"{CHECKOUT / 'tools'}:{CHECKOUT / 'tests'}"},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def test_the_last_line_counts_all_but_a_pass_as_a_failure(tmp_path: Path) -> None:
    done = run_sample(tmp_path, WITHOUT_GUESTS)
    assert done.stdout.splitlines()[-1] == "1 passed, 4 failed"


def test_a_skip_alone_fails_the_run(tmp_path: Path) -> None:
    done = run_sample(tmp_path, "import pytest\ndef test_skips(): pytest.skip()\n")
    assert done.returncode == 1


@pytest.mark.long
@pytest.mark.boots
def test_a_kernel_warning_fails_its_test(tmp_path: Path) -> None:
    done = run_sample(tmp_path, WITH_A_WARNING)
    assert "the kernel of guest 1 logged a warning" in done.stdout
    assert done.stdout.splitlines()[-1] == "0 passed, 1 failed"
