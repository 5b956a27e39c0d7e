# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab bench, behind "make bench". A missed target is a result, not a failure."""

import json
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from ..bench import chart, costs, links, scale, speed
from ..bench.results import Results
from ..config import Config
from ..paths import BUILD
from ..prepare import kernels, packages
from ..report import say
from ..vm import accelerator

PARTS = {
    "speed": speed.measure,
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


def _machine() -> dict[str, object]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    guest_kernel = kernels.get(Config.kernel)
    chosen = accelerator.choose(accelerator.requested(), guest_kernel.image)
    return {
        "processor": model[1] if model else "unknown",
        "cores": len(os.sched_getaffinity(0)),
        "host kernel": platform.release(),
        "guest kernel": guest_kernel.release,
        "guests": "KVM" if chosen.is_kvm else f"emulated, {accelerator.requested_emulation()}",
    }


def main(parts: Iterable[str], rounds: int) -> int:
    packages.install(packages.COMPILERS, packages.EMULATOR)
    results = Results()
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for part in parts:
        say(f"measuring: {part}")
        try:
            PARTS[part](results, rounds)
        finally:
            # A failure loses none of the samples before it.
            report = {"machine": _machine(), "results": results.as_json(), "series": results.series}
            (_FOLDER / "results.json").write_text(json.dumps(report, indent=1) + "\n")
        if part == "speed":
            chart.draw(results, _FOLDER / "performance.svg")
        if part == "links":
            chart.draw_incasts(results.series, _FOLDER / "congestion.svg")
    print(*(f"{name}: {value}" for name, value in _machine().items()), sep="\n")
    print(results.table())
    say(f"the samples, and any chart, are in {_FOLDER}")
    return 0
