# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The actions and options of qprnic-lab."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from . import cards, config, units
from .commands import build, cache
from .config import Config
from .messages import LabError
from .native import subnets
from .paths import release
from .prepare import kernels
from .sweep import plan
from .sweep.settings import Settings
from .vm import accelerator

_Value = TypeVar("_Value")
_Parser = argparse.ArgumentParser

_RUN_SECONDS = 1800
_SHELL_SECONDS = 24 * 3600
_UP_SECONDS = 8 * 3600
_SWITCH = None

# The fields of Config: the option, what it takes and what it means.
LAB_OPTIONS = {
    "guests": ("--guests", "N", f"number of guests (default: {Config.guests}, and the peer)"),
    "native": (
        "--native",
        _SWITCH,
        "use network namespaces and this machine's own kernel instead of guests; needs root",
    ),
    "cpus": ("--cpus", "N", f"CPUs in each guest (default: {Config.cpus})"),
    "memory": ("--memory", "MIB", f"RAM of each guest (default: {Config.memory})"),
    "protocol": (
        "--protocol",
        "|".join(cards.PROTOCOLS),
        f"the card's protocol (default: {cards.DEFAULT_PROTOCOL}, or that of rxe or siw)",
    ),
    "cards": ("--cards", "N", "cards of each protocol in each guest, or 0 (default: 1)"),
    "driver": (
        "--driver",
        "|".join(cards.DRIVERS),
        f"give every guest the card, or a software driver instead (default: {Config.driver})",
    ),
    "peer": ("--peer", "|".join(cards.PEERS), "give the last guest this driver, not the card"),
    "kernel": (
        "--kernel",
        "NAME|PATH",
        f"{', '.join(kernels.NAMES)}, a build folder or a source tree (default: {Config.kernel})",
    ),
    "kconfig": ("--kconfig", "FILE", "more options for a kernel that the lab builds"),
    "append": ("--append", "TEXT", "add this to the kernel's command line"),
    "qemu_options": ("--qemu-option", "TEXT", "add this to QEMU's command line; may be repeated"),
    "gdb": ("--gdb", _SWITCH, "print how to attach gdb to each guest's kernel"),
    "root": ("--root", "PATH", "run commands in this folder, tar archive or container image"),
    "rdma_core": ("--rdma-core", "DIR", "the source of a libibverbs that needs a provider"),
    "accel": (
        "--accel",
        "|".join(accelerator.CHOICES),
        f"KVM if it works, KVM, or emulation (default: ${accelerator.VARIABLE}, or auto)",
    ),
    "emulation": (
        "--emulation",
        "|".join(accelerator.EMULATIONS),
        "without KVM, a guest's CPUs take turns, or run at once and may run stale code "
        f"(default: ${accelerator.EMULATION_VARIABLE}, or serial)",
    ),
    "cpu_model": ("--cpu-model", "NAME", "as for QEMU's -cpu; max has AVX2"),
    "shares": ("--share", "DIR", "make DIR writable at the same path; may be repeated"),
    "packages": ("--package", "NAME", "add a Debian package; may be repeated"),
    "env": ("--env", "NAME[=VALUE]", "set a variable for the command; may be repeated"),
    "user": ("--user", "USER[:GROUP]", "run commands as this user, by name or number, not as root"),
    "disks": ("--disk", "SIZE|IMAGE", "give each guest a disk; may be repeated"),
    "forwards": (
        "--forward",
        "[HOST_PORT:][guestN:]PORT",
        "offer a guest's TCP port on this host's loopback; may be repeated",
    ),
    "links": (
        "--link",
        "[guestN:]SETTINGS",
        "slow the links down, as in rate=1gbit,delay=1ms; may be repeated",
    ),
    "udev": ("--udev", _SWITCH, "run udev in the guests"),
    "strict": ("--strict", _SWITCH, "use strict cards, and fail if they find a bug"),
    "adapters": (
        "--adapter",
        "KEY=VALUE",
        "a setting for each adapter of qprnicd; may be repeated",
    ),
    "explain": (
        "--explain",
        "|".join(config.EXPLAIN_CHOICES),
        f"when to say why requests and verbs have failed (default: {Config.explain})",
    ),
}


def _typed(read: Callable[[str], _Value]) -> Callable[[str], _Value]:
    def parse(text: str) -> _Value:
        try:
            return read(text)
        except LabError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


def _part(text: str) -> str:
    if units.name(text) not in build.PARTS:
        raise LabError(f"expected {', '.join(build.PARTS)}, not {text!r}")
    return units.name(text)


def _path(text: str) -> Path:
    if not text:
        raise LabError("expected a path, not an empty word")
    return Path(os.path.expanduser(text))


def _days(text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,6}) *(d|days?)?", units.name(text), re.ASCII)):
        raise LabError(f"expected a whole number of days, not {text!r}")
    return int(found[1])


def _add_lab_options(parser: _Parser, *fields: str) -> None:
    """An option that is not given is absent from the result, and so keeps Config's default."""
    for field in fields or LAB_OPTIONS:
        option, takes, meaning = LAB_OPTIONS[field]
        if takes is _SWITCH:
            parser.add_argument(
                option, action="store_true", default=argparse.SUPPRESS, help=meaning
            )
            continue
        parser.add_argument(
            option,
            dest=field,
            metavar=takes,
            type=int if takes == "N" else str,
            action="append" if field in config.LISTS else "store",
            default=argparse.SUPPRESS,
            help=meaning,
        )


def _add_timeout(parser: _Parser, seconds: float) -> None:
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=_typed(units.seconds),
        default=seconds,
        help="counted from when the guests are ready (default: %(default)s)",
    )


def _add_session_options(parser: _Parser, seconds: float, guest_meaning: str) -> None:
    parser.add_argument("--in", dest="name", metavar="NAME", help="use the lab that is up as NAME")
    parser.add_argument("--guest", metavar="N", type=int, help=guest_meaning)
    _add_timeout(parser, seconds)
    _add_dry_run(parser)
    _add_lab_options(parser)


def _add_dry_run(parser: _Parser) -> None:
    meaning = "print each guest's QEMU command, and boot nothing"
    parser.add_argument("--dry-run", action="store_true", help=meaning)


def _add_run_options(parser: _Parser) -> None:
    _add_session_options(parser, _RUN_SECONDS, "run it in this guest alone")
    parser.add_argument(
        "--expect",
        metavar="REASON",
        action="append",
        default=[],
        help="a reason or a finding that the command provokes on purpose; may be repeated",
    )
    for option, meaning in (
        ("--trace", "write a timeline of every request, for Perfetto"),
        ("--report", "write one HTML page with the verdict, the reasons and charts"),
    ):
        parser.add_argument(option, metavar="FILE", type=_typed(_path), help=meaning)
    parser.add_argument("command", metavar="COMMAND", nargs="+", help="put -- before it")


def _add_sweep_options(parser: _Parser) -> None:
    def add(option: str, takes: str, read: Callable[[str], object], meaning: str) -> None:
        default = getattr(Settings, option[2:]) if option in ("--patience", "--seed") else None
        meaning += " (default: %(default)s)" if default else ""
        parser.add_argument(option, metavar=takes, type=read, default=default, help=meaning)

    def add_list(option: str, takes: str, read: Callable[[str], object], meaning: str) -> None:
        how: dict[str, Any] = {"action": "append", "default": [], "dest": f"{option[2:]}s"}
        parser.add_argument(option, metavar=takes, type=_typed(read), help=meaning, **how)

    add("--budget", "TIME", _typed(units.seconds), "start no more cases after this time")
    add("--patience", "TIME", _typed(units.seconds), "how long a process may wait in silence")
    add("--seed", "N", int, "picks among like events")
    add_list("--kind", "KIND", plan.read_kinds, f"only {', '.join(plan.KINDS)}; may be repeated")
    add_list("--case", "'PORT FAULT'", plan.read_case, "run only this case; may be repeated")
    parser.add_argument("--list", action="store_true", help="print the cases, and run none")
    add("--known", "FILE", _typed(_path), "failures that do not fail the sweep")
    add("--cleanup", "COMMAND", str, "a line for the shell, to run in each guest after each run")
    add("--json", "FILE", _typed(_path), "write the report as JSON")
    add("--junit", "FILE", _typed(_path), "write the report as JUnit XML")


def _add_cache_jobs(parser: _Parser) -> None:
    jobs = parser.add_subparsers(dest="job", required=True, metavar="JOB")
    jobs.add_parser("list", help="show each entry's size and last use")
    pruning = jobs.add_parser("prune", help="remove entries that no running lab uses")
    which = pruning.add_mutually_exclusive_group()
    which.add_argument("names", metavar="NAME", nargs="*", default=[], help="remove these entries")
    which.add_argument(
        "--days",
        metavar="N",
        type=_typed(_days),
        default=cache.UNUSED_DAYS,
        help="remove what has not been used for N days (default: %(default)s)",
    )
    pruning.add_argument("--dry-run", action="store_true", help="only say what would be removed")


def _add_provider_options(parser: _Parser) -> None:
    def add(to: argparse._ActionsContainer, option: str, meaning: str) -> None:
        to.add_argument(option, metavar="DIR", type=_typed(_path), help=meaning)

    parser.add_argument(
        "--for",
        dest="target",
        metavar="PATH",
        type=_typed(_path),
        required=True,
        help="a prefix such as a conda environment, a root, or a tar or image archive",
    )
    where = parser.add_mutually_exclusive_group()
    add(where, "--output", "write the files into DIR, as a tree to copy over PATH")
    add(where, "--store", "add to the store of providers in DIR, for containers to mount")
    add(parser, "--staging", argparse.SUPPRESS)
    _add_lab_options(parser, "rdma_core")


def _add_plug_options(parser: _Parser) -> None:
    parser.add_argument(
        "--cards",
        metavar="N",
        type=int,
        default=argparse.SUPPRESS,
        help="cards of each protocol (default: 1)",
    )
    _add_lab_options(parser, "protocol", "links", "strict", "adapters")
    parser.add_argument(
        "--address",
        metavar="IP[/LENGTH]",
        type=_typed(subnets.read),
        help="the first card's address (default: the first of a subnet that is free)",
    )
    parser.add_argument("--tap", metavar="NAME", help="join the cards' switch to this tap")


def parser() -> _Parser:
    whole = _Parser(prog="qprnic-lab", description="Virtual machines with the qprnic RDMA card.")
    whole.add_argument("--version", action="version", version=f"qprnic-lab {release()}")
    actions = whole.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> _Parser:
        return actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_run_options(action("run", "boot guests and run a command in each"))
    sweeping = action("sweep", "run a command under each fault that it could meet")
    _add_sweep_options(sweeping)
    _add_run_options(sweeping)
    shell = action("shell", "boot guests and open a shell in them")
    _add_session_options(shell, _SHELL_SECONDS, "start in this guest")

    starting = action("up", "boot guests and leave them running, for run --in and shell --in")
    starting.add_argument("--name", metavar="NAME", required=True, help="what to call this lab")
    _add_timeout(starting, _UP_SECONDS)
    _add_dry_run(starting)
    _add_lab_options(starting)
    action("list", "show the labs that are up")
    action("down", "end a lab that is up").add_argument("name", metavar="NAME")

    _add_plug_options(action("plug", "put cards into this machine itself; needs root"))
    action("unplug", "undo all that plug has done; needs root")

    showing = action("demo", "move data between two guests and check every counter view")
    _add_lab_options(showing, "kernel", "accel")
    showing.add_argument("--full", action="store_true", help="also print every view, whole")
    examining = action("doctor", "check this host, and show what the cache holds")
    _add_lab_options(examining, "accel")
    examining.add_argument(
        "--native", dest="for_slot", action="store_true", help="also require what plug needs"
    )
    examining.add_argument("--fix", action="store_true", help="fix each problem, with sudo")

    _add_cache_jobs(action("cache", "show what the cache holds, or remove what is not used"))

    building = action("build", "build parts of the product into build/, and print their paths")
    _add_lab_options(building, "kernel", "kconfig")
    building.add_argument(
        "--native", action="store_true", help="build all that plug needs on this machine instead"
    )
    building.add_argument("--libibverbs", help=argparse.SUPPRESS)
    building.add_argument(
        "parts", metavar="PART", nargs="*", type=_typed(_part), help=", ".join(build.PARTS)
    )
    _add_provider_options(action("provider", "build and install the provider for a libibverbs"))
    setting_up = action("setup", "fetch all that a job needs")
    setting_up.add_argument("job", type=units.name, choices=build.SETUPS)
    _add_lab_options(setting_up, "packages", "kernel", "kconfig")
    executing = action("exec", "run a command in the build root or in a --root, with no guest")
    _add_lab_options(executing, "shares", "packages", "env", "root", "kernel", "kconfig")
    executing.add_argument("command", metavar="COMMAND", nargs="+", help="put -- before it")
    return whole


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    words = list(arguments)
    # argparse would take a value such as -S for an option of the lab's.
    while "--qemu-option" in words[: words.index("--") - 1 if "--" in words else -1]:
        place = words.index("--qemu-option")
        words[place : place + 2] = ["=".join(words[place : place + 2])]
    return parser().parse_args(words)


def config_of(options: argparse.Namespace) -> Config:
    if options.action == "sweep" and options.cases and options.kinds:
        raise LabError("give --case or --kind, not both")
    given = {field: getattr(options, field) for field in LAB_OPTIONS if field in options}
    if options.action in ("run", "shell", "sweep") and options.name is not None:
        if fixed := [LAB_OPTIONS[field][0] for field in given if field not in ("env", "explain")]:
            raise LabError(f"{fixed[0]} cannot change a lab that is up; give it to qprnic-lab up")
        if options.dry_run:
            raise LabError("--dry-run shows how a new lab would boot, so it cannot go with --in")
        return Config(**given)
    if options.action == "exec" and "root" in given and "kernel" in given:
        raise LabError("--kernel is for the build root, so exec cannot take it with --root")
    if options.action == "provider":
        if not options.target.exists():
            raise LabError(f"--for {options.target}: no such file or folder")
        given["root"] = options.target
    if given.get("native"):
        config.refuse_natively(given)
        if getattr(options, "dry_run", False):
            raise LabError("--dry-run shows QEMU's command line, so it cannot go with --native")
        if getattr(options, "parts", None):
            raise LabError("build --native builds every part, so it takes no PART")
    if options.action == "plug" and not 1 <= given.get("cards", 1) <= cards.MAX_CARDS:
        raise LabError(f"--cards must be from 1 to {cards.MAX_CARDS}, not {given['cards']}")
    if "peer" in given:
        given = {"guests": Config.guests + 1} | given
    lab = Config(**given)
    if getattr(options, "expect", None):
        lab.require_card("--expect")
    if getattr(options, "trace", None):
        lab.require_card("--trace")
        if not lab.cards:
            raise LabError("--trace needs a card, and --cards is 0")
    if options.action == "sweep":
        lab.require_card("a sweep")
    if getattr(options, "guest", None) is not None and not 1 <= options.guest <= lab.guests:
        raise LabError(f"--guest must be from 1 to {lab.guests}, as --guests is {lab.guests}")
    return lab
