# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Joins a connection that a guest has made to its agent with a socket on the host."""

import contextlib
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from ..in_guest import frames
from .flow import Outbox, Window

_CHUNK = 1 << 18


class Tunnel:
    def __init__(self, send: Callable[[int, bytes], None], target: Path | None) -> None:
        self._send = send
        self._socket = socket.socket(socket.AF_UNIX)
        self._window = Window()
        self._acknowledger = frames.Acknowledger()
        # The channel's reader must never wait for the other end.
        self._socket.setblocking(False)
        self._socket.connect_ex(str(target or ""))
        self._socket.setblocking(True)
        self._outbox = Outbox()
        threading.Thread(target=self._relay_answer, daemon=True).start()

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == frames.STDOUT:
            self._outbox.put(self._socket.sendall, payload)
            self._outbox.put(self._acknowledger.add, len(payload), self._send)
        elif kind == frames.DRAINED:
            self._window.add(-int(payload))
        else:
            self.end()

    def end(self) -> None:
        self._window.close()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._outbox.close()

    def _relay_answer(self) -> None:
        with self._socket, contextlib.suppress(OSError):
            # What the guest cannot keep up with must wait at the other end, which bounds it.
            while self._window.wait_for_room() and (data := self._socket.recv(_CHUNK)):
                self._window.add(len(data))
                self._send(frames.INPUT, data)
        self._send(frames.INPUT, b"")
