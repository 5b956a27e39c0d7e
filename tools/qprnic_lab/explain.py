# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Why things failed in a lab: the journal of its qprnicd, and the verbs that its guests refused."""

import itertools
import json
import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timezone

from . import hangs
from .guest import Guest
from .messages import LabError
from .running import Row, RunningLab
from .vm.console import find_warning

_JOURNAL_ENTRIES = 256
# The provider tells of a reason this often, and then only at each power of ten.
_ALWAYS_TOLD = 10


def describe(row: Row) -> str:
    """The row's text, with the time and the count on its first line."""
    times = f" ({row['count']} times)" if row["count"] > 1 else ""
    # The build root and the guests know no time zone but UTC.
    time = datetime.fromtimestamp(row["first_us"] / 1e6, timezone.utc).time()
    first, *rest = row["text"].split("\n")
    return "\n".join([f"{time.isoformat('milliseconds')} {first}{times}", *rest])


def _refusal(guest: Guest, line: str) -> Row | None:
    """The row for a line that the provider or the driver has written to the kernel's log.

    It has the three lines of a reason, joined by semicolons. The facts may contain those too.
    """
    process, _, rest = line.partition("qprnic: (")[2].partition(", pid ")
    pid, _, rest = rest.partition("): ")
    what, _, rest = rest.partition("; ")
    explanation, label, cure = rest.rpartition("; cure: ")
    reason, _, facts = explanation.partition(": ")
    if not (pid.isdigit() and label):
        return None
    # Native nodes share one log, which does not tell whose a line is.
    node = "a node" if guest.is_native else f"guest{guest.number}"
    who = f"{node} ({process}, pid {pid})"
    text = f"{who}: {what}\n  {explanation}\n  {label.removeprefix('; ')}{cure}"
    row = {"who": who, "pid": pid, "what": what, "reason": reason, "facts": facts, "cure": cure}
    return row | {"text": text}


class Explainer:
    """Explains the failures in a lab since the Explainer was made."""

    def __init__(self, lab: RunningLab) -> None:
        self._lab = lab
        self._counts = Counter({row["id"]: row["count"] for row in hangs.ask(self._lab, "why")})
        self._logged = {guest.number: guest.kernel_log.file.size() for guest in lab.guests}
        self._journal_at_hang: list[Row] | None = None
        self._hang = hangs.Hang()
        self._is_examining = False

    def _journal(self) -> list[Row]:
        rows = []
        for row in hangs.ask(self._lab, "why"):
            if earlier := self._counts[row["id"]]:
                row |= {"count": row["count"] - earlier, "first_us": row["last_us"]}
            rows.append(row)
        return [row for row in rows if row["count"]]

    def other_messages(self, guest: Guest) -> list[str]:
        """The lines of its kernel's log that are neither reasons nor part of a warning."""
        lines = [line for _, line in self._kernel_log(guest) if not _refusal(guest, line)]
        return list(itertools.takewhile(lambda line: not find_warning(line), lines))

    def _kernel_log(self, guest: Guest) -> list[tuple[datetime, str]]:
        return guest.kernel_log.lines(self._logged[guest.number])

    def _refusals(self) -> list[Row]:
        rows: dict[tuple[object, ...], Row] = {}
        for guest in (each for each in self._lab.guests if each.number == 1 or not each.is_native):
            told = None
            for time, line in self._kernel_log(guest):
                if not (row := _refusal(guest, line)):
                    continue
                error = row["what"].rpartition(" ")[2]
                # The provider adds nothing if the driver, whose errors are negative, said why.
                # The driver knows a native node's process by the id that it has in the machine.
                process = row["who"].rpartition(", pid")[0] if guest.is_native else row["pid"]
                if row["reason"] != "kernel-refused" or told != (process, f"-{error}"):
                    first = row | {"count": 0, "first_us": round(time.timestamp() * 1e6)}
                    rows.setdefault(tuple(row.values()), first)["count"] += 1
                told = process, error
        return list(rows.values())

    def note_timeout(self) -> None:
        """Find out what the commands wait for, before one that has timed out is killed."""
        # The examination runs commands itself.
        if not self._is_examining:
            self._is_examining = True
            try:
                self._hang = hangs.examine(self._lab)
            finally:
                self._is_examining = False

    def note_hang(self, examine: bool = True) -> None:
        """Call before commands are killed: their QPs go with them, and their peers then fail."""
        self._journal_at_hang = self._journal()
        if examine:
            self.note_timeout()
        elif not self._hang.programs:
            self._hang = hangs.Hang(qps=hangs.waiting_qps(self._lab))

    def reasons(self) -> list[Row]:
        """Call it after the lab's problems(), which waits for the kernels' logs."""
        journal = self._journal() if self._journal_at_hang is None else self._journal_at_hang
        return sorted(journal + self._refusals(), key=lambda row: row["first_us"])

    @property
    def hang(self) -> str:
        """What the commands were waiting for, if they were killed."""
        return str(self._hang)

    def _unexpected(self, rows: list[Row]) -> list[Row]:
        expected = {row["reason"] for row in hangs.ask(self._lab, "expect")} if rows else set()
        return [row for row in rows if not row.get("expected", row["reason"] in expected)]

    def text(self, choice: str, failed: bool) -> str:
        """Empty if there is nothing to say, or if --explain does not want it said."""
        if choice != "always" and not (choice == "failure" and failed):
            return ""
        reasons = self.reasons()
        # A finding is among the problems of the lab, which are shown whatever the choice.
        parts = [describe(row) for row in self._unexpected(reasons) if not row.get("finding")]
        if _JOURNAL_ENTRIES in Counter(row["port"] for row in reasons if "port" in row).values():
            parts.append(f"(a port keeps only its latest {_JOURNAL_ENTRIES} entries)")
        return "\n".join(filter(None, [*parts, self.hang]))

    def count_refusals(self) -> str:
        """One line that counts the refused verbs which nobody expected. Empty if none was."""
        counts = _count(self._unexpected(self._refusals()))
        if not counts:
            return ""
        by_reason: Counter[str] = Counter()
        for (_, reason), count in counts.items():
            by_reason[reason] += count
        total = sum(counts.values())
        least = "at least " if max(counts.values()) >= _ALWAYS_TOLD else ""
        names = ", ".join(f"{count} {reason}" for reason, count in by_reason.most_common())
        return f"{least}{total} {'verb was' if total == 1 else 'verbs were'} refused ({names})"


def _count(refusals: list[Row]) -> Counter[tuple[str, str]]:
    """By process and reason. The driver and the provider may both have told of one refusal."""
    by_driver: Counter[tuple[str, str]] = Counter()
    by_provider: Counter[tuple[str, str]] = Counter()
    for row in refusals:
        counts = by_driver if " failed: -" in row["what"] else by_provider
        key, times = (row["who"], row["reason"]), re.search(r"\((\d+) times\)$", row["what"])
        counts[key] = int(times[1]) if times else counts[key] + row["count"]
    return by_driver | by_provider


def _with_source_lines(lab: RunningLab, rows: list[Row]) -> list[Row]:
    """A program's file may be only in its node, and then only a qprnicctl there finds its lines."""
    lacking = {
        row["name"]
        for row in rows
        if any(" (" not in frame for frame in row["called_at"][:1] + row["made_at"][:1])
    }
    better: dict[int, Row] = {}
    for guest in lab.guests:
        for port in lacking & {card.adapter for card in guest.cards}:
            root = f"QPRNIC_SYSROOT={guest.user_space.root or ''}"
            with suppress(LabError):
                answer = guest.system.output(["env", root, "qprnicctl", "--json", "why", port])
                better |= {row["id"]: row for row in json.loads(answer)["reasons"]}
    return [row | {"text": better.get(row["id"], row)["text"]} for row in rows]


class Findings:
    """The bugs that a lab's strict cards have found."""

    def __init__(self, lab: RunningLab) -> None:
        self._lab = lab
        self._total = 0
        self._counts: dict[int, int] = {}

    def take(self) -> list[str]:
        """A problem, if there were any since the last call."""
        total = sum(port.get("findings", 0) for port in self._lab.qprnicctl("stats"))
        if total == self._total:
            return []
        rows = [row for row in self._lab.qprnicctl("why") if row["finding"]]
        new = [row for row in rows if row["count"] != self._counts.get(row["id"])]
        self._total, self._counts = total, {row["id"]: row["count"] for row in rows}
        names = ", ".join(dict.fromkeys(row["reason"] for row in new))
        head = f"the strict card found {names or 'a bug, whose entry later ones have replaced'}:"
        return ["\n".join([head, *map(describe, _with_source_lines(self._lab, new))])]
