# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Why things failed in a lab: the journal of its qprnicd, and the verbs that its guests refused."""

import itertools
from collections import Counter
from contextlib import suppress
from datetime import datetime, timezone

from .guest import Guest
from .messages import LabError
from .running import Row, RunningLab
from .vm.console import find_warning

_JOURNAL_ENTRIES = 256
_MOST_QPS = 20


def _lines(*lines: str) -> str:
    """A process chooses its own name, and must not start a line with it."""
    return "\n".join(line.replace("\n", "\\n") for line in lines)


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
    who = f"guest{guest.number} ({process}, pid {pid})"
    text = f"{who}: {what}\n  {explanation}\n  {label.removeprefix('; ')}{cure}"
    row = {"who": who, "pid": pid, "what": what, "reason": reason, "facts": facts, "cure": cure}
    return row | {"text": text}


def _describe_qp(row: Row) -> str:
    owner = f"pid {row['pid']}" if row["pid"] else "kernel"
    head = f"{row['name']} QP {row['qp']} ({row['process']}, {owner}) is in {row['state']}"
    peer = f", connected to {row['peer']}" if row["peer"] else ""
    counts = ", ".join(f"{key} {row[key]}" for key in ("sends", "receives", "unpolled"))
    oldest = f"; the oldest is {row['oldest']}" if row["oldest"] else ""
    lines = [head + peer, f"  outstanding: {counts}{oldest}"]
    if row["waits_for"]:
        lines += [f"  it waits for {row['waits_for']}"]
    if row["reason"]:
        lines += [f"  {row['reason']}: {row['facts']}"]
    return _lines(*lines)


class Explainer:
    """Explains the failures in a lab since the Explainer was made."""

    def __init__(self, lab: RunningLab) -> None:
        self._lab = lab
        self._counts = Counter({row["id"]: row["count"] for row in self._ask("why")})
        self._logged = {guest.number: guest.kernel_log.file.size() for guest in lab.guests}
        self._at_hang: tuple[list[Row], list[Row]] | None = None

    def _ask(self, command: str) -> list[Row]:
        """No rows if qprnicd has gone, which the lab names among its problems."""
        with suppress(LabError):
            return self._lab.qprnicctl(command)
        return []

    def _journal(self) -> list[Row]:
        rows = []
        for row in self._ask("why"):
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
        for guest in self._lab.guests:
            told = None
            for time, line in self._kernel_log(guest):
                if not (row := _refusal(guest, line)):
                    continue
                error = row["what"].rpartition(" ")[2]
                # The provider adds nothing if the driver, whose errors are negative, said why.
                if row["reason"] != "kernel-refused" or told != (row["pid"], f"-{error}"):
                    first = row | {"count": 0, "first_us": round(time.timestamp() * 1e6)}
                    rows.setdefault(tuple(row.values()), first)["count"] += 1
                told = row["pid"], error
        return list(rows.values())

    def note_hang(self) -> None:
        """Call before commands are killed: their QPs go with them, and their peers then fail."""
        qps = [row for row in self._ask("qps") if row["pid"] or row["sends"]]
        self._at_hang = self._journal(), qps

    def reasons(self) -> list[Row]:
        """Call it after the lab's problems(), which waits for the kernels' logs."""
        rows = (self._at_hang[0] if self._at_hang else self._journal()) + self._refusals()
        return sorted(rows, key=lambda row: row["first_us"])

    def text(self, choice: str, failed: bool) -> str:
        """Empty if there is nothing to say, or if --explain does not want it said."""
        if choice != "always" and not (choice == "failure" and failed):
            return ""
        reasons, qps = self.reasons(), self._at_hang[1] if self._at_hang else []
        # A finding is among the problems of the lab, which are shown whatever the choice.
        parts = [describe(row) for row in reasons if not row.get("finding")]
        if _JOURNAL_ENTRIES in Counter(row["port"] for row in reasons if "port" in row).values():
            parts.append(f"(a port keeps only its latest {_JOURNAL_ENTRIES} entries)")
        parts += map(_describe_qp, qps[:_MOST_QPS])
        if len(qps) > _MOST_QPS:
            parts.append(f"(and {len(qps) - _MOST_QPS} more QPs)")
        return "\n".join(parts)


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
        return ["\n".join([head, *map(describe, new)])]
