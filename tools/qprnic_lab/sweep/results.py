# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the cases of a sweep have come to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from .plan import Case

FAILURE_KINDS = ("crash", "hang", "spin", "leak", "warning", "finding", "problem")
PASSED, FAILED, KNOWN = "passed", "failed", "known"
NOT_REACHED, UNDECIDED, NOT_RUN = "not-reached", "undecided", "not-run"
OUTCOMES = (PASSED, FAILED, KNOWN, NOT_REACHED, UNDECIDED, NOT_RUN)


@dataclass(frozen=True)
class Failure:
    kind: str
    program: str
    summary: str
    details: str = ""
    signature: tuple[str, ...] = ()  # equal for one bug, whichever case has found it
    places: tuple[str, ...] = ()  # by which a known failure can name it, the best first
    is_known: bool = False

    @property
    def identity(self) -> tuple[str, ...]:
        return self.kind, self.program, *self.signature


@dataclass(frozen=True)
class Result:
    case: Case
    outcome: str
    note: str = ""
    failures: tuple[Failure, ...] = ()
    hits: int = 0
    seconds: float = 0
    reasons: str = ""  # the card's, for a case that has failed
    output: str = ""  # the end of it


@dataclass(frozen=True)
class Bug:
    """A failure, as the first of the cases that have found it shows it."""

    failure: Failure
    results: list[Result]


@dataclass
class Report:
    seed: int
    clean_seconds: float = 0
    results: list[Result] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(result.outcome for result in self.results)
        return {outcome: counted[outcome] for outcome in OUTCOMES}

    @property
    def has_passed(self) -> bool:
        """A sweep that has come to no verdict at all has shown nothing."""
        counts = self.counts
        return not counts[FAILED] and bool(counts[PASSED] + counts[KNOWN])


def fold(results: Iterable[Result]) -> list[Bug]:
    bugs: dict[tuple[object, ...], Bug] = {}
    for result in results:
        for failure in result.failures:
            # With no stack to compare, two failures cannot be said to be the same.
            key = (*failure.identity, failure.is_known, not failure.signature and result.case)
            bugs.setdefault(key, Bug(failure, [])).results.append(result)
    return list(bugs.values())
