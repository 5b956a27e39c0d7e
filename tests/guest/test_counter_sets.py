# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""QPs bound with `rdma statistic qp`: the port's totals hold their traffic exactly once."""

import json

import pytest

from guest.helpers import views
from guest.helpers.load import await_return
from guest.helpers.peers import Connection, check_traffic, connected
from harness.setups import IWARP, IWARP_DEBUG, ROCE, slow
from qprnic_lab import Guest, Lab
from qprnic_lab.workloads import run_perftest

pytestmark = pytest.mark.lab(ROCE, IWARP, slow(IWARP_DEBUG))


def writes_by_set(guest: Guest) -> dict[int, int]:
    sets = json.loads(guest.output(f"rdma -j statistic qp show link {guest.dev}/1"))
    return {each["cntn"]: each["tx_write_requests"] for each in sets}


def test_auto_mode_keeps_the_traffic_of_qps_that_nobody_read(lab: Lab) -> None:
    server, client = lab.guests
    before = views.snapshots(server, client)
    for guest in lab.guests:
        guest.output(f"rdma statistic qp set link {guest.dev}/1 auto type on")
    run_perftest(server, client, "ib_write_bw -R -F -n 300", server.addr)
    after = views.snapshots(server, client)

    received, sent = (views.moved(old.hw, new.hw) for old, new in zip(before, after, strict=True))
    assert sent["tx_write_requests"] == received["rx_write_requests"] == 300
    assert (sent["tx_pkts"], sent["tx_bytes"]) == (received["rx_pkts"], received["rx_bytes"])
    assert writes_by_set(client) == {}

    # Show that the automatic mode was on: a live QP gets a set.
    with connected(server, client) as connection:
        connection.client.do("write 7 100")
        assert list(writes_by_set(client).values()) == [7]
    for guest in lab.guests:
        guest.output(f"rdma statistic qp set link {guest.dev}/1 auto off")


def test_manual_bind_and_unbind_lose_and_double_nothing(lab: Lab) -> None:
    server, client = lab.guests
    link = f"link {client.dev}/1"
    (before,) = views.snapshots(client)

    def writes_of_the_port() -> int:
        return views.snapshots(client)[0].hw["tx_write_requests"] - before.hw["tx_write_requests"]

    with connected(server, client) as connection:
        bind = f"rdma statistic qp bind {link} lqpn {connection.client_qpn}"
        connection.client.do("write 1 40000")
        client.output(bind)
        connection.client.do("write 20 40000")
        ((number, writes),) = writes_by_set(client).items()
        assert (writes, writes_of_the_port()) == (20, 21)

        # Nothing reads the set between these writes and its release.
        connection.client.do("write 300 40000")
        client.output(f"rdma statistic qp unbind {link} cntn {number}")
        assert (writes_by_set(client), writes_of_the_port()) == ({}, 321)

        client.output(bind)
        connection.client.do("write 100 40000")
        assert list(writes_by_set(client).values()) == [100]
    assert (writes_by_set(client), writes_of_the_port()) == ({}, 421)


@pytest.mark.lab(ROCE, slow(IWARP_DEBUG))
def test_a_refused_unbind_leaves_no_qp_counting_into_the_released_set(lab: Lab) -> None:
    server, client = lab.guests
    link = f"link {client.dev}/1"
    (before,) = views.snapshots(client)
    connection = Connection(server, client)
    client.output(f"rdma statistic qp bind {link} lqpn {connection.client_qpn}")
    connection.client.do("write 20 40000")
    (number,) = writes_by_set(client)
    registration = client.output(f"rdma dev show {client.dev}").split(":")[0]

    with lab.fault(client, "fail-command opcode=modify-qp count=1") as refusal:
        client.output(f"rdma statistic qp unbind {link} cntn {number}")
    assert refusal.hits == 1
    # These writes must either fail or be counted, which the sums of the snapshot check.
    connection.client.tell("write 300 40000")
    connection.client.process.write(b"")
    written = 300 if connection.client.process.wait().status == 0 else 0
    server.kill_commands()
    if not written:
        client.wait_until(f"[ $(rdma dev show {client.dev} | cut -d: -f1) -gt {registration} ]")
        await_return(lab, client)

    check_traffic(server, client)
    (after,) = views.snapshots(client)
    assert views.moved(before.hw, after.hw)["tx_write_requests"] == 20 + written + 10
