# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The holder: the qprnic-lab process that keeps a lab running in the background."""

import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .. import handover, sandbox
from ..config import Config
from ..lab import Lab
from ..messages import LabError
from ..paths import INSIDE_VARIABLE, LAUNCHER
from ..prepare import host, root
from . import address
from .server import HostServer


class StartError(LabError):
    """The holder has ended, and its own message has been passed on."""


def start(name: str, config: Config, seconds: float, tied: bool = False) -> socket.socket:
    """Returns once the guests are ready. A tied lab ends when the returned socket is closed."""
    with address.claim(name) as listener, tempfile.TemporaryFile() as log:
        # The holder has no terminal on which sudo could ask, so the host is prepared here.
        if not root.inside():
            if not config.native:
                host.prepare()
            sandbox.unpack_installed()
        variables = {key: value for key, value in os.environ.items() if key != INSIDE_VARIABLE}
        variables |= handover.variables(config, listener.fileno(), {})
        process = subprocess.Popen(
            [sys.executable, LAUNCHER, "up", "--name", name, "--timeout", str(seconds)],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        connection = address.connect(name)
        listener.close()
        try:
            address.send(connection, ["tie" if tied else "describe"])
            _await_ready(connection, process, log.fileno())
        except BaseException:
            process.terminate()
            connection.close()
            raise
    return connection


def _await_ready(connection: socket.socket, process: subprocess.Popen[bytes], log: int) -> None:
    """Pass the holder's messages on until it answers or ends. Each of its steps has a deadline."""
    said = b""
    ready = ended = False
    while not ready and not ended:
        if select.select([connection], [], [], 0.1)[0]:
            ready = bool(address.read_line(connection))
            ended = not ready and process.wait(60) is not None
        news = os.pread(log, 1 << 24, len(said))
        print(news.decode(errors="replace"), end="", file=sys.stderr, flush=True)
        said += news
    if ended:
        last = (said.decode(errors="replace").splitlines() or ["the lab was killed"])[-1]
        raise StartError(last.removeprefix("qprnic-lab: FAILED: "))


def adopt(descriptor: int) -> None:
    """Listen again, so that clients see this process as the socket's owner, and can end it."""
    with socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as listener:
        listener.listen()


def hold(config: Config, descriptor: int, seconds: float) -> int:
    listener = socket.socket(fileno=descriptor)
    listener.set_inheritable(False)
    with Lab(config) as lab:
        server = HostServer(lab, time.monotonic() + seconds, Path("/proc/self/fd/2"))
        server.listen(listener)
        server.asked_to_end.wait(seconds)
        try:
            lab.close()
        except LabError as error:
            server.finish([str(error)])
        else:
            server.finish([])
    return 0
