# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""make bench. A missed target is a result, not a failure."""

import argparse
import json
import os
import platform
import re
from pathlib import Path

from qprnic_lab import say
from qprnic_lab.paths import BUILD

from . import chart, costs, links, scale, slot, speed, waits
from .results import Results

PARTS = {
    "speed": speed.measure,
    "slot": slot.measure,
    "start": waits.start,
    "commands": waits.commands,
    "strict": costs.strict_server,
    "links": links.measure,
    "qps": scale.busy_qps,
    "connections": scale.idle_connections,
    "all-to-all": scale.all_to_all,
    "interrupts": scale.interrupts,
    "idle": scale.idle_guests,
    "settings": costs.settings,
    "user": costs.unprivileged,
}
_FOLDER = BUILD / "bench"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--accel", type=str.lower, choices=("auto", "kvm", "tcg"), help="as for qprnic-lab"
    )
    parser.add_argument(
        "--emulation",
        type=str.lower,
        choices=("serial", "parallel"),
        default=os.environ.get("QPRNIC_EMULATION", "").strip() or "parallel",
        help="as for qprnic-lab (default: $QPRNIC_EMULATION, or parallel)",
    )
    parser.add_argument(
        "--only",
        type=str.lower,
        choices=PARTS,
        action="append",
        help="just this part; may be repeated",
    )
    parser.add_argument(
        "--rounds",
        metavar="N",
        type=int,
        choices=range(1, 26),
        default=5,
        help="how often to take each figure (default: %(default)s)",
    )


def set_lab_defaults(options: argparse.Namespace) -> None:
    """Through the environment, which also reaches the lab that a child process starts."""
    os.environ["QPRNIC_EMULATION"] = options.emulation
    if options.accel:
        os.environ["QPRNIC_ACCEL"] = options.accel


def _host() -> dict[str, object]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": model[1] if model else "unknown",
        "cores": len(os.sched_getaffinity(0)),
        "host kernel": platform.release(),
    }


def main(options: argparse.Namespace) -> int:
    set_lab_defaults(options)
    results = Results()
    results.machine = _host()
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for part in options.only or PARTS:
        say(f"measuring: {part}")
        try:
            PARTS[part](results, options.rounds)
        finally:
            # A failure loses none of the samples before it.
            saved = {
                "machine": results.machine,
                "results": results.as_json(),
                "series": results.series,
            }
            (_FOLDER / "results.json").write_text(json.dumps(saved, indent=1) + "\n")
        if part == "speed":
            chart.draw(results, _FOLDER / "performance.svg")
        if part == "links":
            chart.draw_incasts(results.series, _FOLDER / "congestion.svg")
    print(*(f"{name}: {value}" for name, value in results.machine.items()), sep="\n")
    print(results.table())
    say(f"the samples, and any chart, are in {_FOLDER}")
    return 0
