# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--forward: a guest's TCP port on the host's loopback, by way of the agent."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..config import Forward
from ..guest import Guest
from ..report import LabError
from .server import accept_all

# One end has finished. The other may be silent this long before the connection is closed.
_LINGER_SECONDS = "2"


@contextmanager
def forwarding(forward: Forward, guest: Callable[[], Guest]) -> Iterator[None]:
    def serve(connection: socket.socket) -> None:
        def answer(data: bytes) -> None:
            try:
                connection.sendall(data)
            except OSError:
                relay.kill()

        def feed() -> None:
            with suppress(OSError):
                while relay.input.wait_for_room() and (data := connection.recv(65536)):
                    relay.write(data)
            relay.write(b"")

        # Where the server listens on one address only, that is the one to call.
        bound = guest().system.output(["ss", "-Htln4", f"sport = :{forward.port}"]).split()
        target = bound[3] if bound and not bound[3].startswith(("0.", "*")) else None
        relay = guest().system.start(
            ["socat", "-t", _LINGER_SECONDS, "-", f"TCP:{target or f'localhost:{forward.port}'}"],
            keep_input=True,
            receiver=(answer, lambda _: None),
        )
        threading.Thread(target=feed, daemon=True).start()
        try:
            relay.wait(None)
        finally:
            relay.finish_output()
            connection.shutdown(socket.SHUT_RDWR)

    try:
        listener = socket.create_server(("127.0.0.1", forward.host_port))
    except OSError as error:
        raise LabError(f"--forward cannot use port {forward.host_port}: {error.strerror}") from None
    with listener:
        accept_all(listener, serve)
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
