# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab's main program. It runs on the host and then, for most actions, in the build root."""

import argparse
import dataclasses
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from . import options as command_line
from . import sandbox, shares, storage
from .commands import bench, build, demo, doctor, execute, named, run, shell, tidy
from .config import Config
from .lab import Lab
from .paths import CHECKOUT
from .prepare import host, layers, packages, root, versions
from .remote import holder
from .remote.client import RemoteLab
from .report import LabError, cause_in, say
from .vm import accelerator

_USAGE_ERROR = 2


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
        case "bench":
            return bench.main(options.only or bench.PARTS, options.rounds)
        case "build":
            return build.build(options.parts, config)
        case "setup":
            return build.setup(options.tier, config, "kernel" in options)
        case "format":
            return tidy.main()
        case _:
            return execute.main(options.command, config, "kernel" in options)


def _enter_root(options: argparse.Namespace, config: Config, arguments: Sequence[str]) -> int:
    if options.action == "doctor":
        return doctor.examine_host(config)
    if options.action in ("run", "shell", "up", "demo", "bench"):
        accelerator.check(config.accel)
    host.prepare()
    root.create()
    if options.action != "exec":
        return sandbox.run(arguments, config, descriptors=holder.descriptors())
    # Apart from the command, so that apt cannot write to a share.
    kernel = ["--kernel", config.kernel] if "kernel" in options else []
    is_ready = packages.COMPILERS.is_installed() and layers.find(config.packages) and not kernel
    if not is_ready and (status := sandbox.run(["setup", "build", *kernel], config)):
        return status
    return sandbox.run(arguments, config, in_place=True)


def _act(options: argparse.Namespace, config: Config, arguments: Sequence[str]) -> int:
    """Those for a lab that is up need no build root."""
    if options.action in ("run", "shell") and options.name is not None:
        return _session(options, config, RemoteLab(options.name))
    if options.action == "up" and not holder.descriptors():
        return named.up(options.name, config, options.timeout)
    if options.action == "list":
        return named.show()
    if options.action == "down":
        return named.down(options.name)
    if root.inside():
        return _act_in_root(options, config)
    return _enter_root(options, config, arguments)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, subprocess.CalledProcessError):
        said = os.fsdecode(error.stderr or "")
        return f"{shlex.join(map(str, error.cmd))} failed: {cause_in(said)}"
    return str(error)


def _fail(error: Exception) -> int:
    """End with one line that names the cause, and with it any that hides behind that."""
    summary, _, details = _describe(error).partition("\n")
    if details:
        say(f"{summary}\n{details}")
    summary = summary.rstrip(":")
    if "is full" not in summary and (folder := storage.full_disk()):
        summary = f"the disk of {folder} is full; {summary}"
    if root.inside() and (untested := versions.untested()):
        summary += f"; Debian has moved on to {untested}"
    say(f"FAILED: {summary}")
    return run.LAB_FAILED


def _exit_on_signal(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = command_line.parser().parse_args(arguments)
    try:
        config = _config(options)
    except LabError as error:
        say(str(error))
        return _USAGE_ERROR
    except OSError as error:
        return _fail(error)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        return _act(options, config, arguments)
    except (LabError, OSError, subprocess.SubprocessError) as error:
        return _fail(error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
