# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The labs that tests choose from with the `lab` marker. Each one more would cost a boot."""

ROCE = {"protocol": "roce"}
IWARP = {"protocol": "iwarp"}
IWARP_DEBUG = IWARP | {"kernel": "debug"}
# "make test" has time for one lab on the debug kernel, which has the source of the latest.
ROCE_DEBUG = ROCE | {"kernel": "debug", "long": True}
ROCE_LATEST = ROCE | {"kernel": "latest", "long": True}
ONE_CPU = IWARP | {"cpus": 1}
TWELVE_CPUS = IWARP | {"cpus": 12}


def slow(setup: dict) -> dict:
    """Only in "make test-long"."""
    return setup | {"long": True}
