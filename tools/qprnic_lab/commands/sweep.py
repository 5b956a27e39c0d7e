# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab sweep: a command under each fault that it could meet."""

import argparse
import itertools
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from ..config import Config
from ..messages import LabError, printable, say
from ..paths import HOST_CHECKOUT, INSTALLED
from ..running import RunningLab
from ..sweep import formats, known, plan
from ..sweep.plan import Case
from ..sweep.results import Report
from ..sweep.session import Sweep
from ..sweep.settings import Settings
from ..sweep.workload import CommandRun
from .run import expecting, pass_environment

_FAILED = 1
_FOLDER_VARIABLE = "QPRNIC_SWEEP_FILES"
_FORMATS = {"json": formats.as_json, "junit": formats.as_junit}
# These choose the cases, or are about the whole sweep. Each takes a value.
_NOT_REPLAYED = ("--budget", "--seed", "--kind", "--case", "--known", "--json", "--junit")


def check(options: argparse.Namespace) -> None:
    if options.cases and options.kinds:
        raise LabError("give --case or --kind, not both")
    named = [getattr(options, name) for name in ("known", *_FORMATS)]
    files = [os.path.realpath(path) for path in named if path]
    if len(set(files)) < len(files):
        raise LabError("--known, --json and --junit must each name a file of its own")


@contextmanager
def passing_files(options: argparse.Namespace) -> Iterator[None]:
    """The build root cannot see the user's files, so they go through a temporary folder."""
    check(options)
    entries = known.read(options.known) if options.known else ()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        (folder / "known").write_text("".join(f"{entry}\n" for entry in entries), "utf-8")
        for name in _FORMATS:
            if path := getattr(options, name):
                _check_writable(path)
                stack.callback(_deliver, folder / name, path)
        os.environ[_FOLDER_VARIABLE] = str(folder)
        yield


def _check_writable(path: Path) -> None:
    """An earlier report goes now, so that it cannot be taken for that of a sweep that broke."""
    try:
        path.write_bytes(b"")
    except OSError as error:
        raise LabError(f"cannot write {path}: {error.strerror}") from None


def _deliver(staged: Path, path: Path) -> None:
    if staged.exists():
        path.write_bytes(staged.read_bytes())


def replay_command(program: str, arguments: Sequence[str], case: Case) -> str:
    words, kept = iter(arguments), []
    for word in words:
        if word == "--":
            kept += [word, *words]
        elif word in _NOT_REPLAYED:
            next(words, None)
        elif word != "--list" and word.partition("=")[0] not in _NOT_REPLAYED:
            kept.append(word)
    return shlex.join([program, kept[0], "--case", str(case), *kept[1:]])


def _program() -> str:
    if INSTALLED.exists() or HOST_CHECKOUT.name.startswith("installed-"):
        return "qprnic-lab"
    return (
        "tools/qprnic-lab" if Path.cwd() == HOST_CHECKOUT else f"{HOST_CHECKOUT}/tools/qprnic-lab"
    )


def _settings(options: argparse.Namespace, folder: Path) -> Settings:
    return Settings(
        budget=options.budget,
        patience=options.patience,
        timeout=options.timeout,
        seed=options.seed,
        kinds=tuple(itertools.chain(*options.kinds)) or plan.KINDS,
        cases=tuple(options.cases),
        known=known.read(folder / "known"),
        cleanup=options.cleanup,
        only_list=options.list,
    )


def _write(report: Report, settings: Settings, replay: Callable[[Case], str], folder: Path) -> None:
    for name, make in _FORMATS.items():
        (folder / name).write_text(make(report, replay), "ascii")
    if settings.only_list:
        text = "".join(f"{each.case.kind:12}{each.case}\n" for each in report.results)
    else:
        text = formats.text(report, replay, settings.known if report.results else ())
    sys.stdout.buffer.write(printable(text).encode(errors="backslashreplace"))
    sys.stdout.flush()


def main(
    lab: RunningLab, options: argparse.Namespace, config: Config, arguments: Sequence[str]
) -> int:
    folder = Path(os.environ.pop(_FOLDER_VARIABLE))
    settings = _settings(options, folder)

    def start() -> CommandRun:
        guests = lab.guests if options.guest is None else [lab.guest(options.guest)]
        return CommandRun(guests, options.command)

    sweep = Sweep(lab, settings, start)
    with lab, expecting(lab, options.expect):
        try:
            pass_environment(lab, config)
            sweep.run()
        finally:
            _write(sweep.report, settings, partial(replay_command, _program(), arguments), folder)
    if settings.only_list:
        return 0
    has_passed = sweep.report.has_passed
    say(f"{'passed' if has_passed else 'FAILED'}: {formats.summary(sweep.report)}")
    return 0 if has_passed else _FAILED
