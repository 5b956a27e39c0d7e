# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab run: one command in every guest, and a verdict."""

import argparse
import shlex
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

from .. import core_dumps
from ..config import Config
from ..explain import Explainer
from ..failures import LAB_FAILED
from ..guest import Guest
from ..messages import LabError, say
from ..page.document import Page
from ..running import RunningLab
from ..vm.channel import GuestStoppedError, Process
from .recorder import Recorder
from .relay import LineRelay, Outputs

TIMED_OUT = 124
# How long the other guests may go on once the command has failed in one, for which they may wait.
_GRACE_SECONDS = 30
# How long to wait for a killed command's last output. One that is stuck in the kernel never ends.
_DYING_SECONDS = 5


def pass_environment(lab: RunningLab, config: Config) -> None:
    """Give every guest the caller's variables and, if it is shared, the caller's folder."""
    # With --in, only now is the lab's driver known.
    if config.explain == "always":
        lab.require_card("--explain always")
    for guest in lab.guests:
        guest.folder = lab.working_folder(Path.cwd())
        guest.set_variables(config.env)


def find_problems(lab: RunningLab, earlier_dumps: set[Path]) -> list[str]:
    """The lab's own problems, once a command has ended."""
    for dump in sorted(lab.core_dumps() - earlier_dumps):
        say(core_dumps.describe(dump))
    return lab.problems() or lab.lost_cards()


def explain(explainer: Explainer, choice: str, failed: bool) -> None:
    if text := explainer.text(choice, failed):
        say(f"why:\n{text}")


def finish(processes: Collection[Process]) -> None:
    """Kill the processes that still run, and pass on all that each has printed."""
    for process in processes:
        process.kill()
    deadline = time.monotonic() + _DYING_SECONDS
    for process in processes:
        with suppress(LabError):
            process.wait(max(0, deadline - time.monotonic()))
    for process in processes:
        process.finish_output()


def expecting(lab: RunningLab, reasons: Sequence[str]) -> AbstractContextManager[object]:
    if not reasons:
        return nullcontext()
    lab.require_card("--expect")
    try:
        return lab.expect(*reasons)
    except LabError as error:
        raise LabError(f"--expect: {str(error).removeprefix('qprnicctl: ')}") from None


def recorder_for(options: argparse.Namespace, files: Mapping[str, Path]) -> Recorder:
    paths = (files[name] if getattr(options, name) else None for name in ("trace", "report"))
    return Recorder(Page(options.action, shlex.join(options.command)), *paths)


def from_options(
    lab: RunningLab, options: argparse.Namespace, config: Config, files: Mapping[str, Path]
) -> int:
    recorder = recorder_for(options, files)
    with recorder.reporting():
        return main(
            lab, options.command, options.timeout, options.guest, config, options.expect, recorder
        )


def main(
    lab: RunningLab,
    command: Sequence[str],
    timeout: float,
    only: int | None,
    config: Config,
    expected: Sequence[str] = (),
    recorder: Recorder | None = None,
) -> int:
    outputs, recorder = Outputs(), recorder or Recorder()
    relays: list[LineRelay] = []
    processes: dict[Guest, Process] = {}
    with lab, expecting(lab, expected), recorder.tracing(lab):
        pass_environment(lab, config)
        dumps, explainer = lab.core_dumps(), Explainer(lab)
        guests = lab.guests if only is None else [lab.guest(only)]
        for guest in guests:
            sinks = outputs.stdout.write, outputs.stderr.write
            if len(guests) > 1:
                out, err = (LineRelay(to, guest.number) for to in (outputs.stdout, outputs.stderr))
                relays += [out, err]
                sinks = out.write, err.write
            processes[guest] = guest.start(command, receiver=sinks)
        failures = _await(
            processes, timeout, partial(explainer.note_hang, config.explain != "never")
        )
        finish(processes.values())
        for relay in relays:
            relay.finish()
        outputs.finish()
        problems = find_problems(lab, dumps) + recorder.stop()
        if recorder.has_report:
            recorder.page.reasons, recorder.page.hang = explainer.reasons(), explainer.hang
        explain(explainer, config.explain, bool(failures or problems))
        if not (failures or problems) and (refused := explainer.count_refusals()):
            say(refused if config.explain == "always" else f"{refused}; see --explain always")
    problems += outputs.finish()
    recorder.page.verdict, recorder.page.problems = _judge(failures, problems)[1], problems
    return verdict(failures, problems)


def _judge(failures: list[tuple[int, str]], problems: list[str]) -> tuple[int, str]:
    failures = failures + [(LAB_FAILED, p.splitlines()[0].rstrip(":")) for p in problems]
    if not failures:
        return 0, "passed"
    return failures[0][0], f"FAILED: {'; '.join(reason for _, reason in failures)}"


def verdict(failures: list[tuple[int, str]], problems: list[str]) -> int:
    """Print "passed" or "FAILED", and return the exit status. Call it once the lab has ended."""
    for problem in problems:
        say(problem)
    status, words = _judge(failures, problems)
    say(words)
    return status


def _await(
    processes: dict[Guest, Process], timeout: float, before_killing: Callable[[], None]
) -> list[tuple[int, str]]:
    """The exit status and the reason of each failure, the earliest first."""
    deadline = time.monotonic() + timeout
    running = dict(processes)
    failures: list[tuple[int, str]] = []
    while running and time.monotonic() < deadline:
        time.sleep(0.02)
        for guest in [guest for guest, process in running.items() if not process.running]:
            try:
                status = running.pop(guest).wait().status
                reason = f"the command exited with status {status} in {guest}"
            except GuestStoppedError:
                status, reason = LAB_FAILED, f"the command was cut short in {guest}"
            if status != 0:
                failures.append((status, reason))
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
    when = "after that" if failures else f"at the timeout of {timeout:g} s (see --timeout)"
    if running:
        before_killing()
    for guest in running:
        failures.append((TIMED_OUT, f"the command still ran in {guest} {when}"))
    return failures
