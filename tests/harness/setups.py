# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The labs that tests choose from with the `lab` marker. Each one more would cost a boot."""

ROCE = {"protocol": "roce"}
IWARP = {"protocol": "iwarp"}
IWARP_DEBUG = IWARP | {"kernel": "debug"}
# "make test" has time for only two labs on the debug kernel: IWARP_DEBUG and ROCE_CONSUMERS. That
# kernel is built from the source of the latest one, so those labs also cover "latest".
ROCE_DEBUG = ROCE | {"kernel": "debug", "long": True}
ROCE_LATEST = ROCE | {"kernel": "latest", "long": True}
# For all of the kernel's consumers at once. The consumers stay loaded and would disturb most other
# tests. The amount of memory is what keeps these labs from being shared with those.
ROCE_CONSUMERS = ROCE | {"kernel": "debug", "memory": 3072}
IWARP_CONSUMERS = IWARP | {"kernel": "debug", "memory": 3072, "long": True}
# Linux 6.12 treats a failed MAD otherwise, and has no pre_destroy_cq.
LTS_CONSUMERS = ROCE | {"kernel": "lts", "memory": 3072, "long": True}
CONTAINERS = {"protocol": "both", "cpus": 1, "packages": ("podman", "docker.io"), "long": True}
# One guest, in which the tests plug cards into the software slot.
_SLOT = {"guests": 1, "cards": 0, "memory": 3072, "long": True}
ROCE_SLOT = ROCE | _SLOT
IWARP_SLOT = IWARP | _SLOT
ROCE_SLOT_DEBUG = ROCE_SLOT | {"kernel": "debug"}
IWARP_SLOT_DEBUG = IWARP_SLOT | {"kernel": "debug"}
# With less memory than those, so that the consumers stay out of the other tests' labs.
ROCE_SLOT_CONSUMERS = ROCE_SLOT_DEBUG | {"memory": 2560}
IWARP_SLOT_CONSUMERS = IWARP_SLOT_DEBUG | {"memory": 2560}
ONE_CPU = IWARP | {"cpus": 1}
TWELVE_CPUS = IWARP | {"cpus": 12}


def slow(setup: dict) -> dict:
    """The same lab, for a run of the test that only "make test-long" makes."""
    return setup | {"long": True}
