# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Copying what the guests' commands print to the lab's own stdout and stderr."""

import os
import select
import threading


class Output:
    """stdout or stderr. A failed write is recorded, not raised, so that the command can finish."""

    # One for both streams, which are often the same file.
    _lock = threading.Lock()

    def __init__(self, descriptor: int, name: str) -> None:
        self.is_terminal = os.isatty(descriptor)
        self.problem: str | None = None
        self._descriptor = descriptor
        self._name = name
        self._in_mid_line = False

    def write(self, data: bytes) -> None:
        with self._lock:
            try:
                self._write_all(memoryview(data))
            except BrokenPipeError:
                # A reader such as head has seen enough.
                pass
            except OSError as error:
                self.problem = f"cannot write the command's {self._name}: {error.strerror}"
            if data:
                self._in_mid_line = not data.endswith(b"\n")

    def end_line(self) -> None:
        if self._in_mid_line:
            self.write(b"\n")

    def _write_all(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                # Another program on the same pipe may have made it non-blocking.
                select.select([], [self._descriptor], [])


class Outputs:
    """The lab's stdout and stderr."""

    def __init__(self) -> None:
        self.stdout = Output(1, "stdout")
        self.stderr = Output(2, "stderr")

    def finish(self) -> list[str]:
        """Leave stderr ready for the verdict's line, and tell what could not be written."""
        self.stderr.end_line()
        return [output.problem for output in (self.stdout, self.stderr) if output.problem]


class LineRelay:
    """Passes on whole lines, for a guest that shares an output with others."""

    def __init__(self, output: Output, guest_number: int) -> None:
        self._output = output
        self._prefix = b"%d| " % guest_number if output.is_terminal else b""
        self._partial = bytearray()

    def write(self, data: bytes) -> None:
        self._partial += data
        if b"\n" in data:
            *lines, self._partial = self._partial.split(b"\n")
            self._output.write(b"".join(self._prefix + line + b"\n" for line in lines))

    def finish(self) -> None:
        if self._partial:
            self.write(b"\n")
