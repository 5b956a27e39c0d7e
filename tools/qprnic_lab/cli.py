# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The command line of qprnic-lab. It is parsed on the host, and again inside the build root."""

import argparse
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from . import cards, sandbox, shares, storage
from .commands import bench, build, demo, doctor, run, shell, tidy
from .config import Config
from .paths import CHECKOUT
from .prepare import host, kernels, packages, root, versions
from .report import LabError, cause_in, say
from .shares import Share
from .vm import accelerator

_USAGE_ERROR = 2
_RUN_SECONDS = 1800
_SHELL_SECONDS = 24 * 3600
_TIME_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
# Memory comes in powers of two, however it is spelled.
_MEMORY_UNITS = {"": 1, "m": 1, "mb": 1, "mib": 1, "g": 1024, "gb": 1024, "gib": 1024}


def _name(text: str) -> str:
    return text.strip().lower()


def _protocol(text: str) -> str:
    return _name(text).replace("rocev2", "roce")


def _quantity(units: dict[str, int], expected: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        found = re.fullmatch(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) *([a-z]*)", _name(text))
        if not found or found[2] not in units or not float(found[1]):
            raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")
        return float(found[1]) * units[found[2]]

    return parse


_seconds = _quantity(_TIME_UNITS, "a number of seconds above 0, or one with s, min or h")


def _mebibytes(text: str) -> int:
    return round(_quantity(_MEMORY_UNITS, "a number of MiB above 0, or one with M or G")(text))


def _part(text: str) -> str:
    if _name(text) not in build.PARTS:
        raise argparse.ArgumentTypeError(f"expected {', '.join(build.PARTS)}, not {text!r}")
    return _name(text)


def _add_kernel_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kernel",
        type=_name,
        choices=kernels.NAMES,
        default=Config.kernel,
        help="default: %(default)s",
    )


def _add_accel_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--accel",
        type=_name,
        choices=accelerator.CHOICES,
        help=f"KVM, emulation, or KVM if it works (default: ${accelerator.VARIABLE}, or auto)",
    )


def _folder(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("expected a folder, not an empty word")
    return Path(text)


def _add_share_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--share",
        metavar="DIR",
        type=_folder,
        action="append",
        default=[],
        help="make DIR writable at the same path; may be repeated",
    )


def _add_lab_options(parser: argparse.ArgumentParser, timeout: float) -> None:
    parser.add_argument(
        "--guests",
        metavar="N",
        type=int,
        default=argparse.SUPPRESS,
        help=f"number of guests (default: {Config.guests}, and the peer)",
    )
    for name, metavar, kind, default, meaning in (
        ("--cpus", "N", int, Config.cpus, "CPUs in each guest"),
        ("--memory", "MIB", _mebibytes, Config.memory, "RAM of each guest"),
    ):
        parser.add_argument(
            name,
            metavar=metavar,
            type=kind,
            default=default,
            help=f"{meaning} (default: {default})",
        )
    parser.add_argument(
        "--protocol",
        metavar="|".join(cards.PERSONALITIES),
        type=_protocol,
        default=argparse.SUPPRESS,
        help=f"the card's personality (default: {cards.DEFAULT_PROTOCOL}, or the peer's)",
    )
    parser.add_argument(
        "--peer",
        type=_name,
        choices=cards.PEERS,
        help="give the last guest this driver instead of the card",
    )
    _add_kernel_option(parser)
    _add_accel_option(parser)
    _add_share_option(parser)
    parser.add_argument(
        "--package",
        metavar="NAME",
        action="append",
        default=[],
        help="add a Debian package to the guests; may be repeated",
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=_seconds,
        default=timeout,
        help="counted from when the guests are ready (default: %(default)s)",
    )


def _add_bench_options(parser: argparse.ArgumentParser) -> None:
    _add_accel_option(parser)
    parser.add_argument(
        "--only",
        type=_name,
        choices=bench.PARTS,
        action="append",
        help="just this part; may be repeated",
    )
    parser.add_argument(
        "--rounds",
        metavar="N",
        type=int,
        choices=range(1, 26),
        default=5,
        help="how often to take each figure (default: %(default)s)",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qprnic-lab", description="Virtual machines with the qprnic RDMA card."
    )
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    running = action("run", "boot guests and run a command in each, as root")
    _add_lab_options(running, _RUN_SECONDS)
    running.add_argument("command", metavar="COMMAND", nargs="+", help="put -- before it")
    _add_lab_options(action("shell", "boot guests and open a shell in them"), _SHELL_SECONDS)
    showing = action("demo", "move data between two guests and check every counter view")
    _add_kernel_option(showing)
    _add_accel_option(showing)
    showing.add_argument("--full", action="store_true", help="also print every view, whole")
    _add_accel_option(action("doctor", "check this host, and show what the cache holds"))
    _add_bench_options(action("bench", "measure speed and scale, against memcpy, rxe and siw"))
    building = action("build", "build parts of the product into build/, and print their paths")
    _add_kernel_option(building)
    building.add_argument(
        "parts", metavar="PART", nargs="*", type=_part, help=", ".join(build.PARTS)
    )
    action("setup", "fetch all that a job needs").add_argument(
        "tier", type=_name, choices=build.TIERS
    )
    action("format", "reformat the Python and the user-space C")
    executing = action("exec", "run a command in the build root, with no guest")
    _add_share_option(executing)
    executing.add_argument("command", metavar="COMMAND", nargs="+", help="put -- before it")
    return parser


def _shares(options: argparse.Namespace) -> list[Share]:
    if handed_over := os.environ.pop(shares.VARIABLE, ""):
        return shares.decode(handed_over)
    found = [shares.find(folder) for folder in getattr(options, "share", ())]
    # A command may name the checkout through the same link as the lab itself was started.
    checkout = shares.as_typed(Path(sys.argv[0])).parent.parent
    if checkout.is_dir() and checkout.samefile(CHECKOUT) and checkout != checkout.resolve():
        found.append(shares.find(checkout, writable=False))
    return found


def _config(options: argparse.Namespace) -> Config:
    """The lab that the options describe, with defaults for those that the action lacks."""
    names = ("guests", "cpus", "memory", "kernel", "protocol", "peer")
    given = {name: getattr(options, name) for name in names if name in options}
    if peer := given.get("peer"):
        given = {"guests": Config.guests + 1, "protocol": cards.PEERS[peer]} | given
    # In the environment, so that it also holds for the labs that an action configures itself.
    if accel := getattr(options, "accel", None):
        os.environ[accelerator.VARIABLE] = accel
    names_of_packages = tuple(getattr(options, "package", ()))
    return Config(**given, shares=tuple(_shares(options)), packages=names_of_packages)


def _act(options: argparse.Namespace, config: Config) -> int:
    match options.action:
        case "run":
            return run.main(config, options.command, options.timeout)
        case "shell":
            return shell.main(config, options.timeout)
        case "demo":
            return demo.main(config.kernel, options.full)
        case "doctor":
            return doctor.examine_root()
        case "bench":
            return bench.main(options.only or bench.PARTS, options.rounds)
        case "build":
            return build.build(options.parts, config.kernel)
        case "setup":
            return build.setup(options.tier)
        case "format":
            return tidy.main()
        case _:
            return os.execvp("env", ["env", "--default-signal=PIPE", *options.command])


def _enter_root(options: argparse.Namespace, config: Config, arguments: Sequence[str]) -> int:
    if options.action == "doctor":
        return doctor.examine_host()
    if "accel" in options:
        accelerator.check(config.accel)
    host.prepare()
    root.create()
    if options.action != "exec":
        return sandbox.run(arguments, for_guests=config.folders())
    # Apart from the command, so that apt cannot write to a share.
    if not packages.COMPILERS.is_installed() and (status := sandbox.run(["setup", "build"])):
        return status
    return sandbox.run(arguments, in_place=config.folders())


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


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    try:
        config = _config(options)
    except LabError as error:
        say(str(error))
        return _USAGE_ERROR
    except OSError as error:
        return _fail(error)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        if root.inside():
            return _act(options, config)
        return _enter_root(options, config, arguments)
    except (LabError, OSError, subprocess.SubprocessError) as error:
        return _fail(error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
