# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Known traffic moves every view by exactly that much."""

import re

import pytest

from guest.helpers import views, wire
from guest.helpers.peers import Connection, connected
from harness.setups import IWARP, IWARP_DEBUG, ONE_CPU, ROCE, ROCE_LATEST, TWELVE_CPUS
from qprnic_lab import Lab
from qprnic_lab.counters import WORD_BYTES, Snapshot

pytestmark = pytest.mark.lab(ROCE, IWARP)

# Unlike each other, so that no counter can stand in for another.
_WORK = {"send": (37, 20_001), "write": (101, 65_536), "read": (53, 9_000)}


def check_card(
    before: Snapshot,
    after: Snapshot,
    sent: wire.Opcodes,
    received: wire.Opcodes,
    requests: dict[str, int],
) -> None:
    assert views.opcodes_moved(before.tx_opcodes, after.tx_opcodes) == sent
    assert views.opcodes_moved(before.rx_opcodes, after.rx_opcodes) == received
    expected = dict(requests)
    for prefix, traffic in (("tx", views.total(sent)), ("rx", views.total(received))):
        expected |= {f"{prefix}_pkts": traffic.packets, f"{prefix}_bytes": traffic.octets}
    assert views.moved(before.hw, after.hw) == views.moved({}, expected)


def check_work(
    lab: Lab,
    connection: Connection,
    work: dict[str, tuple[int, int]],
    mtu: int = 9000,
    ipv6: bool = False,
) -> None:
    before = views.snapshots(*lab.guests)
    out: wire.Opcodes = {}
    back: wire.Opcodes = {}
    for operation, (count, size) in work.items():
        connection.client.do(f"{operation} {count} {size}")
        if operation == "send":
            connection.server.do(f"receive {count} {size}")
        sent, received = wire.packets(lab.config.protocol, operation, count, size, mtu, ipv6)
        out |= sent
        back |= received
    after = views.snapshots(*lab.guests)

    answers = views.opcodes_moved(before[0].tx_opcodes, after[0].tx_opcodes)
    if lab.config.protocol == "roce":
        back[wire.ACKNOWLEDGE] = answers[wire.ACKNOWLEDGE]

    def requests(prefix: str) -> dict[str, int]:
        return {f"{prefix}_{operation}_requests": count for operation, (count, _) in work.items()}

    check_card(before[0], after[0], back, out, requests("rx"))
    check_card(before[1], after[1], out, back, requests("tx"))


@pytest.mark.lab(ROCE, IWARP, ROCE_LATEST, IWARP_DEBUG, ONE_CPU, TWELVE_CPUS)
@pytest.mark.smoke
def test_n_requests_count_as_n_on_both_ends(lab: Lab) -> None:
    with connected(*lab.guests) as connection:
        check_work(lab, connection, _WORK)


@pytest.mark.lab(IWARP)
def test_iwarp_segments_fill_the_mss_exactly(lab: Lab) -> None:
    """At MTU 9000 over IPv4, a send carries 8924 bytes in one segment and a write 8928."""
    with connected(*lab.guests) as connection:
        check_work(lab, connection, {"send": (1, 8924), "write": (1, 8928), "read": (1, 8928)})
        check_work(lab, connection, {"send": (1, 8925), "write": (1, 8929), "read": (1, 8929)})


def test_packets_follow_the_smaller_mtu_and_the_ip_header(lab: Lab) -> None:
    server, client = lab.guests
    # RoCE has no negotiation: the client chooses, and a server with less refuses.
    smaller = client if lab.config.protocol == "roce" else server
    smaller.output(f"ip link set {smaller.netdev} mtu 1503")
    with connected(server, client, server.addr6) as connection:
        check_work(lab, connection, dict.fromkeys(_WORK, (2, 1 << 20)), mtu=1503, ipv6=True)
    smaller.bring_up()


def test_port_xmit_data_times_four_is_payload_plus_headers(lab: Lab) -> None:
    server, client = lab.guests
    read = f"cat /sys/class/infiniband/{client.dev}/ports/1/counters/port_xmit_data"
    with connected(server, client) as connection:
        before = int(client.output(read))
        connection.client.do("write 100 1048576")
        after = int(client.output(read))
    sent, _ = wire.packets(lab.config.protocol, "write", 100, 1 << 20)
    assert (after - before) * WORD_BYTES == views.total(sent).octets


@pytest.mark.lab(ROCE)
@pytest.mark.parametrize("vector", [1, 2])
def test_a_qp_counts_in_the_context_of_its_receive_cq(lab: Lab, vector: int) -> None:
    server, client = lab.guests
    with connected(server, client, vector=vector) as connection:
        (before,) = views.snapshots(server)
        connection.client.do("write 10 40000")
        (after,) = views.snapshots(server)
        rows = re.findall(r" (\d+)/", views.debugfs(server, f"ctx{vector}/opcode_stats"))
    sent, _ = wire.packets(lab.config.protocol, "write", 10, 40_000)
    assert views.moved(before.contexts, after.contexts) == {vector: views.total(sent).packets}
    assert sum(map(int, rows)) == after.contexts[vector]


@pytest.mark.lab(ROCE)
def test_debugfs_keeps_the_formats_of_qib(lab: Lab) -> None:
    server, client = lab.guests
    with connected(server, client, vector=1) as connection:
        connection.exercise(1, 100)
    for name in ("opcode_stats", "tx_opcode_stats", "ctx1/opcode_stats"):
        assert re.fullmatch(r"([0-9a-f]{2} [1-9]\d*/[1-9]\d*\n)+", views.debugfs(server, name))
    assert re.fullmatch(r"Ctx:npkts\n(  [12]:[1-9]\d*\n)+", views.debugfs(server, "ctx_stats"))


@pytest.mark.lab(ROCE_LATEST, IWARP)
def test_the_optional_counter_counts_only_while_it_is_on(lab: Lab) -> None:
    server, client = lab.guests
    switch = f"rdma statistic {{}} link {client.dev}/1 optional-counters"

    def doorbells() -> int | None:
        return views.snapshots(client)[0].hw.get("doorbells")

    with connected(server, client) as connection:
        assert doorbells() is None
        client.output(f"{switch.format('set')} doorbells")
        before = doorbells()
        # The adapter has long stopped watching the queue by the time of each order.
        connection.client.do(*["write 1 1"] * 3)
        assert doorbells() == before + 3
        client.output(switch.format("unset"))
        connection.client.do("write 1 1")
        assert doorbells() is None
        client.output(f"{switch.format('set')} doorbells")
        assert doorbells() == before + 3
        client.output(switch.format("unset"))
