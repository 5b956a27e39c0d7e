# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One guest's processes on the host: its QEMU, and the servers of its folders."""

import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from ..disks import Image, chain
from ..messages import error_line, last_lines
from . import daemons, qemu, virtiofs
from .channel import Channel
from .console import LogFile, stop_message
from .kernel_log import KernelLog


class Instance:
    def __init__(self, name: str, logs: Path, runtime: Path) -> None:
        self.name = name
        self.console = LogFile(logs / f"{name}.console")
        self.kernel_log = KernelLog(logs / f"{name}.log")
        self._log = logs / f"{name}.qemu"
        self._runtime = runtime
        self._cleanup = ExitStack()
        self._disconnection_seen = False
        self._killed_because: str | None = None

    def start(
        self,
        describe: Callable[[qemu.Connections], list[str]],
        exports: Sequence[virtiofs.Export] = (),
        disks: Sequence[int | Path] = (),
        services: Mapping[str, Path] | None = None,
        gdb: socket.socket | None = None,
        monitor: socket.socket | None = None,
    ) -> Channel:
        """`describe` gives QEMU's command line."""
        log = self._cleanup.enter_context(self._log.open("wb"))
        sockets = {export.tag: self._runtime / f"{self.name}-{export.tag}" for export in exports}
        servers = []
        for export in exports:
            self._cleanup.callback(sockets[export.tag].unlink, missing_ok=True)
            serving = virtiofs.serving(export, sockets[export.tag], log)
            servers.append(self._cleanup.enter_context(serving))
        ours, theirs = socket.socketpair()
        with theirs:
            connections = qemu.Connections(
                console=self.console.path,
                agent=theirs.fileno(),
                exports=sockets,
                disks=[self._disk(disk) for disk in disks],
                gdb=gdb.fileno() if gdb else None,
                monitor=monitor.fileno() if monitor else None,
            )
            descriptors = [each.fileno() for each in (theirs, gdb, monitor) if each]
            running = daemons.running(describe(connections), log, log, descriptors)
            self.emulator = self._cleanup.enter_context(running)
        for server in servers:
            daemons.when_ended(server, partial(self._stop_if_failed, server))
        return Channel(ours, services or {}, self.kernel_log.add)

    def _stop_if_failed(self, server: subprocess.Popen[bytes]) -> None:
        """Without its virtiofsd, a guest waits for ever for the next file of that folder."""
        if (status := server.wait()) and self.emulator.poll() is None:
            self._killed_because = f"a virtiofsd {daemons.describe_exit(status)}"
            self.emulator.kill()

    def _disk(self, disk: int | Path) -> list[Image]:
        """QEMU keeps the guest's writes apart, so a blank disk is a file that stays empty."""
        if isinstance(disk, Path):
            return chain(disk)
        blank = self._cleanup.enter_context(tempfile.NamedTemporaryFile(dir=self._runtime))  # noqa: SIM115
        blank.truncate(disk << 20)
        return [Image(Path(blank.name), "raw")]

    def close(self) -> None:
        self._cleanup.close()

    def output(self) -> str:
        """What QEMU and virtiofsd have printed."""
        return self._log.read_text(errors="replace")

    def new_disconnection(self) -> str | None:
        """Why QEMU has dropped its connection to an adapter. Only one call returns the answer."""
        cause = None if self._disconnection_seen else qemu.find_disconnection(self.output())
        self._disconnection_seen |= bool(cause)
        return cause

    def log_tail(self) -> str:
        quoted = [last_lines(text, 30) for text in (self.console.text(), self.output()) if text]
        return "\n".join([*quoted, f"The logs are in {self._log.parent}"])

    def why_it_stopped(self) -> str:
        if self._killed_because:
            return self._killed_because
        with suppress(subprocess.TimeoutExpired):
            self.emulator.wait(1)
        status = self.emulator.returncode
        if status and status < 0:
            return f"QEMU {daemons.describe_exit(status)}"
        return error_line(self.output()) if status else stop_message(self.console.text())
