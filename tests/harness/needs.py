# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Sets up what the selected tests need and no more, before the first of them starts.

Later would be too late: a guest does not see what is installed under it, and building a kernel
takes longer than a test may.
"""

from collections.abc import Callable, Iterator
from functools import partial

import pytest

from qprnic_lab.commands.build import TIERS
from qprnic_lab.paths import CHECKOUT
from qprnic_lab.prepare import kernels, libraries, packages, peers
from qprnic_lab.pytest_marker import config_of
from qprnic_lab.report import LabError

_Step = Callable[[], object]
_KERNELS = {name: partial(kernels.get, name) for name in kernels.NAMES}
_WIRE = partial(packages.install, packages.WIRE)
_APPLICATIONS = partial(packages.install, packages.APPLICATIONS)
_ROOTS = partial(packages.install, packages.BOOTSTRAP, packages.OPENPGP, packages.ARCHIVES)
# The guests' programs include iproute2, with which host tests make their networks.
_ADAPTER = [partial(packages.install, packages.GUEST), libraries.vfio_user]


def _siw() -> None:
    peers.siw(kernels.get("lts"))


# By the start of a test's path. A test's `lab` marker adds to this.
_BY_PATH: dict[str, list[_Step]] = {
    "adapter/": _ADAPTER,
    "adapter/test_xrc.py": [_WIRE],
    "faults/": _ADAPTER,
    "guest/": [TIERS["run"], _APPLICATIONS, _WIRE],
    "install/": [TIERS["run"], TIERS["lint"], _ROOTS],
    "lab/": [TIERS["run"], _ROOTS],
    "lab/test_versions.py": [TIERS["lint"]],
    "lint/": [TIERS["lint"]],
    "reasons/": _ADAPTER,
    "wire/": [*_ADAPTER, _WIRE, partial(packages.install, packages.PROMTOOL)],
}


def _steps(item: pytest.Item) -> Iterator[_Step]:
    for start, steps in _BY_PATH.items():
        if str(item.path).startswith(f"{CHECKOUT}/tests/{start}"):
            yield from steps
    if config := config_of(item):
        yield from (TIERS["run"], _APPLICATIONS, *([_siw] if config.peer == "siw" else []))
        yield from [_KERNELS[config.kernel]] if config.kernel in _KERNELS else []
    for marker in item.iter_markers("boots"):
        yield from (TIERS["run"], *(_KERNELS[name] for name in marker.args))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    if session.config.option.collectonly:
        return
    try:
        for step in dict.fromkeys(step for item in session.items for step in _steps(item)):
            step()
    except LabError as error:
        pytest.exit(f"set-up failed: {error}", pytest.ExitCode.INTERNAL_ERROR)
