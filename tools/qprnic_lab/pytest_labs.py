# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The labs of one run of pytest, and the verdict that each test gets from its lab.

Tests with the same configuration share one lab, and only one is ever up. The hooks are wrappers
of the kind that every release of pluggy has.
"""

from __future__ import annotations

import os
import secrets
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from . import core_dumps
from .config import Config
from .explain import Explainer
from .lab import Lab
from .messages import LabError, last_lines, printable
from .prepare import root
from .pytest_marker import choices, config_of, shares
from .remote import address, holder
from .remote.client import RemoteLab
from .running import RunningLab

_KERNEL_LOG_LINES = 30
# The limit for a lab whose pytest is suspended and never resumed.
_LAB_SECONDS = 24 * 3600


class _LabUse:
    """One test's use of a lab."""

    def __init__(self, lab: RunningLab, config: Config) -> None:
        self.needs_new_lab = False
        self._lab = lab
        self._config = config
        self._explainer = Explainer(lab)
        self._earlier_dumps = lab.core_dumps()
        self._has_failed = False
        for guest in lab.guests if config.explain != "never" else ():
            guest.on_timeout = self._note_timeout

    def _note_timeout(self) -> None:
        self._explainer.note_timeout()

    def end(self) -> None:
        if self._lab.has_expected and not self.needs_new_lab:
            self._lab.qprnicctl("expect", "none")
            self._lab.has_expected = False

    def check(self, report: pytest.TestReport) -> None:
        """Fail the report for whatever went wrong in the lab, and explain a failure."""
        if self._has_failed:
            return
        went_wrong = report.failed or (report.skipped and hasattr(report, "wasxfail"))
        if went_wrong:
            self._explainer.note_hang(examine=False)
        problems = self._problems(kill=not went_wrong)
        if problems:
            _fail(report, "\n".join(problems))
        self._has_failed = report.failed
        self.needs_new_lab |= went_wrong or report.failed
        if why := self._explainer.text(self._config.explain, report.failed):
            report.sections.append(("qprnic: why", printable(why)))
        if report.failed and (dumps := sorted(self._lab.core_dumps() - self._earlier_dumps)):
            text = "\n".join(map(core_dumps.describe, dumps))
            report.sections.append(("qprnic: core dumps", printable(text)))
        for guest in self._lab.guests if report.failed else ():
            if log := "\n".join(self._explainer.other_messages(guest)):
                tail = printable(last_lines(log, _KERNEL_LOG_LINES))
                report.sections.append((f"qprnic: the kernel's log in {guest}", tail))
        if report.when != "teardown":
            self.forget_reasons()

    def forget_reasons(self) -> None:
        self._explainer = Explainer(self._lab)

    def _problems(self, kill: bool) -> list[str]:
        found = []
        try:
            for guest in self._lab.guests if kill else ():
                guest.kill_commands()
        except LabError as error:
            found.append(str(error))
        try:
            return found + self._lab.problems()
        except (LabError, OSError) as error:
            return [*found, str(error)]


def _fail(report: pytest.TestReport, cause: str) -> None:
    """Fail the test, even if it was skipped or marked xfail."""
    report.longrepr = printable(cause) + (f"\n\n{report.longreprtext}" if report.failed else "")
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)


class Labs:
    def __init__(self) -> None:
        self._lab: RunningLab | None = None
        self._config: Config | None = None
        self._cleanup = ExitStack()
        self._use: _LabUse | None = None
        self._next: pytest.Item | None = None
        self._is_in_call = False

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        parameters = [
            pytest.param(config, id=name, marks=[getattr(pytest.mark, each) for each in markers])
            for name, config, markers in choices(metafunc.definition)
        ]
        metafunc.parametrize("qprnic_config", parameters, indirect=True)

    def config_for(self, test: pytest.Item) -> Config:
        """pytest plans no runs for unittest's tests, doctests and getfixturevalue()."""
        if planned := config_of(test):
            return planned
        if len(wanted := choices(test)) != 1:
            cause = "pytest can repeat only a function that has lab among its arguments"
            pytest.fail(f"pytest.mark.lab: give one value for each option; {cause}", pytrace=False)
        return wanted[0].config

    def lab_for(self, test: pytest.Item, config: Config) -> RunningLab:
        try:
            lab = self._get(config)
        except LabError as error:
            raise pytest.fail.Exception(f"the lab did not start: {error}", pytrace=False) from None
        for folder in shares(test.config)[:1]:
            for guest in lab.guests:
                guest.folder = lab.working_folder(folder.resolve())
        self._use = _LabUse(lab, config)
        return lab

    def forget_reasons(self) -> None:
        """For a test whose own report has them."""
        if self._use:
            self._use.forget_reasons()

    def _get(self, config: Config) -> RunningLab:
        if not self._lab or self._config != config:
            self._close()
            is_here = root.inside() or config.native
            lab = Lab(config) if is_here else self._start_elsewhere(config)
            self._lab, self._config = self._cleanup.enter_context(lab), config
        return self._lab

    def _start_elsewhere(self, config: Config) -> RemoteLab:
        """A lab runs in the build root, so for a pytest on the host another process runs it."""
        name = f"pytest-{os.getpid()}-{secrets.token_hex(2)}"
        self._cleanup.enter_context(holder.start(name, config, _LAB_SECONDS, tied=True))
        self._cleanup.callback(_end, name)
        return RemoteLab(name)

    def _close(self) -> None:
        self._lab = self._config = None
        self._cleanup.close()

    def _may_serve_next(self, test: pytest.Item) -> bool:
        if not self._next or (self._use and self._use.needs_new_lab):
            return False
        if planned := config_of(self._next):
            return planned == self._config
        # The next test may ask for a lab only as it runs. Guess so, if this one beside it did.
        return bool(self._use) and not config_of(test) and self._next.parent is test.parent

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Tests without a lab first, then lab by lab, so that each boots once."""
        configs = list(dict.fromkeys([None, *map(config_of, items)]))
        items.sort(key=lambda item: configs.index(config_of(item)))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        """Note that a test is running, so that a subtest's report does not kill its commands."""
        self._is_in_call = True
        yield
        self._is_in_call = False

    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        self._next = nextitem

    # The outermost wrapper, so that it can overrule xfail.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if self._use and not self._is_in_call and not (report.when == "setup" and report.passed):
            self._use.check(report)
        if report.when != "teardown":
            return
        is_kept, use, self._use = self._may_serve_next(item), self._use, None
        try:
            if use:
                use.end()
            # A lab ends with its last test, so that a bad exit of qprnicd fails that test.
            if not is_kept:
                self._close()
        except LabError as error:
            _fail(report, str(error))

    def pytest_sessionfinish(self) -> None:
        self._close()


def _end(name: str) -> None:
    with address.ending(name):
        if problems := address.ask(name, ["down"]):
            raise LabError("\n".join(problems))
