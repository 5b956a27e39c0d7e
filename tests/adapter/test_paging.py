# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""On-demand MRs: which faults come, what waits for them, and what an invalidation ends."""

import time

import pytest

from harness.control import Cards
from harness.model.checks import errors, pattern, refused
from harness.model.driver import QKEY, join
from harness.model.fixtures import Launcher, Pair
from harness.model.interface import hw
from harness.model.memory import PAGE
from harness.model.paging import OnDemandMr
from harness.model.queues import ALL_ACCESS, PD
from harness.model.waiting import wait_for

LENGTH = 100_000
DATA = pattern(LENGTH)
GRH = 40


@pytest.mark.parametrize("kind", [hw.QP_RC, hw.QP_UC])
def test_one_fault_brings_all_that_a_request_sends(roce: Pair, kind: int) -> None:
    client, server = roce
    qp, peer = join(client.qp(kind=kind), server.qp(kind=kind))
    source, target = OnDemandMr(client, DATA), server.mr(LENGTH)
    peer.rq.post(target.sge())
    qp.post(hw.WQE_SEND, [source.sge()])
    assert source.serve() == (0, LENGTH, False)
    assert qp.send_cq.statuses() == [hw.WC_SUCCESS]
    assert target.read() == DATA
    assert (errors(client), errors(server)) == ({"num_page_faults": 1}, {})


def test_a_request_goes_on_from_the_page_that_it_lacks(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    source, target = OnDemandMr(client, DATA), server.mr(LENGTH)
    source.enter(*range(10))
    qp.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    first = 10 * PAGE - source.iova % PAGE
    assert source.serve() == (first, LENGTH - first, False)
    assert qp.send_cq.statuses() == [hw.WC_SUCCESS]
    assert target.read() == DATA
    assert client.counters()["tx_pkts"] == -(-LENGTH // 1024)


@pytest.mark.parametrize("opcode", ["send", "write"])
@pytest.mark.parametrize("present", [0, 10])
def test_a_message_for_an_absent_page_comes_again(roce: Pair, opcode: str, present: int) -> None:
    client, server = roce
    qp, peer = join(client.qp(), server.qp())
    target = OnDemandMr(server, LENGTH)
    # A write to a read-only page faults as if the page were absent.
    target.enter(writable=False)
    if present:
        target.enter(*range(present))
    peer.rq.post(target.sge())
    qp.post(getattr(hw, f"WQE_{opcode.upper()}"), [client.mr(DATA).sge()], rdma=target.at())
    first = max(0, present * PAGE - target.iova % PAGE)
    assert target.serve() == (first, LENGTH - first, True)
    assert qp.send_cq.statuses() == [hw.WC_SUCCESS]
    assert target.read() == DATA
    assert [cqe.length for cqe in peer.recv_cq.poll()] == [LENGTH] * (opcode == "send")
    assert server.counters()[f"rx_{opcode}_requests"] == server.counters()["num_page_faults"] == 1
    assert server.counters()["rx_page_fault_drops"] == client.counters()["rnr_nak_retry_err"] > 0


def test_an_atomic_runs_once_though_both_its_pages_are_absent(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    found, word = OnDemandMr(client, 8), OnDemandMr(server, (40).to_bytes(8, "little"))
    qp.post(hw.WQE_FETCH_ADD, [found.sge()], rdma=word.at(operand=2))
    assert word.serve() == found.serve() == (0, 8, True)
    assert qp.send_cq.statuses() == [hw.WC_SUCCESS]
    assert [int.from_bytes(mr.read(), "little") for mr in (found, word)] == [40, 42]
    assert server.counters()["rx_atomic_requests"] == 1


def test_a_read_spends_no_retry_on_either_page(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp(), retries=0, rnr_retries=0)
    sink, source = OnDemandMr(client, LENGTH), OnDemandMr(server, DATA)
    qp.post(hw.WQE_READ, [sink.sge()], rdma=source.at())
    assert source.serve() == (0, LENGTH, False)
    assert sink.serve() == (0, LENGTH, True)
    assert qp.send_cq.statuses() == [hw.WC_SUCCESS]
    assert sink.read() == DATA
    assert client.counters()["recoverable_errors"] == 0


@pytest.mark.parametrize("where", ["source", "target", "sink", "remote-source"])
def test_a_slow_fault_outlasts_every_timeout(roce: Pair, where: str) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp(), timeout=13, retries=2)
    reads = where in ("sink", "remote-source")
    local = OnDemandMr(client, LENGTH if reads else DATA)
    remote = OnDemandMr(server, DATA if reads else LENGTH)
    slow, present = (local, remote) if where in ("source", "sink") else (remote, local)
    present.enter()
    slow.enter(*range(5))
    qp.post(hw.WQE_READ if reads else hw.WQE_WRITE, [local.sge()], rdma=remote.at())
    event = slow.fault()
    # This is three times as long as the QP's timeout and retries allow.
    time.sleep(0.3)
    slow.enter()
    slow.answer(event)
    assert qp.send_cq.statuses() == [hw.WC_SUCCESS]
    assert local.read() == remote.read() == DATA


def test_a_datagram_waits_for_its_own_page(roce: Pair) -> None:
    client, server = roce
    sender, receiver, source = client.ud_qp(), server.ud_qp(), OnDemandMr(client, b"data")
    target = server.mr(100)
    receiver.rq.post(target.sge())
    to = {"address": server.address(), "qpn": receiver.number, "qkey": QKEY}
    sender.post(hw.WQE_SEND, [source.sge()], datagram=to)
    assert source.serve() == (0, 4, False)
    assert (receiver.recv_cq.statuses(), target.read(GRH, 4)) == ([hw.WC_SUCCESS], b"data")


def test_an_atomic_write_and_a_flush_reach_an_absent_page(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    word = OnDemandMr(server, 8)
    qp.add(hw.WQE_ATOMIC_WRITE, rdma=word.at(operand=42))
    qp.post(hw.WQE_FLUSH, rdma=word.at(flush_length=8, flush_type=1))
    assert word.serve() == (0, 8, True)
    assert qp.send_cq.statuses(2) == [hw.WC_SUCCESS] * 2
    assert int.from_bytes(word.read(), "little") == 42


def test_a_window_faults_under_the_key_of_its_mr(roce: Pair) -> None:
    client, server = roce
    qp, owner = join(client.qp(), server.qp())
    target, window = OnDemandMr(server, LENGTH), server.new_key()
    server.command(hw.CMD_CREATE_MR, window, create_mr={"pd": PD, "type": hw.MR_WINDOW_2})
    access = hw.ACCESS_REMOTE_WRITE | hw.ACCESS_ZERO_BASED
    bind = hw.wqe_bind(target.iova + 50_000, 4, target.key, access)
    assert owner.run(hw.WQE_BIND, key=window, bind=bind) == hw.WC_SUCCESS
    qp.post(hw.WQE_WRITE, b"data", rdma={"key": window})
    assert target.serve() == (50_000, 4, True)
    assert (qp.send_cq.statuses(), target.read(50_000, 4)) == ([hw.WC_SUCCESS], b"data")


def test_after_an_invalidation_no_frame_on_a_link_reads_the_page(qprnicd: Launcher) -> None:
    cards = Cards.start(qprnicd, "roce")
    cards.control.link(2, "delay=500ms")
    qp, _ = join(cards.first.qp(), cards.second.qp())
    source, target = OnDemandMr(cards.first, DATA), cards.second.mr(LENGTH)
    source.enter()
    qp.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    wait_for(lambda: cards.first.counters()["tx_bytes"] > LENGTH, "the packets to leave")
    source.invalidate()
    source.write(bytes(LENGTH))
    assert qp.send_cq.statuses() == [hw.WC_SUCCESS]
    assert target.read() == DATA


@pytest.mark.parametrize("end", ["error", "reset", "destroy"])
def test_the_answer_for_a_qp_that_has_stopped_is_ignored(roce: Pair, end: str) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    source = OnDemandMr(client, 8)
    qp.post(hw.WQE_WRITE, [source.sge()], rdma=server.mr(8).at())
    event = source.fault()
    if end == "destroy":
        client.command(hw.CMD_DESTROY_QP, qp.number)
    else:
        qp.modify(state=getattr(hw, f"QP_{end.upper()}"))
    source.answer(event, hw.PAGE_FAULT_UNMAPPED)
    assert client.counters()["page_fault_errors"] == client.counters()["tx_pkts"] == 0


def test_an_answer_with_another_token_wakes_nothing(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    source = OnDemandMr(client, 8)
    qp.post(hw.WQE_WRITE, [source.sge()], rdma=server.mr(8).at())
    event = source.fault()
    event.page_fault.token += 1
    source.answer(event, hw.PAGE_FAULT_UNMAPPED)
    qp.settle()
    assert (qp.send_cq.poll(), errors(client)) == ([], {"num_page_faults": 1})
    with refused(hw.CMD_BAD_PARAMETER):
        source.answer(event, hw.PAGE_FAULT_NO_PROCESS + 1)


def test_an_implicit_mr_faults_at_any_address(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    mr = OnDemandMr(server, 8, levels=4)
    mr.request.iova, mr.request.length = 0, 2**64 - 1
    server.command(hw.CMD_MODIFY_MR, mr.key, create_mr=mr.request)
    qp.post(hw.WQE_WRITE, b"data", rdma=mr.at(addr=2**63 + 5))
    event = mr.fault()
    assert event.page_fault.offset == 2**63 + 5
    mr.answer(event, hw.PAGE_FAULT_UNMAPPED)
    assert qp.send_cq.statuses() == [hw.WC_REMOTE_ACCESS]


def test_an_entry_that_leads_nowhere_fails_the_access(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    source = OnDemandMr(client, 8)
    source.set_entry(0, 1 << 50 | hw.PAGE_PRESENT)
    assert qp.run(hw.WQE_WRITE, [source.sge()], rdma=server.mr(8).at()) == hw.WC_LOCAL_PROTECTION


def test_an_mr_needs_roce_and_sound_tables(pair: Pair) -> None:
    driver = pair[0]

    def create(levels: int, iova: int = 0, length: int = 1) -> None:
        pages = hw.page_list(driver.memory.allocate(PAGE), levels, hw.MIN_PAGE_SHIFT)
        request = hw.cmd_create_mr(pages, iova, length, PD, ALL_ACCESS, type=hw.MR_ON_DEMAND)
        driver.command(hw.CMD_CREATE_MR, driver.new_key(), create_mr=request)

    if not driver.roce:
        with refused(hw.CMD_BAD_PARAMETER):
            create(2)
        return
    create(hw.MAX_TABLE_LEVELS)
    for bad in ((0,), (hw.MAX_TABLE_LEVELS + 1,), (2, 1, 2**64 - 1), (2, 0, hw.MAX_MR_SIZE + 1)):
        with refused(hw.CMD_BAD_PARAMETER):
            create(*bad)
