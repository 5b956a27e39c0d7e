# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What our own tests need on top of the lab's pytest plugin."""

import functools

import pytest

from qprnic_dev import builds
from qprnic_lab import config_of

_guest_programs = functools.cache(builds.guest_programs)


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item: pytest.Item) -> None:
    """One worker takes every test with guests, so that two labs never compete."""
    if config_of(item) or item.get_closest_marker("boots"):
        item.add_marker(pytest.mark.xdist_group("guests"))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Runs the linters first, because they give the quickest verdicts."""
    items.sort(key=lambda item: item.path.parent.name != "lint")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if (config := config_of(item)) and config.protocol:
        _guest_programs()
