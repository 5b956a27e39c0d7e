# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The `lab` fixture and marker. Documentation/testing.md is their manual.

pytest loads this into every project beside which the lab is installed, whatever its pytest and
its system. So all that does work is loaded only once a test asks for a lab.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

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


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "lab(**options): the qprnic lab that a test needs; a list gives a run for each"
    )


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
