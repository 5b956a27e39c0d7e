# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The labs that tests choose from with the `lab` marker. Each one more would cost a boot."""

ROCE = {"protocol": "roce"}
IWARP = {"protocol": "iwarp"}
ROCE_DEBUG = ROCE | {"kernel": "debug"}
IWARP_DEBUG = IWARP | {"kernel": "debug"}
# The debug kernel has the same source, so this one is left to the long tests.
ROCE_LATEST = ROCE | {"kernel": "latest", "long": True}
ONE_CPU = IWARP | {"cpus": 1}
TWELVE_CPUS = IWARP | {"cpus": 12}


def slow(setup: dict) -> dict:
    """Only in "make test-long"."""
    return setup | {"long": True}
