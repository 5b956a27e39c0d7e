# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The `lab` fixture and marker. Documentation/testing.md is their manual.

pytest loads this into every project beside which the lab is installed, whatever its pytest and
its system. So all that does work is loaded only once a test asks for a lab.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from .config import Config
    from .pytest_labs import Labs
    from .running import RunningLab

_NAME = "qprnic-labs"


def _labs(config: pytest.Config) -> Labs:
    from .pytest_labs import Labs

    if not isinstance(labs := config.pluginmanager.get_plugin(_NAME), Labs):
        config.pluginmanager.register(labs := Labs(), _NAME)
    return labs


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "qprnic_shares",
        "folders that every lab shares, the first being where commands start (default: rootdir)",
        type="linelist",
        default=["."],
    )
    group = parser.getgroup("qprnic")
    group.addoption("--qprnic-sweep", action="store_true", help="sweep each test that has a lab")
    group.addoption(
        "--qprnic-case",
        action="append",
        metavar="'PORT FAULT'",
        help="sweep each test that has a lab with this case alone; may be repeated",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "lab(**options): the qprnic lab that a test needs; a list gives a run for each"
    )
    config.addinivalue_line(
        "markers", "sweep(**options): run a test under each fault that its qprnic lab could have"
    )


def _is_swept(test: pytest.Item) -> bool:
    asked = map(test.config.getoption, ("qprnic_sweep", "qprnic_case"))
    is_wanted = any(asked) or bool(test.get_closest_marker("sweep"))
    return is_wanted and "qprnic_config" in getattr(test, "fixturenames", ())


def pytest_runtest_setup(item: pytest.Item) -> None:
    if _is_swept(item) and hasattr(getattr(item, "cls", None), "failureException"):
        pytest.fail("a test of unittest cannot be swept; make it a function", pytrace=False)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    if not _is_swept(pyfuncitem):
        return None
    from . import pytest_sweep

    swept = cast("RunningLab", pyfuncitem.funcargs["lab"])
    pytest_sweep.run(pyfuncitem, swept, _labs(pyfuncitem.config).forget_reasons)
    return True


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # Not "lab" itself, since a project may have its own fixture of that name.
    if "qprnic_config" in metafunc.fixturenames:
        _labs(metafunc.config).parametrize(metafunc)


@pytest.fixture
def qprnic_config(request: pytest.FixtureRequest) -> Config:
    """What the test's markers ask for."""
    return _labs(request.config).config_for(request.node)


@pytest.fixture
def lab(request: pytest.FixtureRequest, qprnic_config: Config) -> RunningLab:
    """Guests with the qprnic RDMA card, ready for commands."""
    return _labs(request.config).lab_for(request.node, qprnic_config)
