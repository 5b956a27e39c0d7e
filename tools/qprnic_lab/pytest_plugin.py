# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The `lab` fixture and marker. Documentation/pytest.rst is their manual.

Tests with the same configuration share one lab, and only one is ever up.
"""

import dataclasses
import itertools
import os
import secrets
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from .config import LISTS, Config
from .explain import Explainer
from .lab import Lab
from .prepare import root
from .remote import address, holder
from .remote.client import RemoteLab
from .report import LabError, last_lines, printable
from .running import RunningLab

_GUESTS = 2
_CONSOLE_LINES = 30
# In case pytest is stopped, and never ended.
_LAB_SECONDS = 24 * 3600
_FIELDS = {field.name for field in dataclasses.fields(Config)}


class _SharedLab:
    def __init__(self) -> None:
        self.lab: RunningLab | None = None
        self.config: Config | None = None
        self._cleanup = ExitStack()

    def get(self, config: Config) -> RunningLab:
        if not self.lab or self.config != config:
            self.close()
            lab = Lab(config) if root.inside() else self._start_elsewhere(config)
            self.lab, self.config = self._cleanup.enter_context(lab), config
        return self.lab

    def _start_elsewhere(self, config: Config) -> RemoteLab:
        """On the host, another process holds the lab, for it lives in the build root."""
        name = f"pytest-{os.getpid()}-{secrets.token_hex(2)}"
        self._cleanup.enter_context(holder.start(name, config, _LAB_SECONDS, tied=True))
        self._cleanup.callback(_end, name)
        return RemoteLab(name)

    def close(self) -> None:
        self.lab = self.config = None
        self._cleanup.close()


def _end(name: str) -> None:
    with address.ending(name):
        if problems := address.ask(name, ["down"]):
            raise LabError("\n".join(problems))


_shared = _SharedLab()
_failed = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "qprnic_shares",
        "folders that every lab shares, the first being where commands start (default: rootdir)",
        type="linelist",
        default=["."],
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "lab(**options): the qprnic lab that a test needs; a list gives a run for each"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # Not "lab" itself, since a project may have its own fixture of that name.
    if "qprnic_config" not in metafunc.fixturenames:
        return
    fields: dict[str, Any] = {}
    alternatives: tuple[dict[str, Any], ...] = ({},)
    for marker in reversed(list(metafunc.definition.iter_markers("lab"))):
        fields |= marker.kwargs
        alternatives = marker.args or alternatives
    varied = {
        name: values
        for name, values in fields.items()
        if isinstance(values, list) and name not in LISTS
    }
    choices = [
        alternative | dict(zip(varied, row, strict=True))
        for alternative in alternatives
        for row in itertools.product(*varied.values())
    ]
    parameters = [_parameter(metafunc.config, fields, choice) for choice in choices]
    metafunc.parametrize("qprnic_config", parameters, indirect=True)


def _shares(config: pytest.Config) -> list[Path]:
    return [config.rootpath / name for name in config.getini("qprnic_shares")]


def _parameter(config: pytest.Config, fields: dict[str, Any], choice: dict[str, Any]) -> object:
    """A key of an alternative may also be a marker's name."""
    markers = {line.partition(":")[0] for line in config.getini("markers")}
    marks = [getattr(pytest.mark, name) for name in markers & set(choice) if choice.pop(name)]
    given = {"guests": _GUESTS} | fields | choice
    try:
        if unknown := sorted(set(given) - _FIELDS):
            raise LabError(f"has no {unknown[0]}; it takes {', '.join(sorted(_FIELDS))}")
        lab = Config(**given)
        lab = dataclasses.replace(lab, shares=(*_shares(config), *lab.shares))
    except LabError as error:
        pytest.fail(f"pytest.mark.lab: {error}", pytrace=False)
    name = ",".join(f"{field}={value}" for field, value in choice.items()) or "lab"
    return pytest.param(lab, id=name, marks=marks)


def config_of(item: pytest.Item) -> Config | None:
    """The lab that a test needs, if any."""
    found = item.callspec.params.get("qprnic_config") if hasattr(item, "callspec") else None
    return found if isinstance(found, Config) else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Tests without a lab first, then lab by lab, so that each boots once."""
    configs = list(dict.fromkeys([None, *map(config_of, items)]))
    items.sort(key=lambda item: configs.index(config_of(item)))


@pytest.fixture
def qprnic_config(request: pytest.FixtureRequest) -> Config:
    """What the test's markers ask for."""
    config: Config = request.param
    return config


@pytest.fixture
def lab(request: pytest.FixtureRequest, qprnic_config: Config) -> Iterator[RunningLab]:
    """Guests with the qprnic RDMA card, ready for commands."""
    try:
        current = _shared.get(qprnic_config)
    except LabError as error:
        raise pytest.fail.Exception(f"the lab did not start: {error}", pytrace=False) from None
    for folder in _shares(request.config)[:1]:
        for guest in current.guests:
            guest.folder = current.working_folder(folder.resolve())
    yield current
    if request.node.stash.get(_failed, False):
        _shared.close()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    """A test fails if a kernel warned during it. After a failure, the next gets a new lab."""
    config = config_of(item)
    explainer = Explainer(_shared.lab) if config and _shared.lab else None
    outcome = yield
    if not (config and explainer and (current := _shared.lab)):
        return
    item.stash[_failed] = True
    if outcome.excinfo is not None:
        explainer.note_hang()
    problems = []
    try:
        for guest in current.guests if outcome.excinfo is None else ():
            guest.kill_commands()
    except LabError as error:
        problems.append(str(error))
    problems += current.problems()
    for guest in current.guests:
        tail = last_lines(guest.console.text(), _CONSOLE_LINES)
        item.add_report_section("call", str(guest.console.path), tail)
    if why := explainer.text(config.explain, bool(problems or outcome.excinfo)):
        item.add_report_section("call", "qprnic: why", printable(why))
    if problems:
        failure = pytest.fail.Exception("\n".join(problems), pytrace=False)
        failure.__context__ = outcome.excinfo and outcome.excinfo[1]
        outcome.force_exception(failure)
    item.stash[_failed] = outcome.excinfo is not None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown(nextitem: pytest.Item | None) -> Generator[None, Any, None]:
    """Close the lab with its last test, so that a bad exit of qprnicd fails something."""
    outcome = yield
    if _shared.lab and (not nextitem or config_of(nextitem) != _shared.config):
        try:
            _shared.close()
        except LabError as error:
            outcome.force_exception(error)


def pytest_sessionfinish() -> None:
    _shared.close()
