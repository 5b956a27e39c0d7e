# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Joins a connection that a guest has made to its agent with a socket on the host."""

import contextlib
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from ..in_guest import frames
from .outbox import Outbox

_CHUNK = 1 << 18


class Tunnel:
    def __init__(self, send: Callable[[int, bytes], None], target: Path | None) -> None:
        self._send = send
        self._socket = socket.socket(socket.AF_UNIX)
        self._may_send = threading.Semaphore(0)
        self._ended = False
        # The channel's reader must never wait for the other end.
        self._socket.setblocking(False)
        self._socket.connect_ex(str(target or ""))
        self._socket.setblocking(True)
        self._outbox = Outbox(self._socket)
        threading.Thread(target=self._relay_answer, daemon=True).start()

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == frames.STDOUT:
            self._outbox.put(payload)
        elif kind == frames.DRAINED:
            self._may_send.release()
        else:
            self.end()

    def end(self) -> None:
        self._ended = True
        self._may_send.release()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._outbox.close()

    def _relay_answer(self) -> None:
        with self._socket, contextlib.suppress(OSError):
            while not self._ended and (data := self._socket.recv(_CHUNK)):
                self._send(frames.INPUT, data)
                # What the guest cannot keep up with must wait at the other end, which bounds it.
                self._may_send.acquire()
        self._send(frames.INPUT, b"")
