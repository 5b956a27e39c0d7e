# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Mistakes in keys and requests, which have the same reason on either protocol."""

import pytest

from harness.model.checks import refused
from harness.model.driver import join
from harness.model.interface import hw
from harness.model.queues import ALL_ACCESS, PD
from harness.reasons import NUMBERS, SERVER, Peers


def test_an_orderly_run_and_its_end_have_no_reasons(peers: Peers) -> None:
    client, server = peers.joined()
    source, target = peers.first.mr(100_000), peers.second.mr(100_000)
    for _ in range(3):
        server.rq.post(target.sge())
    assert not client.run(hw.WQE_SEND, [source.sge()])
    assert not client.run(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    assert not client.run(hw.WQE_READ, [source.sge()], rdma=target.at())
    if peers.first.roce:
        server.modify(state=hw.QP_ERROR)
    else:
        client.modify(state=hw.QP_SQD)
    ending = NUMBERS["moved-to-error" if peers.first.roce else "disconnected"]
    assert [cqe.reason for cqe in server.recv_cq.wait(3)] == [0, ending, ending]
    for qp in (client, server):
        qp.function.command(hw.CMD_DESTROY_QP, qp.number)
    assert peers.reasons() == []


def test_a_deregistered_key_is_told_at_both_ends_and_flushes_point_to_it(peers: Peers) -> None:
    client, server = peers.joined()
    target = peers.second.mr(8, owner=SERVER)
    peers.second.command(hw.CMD_DESTROY_MR, target.key)
    for wr_id in (42, 43, 44):
        client.add(hw.WQE_WRITE, b"data", rdma=target.at(), wr_id=wr_id)
    client.submit()
    facts = f"port 2 deregistered key {target.key:#x} (server, pid 388)"
    what = f"port 1 QP {client.number} (client, pid 412): write, wr_id 42, failed: remote access"
    peers.fails(client, "deregistered", what, facts, "s before the write arrived")
    peers.said("deregistered", f"QP {server.number} (server, pid 388): refused a request", facts)
    assert [cqe.reason for cqe in client.send_cq.wait(2)] == [NUMBERS["deregistered"]] * 2
    flush = peers.said("flushed", "wr_id 43", f"the first error was deregistered: {facts}")
    assert flush["count"] == 2


@pytest.mark.parametrize(("change", "facts"), [(0x10000, "has no key"), (1, "with its index")])
def test_bad_keys(peers: Peers, change: int, facts: str) -> None:
    source, target = peers.first.mr(8), peers.second.mr(8)
    client, _ = peers.joined()
    client.post(hw.WQE_READ, [source.sge()], rdma=target.at(key=target.key + change))
    peers.fails(client, "bad-rkey", f"port 2 has no key {target.key + change:#x}", facts)
    client, server = peers.joined()
    server.rq.post(target.sge())
    client.post(hw.WQE_SEND, [hw.sge(source.iova, 8, source.key + change)])
    peers.fails(client, "bad-lkey", f"port 1 has no key {source.key + change:#x}", facts)
    if not peers.first.roce:
        peers.fails(server.recv_cq, "peer-failed", "(client, pid 412) ended", "after bad-lkey: ")


@pytest.mark.parametrize(("offset", "miss"), [(900, "end 29900 bytes past"), (-4, "start 4 bytes")])
def test_a_range_is_compared_whole(peers: Peers, offset: int, miss: str) -> None:
    client, _ = peers.joined()
    source, target = peers.first.mr(30_000), peers.second.mr(1000)
    client.post(hw.WQE_WRITE, [source.sge()], rdma=target.at(offset))
    ranges = f"1000 bytes at {target.iova:#x}, and the 30000 bytes at {target.iova + offset:#x}"
    peers.fails(client, "out-of-bounds", ranges, miss)


def test_the_rights_of_an_mr_and_of_a_qp_are_told_apart(peers: Peers) -> None:
    client, _ = peers.joined()
    target = peers.second.mr(8, access=hw.ACCESS_LOCAL_WRITE | hw.ACCESS_REMOTE_READ)
    client.post(hw.WQE_WRITE, b"data", rdma=target.at())
    peers.fails(client, "mr-access", "flags LOCAL_WRITE|REMOTE_READ, and lacks REMOTE_WRITE")
    client, server = peers.joined()
    server.modify(access=0)
    client.post(hw.WQE_WRITE, b"data", rdma=peers.second.mr(8).at())
    peers.fails(client, "qp-access", "pid 388) has the access flags none, and lacks REMOTE_WRITE")


@pytest.mark.parametrize("state", ["valid", "gone", "unbound"])
def test_a_program_cannot_tell_the_key_of_another_pd_from_no_key(peers: Peers, state: str) -> None:
    other = peers.second.mr(8, pd=PD + 1)
    if state != "valid":
        peers.second.command(hw.CMD_DESTROY_MR, other.key)
    if state == "unbound":
        window = {"type": hw.MR_WINDOW_2, "pd": PD + 1}
        peers.second.command(hw.CMD_CREATE_MR, other.key, create_mr=window)

    def told(key: int) -> list[tuple[int, int]]:
        qps = [peers.joined()[side] for side in (0, 1, 1)]
        qps[0].post(hw.WQE_WRITE, b"data", rdma=other.at(key=key))
        qps[1].post(hw.WQE_SEND, [hw.sge(other.iova, 8, key)])
        qps[2].post(hw.WQE_LOCAL_INV, key=key)
        return [(cqe.status, cqe.reason) for qp in qps for cqe in qp.send_cq.wait()]

    assert told(other.key) == told(other.key + 0x10000)
    if state == "valid":
        peers.said("wrong-pd", f"belongs to PD {PD + 1}, and was used in PD {PD}")


def test_windows(peers: Peers) -> None:
    mr, key = peers.second.mr(8), peers.second.new_key()
    peers.second.command(hw.CMD_CREATE_MR, key, create_mr={"type": hw.MR_WINDOW_2, "pd": PD})
    bind = hw.wqe_bind(mr.iova, 8, mr.key, hw.ACCESS_REMOTE_WRITE)
    client, server = peers.joined()
    assert not server.run(hw.WQE_BIND, key=key, bind=bind)
    assert not server.run(hw.WQE_LOCAL_INV, key=key)
    client.post(hw.WQE_WRITE, b"data", rdma=mr.at(key=key))
    peers.fails(client, "invalidated", f"window {key:#x} of port 2 was invalidated ")
    _, server = peers.joined()
    assert not server.run(hw.WQE_BIND, key=key, bind=bind)
    server.post(hw.WQE_BIND, key=key, bind=bind)
    peers.fails(server, "bad-bind", "is of type 2, and is still bound")


def test_the_kernels_requests(peers: Peers) -> None:
    driver, module = peers.first, hw.owner(name=b"nvme_rdma")
    dma, fast = driver.new_key(), driver.new_key()
    driver.command(hw.CMD_CREATE_MR, dma, create_mr={"type": hw.MR_DMA, "pd": PD})
    request = {"type": hw.MR_FAST_REG, "pd": PD, "max_pages": 2}
    driver.command(hw.CMD_CREATE_MR, fast, create_mr=request)
    too_many = hw.wqe_fast_reg(0, 4, 0, 3, ALL_ACCESS, 12)
    for reason, facts, opcode, payload, fields in [
        ("bad-dma", "8 bytes at 0x10 out of", hw.WQE_SEND, [hw.sge(0x10, 8, dma)], {}),
        ("bad-invalidate", "is an ordinary MR", hw.WQE_LOCAL_INV, (), {"key": dma}),
        ("bad-fast-reg", "in 3 pages", hw.WQE_FAST_REG, (), {"key": fast, "fast_reg": too_many}),
    ]:
        qp, _ = join(driver.qp(flags=hw.QP_PRIVILEGED, owner=module), peers.second.qp())
        qp.post(opcode, payload, **fields)
        assert "wr_id" not in peers.said(reason, "(nvme_rdma, kernel)")["what"]
        peers.fails(qp, reason, facts)


def test_ill_formed_requests(peers: Peers) -> None:
    client, _ = peers.joined()
    client.post(99)
    peers.fails(client, "bad-wqe", "the opcode 99")
    client, _ = peers.joined()
    client.post(hw.WQE_SEND, [hw.sge(0, hw.MAX_MESSAGE, 0), hw.sge(0, 1, 0)])
    peers.fails(client, "too-long", f"{hw.MAX_MESSAGE + 1} bytes", f"limit is {hw.MAX_MESSAGE}")


def test_a_receive_that_is_too_short_or_has_a_bad_key(peers: Peers) -> None:
    client, server = peers.joined()
    target = peers.second.mr(3)
    server.rq.post(target.sge(), wr_id=1 << 40)
    client.post(hw.WQE_SEND, b"data")
    facts = "(server, pid 388) holds 3 bytes, and the message has 4"
    peers.fails(client, "receive-too-short", facts)
    peers.fails(server.recv_cq, "receive-too-short", "receive, wr_id 0x10000000000, ", facts)
    client, server = peers.joined()
    server.rq.post(hw.sge(0, 8, 0x777700))
    client.post(hw.WQE_SEND, b"data")
    peers.fails(client, "bad-lkey", "remote operation error", "in the receive of port 2 QP")


def test_no_receive(peers: Peers) -> None:
    client, _ = peers.joined(**({"rnr_retries": 1} if peers.first.roce else {}))
    client.post(hw.WQE_SEND, b"data")
    peers.fails(client, "no-receive", "(server, pid 388) has no receive posted")


def test_too_many_reads(peers: Peers) -> None:
    client, server = peers.joined()
    server.modify(ird=1)
    sink, source = peers.first.mr(8), peers.second.mr(8)
    for _ in range(8):
        client.add(hw.WQE_READ, [sink.sge()], rdma=source.at(), flags=0)
    client.submit()
    peers.fails(client, "read-depth", "2 reads or atomics are outstanding", "pid 388) is 1")


def test_a_cq_overrun(peers: Peers) -> None:
    cq = peers.first.cq(depth=4)
    client, _ = join(peers.first.qp(send_cq=cq), peers.second.qp())
    target = peers.second.mr(8)
    for _ in range(5):
        client.add(hw.WQE_WRITE, b"data", rdma=target.at())
    client.submit()
    peers.said("cq-overrun", "fatal event", f"CQ {cq.number} holds 4 completions")


def test_rings_doorbells_and_commands(peers: Peers) -> None:
    client, _ = peers.joined()
    peers.first.doorbell(hw.DOORBELL_QP, client.number, page=9)
    peers.said("bad-doorbell", "through page 9, and the QP's page is 1")
    with refused(hw.CMD_BAD_STATE):
        client.modify(state=hw.QP_INIT)
    peers.said("command-refused", "pid 412): refused the command modify-qp", "RTS", "to INIT")
    client.sq.index = 1000
    client.submit()
    peers.said("bad-ring", "send queue's index is 1000, and must be from 0 to 128")
    peers.first.commands.control.host_index += 100
    peers.first.doorbell(hw.DOORBELL_CMD)
    peers.said("card-failed", "the driver corrupted one of its rings")


@pytest.mark.parametrize("fault", ["fail-wr status=rem-access-err", "qp-error nth=1"])
def test_a_fault_in_a_request_says_that_it_is_one(peers: Peers, fault: str) -> None:
    client, _ = peers.joined()
    number = peers.control.qprnicctl("fault", "add", 1, *fault.split())[0]["id"]
    client.post(hw.WQE_SEND, b"data")
    assert client.send_cq.wait()[0].reason == NUMBERS["injected"]
    peers.said("injected", f"fault {number} of port 1 struck: {fault}")


def test_a_withheld_receive_is_not_explained_as_a_mistake(peers: Peers) -> None:
    client, server = peers.joined(**({"rnr_retries": 1} if peers.first.roce else {}))
    server.rq.post(peers.second.mr(8).sge())
    peers.control.fault(2, "rnr")
    client.post(hw.WQE_SEND, b"data")
    peers.fails(client, "injected", "of port 2 struck: rnr")
    assert "no-receive" not in peers.reasons()


@pytest.mark.parametrize(
    ("opcode", "status"),
    [(hw.WQE_WRITE_IMM, hw.WC_LOCAL_ACCESS), (hw.WQE_SEND_INV, hw.WC_MEMORY_MANAGEMENT)],
)
def test_a_bad_key_fails_the_receive_that_its_message_took(
    roce_peers: Peers, opcode: int, status: int
) -> None:
    client, server = roce_peers.joined()
    for _ in range(2):
        server.rq.post(roce_peers.second.mr(8).sge())
    client.post(opcode, b"data", key=0x1707, rdma={"key": 0x1707})
    assert roce_peers.fails(server.recv_cq, "bad-rkey", "no key 0x1707").status == status
    assert server.recv_cq.statuses() == [hw.WC_FLUSHED]
    assert client.send_cq.statuses() == [hw.WC_REMOTE_ACCESS]


def test_receives_that_a_reset_discards_were_not_used(peers: Peers) -> None:
    client, server = peers.apart()
    server.modify(state=hw.QP_INIT)
    for _ in range(8):
        server.rq.post()
    for _ in range(2):
        server.modify(state=hw.QP_RESET)
    join(client, server, **({"rnr_retries": 0} if peers.first.roce else {}))
    server.rq.post()
    assert not client.run(hw.WQE_SEND)
    client.post(hw.WQE_SEND)
    peers.fails(client, "no-receive", "a move to RESET discarded 8, and 1 were used since")


@pytest.mark.parametrize("through", ["its key", "a window", "a window that is left"])
def test_a_process_that_has_exited_has_not_deregistered_its_keys(
    peers: Peers, through: str
) -> None:
    client, server = peers.joined()
    target = peers.second.mr(8, owner=SERVER)
    key = target.key
    if through != "its key":
        key = peers.second.new_key()
        request = {"type": hw.MR_WINDOW_1, "pd": PD, "owner": SERVER}
        peers.second.command(hw.CMD_CREATE_MR, key, create_mr=request)
        bind = hw.wqe_bind(target.iova, 8, target.key, hw.ACCESS_REMOTE_WRITE)
        assert not server.run(hw.WQE_BIND, key=key, bind=bind)
    gone = key if through == "a window" else target.key
    peers.second.command(hw.CMD_DESTROY_MR, gone, exiting_pid=SERVER.pid)
    client.post(hw.WQE_WRITE, b"data", rdma=target.at(key=key))
    facts = f"{gone:#x} (server, pid 388) of port 2 went when process 388 exited"
    peers.fails(client, "process-exited", facts)
    assert "deregistered" not in peers.control.run("why").stdout
