# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Exact counts, and the sums that hold between them."""

from collections import Counter

from harness.model.driver import Driver, join
from harness.model.fixtures import Pair
from harness.model.interface import hw
from harness.model.queues import Qp


def send_write_and_read(sender: Qp, receiver: Qp, length: int) -> None:
    local, remote = sender.function.mr(length), receiver.function.mr(length)
    receiver.rq.post(remote.sge())
    for opcode in (hw.WQE_SEND, hw.WQE_WRITE, hw.WQE_READ):
        assert sender.run(opcode, [local.sge()], rdma=remote.at()) == hw.WC_SUCCESS


def check_exactly(pair: Pair, length: int, forth: dict, back: dict) -> None:
    client, server = pair
    send_write_and_read(*join(client.qp(), server.qp()), length)
    assert client.opcodes(hw.TX) == server.opcodes(hw.RX) == forth
    assert server.opcodes(hw.TX) == client.opcodes(hw.RX) == back
    for driver, requests, replies in ((client, "tx", "rx"), (server, "rx", "tx")):
        expected = {f"{requests}_{kind}_requests": 1 for kind in ("send", "write", "read")}
        for direction, opcodes in ((requests, forth), (replies, back)):
            expected[f"{direction}_pkts"] = sum(packets for packets, _ in opcodes.values())
            expected[f"{direction}_bytes"] = sum(size for _, size in opcodes.values())
        assert driver.counters() == expected


def test_roce_counts_from_the_bth_through_the_icrc(roce: Pair) -> None:
    bare, reth, aeth = 12 + 4, 16, 4
    full, padded = (1, bare + 1024), (1, bare + 4)
    forth = {0x00: full, 0x01: full, 0x02: padded, 0x07: full, 0x08: padded}
    forth |= {0x06: (1, bare + reth + 1024), 0x0C: (1, bare + reth)}
    back = {0x0D: (1, bare + aeth + 1024), 0x0E: full, 0x0F: (1, bare + aeth + 4)}
    # PSN 0 asks for an acknowledgement too, but it shares the one for its message.
    back[0x11] = (2, 2 * (bare + aeth))
    check_exactly(roce, 2049, forth, back)


def test_iwarp_counts_ddp_segments(iwarp: Pair) -> None:
    tagged, untagged, read_request = 14, 18, 28
    forth = {0: (2, 2 * tagged + 10_000), 1: (1, untagged + read_request)}
    forth[3] = (2, 2 * untagged + 10_000)
    check_exactly(iwarp, 10_000, forth, {2: (2, 2 * tagged + 10_000)})


def packets_in(driver: Driver, nq: int) -> int:
    return sum(packets for packets, _ in driver.opcodes(hw.RX, nq).values())


def test_a_qp_counts_into_one_set_and_the_context_of_its_receive_cq(pair: Pair) -> None:
    client, server = pair
    last = hw.COUNTER_SETS - 1
    server.create_nq(2)
    plain = join(client.qp(), server.qp())
    bound = join(client.qp(), server.qp(recv_cq=server.cq(nq=2)))
    bound[1].modify(counter_set=last)
    for link in (plain, bound, bound):
        send_write_and_read(*link, 5000)

    once = server.counters()
    assert server.counters(last) == once + once
    assert [packets_in(server, nq) for nq in (1, 2)] == [once["rx_pkts"], 2 * once["rx_pkts"]]
    mirror = {"rx": "tx", "tx": "rx"}
    assert client.counters() == Counter(
        {mirror[name[:2]] + name[2:]: 3 * once[name] for name in once}
    )


def test_doorbells_count_only_while_asked_for(roce: Pair) -> None:
    driver = roce[0]
    qp = driver.qp()
    for enabled in (0, hw.COUNT_DOORBELLS, hw.COUNT_DOORBELLS, 0):
        driver.write(hw.REG_OPTIONAL_COUNTERS, enabled)
        qp.submit()
    assert driver.counters() == {"doorbells": 2}


def test_a_packet_for_no_qp_counts_only_as_a_drop(roce: Pair) -> None:
    client, server = roce
    qp, gone = join(client.qp(), server.qp())
    server.command(hw.CMD_DESTROY_QP, gone.number)
    qp.post(hw.WQE_SEND)
    qp.settle()
    assert server.counters() == {"rx_drops": 1}
    assert server.opcodes(hw.RX) == {}
