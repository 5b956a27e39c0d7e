# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A qprnicd that was built with AddressSanitizer and UndefinedBehaviorSanitizer."""

import contextlib
import functools
import re
import select
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from qprnic_dev import builds

from .driver import Driver
from .waiting import SECONDS, wait_for


@functools.cache
def program() -> Path:
    return builds.sanitized_adapter()


class Daemon:
    """Adapter K, from 0, has the MAC address 02:00:00:00:00:K+1 and the address 10.71.0.K+1."""

    def __init__(
        self,
        folder: Path,
        protocols: Sequence[str],
        flags: Sequence[str] = (),
        prefix: Sequence[str] = (),
    ) -> None:
        self.folder = folder
        self.sockets = [folder / f"adapter{index}" for index in range(len(protocols))]
        self._drivers: list[Driver] = []
        self._log = folder / "log"
        command = [*prefix, program(), "--verbose", *flags]
        for index, protocol in enumerate(protocols):
            mac = f"02:00:00:00:00:{index + 1:02x}"
            command += ["--adapter", f"socket={self.sockets[index]},protocol={protocol},mac={mac}"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            )
        spoke = select.select([self.process.stdout], [], [], SECONDS)[0]
        if not spoke or self.process.stdout.readline() != b"qprnicd: ready\n":
            self.process.kill()
            raise AssertionError(f"qprnicd did not start:\n{self.log()}")

    def _log_is_written(self) -> bool:
        """qprnicd's log thread sleeps only when it has no message left to write."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for status in Path(f"/proc/{self.process.pid}/task").glob("*/stat"):
                if re.search(r"\(log\) [RD]", status.read_text()):
                    return False
        return True

    def log(self) -> str:
        wait_for(self._log_is_written, "qprnicd's messages")
        return self._log.read_text()

    def wait_until_asleep(self) -> None:
        """Gives up early, so that a qprnicd that spins until one of its timeouts cannot pass."""

        def wakeups() -> list[str]:
            status = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
            return [line for line in status if line.startswith(("State", "voluntary"))]

        def sleeps_on() -> bool:
            before = wakeups()
            time.sleep(0.5)
            return before == wakeups() and "sleeping" in before[0]

        wait_for(sleeps_on, "half a second in which qprnicd does not wake", SECONDS / 2)

    def attach(self, index: int, addr: str | None = None) -> Driver:
        """Connects a driver to the adapter, but does not start the adapter."""
        self._drivers.append(Driver(self.sockets[index], addr or f"10.71.0.{index + 1}"))
        return self._drivers[-1]

    def driver(self, index: int, addr: str | None = None, **options: int) -> Driver:
        driver = self.attach(index, addr)
        driver.start(**options)
        return driver

    def stop(self) -> None:
        """Fails if qprnicd has crashed, leaks or does not end."""
        self.process.terminate()
        try:
            self.process.wait(SECONDS)
        finally:
            self.process.kill()
            self.process.stdout.close()
            for driver in self._drivers:
                driver.close()
            print(self.log())
        assert self.process.returncode == 0, f"qprnicd ended badly:\n{self.log()}"
