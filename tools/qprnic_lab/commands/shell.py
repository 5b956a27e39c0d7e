# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab shell: a shell in each guest, with the keyboard on one of them at a time."""

import os
import select
import shutil
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from ..config import Config
from ..explain import Explainer
from ..failures import LAB_FAILED
from ..guest import Guest
from ..lab import Lab
from ..messages import say
from ..running import RunningLab
from ..vm.channel import GuestStoppedError, Process
from .relay import Outputs
from .run import TIMED_OUT, explain, find_problems, finish, pass_environment, verdict

_NEXT_GUEST_KEY = b"\x1d"  # Ctrl-]
_STDIN = 0


def main(lab: RunningLab, timeout: float, first: int | None, config: Config) -> int:
    interactive = os.isatty(_STDIN)
    outputs = Outputs()
    shells: dict[Guest, Process] = {}
    with lab:
        pass_environment(lab, config)
        dumps, explainer = lab.core_dumps(), Explainer(lab)
        start_shell = partial(_start_shell, interactive, outputs)
        current = lab.guest(1 if first is None else first)
        may_switch = interactive and len(lab.guests) > 1
        if interactive:
            switching = "Ctrl-] moves to the next guest; " if may_switch else ""
            say(f"{switching}exit {'ends the lab' if isinstance(lab, Lab) else 'leaves it up'}")
        with _raw_terminal() if interactive else nullcontext():
            ended = _relay_input(current, may_switch, shells, start_shell, outputs, timeout)
            if not ended:
                explainer.note_hang(examine=False)
            finish(shells.values())
        failures = _failures(ended, timeout)
        problems = find_problems(lab, dumps)
        explain(explainer, config.explain, bool(failures or problems))
    return verdict(failures, problems + outputs.finish())


def _start_shell(interactive: bool, outputs: Outputs, guest: Guest) -> Process:
    command = f"exec {guest.user_space.shell}"
    if interactive:
        columns, rows = shutil.get_terminal_size()
        guest.variables["TERM"] = os.environ.get("TERM", "vt100")
        command = f"/run/qprnic/busybox stty rows {rows} columns {columns}; {command}"
    return guest.start(
        command,
        keep_input=True,
        terminal=interactive,
        receiver=(outputs.stdout.write, outputs.stderr.write),
    )


@contextmanager
def _raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, saved)


def _relay_input(
    current: Guest,
    may_switch: bool,
    shells: dict[Guest, Process],
    start_shell: Callable[[Guest], Process],
    outputs: Outputs,
    timeout: float,
) -> Process | None:
    """Pass input to the current guest's shell. Returns the first to end, or None at the timeout."""
    deadline = time.monotonic() + timeout
    sources = [_STDIN]
    while time.monotonic() < deadline:
        if current not in shells:
            shells[current] = start_shell(current)
        if ended := next((shell for shell in shells.values() if not shell.running), None):
            return ended
        has_room = shells[current].input.wait_for_room(0.1)
        if not has_room or not select.select(sources, [], [], 0.1)[0]:
            continue
        data = os.read(_STDIN, 4096)
        if data == _NEXT_GUEST_KEY and may_switch:
            current = current.peer
            outputs.stdout.write(f"\r\n[{current}]\r\n".encode())
            continue
        shells[current].write(data)
        if not data:
            sources = []
    return None


def _failures(ended: Process | None, timeout: float) -> list[tuple[int, str]]:
    if not ended:
        return [(TIMED_OUT, f"the shell still ran at the timeout of {timeout:g} s (see --timeout)")]
    try:
        status = ended.wait().status
    except GuestStoppedError:
        return [(LAB_FAILED, "the shell was cut short")]
    return [(status, f"the shell exited with status {status}")] if status else []
