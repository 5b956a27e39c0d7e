# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Sending to a socket on behalf of a channel's reader, which must not wait for one slow client."""

import queue
import socket
import threading
from contextlib import suppress

# Of at most 64 KiB each. A client that is this far behind does hold the guest's output up.
_PIECES = 1024
_STALL_SECONDS = 60


class Outbox:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._pieces: queue.Queue[bytes | None] = queue.Queue(_PIECES)
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def put(self, data: bytes | None) -> None:
        try:
            self._pieces.put(data, timeout=_STALL_SECONDS)
        except queue.Full:
            self._hang_up()

    def close(self) -> None:
        """Hang up, once all has been sent."""
        self.put(None)

    def join(self) -> None:
        self._writer.join(_STALL_SECONDS)

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _write(self) -> None:
        while (data := self._pieces.get()) is not None:
            with suppress(OSError):
                self._connection.sendall(data)
        self._hang_up()
