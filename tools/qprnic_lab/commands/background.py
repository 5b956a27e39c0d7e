# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab up, list and down: labs that outlive the command that started them."""

from ..config import Config
from ..failures import LAB_FAILED
from ..messages import LabError, print_table, progress
from ..remote import address, holder
from ..remote.client import RemoteLab
from .run import verdict

_ANSWER_SECONDS = 2


def up(name: str, config: Config, timeout: float) -> int:
    try:
        holder.start(name, config, timeout).close()
    except holder.StartError:
        return LAB_FAILED
    progress.note(f"{name} is up for {_duration(timeout)}. Try: qprnic-lab shell --in {name}")
    return 0


def show() -> int:
    rows = [("NAME", "GUESTS", "PROTOCOL", "KERNEL", "TIME LEFT", "LOGS")]
    for name in address.names():
        try:
            about = address.ask(name, ["describe"], _ANSWER_SECONDS)
        except TimeoutError:
            rows.append((name, "-", "-", "-", "starting", "-"))
        except LabError:
            continue
        else:
            guests, left = str(len(about["guests"])), _duration(about["seconds_left"])
            rows.append(
                (name, guests, about["protocol"] or "-", about["kernel"], left, about["logs"])
            )
    print_table(rows)
    return 0


def down(name: str) -> int:
    with address.ending(name):
        try:
            address.ask(name, ["describe"], _ANSWER_SECONDS)
        except TimeoutError:
            return 0
        with RemoteLab(name) as lab:
            problems = lab.problems()
        problems += address.ask(name, ["down"])
    return verdict([], problems) if problems else 0


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
