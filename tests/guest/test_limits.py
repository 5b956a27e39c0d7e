# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A card gives as many objects as it advertises, and refuses the next."""

import pytest

from guest.helpers import leftovers
from guest.helpers.peers import check_traffic
from harness.setups import IWARP
from qprnic_lab import Lab

pytestmark = [pytest.mark.lab(IWARP | {"memory": 4096}), pytest.mark.long]

# On iWARP the kernel holds nothing, and the program starts with a context, a PD and a CQ.
_ROOM = {"ctx": 4094, "pd": 65535, "cq": 65535, "srq": 16384, "qp": 65534, "mw": 262143}


@pytest.mark.parametrize("kind", _ROOM)
def test_the_stated_number_fits_and_no_more(lab: Lab, kind: str) -> None:
    guest, other = lab.guests
    script = f"ulimit -n 20000 && sysctl -q vm.max_map_count=1000000 && exhaust {kind}"
    assert int(guest.output(script, 600)) == _ROOM[kind]
    leftovers.check_nothing_is_left(guest)
    check_traffic(guest, other)


def test_a_qp_number_may_return_before_its_destroy_has(lab: Lab) -> None:
    """Numbers are handed out in turn, so the program goes through all of them."""
    lab.guests[0].output("reuse-qp-number", 600)
