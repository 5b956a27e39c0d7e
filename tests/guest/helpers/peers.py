# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Driving the programs in tools/, which take their orders line by line."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from qprnic_lab import Command, Guest, LabError

_SECONDS = 60


class Dialogue:
    def __init__(self, guest: Guest, command: Command) -> None:
        self.process = guest.start(command, keep_input=True)
        self._lines_taken = 0

    @property
    def has_answered(self) -> bool:
        return self.process.stdout.count("\n") > self._lines_taken

    def expect(self, word: str, seconds: float = _SECONDS) -> str:
        """The rest of the next line, which must start with `word`."""
        deadline = time.monotonic() + seconds
        while True:
            running = self.process.running
            lines = self.process.stdout.split("\n")[self._lines_taken : -1]
            if lines and lines[0].startswith(word):
                self._lines_taken += 1
                return lines[0].removeprefix(word)
            if lines or not running or time.monotonic() > deadline:
                raise LabError(f"expected {word!r}, got {lines}\n{self.process.stderr}")
            time.sleep(0.005)

    def tell(self, order: str) -> None:
        self.process.write(f"{order}\n".encode())

    def do(self, *orders: str) -> None:
        for order in orders:
            self.tell(order)
            self.expect("done")

    def finish(self) -> None:
        self.process.write(b"")
        self.process.wait().check()


class Connection:
    """A connection with tools/peer.c at both ends. The server goes on listening."""

    def __init__(
        self, server: Guest, client: Guest, address: str = "", vector: int = 0, card: int = 0
    ) -> None:
        def start(guest: Guest, *port: str) -> Dialogue:
            words = ["peer", str(vector), address or server.cards[card].addr, *port]
            return Dialogue(guest, ["env", f"QPRNIC_DEV={guest.cards[card].dev}", *words])

        self.server = start(server)
        self.port = int(self.server.expect("listening"))
        self.client = start(client, str(self.port))
        # Ask the client first, since only the client can say why no request arrived.
        self.client_qpn = int(self.client.expect("connected"))
        self.server_qpn = int(self.server.expect("connected"))

    def flood(self) -> "Connection":
        """The client writes until a write fails, and then says "done"."""
        self.client.tell("flood")
        self.client.expect("flooding")
        return self

    def exercise(self, count: int, size: int) -> None:
        """The client sends, writes and reads, each `count` times."""
        self.client.do(f"send {count} {size}")
        self.server.do(f"receive {count} {size}")
        self.client.do(f"write {count} {size}", f"read {count} {size}")


@contextmanager
def connected(
    server: Guest, client: Guest, address: str = "", vector: int = 0
) -> Iterator[Connection]:
    connection = Connection(server, client, address, vector)
    yield connection
    connection.client.finish()
    connection.server.finish()


def check_traffic(server: Guest, client: Guest) -> None:
    with connected(server, client) as connection:
        connection.exercise(10, 40_000)
