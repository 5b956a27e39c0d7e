# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The data that charts.js draws, from the summary of a trace."""

from itertools import pairwise
from typing import NamedTuple

from .incidents import Row, total

_MOST_PORTS = 8
# More lines than this would hide the curves.
_MOST_MARKS = 200
_MARKED = ("fault", "link down", "card failed", "card reset")


class _Chart(NamedTuple):
    title: str
    unit: str
    factor: float | None  # from an amount a nanosecond; None for a level, which is shown as it is
    series: tuple[tuple[str, str], ...]  # its key, and the end of its label


_CHARTS = (
    _Chart("Useful data sent", "bit/s", 8e9, (("tx_useful_bytes", ""), ("resent_bytes", " again"))),
    _Chart("Useful data received", "bit/s", 8e9, (("rx_useful_bytes", ""),)),
    _Chart("Queue in the switch", "B", None, (("queue_peak_bytes", ""),)),
    _Chart("Time paused", "%", 100, (("paused_ns", ""),)),
    _Chart(
        "Packets that the switch dropped or marked",
        "/s",
        1e9,
        (("queue_drops", " dropped"), ("ecn_marks", " marked")),
    ),
    _Chart("Messages that found no receive", "/s", 1e9, (("missing_receives", ""),)),
)


def _chart(summary: Row, chart: _Chart) -> Row:
    spans = [end - start or 1 for start, end in pairwise([0, *summary["sample_times_ns"]])]
    weights = {
        index: weight
        for index, port in enumerate(summary["ports"])
        if (weight := sum(total(port, key) for key, _ in chart.series))
        # Every frame passes a queue, so only one that was congested is worth a line.
        if chart.factor or port["congesting_bytes_from"]
    }
    shown = sorted(sorted(weights, key=lambda index: -weights[index])[:_MOST_PORTS])
    lines = [
        {
            "label": port["name"] + ending,
            "colour": index,
            "dashed": place > 0,
            "values": [
                float(f"{value * chart.factor / span:.4g}") if chart.factor else value
                for value, span in zip(port["series"][key], spans, strict=True)
            ],
        }
        for index, port in ((index, summary["ports"][index]) for index in shown)
        for place, (key, ending) in enumerate(chart.series)
        if total(port, key)
    ]
    more = f", for the {len(shown)} of {len(weights)} ports with the most" * (
        len(weights) > len(shown)
    )
    return {"title": chart.title + more, "unit": chart.unit, "lines": lines}


def data(summary: Row) -> Row:
    """A chart is left out if all its lines are at zero."""
    marks = [mark for mark in summary["marks"] if mark["kind"] in _MARKED]
    return {
        "times": [time / 1e9 for time in summary["sample_times_ns"]],
        "marks": [
            {"time": mark["time_ns"] / 1e9, "label": f"{mark['port']}: {mark['kind']}"}
            for mark in marks[:_MOST_MARKS]
        ],
        "unmarked": len(marks[_MOST_MARKS:]),
        "charts": [chart for each in _CHARTS if (chart := _chart(summary, each))["lines"]],
    }
