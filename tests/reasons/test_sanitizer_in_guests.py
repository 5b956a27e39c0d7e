# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Each kind of bug on each kind of memory, the lines that name it, and its correct twins."""

import re

import pytest

from harness.programs import output
from harness.setups import IWARP, ROCE, slow
from qprnic_lab import Explainer, Lab, product
from qprnic_lab.paths import CHECKOUT

pytestmark = pytest.mark.lab(slow(ROCE), slow(IWARP), guests=1, strict=True)

_SOURCE = CHECKOUT / "tests/guest/tools/bugs.c"
_CASES = re.findall(r"^CASE\((\w+)\)", _SOURCE.read_text(), re.MULTILINE)
# By the first word of a case: its finding, and the site of that finding that names the case.
_FINDINGS = {
    "changed": ("buffer-changed", "called_at"),
    "stale": ("stale-registration", "made_at"),
    "fence": ("missing-fence", "called_at"),
    "destroy": ("destroy-failed", "called_at"),
    "forked": ("forked", "called_at"),
    "freed": ("freed-buffer", "called_at"),
}
# They need SQD, on-demand paging or a connection by hand.
_ONLY_ON_ROCE = ("changed", "forked_memory", "fine_child")


def cases(lab: Lab, *starts: str) -> list[str]:
    lacking = _ONLY_ON_ROCE if lab.config.protocol == "iwarp" else ()
    return [name for name in _CASES if name.startswith(starts) and not name.startswith(lacking)]


def run_case(lab: Lab, command: str, case: str) -> tuple[list[dict], str]:
    """The entries that it has left in the journal, and its stderr."""
    explainer = Explainer(lab)
    result = lab.guests[0].run(f"{command} {case}", 120).check()
    # The cases never disconnect, which on iWARP has a reason of its own.
    return [row for row in explainer.reasons() if row["reason"] != "peer-aborted"], result.stderr


def check_case(lab: Lab, command: str, case: str) -> str:
    rows, printed = run_case(lab, command, case)
    found, problems = [row for row in rows if row.get("finding")], lab.problems()
    print(case, *problems, printed, sep="\n")
    if case.startswith("fine"):
        assert (rows, problems) == ([], []), case
        return printed
    reason, site = _FINDINGS[case.partition("_")[0]]
    assert {row["reason"] for row in found} == {reason}, case
    line = next(frame for frame in found[0][site] if f"({_SOURCE}:" in frame)
    assert len(problems) == 1 and line in problems[0], case
    return printed


def check_all(lab: Lab, command: str, names: list[str]) -> dict[str, str]:
    """One failure does not hide the others."""
    printed, failures = {}, []
    for case in names:
        try:
            printed[case] = check_case(lab, command, case)
        except Exception as error:
            failures.append(f"{case}: {error!r}")
    assert not failures, "\n".join(failures)
    return printed


def test_each_bug_is_found_and_named_by_its_line(lab: Lab) -> None:
    lab.guests[0].output("sysctl vm.nr_hugepages=2")
    check_all(lab, "bugs", cases(lab, "changed", "stale", "fence", "destroy", "forked", "fine"))


def test_asan_finds_freed_buffers_and_shows_their_stacks(lab: Lab) -> None:
    program = product.GUEST_PROGRAMS / "bugs-asan"
    support = sorted(product.GUEST_PROGRAMS.glob("objects/support/*.o"))
    flags = ("-g", "-D_GNU_SOURCE", "-fsanitize=address", "-o", program)
    output("gcc", *flags, _SOURCE, *support, "-lrdmacm", "-libverbs")
    command = f"ASAN_OPTIONS=detect_leaks=0 {program}"
    for case, printed in check_all(lab, command, cases(lab, "freed", "fine_free")).items():
        stacks = rf"^freed here:\n(.+\n)*.* in {case} .*\n(.+\n)*\npreviously allocated by thread"
        assert bool(re.search(stacks, printed, re.MULTILINE)) == case.startswith("freed"), case


@pytest.mark.lab(slow(ROCE), slow(IWARP), guests=1, strict=False)
def test_valgrind_warns_only_of_bytes_that_have_not_arrived(lab: Lab) -> None:
    _, printed = run_case(lab, "valgrind --quiet --read-inline-info=no bugs", "arrived")
    print(printed)
    callers = re.findall(r" at \w+: branch_on .*\n.* by \w+: (\w+)", printed)
    assert callers == ["use_what_has_not_arrived"] * 3
    assert "qprnic" not in printed


def test_a_program_that_is_only_in_the_guest_gets_its_lines(lab: Lab) -> None:
    lab.guests[0].output("cp $(command -v bugs) /tmp/bugs && /tmp/bugs destroy_in_use")
    (problem,) = lab.problems()
    lines = _SOURCE.read_text().splitlines()
    called_at = re.search(rf"called at destroy_in_use \({_SOURCE}:(\d+)\)", problem)
    assert "ibv_destroy_cq(" in lines[int(called_at[1]) - 1]
    assert re.search(r"made at cq_new \(\S+/verbs.c:\d+\)", problem)


def test_an_expected_finding_fails_nothing(lab: Lab) -> None:
    explainer = Explainer(lab)
    lab.expect("destroy-failed", "in-use", "peer-aborted")
    lab.guests[0].output("bugs destroy_in_use")
    assert (lab.problems(), explainer.text("always", failed=True)) == ([], "")
    assert {row["reason"] for row in explainer.reasons()} >= {"destroy-failed", "in-use"}


def test_an_expectation_ends_with_its_test(lab: Lab) -> None:
    assert lab.qprnicctl("expect") == []
