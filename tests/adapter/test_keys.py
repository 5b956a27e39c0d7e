# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What keys allow and refuse: MRs, fast registration, invalidation and windows."""

import pytest

from harness.model.checks import errors, pattern
from harness.model.driver import Driver, join
from harness.model.fixtures import Pair
from harness.model.interface import hw
from harness.model.memory import PAGE, Pages
from harness.model.queues import ALL_ACCESS, PD, Mr, Qp
from harness.model.waiting import wait_for
from harness.mpa import TERMINATE

# Several packets, of which only the last is out of bounds.
LENGTH = 20_000
FLAWS = ["variant", "unknown", "destroyed", "pd", "right", "before", "after", "wrap"]


def flawed(driver: Driver, flaw: str, right: int) -> tuple[Mr, int, int]:
    """An MR full of a pattern, and an address and key that must not reach it."""
    access = ALL_ACCESS & ~right if flaw == "right" else ALL_ACCESS
    mr = driver.mr(pattern(LENGTH), access=access, pd=PD + (flaw == "pd"))
    if flaw == "destroyed":
        driver.command(hw.CMD_DESTROY_MR, mr.key)
    addr = {"before": mr.iova - 1, "after": mr.iova + 1, "wrap": 2**64 - 1}.get(flaw, mr.iova)
    return mr, addr, {"variant": mr.key ^ 1, "unknown": 0xFFFFFFFF}.get(flaw, mr.key)


@pytest.mark.parametrize(
    ("opcode", "right"),
    [(hw.WQE_WRITE, hw.ACCESS_REMOTE_WRITE), (hw.WQE_READ, hw.ACCESS_REMOTE_READ)],
    ids=["write", "read"],
)
def test_a_bad_remote_key_moves_no_byte(pair: Pair, opcode: int, right: int) -> None:
    client, server = pair
    for count, flaw in enumerate(FLAWS, 1):
        qp, peer = join(client.qp(), server.qp())
        local, (remote, addr, key) = client.mr(LENGTH), flawed(server, flaw, right)
        status = qp.run(opcode, [local.sge()], rdma={"addr": addr, "key": key})
        assert status == hw.WC_REMOTE_ACCESS, flaw
        assert server.event(hw.EVENT_QP_ACCESS).id == peer.number
        assert (local.read(), remote.read()) == (bytes(LENGTH), pattern(LENGTH)), flaw
        assert errors(client) == {"req_cqe_error": count, "req_remote_access_errors": count}
        assert errors(server) == {"resp_remote_access_errors": count}
        assert qp.state == peer.state == hw.QP_ERROR


def test_a_bad_local_key_sends_nothing(pair: Pair) -> None:
    client, server = pair
    remote = server.mr(LENGTH)
    for flaw in FLAWS:
        qp, _ = join(client.qp(), server.qp())
        local, addr, key = flawed(client, flaw, hw.ACCESS_LOCAL_WRITE)
        opcode = hw.WQE_READ if flaw == "right" else hw.WQE_WRITE
        status = qp.run(opcode, [hw.sge(addr, LENGTH, key)], rdma=remote.at())
        assert status == hw.WC_LOCAL_PROTECTION, flaw
        assert (local.read(), remote.read()) == (pattern(LENGTH), bytes(LENGTH)), flaw
    assert errors(client) == {"req_cqe_error": len(FLAWS)}
    assert {*client.opcodes(hw.TX)} == (set() if client.roce else {TERMINATE})


def test_a_receive_with_a_bad_key(pair: Pair) -> None:
    client, server = pair
    sender, receiver = join(client.qp(), server.qp())
    target = server.mr(4, access=0)
    receiver.rq.post(target.sge())
    sender.post(hw.WQE_SEND, b"data")
    assert receiver.recv_cq.statuses() == [hw.WC_LOCAL_PROTECTION]
    assert sender.send_cq.statuses() == [hw.WC_REMOTE_OPERATION]
    assert target.read() == bytes(4)


def test_a_request_that_the_qp_does_not_allow_is_invalid(pair: Pair) -> None:
    client, server = pair
    rights = {hw.WQE_WRITE: hw.ACCESS_REMOTE_WRITE, hw.WQE_READ: hw.ACCESS_REMOTE_READ}
    if client.roce:
        rights[hw.WQE_FETCH_ADD] = hw.ACCESS_REMOTE_ATOMIC
        rights[hw.WQE_ATOMIC_WRITE] = hw.ACCESS_REMOTE_WRITE
    for count, (opcode, right) in enumerate(rights.items(), 1):
        qp, peer = join(client.qp(), server.qp())
        peer.modify(access=hw.ACCESS_REMOTE & ~right)
        local, remote = client.mr(b"near end"), server.mr(b"far end.")
        assert qp.run(opcode, [local.sge()], rdma=remote.at(operand=1)) == hw.WC_REMOTE_INVALID
        assert server.event(hw.EVENT_QP_BAD_REQUEST).id == peer.number
        assert local.read() + remote.read() == b"near endfar end."
        assert errors(client) == {"req_cqe_error": count, "req_remote_invalid_request": count}
        assert errors(server) == {"resp_remote_access_errors": count}


def test_a_dma_mr_reaches_the_guests_memory_and_no_further(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    key, target = client.new_key(), server.mr(4)
    client.command(hw.CMD_CREATE_MR, key, create_mr={"type": hw.MR_DMA, "pd": PD})
    inside = hw.sge(client.memory.store(b"data"), 4, key)
    across = hw.sge(client.memory.start + client.memory.size - 3, 4, key)
    assert qp.run(hw.WQE_WRITE, [inside], rdma=target.at()) == hw.WC_SUCCESS
    assert qp.run(hw.WQE_WRITE, [across], rdma=target.at()) == hw.WC_LOCAL_PROTECTION
    assert target.read() == b"data"


def test_huge_pages(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    huge = 1 << 21
    low = -(-server.memory.allocate(3 * huge) // huge) * huge
    pages = hw.page_list(server.memory.store_table([low + huge, low]), 1, 21)
    key, iova = server.new_key(), 5 * huge - 2
    request = hw.cmd_create_mr(pages, iova, 4, PD, ALL_ACCESS)
    server.command(hw.CMD_CREATE_MR, key, create_mr=request)
    assert qp.run(hw.WQE_WRITE, b"abcd", rdma={"addr": iova, "key": key}) == hw.WC_SUCCESS
    assert server.memory.read(low + 2 * huge - 2, 2) + server.memory.read(low, 2) == b"abcd"


def test_a_modified_mr_has_its_new_rights_at_once(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    target = server.mr(1)
    assert qp.run(hw.WQE_WRITE, b"a", rdma=target.at()) == hw.WC_SUCCESS
    target.request.access = hw.ACCESS_REMOTE_READ
    server.command(hw.CMD_MODIFY_MR, target.key, create_mr=target.request)
    assert qp.run(hw.WQE_WRITE, b"b", rdma=target.at()) == hw.WC_REMOTE_ACCESS
    assert target.read() == b"a"


class FastMr:
    """Two pages, of which it covers the four bytes around their boundary."""

    iova = 0x10000 + PAGE - 2

    def __init__(self, driver: Driver) -> None:
        self.key = driver.new_key()
        self.pages = Pages(driver.memory, 2 * PAGE)
        room = {"addr": driver.memory.allocate(PAGE)}
        request = {"type": hw.MR_FAST_REG, "pd": PD, "max_pages": 2, "pages": room}
        driver.command(hw.CMD_CREATE_MR, self.key, create_mr=request)

    def register(self, qp: Qp, **changes: int) -> int:
        self.key += 1
        fields = hw.wqe_fast_reg(self.iova, 4, self.pages.list.addr, 2, ALL_ACCESS, 12)
        for name, value in changes.items():
            setattr(fields, name, value)
        return qp.run(hw.WQE_FAST_REG, key=self.key, fast_reg=fields)

    def write_from(self, qp: Qp) -> int:
        return qp.run(hw.WQE_WRITE, b"abcd", rdma={"addr": self.iova, "key": self.key})


@pytest.mark.parametrize("by_peer", [False, True], ids=["locally", "by-a-send"])
def test_a_fast_registration_lasts_until_it_is_invalidated(pair: Pair, by_peer: bool) -> None:
    client, server = pair
    qp, owner = join(client.qp(), server.qp(flags=hw.QP_PRIVILEGED))
    mr = FastMr(server)
    for _ in range(2):
        assert mr.register(owner) == mr.write_from(qp) == hw.WC_SUCCESS
        assert mr.pages.read(PAGE - 3, 6) == b"\0abcd\0"
        if by_peer:
            owner.rq.post()
            assert qp.run(hw.WQE_SEND_INV, key=mr.key) == hw.WC_SUCCESS
            (cqe,) = owner.recv_cq.wait()
            assert (cqe.flags, cqe.key) == (hw.CQE_INVALIDATED, mr.key)
        else:
            assert owner.run(hw.WQE_LOCAL_INV, key=mr.key) == hw.WC_SUCCESS
    assert mr.write_from(qp) == hw.WC_REMOTE_ACCESS


def test_a_fast_registration_that_does_not_fit(pair: Pair) -> None:
    client, server = pair
    mr = FastMr(client)
    for changes in (
        {"page_count": 3},
        {"page_count": 2**32 - 1},
        {"length": PAGE + 3},
        {"length": 2**64 - 1},
        {"page_shift": 64},
        {"pages": 0},
        {"access": 1 << 31},
    ):
        qp, _ = join(client.qp(flags=hw.QP_PRIVILEGED), server.qp())
        assert mr.register(qp, **changes) == hw.WC_MEMORY_MANAGEMENT, changes


def test_only_a_privileged_qp_may_register(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    assert FastMr(client).register(qp) == hw.WC_LOCAL_OPERATION


def test_another_pds_key_cannot_be_invalidated(pair: Pair) -> None:
    client, server = pair
    qp, owner = join(client.qp(), server.qp(flags=hw.QP_PRIVILEGED))
    mr = FastMr(server)
    assert mr.register(owner) == hw.WC_SUCCESS
    _, neighbour = join(client.qp(), server.qp(pd=PD + 1))
    assert neighbour.run(hw.WQE_LOCAL_INV, key=mr.key) == hw.WC_MEMORY_MANAGEMENT
    stranger, neighbour = join(client.qp(), server.qp(pd=PD + 1))
    neighbour.rq.post()
    assert stranger.run(hw.WQE_SEND_INV, key=mr.key) != hw.WC_SUCCESS
    assert server.counters()["resp_remote_access_errors"] == 1
    assert mr.write_from(qp) == hw.WC_SUCCESS


def test_a_read_that_invalidates_its_sink(iwarp: Pair) -> None:
    client, server = iwarp
    qp, _ = join(client.qp(flags=hw.QP_PRIVILEGED), server.qp())
    mr, source = FastMr(client), server.mr(b"abcd")
    assert mr.register(qp) == hw.WC_SUCCESS
    sink = [hw.sge(mr.iova, 4, mr.key)]
    assert qp.run(hw.WQE_READ_INV, sink, rdma=source.at()) == hw.WC_SUCCESS
    assert mr.pages.read(PAGE - 2, 4) == b"abcd"
    assert qp.run(hw.WQE_READ, sink, rdma=source.at()) == hw.WC_LOCAL_PROTECTION


@pytest.mark.parametrize("opcode", [hw.WQE_WRITE, hw.WQE_READ], ids=["write", "read"])
@pytest.mark.parametrize("local", [True, False], ids=["local", "remote"])
def test_a_key_that_goes_during_a_transfer_ends_it(pair: Pair, opcode: int, local: bool) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    keys = {driver: driver.huge_mr() for driver in pair}
    for _ in range(qp.sq.depth):
        qp.add(
            opcode, [hw.sge(0, hw.MAX_MESSAGE, keys[client])], flags=0, rdma={"key": keys[server]}
        )
    qp.submit()
    wait_for(lambda: client.counters()["rx_pkts"] + server.counters()["rx_pkts"] > 100, "traffic")
    owner = client if local else server
    owner.command(hw.CMD_DESTROY_MR, keys[owner])
    assert qp.send_cq.statuses() == [hw.WC_LOCAL_PROTECTION if local else hw.WC_REMOTE_ACCESS]


def test_only_iwarp_invalidates_an_ordinary_mr_and_only_by_its_whole_key(pair: Pair) -> None:
    client, server = pair
    mr = client.mr(1)
    ordinary = hw.WC_MEMORY_MANAGEMENT if client.roce else hw.WC_SUCCESS
    for key, status in ((mr.key ^ 1, hw.WC_MEMORY_MANAGEMENT), (mr.key, ordinary)):
        qp, _ = join(client.qp(), server.qp())
        assert qp.run(hw.WQE_LOCAL_INV, key=key) == status
