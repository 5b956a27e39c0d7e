# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a sweep runs again and again: a command in the nodes, or a function on the host."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..guest import Guest
from ..messages import LabError
from ..vm.channel import CommandTimeoutError

_KEPT_BYTES, _KEPT_LINES = 4096, 10
# Longer than the default timeout of anything that a test can wait for.
_ENDING_SECONDS = 120


class Run(ABC):
    """One run, which starts as it is made."""

    @property
    @abstractmethod
    def running(self) -> int:
        """How many of its parts have not ended."""

    @abstractmethod
    def failure(self) -> str:
        """How the first part has failed, if any has."""

    @abstractmethod
    def finish(self) -> None:
        """Wait for its end, once its processes have been killed."""

    def output(self) -> str:
        return ""

    def cut_itself_short(self) -> bool:
        """Whether a timeout of its own has killed a process before the sweep could judge that."""
        return False


class _Tail:
    """A program that spins on an error may print without end."""

    def __init__(self) -> None:
        self._bytes = b""
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        with self._lock:
            self._bytes = (self._bytes + data)[-_KEPT_BYTES:]

    def lines(self) -> list[str]:
        return self._bytes.decode(errors="replace").splitlines()[-_KEPT_LINES:]


class CommandRun(Run):
    def __init__(self, guests: Sequence[Guest], command: Sequence[str]) -> None:
        self._tails = {guest: _Tail() for guest in guests}
        self._processes = {
            guest: guest.start(command, receiver=(tail.add, tail.add))
            for guest, tail in self._tails.items()
        }

    @property
    def running(self) -> int:
        return sum(process.running for process in self._processes.values())

    def failure(self) -> str:
        for guest, process in self._processes.items():
            if not process.running and (status := process.wait().status):
                return f"the command exited with status {status} in {guest}"
        return ""

    def finish(self) -> None:
        for process in self._processes.values():
            with suppress(LabError):
                process.wait()
            process.finish_output()

    def output(self) -> str:
        label = "{}| " if len(self._tails) > 1 else ""
        tails = self._tails.items()
        return "\n".join(
            label.format(g.number) + line for g, tail in tails for line in tail.lines()
        )


class FunctionRun(Run):
    """A function fails cleanly by raising anything at all."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.error: BaseException | None = None
        self._thread = threading.Thread(target=self._call, args=[function], daemon=True)
        self._thread.start()

    def _call(self, function: Callable[[], object]) -> None:
        try:
            function()
        except BaseException as error:
            self.error = error

    @property
    def running(self) -> int:
        return int(self._thread.is_alive())

    def failure(self) -> str:
        return f"the test raised {type(self.error).__name__}" if self.error else ""

    def finish(self) -> None:
        self._thread.join(_ENDING_SECONDS)
        if self._thread.is_alive():
            raise LabError(f"the test still ran {_ENDING_SECONDS} s after its commands had ended")

    def output(self) -> str:
        return "\n".join(str(self.error or "").splitlines()[-_KEPT_LINES:])

    def cut_itself_short(self) -> bool:
        error = self.error
        while error and not isinstance(error, CommandTimeoutError):
            error = error.__context__
        return bool(error)
