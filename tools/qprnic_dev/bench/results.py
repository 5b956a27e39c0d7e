# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The samples of one run, the targets that they are held against, and their table and JSON."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

ROCE, IWARP, RXE, SIW, MEMCPY, DAEMON = "RoCE", "iWARP", "rxe", "siw", "memcpy", "qprnicd"
VIRTIO, VIRTME, LAB = "virtio-net", "virtme-ng", "the lab"
_YARDSTICKS = (RXE, SIW, MEMCPY, VIRTIO, VIRTME)
NAMES = {"roce": ROCE, "iwarp": IWARP}


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str

    @property
    def is_time(self) -> bool:
        return self.unit in ("µs", "s")

    def __str__(self) -> str:
        return f"{self.title} ({self.unit})"


# What a subject's median of a measure is divided by.
Baseline = Callable[["Results", Measure, str], float]


def one(_results: "Results", _measure: Measure, _subject: str) -> float:
    return 1


def memcpy(results: "Results", measure: Measure, _subject: str) -> float:
    return results.median(measure, MEMCPY)


def virtio(results: "Results", measure: Measure, _subject: str) -> float:
    return results.median(measure, VIRTIO)


def virtme(results: "Results", measure: Measure, _subject: str) -> float:
    return results.median(measure, VIRTME)


def own(other: Measure) -> Baseline:
    return lambda results, _, subject: results.median(other, subject)


def better_peer(other: Measure | None = None) -> Baseline:
    def best(results: "Results", measure: Measure, _subject: str) -> float:
        figures = [results.figure(other or measure, peer) for peer in (RXE, SIW)]
        if any(map(math.isnan, figures)):
            return math.nan
        return min(figures) if measure.is_time else max(figures)

    return best


@dataclass(frozen=True)
class Target:
    measure: Measure
    meaning: str
    baseline: Baseline
    least: float | None = None
    most: float | None = None
    inverted: bool = False  # for "so many times lower"

    @property
    def bound(self) -> str:
        return f"≥ {self.least:g}" if self.least is not None else f"≤ {self.most:g}"

    def met_by(self, ratio: float) -> bool:
        if self.least is not None:
            return ratio >= self.least
        return self.most is None or ratio <= self.most


class Results:
    def __init__(self) -> None:
        self.samples: dict[Measure, dict[str, list[float]]] = {}
        self.targets: list[Target] = []
        self.machine: dict[str, object] = {}
        self.series: dict[str, list[list[float]]] = {}  # rows of numbers, for a chart

    def add(self, measure: Measure, subject: str, value: float) -> None:
        """A NaN stands for a sample that could not be taken, and is left out."""
        values = self.samples.setdefault(measure, {}).setdefault(subject, [])
        if not math.isnan(value):
            values.append(value)

    def median(self, measure: Measure, subject: str) -> float:
        """NaN if there is no sample."""
        return statistics.median(self.samples[measure][subject] or [math.nan])

    def figure(self, measure: Measure, subject: str) -> float:
        """The median, but the best sample for the latency of rxe and siw, which varies widely."""
        if measure.is_time and subject in (RXE, SIW):
            return min(self.samples[measure][subject], default=math.nan)
        return self.median(measure, subject)

    def ratios(self, target: Target) -> dict[str, float]:
        ours = [s for s in self.samples[target.measure] if s not in _YARDSTICKS]
        return _known({subject: self._ratio(target, subject) for subject in ours})

    def _ratio(self, target: Target, subject: str) -> float:
        median = self.median(target.measure, subject)
        baseline = target.baseline(self, target.measure, subject)
        return baseline / median if target.inverted else median / baseline

    def table(self) -> str:
        lines = [f"{'':16}{'median':>12}{'least':>12}{'most':>12}"]
        for measure, subjects in self.samples.items():
            lines.append(str(measure))
            for subject, values in subjects.items():
                if not values:
                    lines.append(f"  {subject:14}{'no sample':>12}")
                    continue
                figures = (statistics.median(values), min(values), max(values))
                lines.append(f"  {subject:14}" + "".join(f"{show(f):>12}" for f in figures))
            for target in (each for each in self.targets if each.measure == measure):
                outcomes = ", ".join(
                    f"{subject} {show(ratio)} {'met' if target.met_by(ratio) else 'MISSED'}"
                    for subject, ratio in self.ratios(target).items()
                )
                lines.append(f"  {target.meaning} {target.bound}: {outcomes}")
        return "\n".join(lines)

    def as_json(self) -> list[dict[str, object]]:
        return [
            {
                "measure": measure.title,
                "unit": measure.unit,
                "samples": subjects,
                "medians": _known({name: self.median(measure, name) for name in subjects}),
                "targets": [
                    {"ratio": t.meaning, "least": t.least, "most": t.most, "values": self.ratios(t)}
                    for t in self.targets
                    if t.measure == measure
                ],
            }
            for measure, subjects in self.samples.items()
        ]


def _known(figures: dict[str, float]) -> dict[str, float]:
    return {subject: figure for subject, figure in figures.items() if not math.isnan(figure)}


def show(value: float) -> str:
    """Three significant digits, but every digit before the point."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
