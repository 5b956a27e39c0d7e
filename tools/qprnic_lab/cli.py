# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The command line of qprnic-lab. It is parsed on the host, and again inside the build root."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from . import cards, sandbox
from .commands import bench, build, demo, run, shell, tidy
from .config import Config
from .paths import CHECKOUT
from .prepare import kernels, root
from .report import LabError, say

_USAGE_ERROR = 2
_RUN_SECONDS = 1800
_SHELL_SECONDS = 24 * 3600


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < float("inf"):
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not {text!r}")


def _part(text: str) -> str:
    if text not in build.PARTS:
        raise argparse.ArgumentTypeError(f"expected {', '.join(build.PARTS)}, not {text!r}")
    return text


def _add_kernel_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kernel", choices=kernels.NAMES, default=Config.kernel, help="default: %(default)s"
    )


def _add_share_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--share",
        metavar="DIR",
        type=lambda text: Path(os.path.abspath(text)),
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
    for name, metavar, default, meaning in (
        ("--cpus", "N", Config.cpus, "CPUs in each guest"),
        ("--memory", "MIB", Config.memory, "RAM of each guest"),
    ):
        parser.add_argument(
            name, metavar=metavar, type=int, default=default, help=f"{meaning} (default: {default})"
        )
    parser.add_argument(
        "--protocol",
        metavar="|".join(cards.PERSONALITIES),
        default=argparse.SUPPRESS,
        help=f"the card's personality (default: {cards.DEFAULT_PROTOCOL}, or the peer's)",
    )
    parser.add_argument(
        "--peer", choices=cards.PEERS, help="give the last guest this driver instead of the card"
    )
    _add_kernel_option(parser)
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
    parser.add_argument(
        "--only", choices=bench.PARTS, action="append", help="just this part; may be repeated"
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
    _add_kernel_option(action("demo", "move data between two guests and show every counter view"))
    _add_bench_options(action("bench", "measure speed and scale, against memcpy, rxe and siw"))
    building = action("build", "build parts of the product into build/, and print their paths")
    _add_kernel_option(building)
    building.add_argument(
        "parts", metavar="PART", nargs="*", type=_part, help=", ".join(build.PARTS)
    )
    action("setup", "fetch all that a job needs").add_argument("tier", choices=build.TIERS)
    action("format", "reformat the Python and the user-space C")
    executing = action("exec", "run a command in the build root, with no guest")
    _add_share_option(executing)
    executing.add_argument("command", metavar="COMMAND", nargs="+", help="put -- before it")
    return parser


def _config(options: argparse.Namespace) -> Config:
    """The lab that the options describe, with defaults for those that the action lacks."""
    names = ("guests", "cpus", "memory", "kernel", "protocol", "peer")
    given = {name: getattr(options, name) for name in names if name in options}
    if peer := given.get("peer"):
        given = {"guests": Config.guests + 1, "protocol": cards.PEERS[peer]} | given
    shares, packages = (tuple(getattr(options, name, ())) for name in ("share", "package"))
    return Config(**given, shares=shares, packages=packages)


def _act(options: argparse.Namespace, config: Config) -> int:
    match options.action:
        case "run":
            return run.main(config, options.command, options.timeout)
        case "shell":
            return shell.main(config, options.timeout)
        case "demo":
            return demo.main(config.kernel)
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


def _exit_on_signal(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    try:
        config = _config(options)
    except LabError as error:
        say(str(error))
        return _USAGE_ERROR
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        if root.inside():
            return _act(options, config)
        return sandbox.run([str(CHECKOUT / "tools/qprnic-lab"), *arguments], config.shares)
    except LabError as error:
        summary, _, details = str(error).partition("\n")
        if details:
            say(str(error))
        say(f"FAILED: {summary.rstrip(':')}")
        return run.LAB_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
