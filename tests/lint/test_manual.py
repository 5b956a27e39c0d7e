# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual: its form, and its agreement with the code."""

import re
from pathlib import Path

from harness.launcher import qprnic_lab
from harness.programs import assert_clean
from harness.quick import Unlinted
from harness.reasons import NUMBERS
from qprnic_lab.paths import CHECKOUT


def test_the_manual_describes_every_counter_and_no_other() -> None:
    listed = (CHECKOUT / "include/qprnic_counter_list.h").read_text()
    declared = re.findall(r"^(?:ADAPTER|DRIVER)_COUNTER\((\w+),", listed, re.MULTILINE)
    source = (CHECKOUT / "hw_counters.c").read_text()
    declared += [f"nqK_{name}" for name in re.findall(r"[{,] NQ\((\w+)\)", source)]
    manual = (CHECKOUT / "Documentation/counters.rst").read_text()
    tables = manual[manual.index("\nThe port's counters\n") : manual.index("\nThe standard c")]
    assert sorted(re.findall(r"^``(\w+)``  ", tables, re.MULTILINE)) == sorted(declared)


def test_the_manual_has_every_reason_under_its_number_and_no_other() -> None:
    manual = (CHECKOUT / "Documentation/reasons.rst").read_text()
    rows = re.findall(r"^(\d+) +``([a-z-]+)`` +\S", manual, re.MULTILINE)
    assert [(name, int(number)) for number, name in rows] == list(NUMBERS.items())


def test_every_reason_has_a_test() -> None:
    tests = "".join(path.read_text() for path in CHECKOUT.glob("tests/reasons/test_*.py"))
    # Only the fuzzers' rig can make an allocation fail.
    assert "QPRNIC_REASON_OUT_OF_MEMORY" in (CHECKOUT / "tests/fuzz/out_of_memory.c").read_text()
    assert [name for name in NUMBERS if f'"{name}"' not in tests] == ["out-of-memory"]


def test_the_labs_page_has_every_target_action_and_option() -> None:
    makefile = (CHECKOUT / "Makefile").read_text()
    targets = re.findall(r"^(?!all:)([a-z-]+):.*## ", makefile, re.MULTILINE)
    actions = re.findall(r"^    ([a-z]+) ", qprnic_lab("--help").stdout, re.MULTILINE)
    options = re.findall(r"^  (--[a-z-]+)", qprnic_lab("run", "--help").stdout, re.MULTILINE)
    assert targets and actions and options
    wanted = [
        *(f"``make {target}``" for target in targets),
        *(f"qprnic-lab {action}" for action in actions),
        *(f"``{option} " for option in options),
    ]
    page = (CHECKOUT / "Documentation/lab.rst").read_text()
    page = re.sub(r"^(``--[a-z-]+)``", r"\1 ``", page, flags=re.MULTILINE)
    assert [text for text in wanted if text not in page] == []


def test_the_manual_builds_without_a_warning(tmp_path: Path, unlinted: Unlinted) -> None:
    with unlinted(sorted(CHECKOUT.glob("Documentation/*.rst"))) as changed:
        if changed:
            assert_clean("sphinx-build", "-qnW", "--keep-going", "Documentation", tmp_path)


def test_the_readme_counts_rdma_cores_passes_and_skips() -> None:
    listed = (CHECKOUT / "tests/guest/rdma_core/roce.txt").read_text()
    outcomes = re.findall(r"^test_\S+ (\w+)", listed, re.MULTILINE)
    readme = " ".join((CHECKOUT / "README.md").read_text().split())
    assert f"{outcomes.count('pass')} of rdma-core's {len(outcomes)} general tests pass" in readme
    assert f"{outcomes.count('skip')} are skipped" in readme
