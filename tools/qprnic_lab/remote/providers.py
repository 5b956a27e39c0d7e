# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Answers the loader, which asks for the provider of a libibverbs that a process has opened.

A request is the library's path, glibc's version, and why the store's provider did not load, each
ended by a NUL. The answer is empty, or says why no provider fits. Any process in a guest may ask.
So the host never opens that path, and of its name only a release and a hash reach a build.
"""

import os
import re
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ..failures import describe
from ..guest import Guest
from ..in_guest import frames
from ..messages import LabError, printable
from ..prepare import libibverbs, providers
from ..shares import Share
from .server import accept_all

# Puts a provider into the store, for a libibverbs of that name.
Deliver = Callable[[str, Path], None]

_REQUEST = re.compile(rb"([^\0]+)\0((?:\d{1,4}\.\d{1,4})?)[^\0]*\0([^\0]*)\0")
_REQUEST_BYTES = 8192
_REQUEST_SECONDS = 300
_MOST_PROBLEMS = 16
# By a rename, so that no process finds half a library.
_STORING = 'umask 022; mkdir -p "${1%/*}" && cat >"$1.$$" && mv "$1.$$" "$1"'


class ProviderServer:
    def __init__(self, supply: providers.Supply, shares: Sequence[Share]) -> None:
        self._supply = supply
        self._shared = [name for share in shares for name in share.names]
        self._building = threading.Lock()  # protects _supply
        self._lock = threading.Lock()  # protects _problems
        self._problems: dict[str, str] = {}  # each message, and who met it first

    def listen(self, listener: socket.socket, who: str, deliver: Deliver) -> None:
        accept_all(listener, partial(self._serve, who, deliver))

    @contextmanager
    def serving(self, guest: Guest, path: Path) -> Iterator[None]:
        """Answer a guest whose agent passes the store's socket on to `path`."""
        with socket.socket(socket.AF_UNIX) as listener:
            # A guest that is restarted takes the place of the old one.
            path.unlink(missing_ok=True)
            listener.bind(str(path))
            listener.listen()
            self.listen(listener, str(guest), partial(_deliver, guest))
            try:
                yield
            finally:
                listener.shutdown(socket.SHUT_RDWR)

    def take(self) -> list[str]:
        """Each libibverbs that has gone without a provider since the last call."""
        with self._lock:
            found, self._problems = self._problems, {}
        return [f"in {who}, {message}" for message, who in found.items()]

    def _serve(self, who: str, deliver: Deliver, connection: socket.socket) -> None:
        if not (request := _read_request(connection)):
            connection.sendall(b"the lab cannot read that request")
            return
        path, glibc, failure = request
        try:
            library = self._provider(Path(path), glibc, failure)
        except (LabError, OSError) as error:
            message = printable(describe(error))
            with self._lock:
                if len(self._problems) < _MOST_PROBLEMS:
                    self._problems.setdefault(message, who)
            connection.sendall(message.encode(errors="backslashreplace"))
            return
        # If the file does not arrive, the loader reports that with its next request.
        with suppress(LabError):
            deliver(Path(path).name, library)

    def _provider(self, path: Path, glibc: str, failure: str) -> Path:
        prefix = libibverbs.prefix_of(path)
        target = prefix if any(map(path.is_relative_to, self._shared)) else None
        with self._building:
            library = self._supply.get(path, glibc, target)
        if failure:
            why = f"the provider for that release did not load ({failure})"
            raise providers.needs_source(path, why, target)
        return library


def _read_request(connection: socket.socket) -> list[str] | None:
    connection.settimeout(_REQUEST_SECONDS)
    data = b""
    while data.count(0) < 3 and (more := connection.recv(_REQUEST_BYTES - len(data))):
        data += more
    found = _REQUEST.fullmatch(data)
    # A guest's text must not start a line of the lab's output.
    return [os.fsdecode(each).replace("\n", "\\n") for each in found.groups()] if found else None


def _deliver(guest: Guest, name: str, library: Path) -> None:
    place = f"{frames.PROVIDERS}/{name}/{library.name}"
    process = guest.system.start(["/bin/sh", "-c", _STORING, "sh", place], keep_input=True)
    process.write(library.read_bytes())
    process.write(b"")
    process.wait().check()
