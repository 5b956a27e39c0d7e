# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs rdma-core's general tests in a guest, unmodified, and prints "NAME OUTCOME[: why]" for each.

Each test gets a process of its own: in one process, pyverbs' garbage collection crashes.
The arguments are those of the suite's own runner.
"""

import contextlib
import importlib
import os
import signal
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

SUITE = Path("/usr/share/doc/rdma-core/tests")
VENDORS = ("test_mlx5", "test_efa")
SECONDS = 120


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def general_tests() -> Iterator[unittest.TestCase]:
    for path in sorted(SUITE.glob("test_*.py")):
        if not path.name.startswith(VENDORS):
            module = importlib.import_module(f"tests.{path.stem}")
            loaded = unittest.defaultTestLoader.loadTestsFromModule(module)
            yield from (test for test in flatten(loaded) if test.__module__ == module.__name__)


def outcome(test: unittest.TestCase) -> str:
    result = unittest.TestResult()
    test.run(result)
    for word, found in (("error", result.errors), ("fail", result.failures)):
        if found:
            print(found[0][1], file=sys.stderr, flush=True)
            return f"{word}: {found[0][1].strip().splitlines()[-1]}"
    return f"skip: {result.skipped[0][1]}" if result.skipped else "pass"


def run_alone(test: unittest.TestCase) -> None:
    name = test.id().removeprefix("tests.")
    pid = os.fork()
    if not pid:
        os.setpgid(0, 0)
        signal.alarm(SECONDS)
        with contextlib.redirect_stdout(sys.stderr):
            verdict = outcome(test)
        print(name, verdict.splitlines()[0], flush=True)
        os._exit(0)
    _, status = os.waitpid(pid, 0)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    if status:
        print(name, f"crash: wait status {status}", flush=True)


def main() -> None:
    sys.path[:0] = [str(SUITE), str(SUITE.parent)]
    importlib.import_module("args_parser").parser.parse_args()
    for test in list(general_tests()):
        run_alone(test)


if __name__ == "__main__":
    main()
