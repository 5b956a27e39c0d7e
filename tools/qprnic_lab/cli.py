# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab's main program. It runs on the host and then, for most actions, in the build root."""

import argparse
import dataclasses
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from . import failures, handover, sandbox, shares
from . import options as command_line
from .commands import (
    background,
    build,
    cache,
    demo,
    doctor,
    dry_run,
    execute,
    files,
    plug,
    provider,
    run,
    shell,
    sweep,
)
from .config import Config
from .lab import Lab
from .messages import LabError, say
from .paths import CHECKOUT
from .prepare import host, root
from .remote import holder
from .remote.client import RemoteLab
from .running import RunningLab
from .vm import accelerator

_USAGE_ERROR = 2


@dataclasses.dataclass(frozen=True)
class _Call:
    """One run of the program."""

    arguments: Sequence[str]
    options: argparse.Namespace
    config: Config
    listener: int | None  # only in the background process of "up"
    staged: handover.Staged  # only for run and sweep
    is_child: bool  # whether another qprnic-lab has started it


_Action = Callable[[_Call], int]
_LabAction = Callable[[RunningLab, _Call], int]


def _in_root(action: _Action, boots: bool = False) -> _Action:
    """An action that, on the host, runs the same command line again in the build root."""

    def enter(call: _Call) -> int:
        if root.inside():
            return action(call)
        if call.listener is not None:
            holder.adopt(call.listener)
        if call.config.native:
            return action(call)
        if boots:
            accelerator.check(call.config.accel)
        _make_root()
        return sandbox.run(call.arguments, call.config, listener=call.listener, staged=call.staged)

    return enter


def _make_root() -> None:
    host.prepare()
    root.create()


def _with_lab(use: _LabAction) -> _Action:
    """An action on a new lab or, with --in, on one that is up, which needs no build root."""
    on_new = _in_root(lambda call: use(Lab(call.config), call), boots=True)

    def action(call: _Call) -> int:
        name = call.options.name
        return on_new(call) if name is None else use(RemoteLab(name), call)

    return action


def _with_files(use: _LabAction) -> _Action:
    """As _with_lab(), for an action that writes files which the user has named."""

    def action(call: _Call) -> int:
        with ExitStack() as stack:
            try:
                staged = call.staged or stack.enter_context(files.staging(call.options))
            except LabError as error:
                say(str(error))
                return _USAGE_ERROR
            return _with_lab(use)(dataclasses.replace(call, staged=staged))

    return action


def _command(lab: RunningLab, call: _Call) -> int:
    return run.from_options(lab, call.options, call.config, files.paths(call.staged))


def _shell(lab: RunningLab, call: _Call) -> int:
    return shell.main(lab, call.options.timeout, call.options.guest, call.config)


def _sweep(lab: RunningLab, call: _Call) -> int:
    return sweep.main(lab, call.options, call.config, files.paths(call.staged), call.arguments)


def _up(call: _Call) -> int:
    seconds, listener = call.options.timeout, call.listener
    if listener is None:
        return background.up(call.options.name, call.config, seconds)
    return _in_root(lambda _: holder.hold(call.config, listener, seconds), boots=True)(call)


def _doctor(call: _Call) -> int:
    if root.inside():
        return doctor.check_root(call.config.accel)
    return doctor.check_host(call.config, call.options.fix, call.options.for_slot)


def _build(call: _Call) -> int:
    if name := call.options.libibverbs:
        return _in_root(lambda _: build.provider_for(name))(call)
    if call.options.native:
        return build.for_this_machine(call.is_child, _run)
    return _in_root(lambda _: build.build(call.options.parts, call.config))(call)


def _exec(call: _Call) -> int:
    config, with_kernel = call.config, "kernel" in call.options
    # An exec that is typed in the build root gets its packages only by entering a copy of the root.
    if root.inside() and (call.is_child or not config.packages):
        return execute.main(call.options.command, config, with_kernel)
    _make_root()
    return execute.enter(call.arguments, config, with_kernel)


def _cache(call: _Call) -> int:
    if call.options.job == "list":
        return cache.show()
    return cache.prune(call.options.names, call.options.days, call.options.dry_run)


_DRY_RUN = _in_root(lambda call: dry_run.main(call.config), boots=True)
_ACTIONS: dict[str, _Action] = {
    "run": _with_files(_command),
    "shell": _with_lab(_shell),
    "sweep": _with_files(_sweep),
    "up": _up,
    "list": lambda _: background.show(),
    "down": lambda call: background.down(call.options.name),
    "plug": lambda call: plug.plug(call.config, call.options.tap, call.options.address),
    "unplug": lambda _: plug.unplug(),
    "demo": _in_root(lambda call: demo.main(call.config, call.options.full), boots=True),
    "doctor": _doctor,
    "cache": _cache,
    "build": _build,
    "provider": lambda call: provider.main(call.arguments, call.options, call.config),
    "setup": _in_root(lambda c: build.setup(c.options.job, c.config, "kernel" in c.options)),
    "exec": _exec,
}


def _config(options: argparse.Namespace) -> Config:
    config = command_line.config_of(options)
    # A command may name the checkout through the same link as the lab itself was started.
    checkout = shares.as_typed(Path(sys.argv[0])).parent.parent
    if checkout != checkout.resolve() == CHECKOUT:
        folders = (*config.shares, shares.find(checkout, writable=False))
        return dataclasses.replace(config, shares=folders)
    return config


def _run(arguments: Sequence[str]) -> int:
    options = command_line.parse(arguments)
    try:
        handed_over = handover.take()
        config, listener, staged = handed_over or (_config(options), None, {})
    except LabError as error:
        say(str(error))
        return _USAGE_ERROR
    is_dry = options.action in ("run", "shell", "sweep", "up") and options.dry_run
    action = _DRY_RUN if is_dry else _ACTIONS[options.action]
    return action(_Call(arguments, options, config, listener, staged, bool(handed_over)))


def main(arguments: Sequence[str] | None = None) -> int:
    return failures.run_program(lambda: _run(sys.argv[1:] if arguments is None else arguments))
