# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab sweep: a command under each fault that it could meet."""

import argparse
import itertools
import json
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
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
from .run import expecting, pass_environment, recorder_for

_FAILED = 1
_FORMATS = {"json": formats.as_json, "junit": formats.as_junit}
# These choose the cases, or are about the whole sweep. Each takes a value.
_NOT_REPLAYED = (
    "--budget",
    "--seed",
    "--kind",
    "--case",
    "--known",
    "--json",
    "--junit",
    "--trace",
    "--report",
)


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


def _settings(options: argparse.Namespace, known_failures: Path) -> Settings:
    return Settings(
        budget=options.budget,
        patience=options.patience,
        timeout=options.timeout,
        seed=options.seed,
        kinds=tuple(itertools.chain(*options.kinds)) or plan.KINDS,
        cases=tuple(options.cases),
        known=known.read(known_failures),
        cleanup=options.cleanup,
        only_list=options.list,
    )


def _write(
    report: Report, settings: Settings, replay: Callable[[Case], str], files: Mapping[str, Path]
) -> None:
    for name, make in _FORMATS.items():
        files[name].write_text(make(report, replay), "ascii")
    if settings.only_list:
        text = "".join(f"{each.case.kind:12}{each.case}\n" for each in report.results)
    else:
        text = formats.text(report, replay, settings.known if report.results else ())
    sys.stdout.buffer.write(printable(text).encode(errors="backslashreplace"))
    sys.stdout.flush()


def main(
    lab: RunningLab,
    options: argparse.Namespace,
    config: Config,
    files: Mapping[str, Path],
    arguments: Sequence[str],
) -> int:
    settings = _settings(options, files["known"])

    def start() -> CommandRun:
        guests = lab.guests if options.guest is None else [lab.guest(options.guest)]
        return CommandRun(guests, options.command)

    sweep, recorder = Sweep(lab, settings, start), recorder_for(options, files)
    replay = partial(replay_command, _program(), arguments)
    with recorder.reporting():
        with lab, expecting(lab, options.expect), recorder.tracing(lab):
            try:
                pass_environment(lab, config)
                sweep.run()
            finally:
                _write(sweep.report, settings, replay, files)
                recorder.page.sweep = json.loads(files["json"].read_text("ascii"))
            if lost := recorder.stop():
                raise LabError(lost[0])
        if settings.only_list:
            recorder.page.verdict = f"listed {formats.summary(sweep.report)}"
            return 0
        has_passed = sweep.report.has_passed
        recorder.page.verdict = (
            f"{'passed' if has_passed else 'FAILED'}: {formats.summary(sweep.report)}"
        )
    say(recorder.page.verdict)
    return 0 if has_passed else _FAILED
