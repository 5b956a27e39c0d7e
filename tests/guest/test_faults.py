# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a stock program sees of each fault, and that the next one finds the card well."""

import re

import pytest

from guest.helpers.peers import Connection, check_traffic
from harness.setups import IWARP, ROCE
from qprnic_lab import Lab
from qprnic_lab.workloads import start_server

pytestmark = [pytest.mark.lab(ROCE, IWARP), pytest.mark.long]

# The side that has the fault, and what rping's client then says. None: it does not notice.
_OUTCOMES = {
    "delay 5ms 20% seed=1": ("client", None),
    "corrupt 10% seed=1": ("client", None),
    "fail-wr nth=3 status=IBV_WC_GENERAL_ERR": ("client", "status 21"),
    "refuse-connection count=1": ("server", "RDMA_CM_EVENT_REJECTED"),
    "stall-connection 2s count=1": ("server", None),
    "stall-connection count=1": ("server", "RDMA_CM_EVENT_UNREACHABLE"),
    "fail-command opcode=create-cq count=1": ("client", "ibv_create_cq failed"),
}


@pytest.mark.parametrize("fault", _OUTCOMES)
def test_rping_meets(lab: Lab, fault: str) -> None:
    server, client = lab.guests
    side, complaint = _OUTCOMES[fault]
    victim = client if side == "client" else server
    check_traffic(server, client)
    rping = f"rping -V -C 20 -S 2000 -a {server.addr}"
    start_server(server, f"{rping} -s")
    with lab.fault(victim, fault) as injected:
        result = client.run(f"{rping} -c", 180)
    assert injected.hits
    server.kill_commands()
    assert re.search(complaint, result.stderr) if complaint else result.status == 0, result.stderr
    check_traffic(server, client)


def test_a_writer_meets_a_qp_error(lab: Lab) -> None:
    """Not rping, which ignores flushes and asynchronous events, and so waits for ever."""
    server, client = lab.guests
    connection = Connection(server, client)
    with lab.fault(client, f"qp-error qp={connection.client_qpn} nth=3") as error:
        connection.flood().client.expect("done")
        assert error.hits == 1
        assert "state ERR" in client.output(
            f"rdma resource show qp link {client.dev}/1 lqpn {connection.client_qpn}"
        )
    check_traffic(server, client)
