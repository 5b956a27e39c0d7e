# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A program on a pseudo-terminal of its own."""

import os
import select
import subprocess
import termios
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pyte

from .model.waiting import SECONDS, wait_for


class Terminal:
    def __init__(self, rows: int, columns: int) -> None:
        self.master, self.slave = os.openpty()
        self._original = termios.tcgetattr(self.slave)
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        self._printed = b""
        self.resize(rows, columns)

    def resize(self, rows: int, columns: int) -> None:
        self._read()
        self._screen.resize(rows, columns)
        termios.tcsetwinsize(self.master, (rows, columns))

    def press(self, keys: bytes) -> None:
        os.write(self.master, keys)

    @property
    def is_as_it_was(self) -> bool:
        return termios.tcgetattr(self.slave) == self._original

    def _read(self) -> None:
        while select.select([self.master], [], [], 0)[0]:
            data = os.read(self.master, 1 << 16)
            self._printed += data
            self._stream.feed(data)

    def printed(self, wanted: str) -> str:
        """All that the program has printed, escapes included, once `wanted` is part of it."""
        wait_for(lambda: self._read() or wanted.encode() in self._printed, repr(wanted))
        return self._printed.decode()

    def wait_for_picture(self, is_right: Callable[[list[str]], bool]) -> list[str]:
        """The lines on the screen, without the blank ones at its end."""

        def picture() -> list[str]:
            self._read()
            return "\n".join(line.rstrip() for line in self._screen.display).rstrip().splitlines()

        try:
            wait_for(lambda: is_right(picture()), "a picture")
        except AssertionError as error:
            raise AssertionError(f"{error}, and the screen has {picture()}") from None
        return picture()

    def clear(self) -> None:
        """Forgets the picture and what was printed, so that a test sees only what comes next."""
        self._read()
        self._screen.reset()
        self._printed = b""


@contextmanager
def on_terminal(
    command: Sequence[str], rows: int = 24, columns: int = 80, kind: str = "linux"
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
