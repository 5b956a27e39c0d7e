# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A sweep's report as text, as JSON and as JUnit's XML."""

import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from xml.etree import ElementTree

from ..messages import printable
from . import known
from .plan import Case
from .results import FAILED, NOT_REACHED, PASSED, UNDECIDED, Bug, Report, Result, fold

Replay = Callable[[Case], str]  # gives the command that runs one case again

_MOST_CASES = 5
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _section(title: str, text: str) -> str:
    return f"  {title}:\n{textwrap.indent(text.rstrip(), '    ')}\n" if text.strip() else ""


def _describe(bug: Bug, replay: Replay) -> str:
    failure, (first, *others) = bug.failure, bug.results
    cases = [str(result.case) for result in others[:_MOST_CASES]]
    cases += [f"(and {len(others) - _MOST_CASES} more)"] if others[_MOST_CASES:] else []
    return (
        f"{failure.kind}: {failure.summary}\n"
        f"  fault: {first.case}{'' if first.hits else ' (which had not struck)'}\n"
        + _section("what it was doing", failure.details)
        + _section("the card's reasons", first.reasons)
        + _section("the end of its output", first.output)
        + _section(f"the same in {_counted(len(others), 'other case')}", "\n".join(cases))
        + f"  as a known failure: {known.entry_for(failure, first.case)}\n"
        f"  replay: {replay(first.case)}\n"
    )


def _unused(report: Report, entries: Iterable[known.Known]) -> Iterator[known.Known]:
    found = [(failure, result.case) for result in report.results for failure in result.failures]
    return (entry for entry in entries if not any(entry.covers(*pair) for pair in found))


def text(report: Report, replay: Replay, entries: Iterable[known.Known] = ()) -> str:
    """The failures, and then each case that is neither a failure nor a pass."""
    bugs = fold(report.results)
    parts = [_describe(bug, replay) for bug in bugs if not bug.failure.is_known]
    lines = [
        f"known {bug.failure.kind}: {bug.failure.summary} ({_counted(len(bug.results), 'case')})"
        for bug in bugs
        if bug.failure.is_known
    ]
    lines += [f"known, but not seen: {entry}" for entry in _unused(report, entries)]
    lines += [
        f"{result.outcome.replace('-', ' ')}: {result.case}: {result.note}"
        for result in report.results
        if result.outcome in (NOT_REACHED, UNDECIDED)
    ]
    return printable("\n".join([*parts, *(["\n".join(lines) + "\n"] if lines else [])]))


def summary(report: Report) -> str:
    bugs = sum(not bug.failure.is_known for bug in fold(report.results))
    parts = [
        f"{count} {outcome.replace('-', ' ')}"
        + (f" in {_counted(bugs, 'way')}" if outcome == FAILED else "")
        for outcome, count in report.counts.items()
        if count or outcome == PASSED
    ]
    return f"{_counted(len(report.results), 'case')}: {', '.join(parts)}"


def as_json(report: Report, replay: Replay) -> str:
    bugs = fold(report.results)
    cases = [
        {
            "case": str(result.case),
            "kind": result.case.kind,
            "outcome": result.outcome,
            "note": result.note,
            "hits": result.hits,
            "seconds": round(result.seconds, 3),
            "replay": replay(result.case),
        }
        for result in report.results
    ]
    failures = [
        {
            "kind": bug.failure.kind,
            "program": bug.failure.program,
            "summary": bug.failure.summary,
            "known": bug.failure.is_known,
            "places": bug.failure.places,
            "details": bug.failure.details,
            "reasons": bug.results[0].reasons,
            "output": bug.results[0].output,
            "cases": [str(result.case) for result in bug.results],
            "replay": replay(bug.results[0].case),
        }
        for bug in bugs
    ]
    head = {"passed": report.has_passed, "seed": report.seed, "counts": report.counts}
    head["clean_seconds"] = round(report.clean_seconds, 3)
    return json.dumps(head | {"failures": failures, "cases": cases}, indent=2) + "\n"


def _in_xml(words: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", printable(words))


def _add_test(suite: ElementTree.Element, result: Result, replay: Replay) -> None:
    test = ElementTree.SubElement(suite, "testcase", classname=f"sweep.{result.case.kind}")
    test.attrib |= {"name": _in_xml(str(result.case)), "time": f"{result.seconds:.3f}"}
    if result.outcome == FAILED:
        new = [failure for failure in result.failures if not failure.is_known]
        element = ElementTree.SubElement(test, "failure", type=new[0].kind)
        element.set("message", _in_xml(new[0].summary))
        element.text = _in_xml("\n".join(_describe(Bug(each, [result]), replay) for each in new))
    elif result.outcome != PASSED:
        ElementTree.SubElement(test, "skipped", message=_in_xml(f"{result.outcome}: {result.note}"))


def as_junit(report: Report, replay: Replay) -> str:
    """JUnit has no word for a case without a verdict, so that counts as skipped."""
    counts, total = report.counts, len(report.results)
    numbers = {"tests": total, "failures": counts[FAILED], "errors": 0}
    numbers["skipped"] = total - counts[FAILED] - counts[PASSED]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {k: str(v) for k, v in numbers.items()})
    suite.set("name", "qprnic-lab sweep")
    suite.set("time", f"{sum(result.seconds for result in report.results):.3f}")
    for result in report.results:
        _add_test(suite, result, replay)
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, "us-ascii", xml_declaration=True), "ascii") + "\n"
