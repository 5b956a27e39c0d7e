# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Sets up what the selected tests need and no more, before the first of them starts.

Later would be too late: a guest does not see what is installed under it, and building a kernel
takes longer than a test may.
"""

from collections.abc import Callable, Iterator
from functools import partial

import pytest

from qprnic_dev import dependencies
from qprnic_lab import LabError, build_root, config_of
from qprnic_lab.paths import CHECKOUT

_Step = Callable[[], object]
_KERNELS = {name: partial(build_root.kernel, name) for name in build_root.KERNEL_NAMES}
_WIRE = partial(build_root.install, dependencies.WIRE)
_APPLICATIONS = partial(build_root.install, dependencies.APPLICATIONS)
_ROOTS = partial(
    build_root.install, dependencies.BOOTSTRAP, dependencies.OPENPGP, build_root.ARCHIVES
)
# The guests' programs include iproute2, with which host tests make their networks.
_ADAPTER = [partial(build_root.install, build_root.GUEST), build_root.vfio_user]


def _siw() -> None:
    build_root.siw(build_root.kernel("lts"))


# What a test needs, by the start of its path. Its `lab` and `boots` markers add to that.
_BY_PATH: dict[str, list[_Step]] = {
    "adapter/": _ADAPTER,
    "adapter/test_xrc.py": [_WIRE],
    "faults/": _ADAPTER,
    "guest/": [build_root.prepare_for_guests, _APPLICATIONS, _WIRE],
    "guest/test_containers": [_ROOTS],
    "install/": [build_root.prepare_for_guests, dependencies.for_linting, _ROOTS],
    "install/test_wheel.py": [partial(build_root.install, dependencies.PYTHON_PACKAGING)],
    "lab/": [build_root.prepare_for_guests, _ROOTS],
    "lab/test_debuggers.py": [partial(build_root.install, dependencies.DEBUGGERS)],
    "lab/test_report.py": _ADAPTER,
    "lab/test_versions.py": [dependencies.for_linting],
    "lint/": [dependencies.for_linting],
    "reasons/": _ADAPTER,
    "reasons/test_sanitizer_in_guests.py": [partial(build_root.install, dependencies.DEBUGGERS)],
    "slot/": [build_root.prepare_for_guests, _APPLICATIONS],
    "wire/": [*_ADAPTER, _WIRE, partial(build_root.install, dependencies.PROMTOOL)],
}


def _steps(item: pytest.Item) -> Iterator[_Step]:
    for start, steps in _BY_PATH.items():
        if str(item.path).startswith(f"{CHECKOUT}/tests/{start}"):
            yield from steps
    if config := config_of(item):
        yield from (
            build_root.prepare_for_guests,
            _APPLICATIONS,
            *([_siw] if "siw" in (config.peer, config.driver) else []),
        )
        yield from [_KERNELS[config.kernel]] if config.kernel in _KERNELS else []
    for marker in item.iter_markers("boots"):
        yield from (build_root.prepare_for_guests, *(_KERNELS[name] for name in marker.args))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    if session.config.option.collectonly:
        return
    try:
        for step in dict.fromkeys(step for item in session.items for step in _steps(item)):
            step()
    except LabError as error:
        pytest.exit(f"set-up failed: {error}", pytest.ExitCode.INTERNAL_ERROR)
