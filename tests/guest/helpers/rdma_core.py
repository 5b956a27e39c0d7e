# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs rdma-core's own tests in a guest, and reads the outcomes that are checked in."""

import re
from pathlib import Path

from qprnic_lab import Guest, Lab

_FOLDER = Path(__file__).parents[1] / "rdma_core"
_SECONDS = 800
# On RoCE, the first GID is link-local and the second has the IPv4 address. iWARP has one GID.
_GID = {"roce": 1, "iwarp": 0}
# Each kind of error that the checked-in files name, and the message that shows it.
_ERRORS = {
    "connects by hand": r"Failed to modify QP state to RTS\. Errno: 22,",
    "expects InfiniBand's CM": "Exception in active/passive side occurred",
}


def run_suite(lab: Lab, guest: Guest | None = None) -> dict[str, str]:
    """The outcome of each test, by its name. pytest shows the tracebacks if the caller fails."""
    guest, protocol = guest or lab.guests[0], lab.config.protocol
    guest.output("echo 16 >/proc/sys/vm/nr_hugepages")
    options = ["--dev", guest.dev, "--gid", str(_GID[protocol])]
    result = guest.run(["python3", str(_FOLDER / "run_suite.py"), *options], _SECONDS).check()
    (lab.logs / f"rdma-core-{protocol}.txt").write_text(result.stdout)
    print(result.stderr)
    return _outcomes(result.stdout)


def expected_outcomes(protocol: str) -> dict[str, str]:
    return _outcomes((_FOLDER / f"{protocol}.txt").read_text())


def _outcomes(text: str) -> dict[str, str]:
    """Reads lines of the form "NAME OUTCOME[: why]"."""
    rows = (line.split(" ", 1) for line in text.splitlines() if line and not line.startswith("#"))
    return {name: _with_known_error(outcome) for name, outcome in rows}


def _with_known_error(outcome: str) -> str:
    known = (why for why, message in _ERRORS.items() if re.match(f"error: .*{message}", outcome))
    return f"error: {why}" if (why := next(known, None)) else outcome
