# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual's charts, drawn by gnuplot: bars for the main measures, and congestion over time."""

import subprocess
from pathlib import Path

from qprnic_lab import build_root

from . import links, speed
from .results import IWARP, MEMCPY, ROCE, Measure, Results, show

_PANELS = (
    speed.WRITE,
    speed.WRITE_64K,
    speed.RATE,
    speed.NVME,
    speed.READ_LATENCY,
    speed.SEND_LATENCY,
)
_COLOURS = {ROCE: 0x1F5FA8, IWARP: 0x1F5FA8, MEMCPY: 0x444444}
_PEER_COLOUR = 0xAAAAAA
# Room for the label after the longest bar.
_MARGIN = 1.3
_PREAMBLE = """
set terminal svg size 860,520 dynamic font "sans-serif,12" background "white" noenhanced
set encoding utf8
set multiplot layout 3,2
set style fill solid noborder
set border 2
set lmargin 9
set ytics scale 0
unset xtics
unset key
"""


_INCAST_PREAMBLE = """
set terminal svg size 980,520 dynamic font "sans-serif,12" background "white" noenhanced
set encoding utf8
set multiplot layout 2,3 columnsfirst
set border 3
set tics nomirror out scale 0.5
set grid ytics linecolor "#dddddd" dashtype solid
set lmargin 10
set key horizontal maxrows 1 top right samplen 1 width -1
set linetype 1 linecolor "#1f5fa8"
set linetype 2 linecolor "#d9730d"
set linetype 3 linecolor "#2e8b57"
set linetype 4 linecolor "#444444"
"""


def _panel(results: Results, measure: Measure) -> str:
    figures = {
        subject: results.figure(measure, subject)
        for subject, values in results.samples[measure].items()
        if values
    }
    rows = "\n".join(
        f'{place} {subject} {figure} {_COLOURS.get(subject, _PEER_COLOUR)} "{show(figure)}"'
        for place, (subject, figure) in enumerate(figures.items())
    )
    better = "lower" if measure.is_time else "higher"
    return f"""
$bars << END
{rows}
END
set title "{measure}: {better} is better"
plot [0:{max(figures.values()) * _MARGIN}] [{len(figures) - 0.5}:-0.5] \\
    $bars using ($3 / 2):1:($3 / 2):(0.35):4:ytic(2) with boxxyerror linecolor rgb variable, \\
    $bars using 3:1:5 with labels left offset 0.5,0
"""


def _plot(script: str, path: Path) -> None:
    build_root.install(build_root.Group("gnuplot", "gnuplot-nox"))
    with path.open("wb") as picture:
        subprocess.run(["gnuplot"], input=script.encode(), stdout=picture, timeout=60, check=True)


def draw(results: Results, path: Path) -> None:
    _plot(_PREAMBLE + "".join(_panel(results, measure) for measure in _PANELS), path)


def _incast_column(title: str, series: list[list[float]]) -> str:
    rows = "\n".join(" ".join(f"{number:.5g}" for number in row) for row in series)
    return f"""
$run << END
{rows}
END
set title "{title}"
unset xlabel
set ylabel "Mbit/s"
plot [0:{series[-1][0]}] [0:{links.INCAST_MBIT * 1.4}] \\
    $run using 1:($3 + $4 + $5) with lines linetype 4 title "all", \\
    for [n = 1:3] $run using 1:(column(n + 2)) with lines linetype n title "".n
unset title
set xlabel "seconds"
set ylabel "queue, % of the buffer"
plot [0:{series[-1][0]}] [0:105] $run using 1:2 with lines linetype 4 notitle
"""


def draw_incasts(series: dict[str, list[list[float]]], path: Path) -> None:
    """A row is the time, the queue's share of its buffer, and each sender's rate."""
    _plot(_INCAST_PREAMBLE + "".join(_incast_column(*each) for each in series.items()), path)
