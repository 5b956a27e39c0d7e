# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A program on a pseudo-terminal of its own."""

import os
import select
import subprocess
import termios
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .model.waiting import SECONDS, wait_for


class Terminal:
    def __init__(self, rows: int, columns: int) -> None:
        self.master, self.slave = os.openpty()
        self._original = termios.tcgetattr(self.slave)
        self._unread = b""
        self.resize(rows, columns)

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self.master, (rows, columns))

    def press(self, keys: bytes) -> None:
        os.write(self.master, keys)

    @property
    def is_as_it_was(self) -> bool:
        return termios.tcgetattr(self.slave) == self._original

    def read_until(self, end: str) -> str:
        """What the program prints before the next `end`."""

        def has_come() -> bool:
            if select.select([self.master], [], [], 0)[0]:
                self._unread += os.read(self.master, 1 << 16)
            return end.encode() in self._unread

        wait_for(has_come, f"{end!r} on the terminal")
        text, _, self._unread = self._unread.partition(end.encode())
        return text.decode().replace("\r\n", "\n")


@contextmanager
def on_terminal(
    command: Sequence[str], rows: int = 24, columns: int = 80, kind: str = "xterm"
) -> Iterator[tuple[Terminal, subprocess.Popen]]:
    terminal = Terminal(rows, columns)
    process = subprocess.Popen(
        ["setsid", "--ctty", "env", "--default-signal", f"TERM={kind}", *command],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave),
    )
    try:
        yield terminal, process
    finally:
        process.kill()
        process.wait(SECONDS)
        os.close(terminal.master)
        os.close(terminal.slave)
