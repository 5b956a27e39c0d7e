# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Joins a connection that a guest's qprnicctl has made to the control socket of qprnicd."""

import contextlib
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from ..in_guest import frames

_CHUNK = 1 << 18


class Tunnel:
    def __init__(self, send: Callable[[int, bytes], None], control: Path) -> None:
        self._send = send
        self._socket = socket.socket(socket.AF_UNIX)
        self._may_send = threading.Semaphore(0)
        self._ended = False
        # A request is one short line, so the channel's reader need never wait for qprnicd.
        self._socket.setblocking(False)
        self._socket.connect_ex(str(control))
        self._socket.setblocking(True)
        threading.Thread(target=self._relay_answer, daemon=True).start()

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == frames.STDOUT:
            with contextlib.suppress(OSError):
                self._socket.send(payload, socket.MSG_DONTWAIT)
        elif kind == frames.DRAINED:
            self._may_send.release()
        else:
            self.end()

    def end(self) -> None:
        self._ended = True
        self._may_send.release()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _relay_answer(self) -> None:
        with self._socket, contextlib.suppress(OSError):
            while not self._ended and (data := self._socket.recv(_CHUNK)):
                self._send(frames.INPUT, data)
                # What the guest cannot keep up with must wait in qprnicd, which bounds it.
                self._may_send.acquire()
        self._send(frames.INPUT, b"")
