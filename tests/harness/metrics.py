# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Prometheus' text, as "qprnicctl metrics" prints and serves it."""

import re
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from qprnic_lab.paths import CHECKOUT

from .control import Control
from .model.waiting import SECONDS

RULES = CHECKOUT / "packaging/qprnic.rules.yml"


class Metrics:
    def __init__(self, text: str) -> None:
        self.series = [
            (name, dict(re.findall(r'(\w+)="(.*?)"', labels)), float(value))
            for name, labels, value in re.findall(r"^qprnic_(\w+){(.*)} (.+)", text, re.MULTILINE)
        ]

    def value(self, wanted: str, **labels: object) -> float:
        """The sum of the series that have these labels. There must be one."""
        values = [
            value
            for name, theirs, value in self.series
            if name == wanted and all(theirs[key] == str(labels[key]) for key in labels)
        ]
        assert values, f"there is no series {wanted} with {labels}"
        return sum(values)


@contextmanager
def serving(control: Control) -> Iterator[int]:
    """Serves the metrics on the default address, and gives the TCP port."""
    command = control.command("metrics", "--listen", 0)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert select.select([server.stderr], [], [], SECONDS)[0]
            line = server.stderr.readline()
            found = re.fullmatch(r"qprnicctl: serving http://127.0.0.1:(\d+)/metrics\n", line)
            assert found, line
            yield int(found[1])
        finally:
            server.terminate()
    assert server.returncode == 0
