# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--forward: a guest's TCP port on the host's loopback, by way of the agent."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..config import Forward
from ..guest import Guest
from ..messages import LabError
from .server import accept_all

# A process for each direction: one socat for both gives up on a slow client once either end has
# finished. When the server has finished, the client has two more seconds in which to send.
_RELAY = (
    'exec 3<>"/dev/tcp/$0/$1" || exit; socat -u - FD:3,shut-down <&0 & cat <&3; sleep 2 & wait -n'
)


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
        host = bound[3].partition(":")[0] if bound and bound[3][0] not in "0*" else "localhost"
        relay = guest().system.start(
            ["bash", "-c", _RELAY, host, str(forward.port)],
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
