# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Starting and stopping the lab's processes on the host."""

import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from ..messages import LabError

STOP_SECONDS = 30


@contextmanager
def running(
    command: Sequence[str],
    stdout: IO[bytes] | int,
    stderr: IO[bytes] | int | None,
    descriptors: Sequence[int] = (),
    stdin: int = subprocess.DEVNULL,
) -> Iterator[subprocess.Popen[bytes]]:
    # A session of its own keeps the terminal's signals away, so that the lab stops it in order.
    process = subprocess.Popen(
        command,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=descriptors,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        process.kill()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            raise LabError(f"{command[0]} did not die within {STOP_SECONDS} s") from None


def when_ended(process: subprocess.Popen[bytes], call: Callable[[], None]) -> None:
    """Call back on another thread when the process ends. Its status is left for poll() to find."""

    def watch() -> None:
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        call()

    threading.Thread(target=watch, daemon=True).start()


def describe_exit(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
