# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What our own tests need on top of the lab's pytest plugin."""

import functools

import pytest

from qprnic_lab import product
from qprnic_lab.pytest_plugin import config_of

_guest_programs = functools.cache(product.guest_programs)


def _may_boot(item: pytest.Item) -> bool:
    in_guest_folder = item.path.parent.name in ("guest", "lab")
    return bool(config_of(item)) or in_guest_folder or item.path.name == "test_empty_cache.py"


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item: pytest.Item) -> None:
    """With two workers, one takes every test with guests, so that two labs never compete."""
    item.add_marker(pytest.mark.xdist_group("guests" if _may_boot(item) else "host"))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The linters give the quickest verdicts."""
    items.sort(key=lambda item: item.path.parent.name != "lint")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if (config := config_of(item)) and config.protocol:
        _guest_programs()
