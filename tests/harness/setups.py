# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The labs that tests choose from with the `lab` marker. Each one more would cost a boot."""

ROCE = {"protocol": "roce"}
IWARP = {"protocol": "iwarp"}
IWARP_DEBUG = IWARP | {"kernel": "debug"}
# "make test" has time for two labs on the debug kernel, which has the source of the latest.
ROCE_DEBUG = ROCE | {"kernel": "debug", "long": True}
ROCE_LATEST = ROCE | {"kernel": "latest", "long": True}
# For all of the kernel's consumers at once. They stay loaded, so no other test may share these
# labs, and their memory sets them apart.
ROCE_CONSUMERS = ROCE | {"kernel": "debug", "memory": 3072}
IWARP_CONSUMERS = IWARP | {"kernel": "debug", "memory": 3072, "long": True}
# Linux 6.12 treats a failed MAD otherwise, and has no pre_destroy_cq.
LTS_CONSUMERS = ROCE | {"kernel": "lts", "memory": 3072, "long": True}
ONE_CPU = IWARP | {"cpus": 1}
TWELVE_CPUS = IWARP | {"cpus": 12}


def slow(setup: dict) -> dict:
    """Only in "make test-long"."""
    return setup | {"long": True}
