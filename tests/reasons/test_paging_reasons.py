# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Page faults that fail or take too long, injected ones, and XRC's SRQ numbers."""

import pytest

from harness.model.driver import QKEY
from harness.model.interface import hw
from harness.model.paging import OnDemandMr
from harness.model.xrc import DOMAIN, xrc_pair, xrc_srq
from harness.reasons import Peers


@pytest.mark.parametrize(
    ("opcode", "side", "status", "verb"),
    [
        (hw.WQE_WRITE, 0, hw.WC_LOCAL_PROTECTION, "read"),
        (hw.WQE_READ, 0, hw.WC_LOCAL_PROTECTION, "write"),
        (hw.WQE_WRITE, 1, hw.WC_REMOTE_ACCESS, "write"),
        (hw.WQE_READ, 1, hw.WC_REMOTE_ACCESS, "read"),
        (hw.WQE_FETCH_ADD, 1, hw.WC_REMOTE_ACCESS, "write"),
        (hw.WQE_SEND, 1, hw.WC_REMOTE_OPERATION, "write"),
    ],
)
def test_a_page_that_the_guest_cannot_give(
    roce_peers: Peers, opcode: int, side: int, status: int, verb: str
) -> None:
    client, server = roce_peers.joined()
    mrs = OnDemandMr(roce_peers.first, 8), OnDemandMr(roce_peers.second, 8)
    absent = mrs[side]
    mrs[1 - side].enter()
    server.rq.post(mrs[1].sge())
    client.post(opcode, [mrs[0].sge()], rdma=mrs[1].at())
    absent.answer(absent.fault(), hw.PAGE_FAULT_UNMAPPED)
    facts = f"cannot {verb} at {absent.iova:#x} of the on-demand key {absent.key:#x}"
    assert roce_peers.fails(client, "page-unavailable", facts, "no mapping").status == status
    counters = absent.driver.counters()
    assert counters["num_page_faults"] == counters["page_fault_errors"] == 1


def test_a_fault_that_is_served_has_no_reason(roce_peers: Peers) -> None:
    client, server = roce_peers.joined()
    target = OnDemandMr(roce_peers.second, 8)
    client.post(hw.WQE_WRITE, b"data", rdma=target.at())
    event = target.fault()
    waits = {row["process"]: row["waits_for"] for row in roce_peers.control.qprnicctl("qps")}
    assert waits["server"].startswith("a page, for")
    assert waits["client"].startswith("a page at the peer, for")
    target.enter()
    target.answer(event)
    assert (client.send_cq.statuses(), server.state) == ([hw.WC_SUCCESS], hw.QP_RTS)
    assert roce_peers.reasons() == []


def test_too_few_rnr_retries_for_a_fault(roce_peers: Peers) -> None:
    client, _ = roce_peers.joined(rnr_retries=2)
    client.post(hw.WQE_WRITE, b"data", rdma=OnDemandMr(roce_peers.second, 8).at())
    cqe = roce_peers.fails(
        client, "page-fault", "pid 388) has waited", "for its guest, to write at"
    )
    assert cqe.status == hw.WC_RNR_EXCEEDED


@pytest.mark.parametrize("present", [False, True])
@pytest.mark.parametrize("kind", ["UC", "UD"])
def test_an_unreliable_qp_refuses_to_receive_on_demand(
    roce_peers: Peers, kind: str, present: bool
) -> None:
    first, second = roce_peers.first, roce_peers.second
    client, server = (
        roce_peers.joined(hw.QP_UC) if kind == "UC" else (first.ud_qp(), second.ud_qp())
    )
    target = OnDemandMr(second, 100)
    if present:
        target.enter()
    server.rq.post(target.sge())
    client.post(
        hw.WQE_SEND, b"data", datagram=hw.wqe_datagram(second.address(), server.number, QKEY)
    )
    cqe = roce_peers.fails(server.recv_cq, "not-supported", f"key {target.key:#x}", "is on-demand")
    assert (cqe.status, target.read()) == (hw.WC_LOCAL_PROTECTION, bytes(100))


@pytest.mark.parametrize("present", [False, True])
def test_a_uc_write_refuses_on_demand_memory_at_either_end(
    roce_peers: Peers, present: bool
) -> None:
    source, target = OnDemandMr(roce_peers.first, 8), OnDemandMr(roce_peers.second, 8)
    if present:
        source.enter()
        target.enter()
    client, server = roce_peers.joined(hw.QP_UC)
    assert not client.run(hw.WQE_WRITE, b"data", rdma=target.at())
    roce_peers.said("not-supported", "pid 388): dropped a packet", "is on-demand")
    assert roce_peers.second.event(hw.EVENT_QP_ACCESS).id == server.number
    assert (server.state, target.read()) == (hw.QP_ERROR, bytes(8))
    client.post(hw.WQE_WRITE, [source.sge()], rdma=roce_peers.second.mr(8).at())
    assert roce_peers.fails(client, "not-supported").status == hw.WC_LOCAL_PROTECTION


def test_an_injected_failure_never_reaches_the_guest(roce_peers: Peers) -> None:
    client, _ = roce_peers.joined()
    roce_peers.control.fault(2, "fail-page-fault")
    client.post(hw.WQE_WRITE, b"data", rdma=OnDemandMr(roce_peers.second, 8).at())
    assert roce_peers.fails(client, "injected", "fail-page-fault").status == hw.WC_REMOTE_ACCESS
    assert hw.EVENT_PAGE_FAULT not in dict(roce_peers.second.events())


def test_an_injected_delay_holds_the_event_back(roce_peers: Peers) -> None:
    client, _ = roce_peers.joined()
    driver = roce_peers.first
    source = OnDemandMr(driver, 8)
    roce_peers.control.fault(1, "delay-page-fault 200ms")
    began = driver.client.read(hw.BAR_DOORBELLS, hw.DOORBELL_CLOCK, 8)
    client.post(hw.WQE_WRITE, [source.sge()], rdma=roce_peers.second.mr(8).at())
    source.serve()
    assert driver.client.read(hw.BAR_DOORBELLS, hw.DOORBELL_CLOCK, 8) - began >= 200_000_000
    assert client.send_cq.statuses() == [hw.WC_SUCCESS]


@pytest.mark.parametrize("which", ["none", "basic", "foreign"])
def test_an_srq_that_is_not_in_the_domain(roce_peers: Peers, which: str) -> None:
    server = roce_peers.second
    client, _ = xrc_pair(roce_peers.first, server)
    number, facts = {
        "none": (999, "port 2 has no XRC SRQ 999"),
        "basic": (server.srq().number, "has no XRC SRQ"),
        "foreign": (xrc_srq(server, xrcd=DOMAIN + 1).number, f"in the XRC domain {DOMAIN + 1}"),
    }[which]
    client.post(hw.WQE_WRITE, srq=number)
    assert roce_peers.fails(client, "bad-xrc-srq", facts).status == hw.WC_REMOTE_INVALID
