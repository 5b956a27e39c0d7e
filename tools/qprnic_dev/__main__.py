# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The actions of tools/qprnic-dev."""

import argparse
import sys
from collections.abc import Callable

from qprnic_lab import build_root, paths

from . import builds, debs, dependencies, formatting
from .bench import main as bench

_SETUPS = {
    "pytest": dependencies.for_pytest,
    "lint": dependencies.for_linting,
    "test": dependencies.for_testing,
}


def _print_path(path: object) -> int:
    print(paths.on_host(str(path)))
    return 0


def _setup(options: argparse.Namespace) -> int:
    _SETUPS[options.job]()
    return 0


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(prog="qprnic-dev", description="Tools for work on qprnic.")
    whole.add_argument("--version", action="version", version=f"qprnic-dev {paths.release()}")
    actions = whole.add_subparsers(required=True, metavar="ACTION")

    def action(
        name: str, summary: str, main: Callable[[argparse.Namespace], int]
    ) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(main=main)
        return own

    bench.add_options(action("bench", "measure speed and scale", bench.main))
    action("deb", "build the Debian packages", lambda _: _print_path(debs.build()))
    action("format", "reformat the Python and the user-space C", lambda _: formatting.main())
    action("guest-tests", "build tests/guest", lambda _: _print_path(builds.guest_programs()))
    action("setup", "fetch all that a job needs", _setup).add_argument("job", choices=_SETUPS)
    return whole


if __name__ == "__main__":
    chosen = parser().parse_args()
    sys.exit(build_root.run_program(lambda: chosen.main(chosen)))
