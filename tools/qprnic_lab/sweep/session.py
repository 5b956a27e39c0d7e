# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A whole sweep: the clean run, and then each case on the same nodes."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from ..explain import Explainer
from ..messages import LabError, progress
from ..running import Row, RunningLab
from . import evidence, known, plan, restore
from .plan import Case, Event
from .progress import Progress
from .results import FAILED, KNOWN, NOT_REACHED, NOT_RUN, PASSED, UNDECIDED, Report, Result
from .settings import Settings
from .trial import Clean, Ending, Trial
from .workload import Run

# This fault only counts the connections, which a tally cannot see without slowing a RoCE card.
_COUNT_CONNECTIONS = f"refuse-connection nth={2**62}"


class CleanRunError(LabError):
    """The command does not pass even without a fault."""

    def __init__(self, text: str, is_own: bool) -> None:
        super().__init__(f"a sweep needs a clean run that passes, but {text}")
        self.is_own = is_own  # the run itself has failed, and the sweep has found nothing


def outcome_of(ending: Ending, hits: int, failure: str, cut_short: bool) -> tuple[str, str]:
    """The outcome and the note of a case in which nothing went wrong that counts as a failure."""
    if not hits:
        trouble = failure or (ending.failure.summary if ending.failure else ending.note)
        return NOT_REACHED, f"even so, {trouble}" if trouble else "this run had fewer such events"
    if not ending.is_decided:
        return UNDECIDED, ending.note
    if cut_short:
        return UNDECIDED, "a timeout of the test's own killed a command; make that timeout longer"
    how = "failed cleanly" if failure else "" if ending.note else "recovered"
    return PASSED, ", and ".join(filter(None, [how, ending.note]))


class Sweep:
    def __init__(self, lab: RunningLab, settings: Settings, start: Callable[[], Run]) -> None:
        self.report = Report(settings.seed)
        self._lab = lab
        self._settings = settings
        self._start = start
        self._clean = Clean()
        self._broken: LabError | None = None

    def run(self) -> None:
        """If this raises, the report still has the cases that were run."""
        settings = self._settings
        deadline = time.monotonic() + (settings.budget or math.inf)
        self._lab.require_card("a sweep")
        restore.refuse_strangers(self._lab)
        self._cards = restore.Cards(self._lab)
        for case in settings.cases:
            self._check(case)
        try:
            with restore.prepared(self._lab):
                events = self._learn()
                cases = list(settings.cases) or plan.cases(events, settings.seed, settings.kinds)
                if not cases:
                    what = f"the kind {' or '.join(settings.kinds)}" if events else "a sweep"
                    raise LabError(f"the clean run did nothing on a card that {what} could fail")
                self._run_cases(cases, 0 if settings.only_list else deadline)
        finally:
            with suppress(LabError):
                self._cards.clear_faults()

    def _check(self, case: Case) -> None:
        """Have qprnicd read the fault before the clean run, with no chance to strike."""
        if case.port not in self._cards.by_port:
            ports = ", ".join(self._cards.by_port)
            raise LabError(f"the case '{case}' is for a card that this lab lacks; it has {ports}")
        if "after" not in case.fault.lower():
            self._lab.fault(case.port, f"{case.fault} after=1h").clear()

    def _trial(self) -> Trial:
        return Trial(self._lab, self._cards, self._settings, self._clean)

    def _learn(self) -> list[Event]:
        progress.step("running it once without a fault")
        ports, explainer, trial = self._cards.by_port, Explainer(self._lab), self._trial()
        tallies = {self._add(Case(port, "tally")) for port in ports}
        counters = {port: self._lab.fault(port, _COUNT_CONNECTIONS) for port in ports}
        with trial.running(self._start) as run:
            ending, self._clean = trial.follow_clean_run()
            trouble = ending.failure.summary if ending.failure else run.failure() or ending.note
            explainer.note_hang(examine=not ending.is_decided)
            rows = [row for row in self._lab.qprnicctl("fault", "events") if row["id"] in tallies]
            rows += [
                {"name": port, "opcode": plan.CONNECTION, "count": counter.seen}
                for port, counter in counters.items()
            ]
        problems = self._lab.problems()
        if trouble or problems:
            first, *details = ([trouble] if trouble else []) + problems
            details += [ending.failure.details if ending.failure else "", run.output()]
            details += [explainer.text("always", True)]
            text = "\n".join(filter(None, [first, *details]))
            raise CleanRunError(text, is_own=ending == Ending() and not problems)
        self._clean_up()
        self._cards.await_return()
        self._cards.accept_qps()
        self.report.clean_seconds = self._clean.seconds
        return [self._event(row) for row in rows if row["count"]]

    def _event(self, row: Row) -> Event:
        _, card = self._cards.by_port[row["name"]]
        details = row.get("type"), row.get("state")
        return Event(row["name"], card.protocol, row["opcode"], row["count"], *details)

    def _add(self, case: Case) -> int:
        rows = self._lab.qprnicctl("fault", "add", case.port, *case.fault.split())
        if not rows:
            raise LabError(f"the case '{case}' sets no fault")
        return int(rows[0]["id"])

    def _run_cases(self, cases: list[Case], deadline: float) -> None:
        results = self.report.results
        results += [Result(case, NOT_RUN, "the sweep ended before it") for case in cases]
        if self._settings.only_list:
            return
        progress.step(f"sweeping, after a clean run of {self._clean.seconds:.1f} s")
        bar = Progress(len(cases), deadline)
        try:
            for index, case in enumerate(cases):
                if time.monotonic() > deadline:
                    break
                bar.begin(case)
                results[index] = self._run_case(case)
                bar.end(results[index])
                if self._broken:
                    raise self._broken
        finally:
            bar.erase()

    def _clean_up(self) -> None:
        if self._settings.cleanup:
            for process in [guest.start(self._settings.cleanup) for guest in self._lab.guests]:
                process.wait(self._settings.timeout)

    def _run_case(self, case: Case) -> Result:
        started, explainer, trial = time.monotonic(), Explainer(self._lab), self._trial()
        ending, self._broken = Ending(note="the lab has failed", is_decided=False), None
        failure, cut_short, output = "", False, ""
        fault_id = self._add(case)
        try:
            with trial.running(self._start) as run:
                ending = trial.follow_case(fault_id)
                failure, cut_short, output = run.failure(), run.cut_itself_short(), run.output()
                if ending.failure:
                    explainer.note_hang(examine=False)
            self._cards.await_return()
            self._clean_up()
            self._cards.await_release()
        except LabError as error:
            # A kernel that has crashed takes the sweep with it, and is what the case has found.
            self._broken = LabError(f"the sweep cannot go on after '{case}': {error}")
        failures = [evidence.of_problem(problem) for problem in self._lab.problems()]
        # A crash is a bug even without a fault, but a wait may be for something that never came.
        if ending.failure and (trial.hits or ending.failure.kind == "crash"):
            failures.insert(0, ending.failure)
        seconds = time.monotonic() - started
        if not failures:
            outcome, note = outcome_of(ending, trial.hits, failure, cut_short)
            return Result(case, outcome, note, hits=trial.hits, seconds=seconds)
        marked = tuple(known.mark(each, case, self._settings.known) for each in failures)
        outcome = KNOWN if all(each.is_known for each in marked) else FAILED
        reasons = evidence.of_reasons(explainer.reasons())
        note = "; ".join(each.summary for each in marked)
        return Result(case, outcome, note, marked, trial.hits, seconds, reasons, output)
