# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A skip is a failure, and the last line of a run is "N passed, N failed"."""

from collections.abc import Generator

import pytest

_Report = pytest.TestReport | pytest.CollectReport


def _forbid_skip(report: _Report) -> None:
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped or expected to fail: {report.longrepr}"
        vars(report).pop("wasxfail", None)


class Tally:
    def __init__(self) -> None:
        self._passed: set[str] = set()
        self._failed: set[str] = set()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        _forbid_skip(report)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        elif report.when == "call":
            self._passed.add(report.nodeid)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        _forbid_skip(report)
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if not hasattr(config, "workerinput"):
            print(f"{len(self._passed - self._failed)} passed, {len(self._failed)} failed")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Tally())
