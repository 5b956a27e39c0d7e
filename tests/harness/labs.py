# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The `lab` fixture: tests with the same configuration share one lab, and only one is ever up.

    @pytest.mark.lab(kernel=["lts", "debug"], cpus=1)
    def test_something(lab: Lab) -> None:
        server, client = lab.guests

The marker takes Config's fields, and the nearest marker wins for each. Its plain arguments are
alternatives, each a dictionary of such fields; one that has "long" is for the long tests. Tests are
reordered so that each configuration boots once. A test fails if a kernel warned during it, and
after a failure the next test gets a new lab.
"""

import dataclasses
import itertools
from collections.abc import Generator, Iterator
from contextlib import ExitStack

import pytest

from qprnic_lab import product
from qprnic_lab.config import Config
from qprnic_lab.lab import Lab
from qprnic_lab.report import last_lines

_DEFAULT = Config(guests=2)
_CONSOLE_LINES = 30


class SharedLab:
    def __init__(self) -> None:
        self.lab: Lab | None = None
        self._cleanup = ExitStack()

    def get(self, config: Config) -> Lab:
        if not self.lab or self.lab.config != config:
            self.close()
            if config.protocol:
                product.guest_programs()
            self.lab = self._cleanup.enter_context(Lab(config))
        return self.lab

    def close(self) -> None:
        self.lab = None
        self._cleanup.close()


_shared = SharedLab()
_failed = pytest.StashKey[bool]()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "lab" not in metafunc.fixturenames:
        return
    fields, alternatives = {}, ({},)
    for marker in reversed(list(metafunc.definition.iter_markers("lab"))):
        fields |= marker.kwargs
        alternatives = marker.args or alternatives
    varied = {name: values for name, values in fields.items() if isinstance(values, list)}
    choices = [
        alternative | dict(zip(varied, row, strict=True))
        for alternative in alternatives
        for row in itertools.product(*varied.values())
    ]
    metafunc.parametrize("lab", [_parameter(fields, choice) for choice in choices], indirect=True)


def _parameter(fields: dict, choice: dict) -> object:
    marks = [pytest.mark.long] if choice.pop("long", False) else []
    name = ",".join(f"{field}={value}" for field, value in choice.items()) or "lab"
    return pytest.param(dataclasses.replace(_DEFAULT, **fields | choice), id=name, marks=marks)


def _config_of(item: pytest.Item) -> Config | None:
    return item.callspec.params.get("lab") if hasattr(item, "callspec") else None


def _may_boot(item: pytest.Item) -> bool:
    in_guest_folder = item.path.parent.name in ("guest", "lab")
    return bool(_config_of(item)) or in_guest_folder or item.path.name == "test_empty_cache.py"


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item: pytest.Item) -> None:
    """With two workers, one takes every test with guests, so that two labs never compete."""
    item.add_marker(pytest.mark.xdist_group("guests" if _may_boot(item) else "host"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The quick verdicts first: linters, then tests without a shared lab, then lab by lab."""
    configs = list(dict.fromkeys([None, *map(_config_of, items)]))
    items.sort(key=lambda item: (item.path.parent.name != "lint", configs.index(_config_of(item))))


@pytest.fixture
def lab(request: pytest.FixtureRequest) -> Iterator[Lab]:
    current = _shared.get(request.param)
    yield current
    if request.node.stash.get(_failed, False):
        _shared.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    current = _shared.lab if _config_of(item) else None
    if not current:
        return (yield)
    item.stash[_failed] = True
    try:
        yield
        for guest in current.guests:
            guest.kill_commands()
    finally:
        problems = current.problems()
        for guest in current.guests:
            tail = last_lines(guest.console.text(), _CONSOLE_LINES)
            item.add_report_section("call", str(guest.console.path), tail)
        if problems:
            pytest.fail("\n".join(problems), pytrace=False)
    item.stash[_failed] = False
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem: pytest.Item | None) -> Generator[None, None, None]:
    """Close the lab with its last test, so that a bad exit of qprnicd fails something."""
    try:
        return (yield)
    finally:
        if _shared.lab and (not nextitem or _config_of(nextitem) != _shared.lab.config):
            _shared.close()


def pytest_sessionfinish() -> None:
    _shared.close()
