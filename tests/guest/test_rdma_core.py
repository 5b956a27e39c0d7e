# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rdma-core's own tests, against the outcomes that are checked in."""

import re
from pathlib import Path

import pytest

from harness.setups import IWARP, ROCE, slow
from qprnic_lab.lab import Lab

_FOLDER = Path(__file__).with_name("rdma_core")
_SECONDS = 800
_LEAST_PASSES = {"roce": 152, "iwarp": 46}
# The first GID is link-local, and the second has the IPv4 address. iWARP has one.
_GID = {"roce": 1, "iwarp": 0}
# What a test must have said, for each reason of an error in the files.
_ERRORS = {
    "connects by hand": r"Failed to modify QP state to RTS\. Errno: 22,",
    "expects InfiniBand's CM": "Exception in active/passive side occurred",
}


def outcomes(text: str) -> dict[str, str]:
    """From lines of "NAME OUTCOME[: why]"."""
    rows = (line.split(" ", 1) for line in text.splitlines() if line and not line.startswith("#"))
    return {name: explained(outcome) for name, outcome in rows}


def explained(outcome: str) -> str:
    known = (why for why, said in _ERRORS.items() if re.match(f"error: .*{said}", outcome))
    return f"error: {why}" if (why := next(known, None)) else outcome


@pytest.mark.lab(ROCE, slow(IWARP))
def test_every_outcome_is_the_expected_one(lab: Lab) -> None:
    guest, protocol = lab.guests[0], lab.config.protocol
    guest.output("echo 16 >/proc/sys/vm/nr_hugepages")
    options = ["--dev", guest.dev, "--gid", str(_GID[protocol])]
    result = guest.run(["python3", str(_FOLDER / "run_suite.py"), *options], _SECONDS).check()
    (lab.logs / f"rdma-core-{protocol}.txt").write_text(result.stdout)

    found = outcomes(result.stdout)
    assert found == outcomes((_FOLDER / f"{protocol}.txt").read_text()), result.stderr
    assert list(found.values()).count("pass") >= _LEAST_PASSES[protocol]
    kinds = {outcome.partition(":")[0] for outcome in found.values()}
    assert protocol == "iwarp" or kinds == {"pass", "skip"}
