# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Flow control on the host, so that one slow stream holds up no other stream of a channel."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..in_guest import frames


class Outbox:
    """Makes writes that may block, in order, on a thread of its own.

    It needs no limit, since no sender has more than frames.WINDOW bytes of a stream under way.
    """

    def __init__(self) -> None:
        self._writes: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._run, daemon=True)
        self._writer.start()

    def put(self, write: Callable[..., object], *arguments: object) -> None:
        self._writes.put(partial(write, *arguments))

    def close(self) -> None:
        self._writes.put(None)

    def finish(self) -> None:
        """Wait for every write. As with a pipe, that takes as long as the reader does."""
        self.close()
        self._writer.join()

    def _run(self) -> None:
        while write := self._writes.get():
            # Whoever reads from a connection learns of its end, and cleans up.
            with suppress(OSError):
                write()


class Window:
    """The bytes of one stream that were sent, and that the receiver has not yet passed on."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._bytes = 0
        self._is_closed = False

    def add(self, count: int) -> None:
        with self._changed:
            self._bytes += count
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def wait_for_room(self, timeout: float | None = None) -> bool:
        """False at the timeout, and once the receiver has gone."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._bytes < frames.WINDOW, timeout)
            return not self._is_closed and self._bytes < frames.WINDOW
