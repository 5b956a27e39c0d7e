# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual's tables agree with the code."""

import ast
import re
from collections.abc import Iterator

from harness.launcher import qprnic_lab
from harness.manual import MANUAL, code_in, tables
from harness.programs import output
from harness.reasons import NUMBERS
from qprnic_lab.paths import CHECKOUT

# A counter stands under the heading that says where it is shown, and on which protocol.
_COUNTER_FLAGS = {
    "On both protocols": {"HW_STATS"},
    "On RoCE": {"HW_STATS", "ROCE"},
    "On iWARP": {"HW_STATS", "IWARP"},
    "Resets": {"HW_STATS", "ETHTOOL"},
    "iWARP connections": {"HW_STATS", "ETHTOOL", "IWARP"},
    "Ethernet, the link and interrupts": {"ETHTOOL"},
    "The Ethernet queues": {"ETHTOOL"},
    "Totals that include RDMA": {"ETHTOOL"},
}


def found_in(files: str, pattern: str) -> list:
    text = "".join(path.read_text() for path in sorted(CHECKOUT.glob(files)))
    matches = re.findall(pattern, text, re.MULTILINE)
    assert matches, f"{files} has no {pattern}"
    return matches


def names_under(page: str, heading: str) -> list[str]:
    return sorted(name for row in tables(page)[heading] for name in code_in(row[0]))


def test_each_counter_is_described_with_its_views_and_its_protocol() -> None:
    listed = found_in("include/qprnic_counter_list.h", r"^\w+_COUNTER\((\w+),([^)]+)")
    declared = [
        (name, set(re.findall(r"COUNTER_(HW_STATS|ETHTOOL|ROCE|IWARP|OPTIONAL)", flags)))
        for name, flags in listed
    ]
    declared += [(f"nqK_{name}", {"ETHTOOL"}) for name in found_in("*.c", r"[{,] NQ\((\w+)\)")]
    declared += [
        (f"{prefix}_{unit}", {"ETHTOOL"})
        for way, unit in found_in("ethtool.c", r'TRAFFIC\("(\w+)", "(\w+)"')
        for prefix in (f"{way}0", f"rdma_{way}", f"total_{way}")
    ]
    described = [
        (name.strip("`"), flags | ({"OPTIONAL"} if meaning.startswith("Optional.") else set()))
        for heading, flags in _COUNTER_FLAGS.items()
        for name, meaning in tables("counters.md")[heading]
        if meaning
    ]
    assert sorted(described) == sorted(declared)


def test_the_counters_of_an_on_demand_mr_are_described() -> None:
    declared = found_in("*.c", r'\] = "(page_\w+)",')
    assert names_under("counters.md", "Counters of an on-demand MR") == sorted(declared)


def test_each_reason_is_described_under_its_number() -> None:
    rows = [row for table in tables("reasons.md").values() for row in table if row[0].isdigit()]
    described = [(name.strip("`"), int(number)) for number, name, meaning in rows if meaning]
    assert described == list(NUMBERS.items())


def expected_values(node: ast.AST) -> Iterator[ast.AST]:
    """What a test waits for, compares with, or has in a table of cases."""
    match node:
        case ast.Call() if ast.unparse(node.func).endswith(("said", "fails")):
            yield from node.args
        case ast.Compare(ops=[ast.Eq() | ast.In()]):
            yield from (node.left, *node.comparators)
        case ast.Tuple() | ast.List() | ast.Set():
            yield from node.elts
        case ast.Dict():
            yield from (*node.keys, *node.values)
        case ast.Subscript(value=ast.Name(id="NUMBERS")):
            yield from ast.walk(node.slice)


def test_each_reason_is_expected_by_a_test() -> None:
    expected = {
        value.value
        for path in CHECKOUT.glob("tests/reasons/test_*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        for value in expected_values(node)
        if isinstance(value, ast.Constant)
    }
    # Only the fuzzers' testbed can make an allocation fail.
    assert "QPRNIC_REASON_OUT_OF_MEMORY" in (CHECKOUT / "tests/fuzz/out_of_memory.c").read_text()
    assert [name for name in NUMBERS if name not in expected] == ["out-of-memory"]


def test_the_make_targets_and_the_labs_actions_are_described() -> None:
    targets = re.findall(r"^make \S+", output("make", "help"), re.MULTILINE)
    assert names_under("lab.md", "Make targets") == sorted(targets)
    actions = re.findall(r"^    ([a-z]+) ", qprnic_lab("--help").stdout, re.MULTILINE)
    assert [usage.split()[0] for usage in names_under("lab.md", "Actions")] == sorted(actions)


def test_the_labs_options_are_described_with_their_arguments_and_defaults() -> None:
    usage = qprnic_lab("run", "--help").stdout
    entries = re.findall(r"^  (--\S+(?: \S+)?)(.*(?:\n {3}.*)*)", usage, re.MULTILINE)
    described = {row[0].strip("`"): row[1].strip("`") for row in tables("lab.md")["Options"]}
    assert sorted(described) == sorted(option for option, _ in entries)
    for option, text in entries:
        # A default may name a variable first, as in "$QPRNIC_ACCEL, or auto".
        default = re.search(r"\(default:\s+(?:\$\w+,\s+or\s+)?(\w+)", text)
        assert described[option] == (default[1] if default else ""), option


def test_the_alerts_are_described() -> None:
    alerts = found_in("packaging/qprnic.rules.yml", r"- alert: (\w+)")
    assert names_under("monitoring.md", "Get alerts") == sorted(alerts)


def test_the_drivers_parameters_files_and_tracepoints_are_described() -> None:
    page = (MANUAL / "driver.rst").read_text()
    declared = {
        *found_in("*.c", r"^MODULE_PARM_DESC\((\w+)"),
        *found_in("*.c", r'debugfs_create_file\("(\w+)"'),
        *found_in("trace.h", r"^TRACE_EVENT\((\w+)"),
    }
    # The terms of its lists, and the first column of its table.
    assert set(re.findall(r"^``(\w+)``(?:$|  )", page, re.MULTILINE)) == declared


def test_the_readme_counts_rdma_cores_passes_and_skips() -> None:
    outcomes = found_in("tests/guest/rdma_core/roce.txt", r"^test_\S+ (\w+)")
    readme = " ".join((CHECKOUT / "README.md").read_text().split())
    assert f"{outcomes.count('pass')} of rdma-core's {len(outcomes)} general tests pass" in readme
    assert f"{outcomes.count('skip')} are skipped" in readme
