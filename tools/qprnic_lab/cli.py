# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab's main program. It runs on the host and then, for most actions, in the build root."""

import argparse
import dataclasses
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import failures, sandbox, shares
from . import options as command_line
from .commands import background, build, demo, doctor, execute, run, shell
from .config import Config
from .lab import Lab
from .messages import LabError, say
from .paths import CHECKOUT
from .prepare import host, layers, packages, root
from .remote import holder
from .remote.client import RemoteLab
from .vm import accelerator

_USAGE_ERROR = 2
_SETUP_ATTEMPTS = 5


def _config(options: argparse.Namespace) -> Config:
    if handed_over := os.environ.pop(sandbox.CONFIG_VARIABLE, ""):
        config = Config.decode(handed_over)
    else:
        config = command_line.config_of(options)
        # A command may name the checkout through the same link as the lab itself was started.
        checkout = shares.as_typed(Path(sys.argv[0])).parent.parent
        if checkout != checkout.resolve() == CHECKOUT:
            folders = (*config.shares, shares.find(checkout, writable=False))
            config = dataclasses.replace(config, shares=folders)
    # So that it also holds for the labs that an action configures itself.
    if "accel" in options:
        os.environ[accelerator.VARIABLE] = config.accel
        os.environ[accelerator.EMULATION_VARIABLE] = config.emulation
    return config


def _session(options: argparse.Namespace, config: Config, lab: Lab | RemoteLab) -> int:
    if options.action == "run":
        return run.main(lab, options.command, options.timeout, options.guest, config)
    return shell.main(lab, options.timeout, options.guest, config)


def _act_in_root(options: argparse.Namespace, config: Config) -> int:
    match options.action:
        case "run" | "shell":
            return _session(options, config, Lab(config))
        case "up":
            return holder.hold(config, options.timeout)
        case "demo":
            return demo.main(config.kernel, options.full)
        case "doctor":
            return doctor.examine_root()
        case "build":
            return build.build(options.parts, config)
        case "setup":
            return build.setup(options.tier, config, "kernel" in options)
        case _:
            return execute.main(options.command, config, "kernel" in options)


def _enter_root(options: argparse.Namespace, config: Config, arguments: Sequence[str]) -> int:
    if options.action == "doctor":
        return doctor.examine_host(config, options.fix)
    if options.action in ("run", "shell", "up", "demo"):
        accelerator.check(config.accel)
    host.prepare()
    root.create()
    if options.action != "exec":
        return sandbox.run(arguments, config, descriptors=holder.descriptors())
    return _execute(arguments, config, "kernel" in options)


def _execute(arguments: Sequence[str], config: Config, with_kernel: bool) -> int:
    """Set-up runs apart from the command, so that apt cannot write to a share."""
    setup = ["setup", "build", *(["--kernel", config.kernel] if with_kernel else [])]
    needs_setup = with_kernel or not packages.COMPILERS.is_installed()
    # Whatever another lab installs in the build root puts each copy with more packages out of date.
    for _ in range(_SETUP_ATTEMPTS):
        if needs_setup and (status := sandbox.run(setup, config)):
            return status
        with layers.holding(config.packages) as folder:
            if folder:
                return sandbox.run(arguments, config, in_place=folder)
        needs_setup = True
    raise LabError(
        f"other labs kept changing the build root while this one added {', '.join(config.packages)}"
        "; try again when they have finished their set-up"
    )


def _act(options: argparse.Namespace, config: Config, arguments: Sequence[str], new: bool) -> int:
    """Those for a lab that is up need no build root."""
    if options.action in ("run", "shell") and options.name is not None:
        return _session(options, config, RemoteLab(options.name))
    if options.action == "up" and not holder.descriptors():
        return background.up(options.name, config, options.timeout)
    if options.action == "list":
        return background.show()
    if options.action == "down":
        return background.down(options.name)
    # An exec that is typed in the build root gets its packages only by entering a copy of that.
    if root.inside() and not (new and options.action == "exec" and config.packages):
        return _act_in_root(options, config)
    return _enter_root(options, config, arguments)


def _run(arguments: Sequence[str]) -> int:
    options = command_line.parser().parse_args(arguments)
    is_new = sandbox.CONFIG_VARIABLE not in os.environ
    try:
        config = _config(options)
    except LabError as error:
        say(str(error))
        return _USAGE_ERROR
    return _act(options, config, arguments, is_new)


def main(arguments: Sequence[str] | None = None) -> int:
    return failures.run_program(lambda: _run(sys.argv[1:] if arguments is None else arguments))
