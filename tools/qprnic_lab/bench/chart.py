# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual's chart: a panel of bars for each of the main measures, drawn by gnuplot."""

import subprocess
from pathlib import Path

from ..prepare import packages
from . import speed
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


def _panel(results: Results, measure: Measure) -> str:
    medians = {subject: results.median(measure, subject) for subject in results.samples[measure]}
    rows = "\n".join(
        f'{place} {subject} {median} {_COLOURS.get(subject, _PEER_COLOUR)} "{show(median)}"'
        for place, (subject, median) in enumerate(medians.items())
    )
    better = "lower" if measure.is_time else "higher"
    return f"""
$bars << END
{rows}
END
set title "{measure}: {better} is better"
plot [0:{max(medians.values()) * _MARGIN}] [{len(medians) - 0.5}:-0.5] \\
    $bars using ($3 / 2):1:($3 / 2):(0.35):4:ytic(2) with boxxyerror linecolor rgb variable, \\
    $bars using 3:1:5 with labels left offset 0.5,0
"""


def draw(results: Results, path: Path) -> None:
    packages.install(packages.Group("gnuplot", "gnuplot-nox"))
    script = _PREAMBLE + "".join(_panel(results, measure) for measure in _PANELS)
    with path.open("wb") as picture:
        subprocess.run(["gnuplot"], input=script.encode(), stdout=picture, timeout=60, check=True)
