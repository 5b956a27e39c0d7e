# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--trace and --report, for run and sweep."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..messages import LabError, say
from ..page.document import Page, render
from ..running import RunningLab
from ..tracing import Trace


class Recorder:
    """Either path may be None. The command fills `page` in as it goes."""

    def __init__(
        self, page: Page | None = None, timeline: Path | None = None, report: Path | None = None
    ) -> None:
        self.page = page or Page("", "")
        self._timeline = timeline
        self._report = report
        self._trace: Trace | None = None

    @property
    def has_report(self) -> bool:
        return self._report is not None

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Write the page as the block ends, also if the lab has failed."""
        try:
            yield
        except LabError as error:
            self.page.verdict = f"FAILED: {str(error).splitlines()[0].rstrip(':')}"
            self.page.problems = [str(error)]
            raise
        finally:
            if self._report:
                self._report.write_bytes(render(self.page))

    @contextmanager
    def tracing(self, lab: RunningLab) -> Iterator[None]:
        if self._timeline:
            lab.require_card("--trace")
        if not self._timeline and not (self._report and lab.has_card):
            yield
            return
        with lab.trace(with_timeline=bool(self._timeline)) as self._trace:
            try:
                yield
            finally:
                # An interrupted run still has a trace.
                self.stop()

    def stop(self) -> list[str]:
        """End the trace. It is a problem if that has been lost."""
        trace, self._trace = self._trace, None
        if not trace:
            return []
        try:
            said = trace.stop()
        except LabError as error:
            return [str(error)]
        if self._timeline:
            shutil.copyfile(trace.timeline, self._timeline)
            say(said)
        self.page.summary, self.page.chart_library = trace.summary(), trace.chart_library()
        return []
