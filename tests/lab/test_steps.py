# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The cache of set-up steps."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from qprnic_lab import steps
from qprnic_lab.messages import LabError, error_line


@pytest.fixture(autouse=True)
def empty_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(steps, "CACHE", tmp_path)


def test_a_step_runs_once_for_each_input_however_many_ask() -> None:
    made: list[Path] = []

    def make(step: steps.Step, folder: Path) -> None:
        step.run("sleep", "0.3")
        made.append(folder)

    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda n: steps.cached("thing", [n], "making", make), [1, 1, 1, 2]))
    assert sorted(made) == sorted({got[0], got[3]})
    assert got[0] == got[1] == got[2] != got[3]


def test_a_failed_step_names_its_log_and_starts_afresh() -> None:
    def fail(step: steps.Step, folder: Path) -> None:
        step.run("sh", "-c", "touch half-made; echo disk on $((6 * 7)) fire; exit 1", cwd=folder)

    with pytest.raises(LabError, match=r"(?s)^making failed: disk on 42 fire\n.*thing\.log"):
        steps.cached("thing", [], "making", fail)
    folder = steps.cached("thing", [], "making", lambda step, at: step.run("touch", at / "made"))
    assert [path.name for path in folder.glob("*made")] == ["made"]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Get:1 libgpg-error0\nE: Failed to fetch x\nE: Some failed", "E: Failed to fetch x"),
        (
            "dpkg: error processing x\n write: No space left on device",
            "write: No space left on device",
        ),
        ("a.c: In function f:\na.c:1:2: error: no\nmake: *** [a.o] Error 1", "a.c:1:2: error: no"),
        (
            "Can't locate Pod/Usage.pm\nBEGIN failed\nmake[3]: *** Error 2",
            "Can't locate Pod/Usage.pm",
        ),
        ("tar: x: Not found in archive\ntar: Exiting", "tar: x: Not found in archive"),
        ("odd\nmake: *** [all] Error 1\n", "odd"),
        ("", "it said nothing"),
    ],
)
def test_the_cause_is_picked_from_a_log(log: str, cause: str) -> None:
    assert error_line(log) == cause
