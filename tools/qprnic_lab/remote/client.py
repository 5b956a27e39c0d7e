# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A client of a lab that runs in another process."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..guest import Guest
from ..messages import LabError
from ..running import Row, RunningLab
from ..tracing import STOP_SECONDS, Trace
from ..vm.channel import Channel
from ..vm.console import LogFile
from ..vm.kernel_log import KernelLog
from . import address


class _RemoteGuest(Guest):
    lab_name: str

    def new_kernel_log(self) -> str:
        return str(address.ask(self.lab_name, ["kernel_log", self.number]))


class RemoteLab(RunningLab):
    """Leaving its `with` block ends the commands that it has started, and leaves the lab up."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self._connections: list[socket.socket] = []

    def _start(self) -> None:
        about = address.ask(self.name, ["describe"])
        self.logs = Path(about["logs"])
        self.shared = list(map(Path, about["shared"]))
        self.guests = [self._attach(description) for description in about["guests"]]
        self._join_peers()

    def _attach(self, description: dict[str, Any]) -> Guest:
        number = description["number"]
        connection = address.connect(self.name)
        self._connections.append(connection)
        address.send(connection, ["attach", number])
        address.receive(connection)
        console = LogFile(self.logs / f"guest{number}.console")
        kernel_log = KernelLog(self.logs / f"guest{number}.log")
        guest = _RemoteGuest(number, [], Channel(connection, {}), console, kernel_log)
        guest.lab_name = self.name
        guest.adopt(description)
        return guest

    def close(self) -> None:
        while self._connections:
            with suppress(OSError):
                self._connections.pop().shutdown(socket.SHUT_RDWR)

    def problems(self) -> list[str]:
        found, messages = address.ask(self.name, ["problems"])
        sys.stderr.write(messages)
        return list(found)

    def lost_cards(self) -> list[str]:
        return list(address.ask(self.name, ["lost_cards"]))

    @contextmanager
    def trace(self, with_timeline: bool) -> Iterator[Trace]:
        with address.connect(self.name) as connection:
            connection.settimeout(address.ANSWER_SECONDS + STOP_SECONDS)

            def ask(*request: object) -> str:
                try:
                    address.send(connection, request)
                except ConnectionError:
                    raise LabError("the lab has ended") from None
                return str(address.receive(connection))

            yield Trace(Path(ask("trace", with_timeline)), lambda: ask("stop"))

    def qprnicctl(self, *words: str) -> list[Row]:
        return list(address.ask(self.name, ["qprnicctl", words]))
