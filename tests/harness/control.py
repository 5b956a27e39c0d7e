# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs qprnicctl on the host, for tests of its own output and for a qprnicd with no lab."""

import json
import select
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from qprnic_lab import Switch

from .model.daemon import Daemon, program
from .model.driver import Driver, join
from .model.fixtures import Launcher
from .model.queues import Qp
from .model.waiting import SECONDS

# These give a Daemon a control socket in its own folder.
FLAGS = ["--control", "control"]


class Control(Switch):
    def __init__(self, target: Path | Daemon) -> None:
        self.path = target.folder / FLAGS[1] if isinstance(target, Daemon) else target

    def command(self, *words: object) -> list[str]:
        return [str(word) for word in (program().with_name("qprnicctl"), "-s", self.path, *words)]

    def run(self, *words: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.command(*words), capture_output=True, text=True, timeout=SECONDS, check=False
        )

    def qprnicctl(self, *words: object) -> list[dict]:
        return next(iter(self.answer(*words).values()))

    def answer(self, *words: object) -> dict:
        """The whole JSON answer to a request that must succeed."""
        done = self.run("--json", *words)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def stats(self, port: object) -> dict:
        return self.qprnicctl("stats", port)[0]

    @contextmanager
    def capturing(self, port: object, file: Path, *settings: str) -> Iterator[subprocess.Popen]:
        """Starts a capture, and gives its process once frames are being recorded."""
        command = self.command("capture", port, "-w", file, *settings)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert select.select([process.stderr], [], [], SECONDS)[0]
                assert process.stderr.readline() == "qprnicctl: capturing\n"
                yield process
            finally:
                process.kill()

    @contextmanager
    def capture(self, port: object, file: Path, *settings: str) -> Iterator[None]:
        """Records every frame of the port until the block ends, and fails if a frame was lost."""
        with self.capturing(port, file, *settings) as process:
            yield
            process.send_signal(signal.SIGINT)
            assert process.wait(SECONDS) == 0, process.stderr.read()

    def hits(self, port: object) -> list[int]:
        """The hits of each of the port's faults, in the order in which they were set."""
        return [fault["hits"] for fault in self.qprnicctl("fault", "list", port)]


@dataclass
class Cards:
    """Two started adapters, which are ports 1 and 2, and the control socket of their qprnicd."""

    control: Control
    first: Driver
    second: Driver

    @classmethod
    def start(cls, qprnicd: Launcher, protocol: str, other: str | None = None) -> "Cards":
        daemon = qprnicd(protocol, other or protocol, flags=FLAGS)
        return cls(Control(daemon), daemon.driver(0), daemon.driver(1))

    def qps(self, **attributes: object) -> tuple[Qp, Qp]:
        return join(self.first.qp(), self.second.qp(), **attributes)


@pytest.fixture(params=["roce", "iwarp"])
def cards(qprnicd: Launcher, request: pytest.FixtureRequest) -> Cards:
    return Cards.start(qprnicd, request.param)


@pytest.fixture
def roce_cards(qprnicd: Launcher) -> Cards:
    return Cards.start(qprnicd, "roce")


@pytest.fixture
def iwarp_cards(qprnicd: Launcher) -> Cards:
    return Cards.start(qprnicd, "iwarp")
