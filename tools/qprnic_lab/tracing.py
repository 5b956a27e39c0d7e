# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A trace of a lab's cards, which "qprnicctl trace" records."""

import json
import select
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .messages import LabError
from .vm import daemons

# From Debian's libjs-chart.js.
CHART_LIBRARY = Path("/usr/share/javascript/chart.js/chart.min.js")
STOP_SECONDS = 120

_TIMELINE, _SUMMARY = "timeline.json", "summary.json"


@dataclass(frozen=True)
class Trace:
    """Its files exist from stop() until the end of its `with` block."""

    folder: Path
    stop: Callable[[], str]  # returns what qprnicctl has said of the timeline

    @property
    def timeline(self) -> Path:
        return self.folder / _TIMELINE

    def summary(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / _SUMMARY).read_bytes()))

    def chart_library(self) -> str:
        return (self.folder / CHART_LIBRARY.name).read_text("utf-8")


@contextmanager
def recording(
    qprnicctl: Sequence[str], parent: Path, chart_library: Path, with_timeline: bool
) -> Iterator[Trace]:
    """The library goes into the folder too, since a client on the host has no other way to it."""
    with tempfile.TemporaryDirectory(prefix="trace-", dir=parent) as name:
        folder = Path(name)
        shutil.copyfile(chart_library, folder / CHART_LIBRARY.name)
        writing = ["--write", str(folder / _TIMELINE)] if with_timeline else []
        command = [*qprnicctl, "--json", "trace", *writing]
        with (
            (folder / _SUMMARY).open("wb") as summary,
            daemons.running(command, summary, subprocess.PIPE) as process,
        ):
            assert process.stderr
            with process.stderr:
                has_spoken = select.select([process.stderr], [], [], STOP_SECONDS)[0]
                first = _words(process.stderr.readline()) if has_spoken else "it did not answer"
                if first != "tracing":
                    raise LabError(f"cannot trace the cards: {first}")
                yield Trace(folder, lambda: _stop(process))


def _words(printed: bytes) -> str:
    return printed.decode(errors="replace").removeprefix("qprnicctl: ").strip()


def _stop(process: subprocess.Popen[bytes]) -> str:
    process.terminate()
    try:
        said = _words(process.communicate(timeout=STOP_SECONDS)[1])
    except subprocess.TimeoutExpired:
        raise LabError(f"the trace was not written within {STOP_SECONDS} s") from None
    if process.returncode:
        raise LabError(said or f"qprnicctl {daemons.describe_exit(process.returncode)}")
    return said
