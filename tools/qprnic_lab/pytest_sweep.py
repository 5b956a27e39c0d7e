# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The `sweep` marker: a test's function, called once without a fault and then for each case."""

from __future__ import annotations

import inspect
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from . import units
from .messages import LabError, printable
from .running import RunningLab
from .sweep import formats, known, plan
from .sweep.session import CleanRunError, Sweep
from .sweep.settings import Settings
from .sweep.workload import FunctionRun

_FORMATS = {"json": formats.as_json, "junit": formats.as_junit}


def _seed(given: object) -> int:
    if not isinstance(given, int):
        raise LabError(f"expected a whole number, not {given!r}")
    return given


def _kinds(given: object) -> tuple[str, ...]:
    words = given if isinstance(given, list | tuple) else [given]
    return tuple(plan.read_kinds(",".join(map(str, words))))


def settings_of(given: dict[str, Any], root: Path) -> Settings:
    """A marker's options. Its files are relative to `root`."""
    readers: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("budget", "patience", "timeout"), lambda time: units.seconds(str(time))),
        "seed": _seed,
        "kinds": _kinds,
        "cases": lambda texts: tuple(
            map(plan.read_case, [texts] if isinstance(texts, str) else texts)
        ),
        "known": lambda name: known.read(root / name),
        "cleanup": str,
    }
    if unknown := sorted(set(given) - {*readers, *_FORMATS}):
        raise LabError(f"has no {unknown[0]}; it takes {', '.join(sorted([*readers, *_FORMATS]))}")
    return Settings(**{name: readers[name](given[name]) for name in given if name in readers})


def _options(test: pytest.Function) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for marker in reversed(list(test.iter_markers("sweep"))):
        if marker.args:
            raise LabError("takes each option by its name, as in budget='5min'")
        given |= marker.kwargs
    if cases := test.config.getoption("qprnic_case"):
        given["cases"] = cases
    return given


def _replay(test: pytest.Item, case: plan.Case) -> str:
    name = test.config.cwd_relative_nodeid(test.nodeid)
    return shlex.join(["pytest", name, f"--qprnic-case={case}"])


def _bound(test: pytest.Function) -> Callable[[], object]:
    if inspect.iscoroutinefunction(test.obj):
        raise LabError("cannot sweep an async test")
    names = inspect.signature(test.obj).parameters
    return partial(
        test.obj, **{name: test.funcargs[name] for name in names if name in test.funcargs}
    )


def run(test: pytest.Function, lab: RunningLab, forget_reasons: Callable[[], None]) -> None:
    __tracebackhide__ = True
    root, replay = test.config.rootpath, partial(_replay, test)
    try:
        given, function = _options(test), _bound(test)
        settings = settings_of(given, root)
    except LabError as error:
        raise pytest.fail.Exception(f"pytest.mark.sweep: {error}", pytrace=False) from None
    runs: list[FunctionRun] = []

    def start() -> FunctionRun:
        runs[:] = [FunctionRun(function)]
        return runs[0]

    sweep, trouble = Sweep(lab, settings, start), ""
    try:
        sweep.run()
    except CleanRunError as error:
        # A test that fails or skips without any fault is reported as it would be without a sweep.
        raise (runs[0].error if error.is_own and runs[0].error else error) from None
    except LabError as error:
        trouble = f"{error}\n"
    forget_reasons()
    for name in _FORMATS.keys() & given.keys():
        (root / given[name]).write_text(_FORMATS[name](sweep.report, replay), "ascii")
    text = formats.text(sweep.report, replay, settings.known)
    summary = formats.summary(sweep.report)
    if trouble or not sweep.report.has_passed:
        pytest.fail(printable(f"{trouble}the sweep had {summary}\n\n{text}"), pytrace=False)
    test.add_report_section("call", "sweep", f"{text}{summary}")
    test.user_properties.append(("qprnic_sweep", summary))
