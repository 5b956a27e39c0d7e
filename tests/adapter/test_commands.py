# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Commands that must be refused: bad rings, missing objects, and all that is past a limit."""

import ctypes

from harness.model.checks import refused
from harness.model.driver import Driver, endpoint, join
from harness.model.fixtures import Launcher, Pair
from harness.model.interface import hw
from harness.model.memory import PAGE, Memory, Ring
from harness.model.queues import Cq, Mr, Srq


def changed(original: ctypes.Structure, **changes: object) -> ctypes.Structure:
    copy = type(original).from_buffer_copy(original)
    for name, value in changes.items():
        setattr(copy, name, value)
    return copy


def bad_rings(driver: Driver, good: ctypes.Structure) -> list[tuple[ctypes.Structure, int]]:
    end = Memory.start + Memory.size
    memory = driver.memory
    shapes = [{"depth_shift": 21}, {"depth_shift": 255}, {"stride_shift": 1}, {"stride_shift": 10}]
    shapes += [{"pages": changed(good.pages, page_shift=shift)} for shift in (0, 11, 31, 64)]
    shapes += [{"pages": changed(good.pages, levels=3)}]
    lists = [
        *(hw.page_list(addr, 0, 12) for addr in (0, end - 64, 2**64 - 64, Memory.start + 1)),
        *(hw.page_list(addr, 1, 12) for addr in (0, end, good.pages.addr + 1)),
        hw.page_list(memory.store_table([end]), 1, 12),
        hw.page_list(memory.store_table([Memory.start + 8]), 1, 12),
        hw.page_list(memory.store_table([0]), 2, 12),
    ]
    return [(changed(good, **shape), hw.CMD_BAD_PARAMETER) for shape in shapes] + [
        (changed(good, pages=pages), hw.CMD_BAD_MEMORY) for pages in lists
    ]


def test_every_ring_is_checked_and_a_failed_set_up_leaves_nothing(qprnicd: Launcher) -> None:
    driver = qprnicd("roce").attach(0)
    driver.prepare()
    driver.enable()

    def ring(stride_shift: int) -> ctypes.Structure:
        return Ring(driver.memory, 4, stride_shift).desc

    block = driver.memory.allocate(ctypes.sizeof(hw.opcode_block))
    eth = hw.ETH_DESC_SHIFT
    for name, number, rings, rest in (
        ("create_eq", 0, {"ring": ring(hw.EVENT_SHIFT)}, {}),
        ("create_nq", 1, {"ring": ring(hw.NQE_SHIFT)}, {"opcode_block": block}),
        ("start_eth", 0, {"tx": ring(eth), "rx": ring(eth)}, {}),
        ("create_cq", 0, {"ring": ring(hw.CQE_SHIFT)}, {"nq": 1}),
        ("create_srq", 0, {"ring": ring(5)}, {}),
        ("create_qp", 2, {"sq": ring(7), "rq": ring(5)}, {}),
    ):
        opcode = getattr(hw, f"CMD_{name.upper()}")
        for field, good in rings.items():
            for bad, status in bad_rings(driver, good):
                with refused(status):
                    driver.command(opcode, number, **{name: rings | rest | {field: bad}})
        driver.command(opcode, number, **{name: rings | rest})
        with refused(hw.CMD_EXISTS):
            driver.command(opcode, number, **{name: rings | rest})


def test_a_ring_with_fewer_pages_than_entries_fails_only_its_qp(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    client.memory.write(qp.sq.desc.pages.addr + 8, bytes(8))
    fitting = PAGE // qp.sq.stride
    for _ in range(fitting + 1):
        qp.add(hw.WQE_WRITE)
    qp.submit()
    assert qp.send_cq.statuses(fitting + 1) == [hw.WC_SUCCESS] * fitting + [hw.WC_LOCAL_OPERATION]
    assert client.read(hw.REG_FAULT) == hw.FAULT_NONE


def test_an_mr_that_is_longer_than_its_page_list(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    mr = server.mr(1)
    server.command(hw.CMD_MODIFY_MR, mr.key, create_mr=changed(mr.request, length=hw.MAX_MR_SIZE))
    assert qp.run(hw.WQE_WRITE, b"x", rdma=mr.at(hw.MAX_MR_SIZE - 1)) == hw.WC_REMOTE_ACCESS


def test_commands_for_what_does_not_exist(pair: Pair) -> None:
    driver = pair[0]
    names = "DESTROY_CQ RESIZE_CQ DESTROY_SRQ ARM_SRQ QUERY_SRQ DESTROY_QP MODIFY_QP QUERY_QP "
    names += "DESTROY_MR MODIFY_MR "
    roce = "DELETE_GID JOIN_GROUP LEAVE_GROUP"
    iwarp = "DESTROY_LISTENER ACCEPT REJECT RELEASE_CONNECTION"
    for name in (names + (roce if driver.roce else iwarp)).split():
        for number in (5, 2**32 - 1):
            with refused(hw.CMD_NOT_FOUND):
                driver.command(getattr(hw, f"CMD_{name}"), number)
    foreign = [getattr(hw, f"CMD_{name}") for name in (iwarp if driver.roce else roce).split()]
    for opcode in (0, 0x05, 0xFFFF, *foreign):
        with refused(hw.CMD_UNSUPPORTED):
            driver.command(opcode)
    with refused(hw.CMD_BAD_MEMORY):
        ring = Ring(driver.memory, 1, hw.NQE_SHIFT)
        driver.command(hw.CMD_CREATE_NQ, 2, create_nq={"ring": ring.desc, "opcode_block": 0})
    with refused(hw.CMD_NOT_FOUND):
        driver.cq(nq=2)
    for field in ("send_cq", "recv_cq", "srq"):
        request = changed(driver.qp(srq=driver.srq()).request, **{field: 999})
        with refused(hw.CMD_NOT_FOUND):
            driver.command(hw.CMD_CREATE_QP, 999, create_qp=request)


def test_what_a_qp_uses_outlives_it(pair: Pair) -> None:
    driver = pair[0]
    qp = driver.qp(srq=driver.srq())
    used = [(hw.CMD_DESTROY_CQ, cq.number) for cq in (qp.send_cq, qp.recv_cq)]
    used.append((hw.CMD_DESTROY_SRQ, qp.rq.number))
    for command in used:
        with refused(hw.CMD_IN_USE):
            driver.command(*command)
    for command in ((hw.CMD_DESTROY_QP, qp.number), *used):
        driver.command(*command)


def test_each_limit_can_be_reached_and_not_passed(pair: Pair) -> None:
    driver = pair[0]
    mr, srq = driver.mr(1), driver.srq(depth=8)

    def modify_mr(length: int) -> None:
        driver.command(hw.CMD_MODIFY_MR, mr.key, create_mr=changed(mr.request, length=length))

    def fast_mr(pages: int) -> None:
        request = {"type": hw.MR_FAST_REG, "max_pages": pages}
        driver.command(hw.CMD_CREATE_MR, driver.new_key(), create_mr=request)

    def named(number: int) -> None:
        if driver.roce:
            driver.add_gid(number, "fd00::1")
        else:
            request = {"local": endpoint("::", 1)}
            driver.command(hw.CMD_CREATE_LISTENER, number, create_listener=request)

    for attempt, limit in (
        (driver.create_nq, hw.MAX_NQS),
        (driver.qp, hw.MAX_QPS - 1),
        (lambda number: Cq(driver, number), hw.MAX_CQS - 1),
        (lambda number: Srq(driver, number), hw.MAX_SRQS - 1),
        (lambda index: Mr(driver, index << hw.KEY_INDEX_SHIFT, 1), hw.MAX_KEYS - 1),
        (lambda shift: driver.cq(depth=1 << shift), hw.MAX_CQES.bit_length() - 1),
        (lambda shift: driver.srq(depth=1 << shift), hw.MAX_WRS.bit_length() - 1),
        (lambda shift: driver.qp(srq=srq, depth=1 << shift), hw.MAX_WRS.bit_length() - 1),
        (lambda page: driver.qp(page=page), hw.DOORBELL_PAGES - 1),
        (lambda reads: driver.qp().modify(ord=reads), hw.MAX_READS),
        (lambda count: driver.command(hw.CMD_ARM_SRQ, srq.number, srq_attr={"limit": count}), 8),
        (modify_mr, hw.MAX_MR_SIZE),
        (fast_mr, hw.MAX_FAST_REG_PAGES),
        (named, (hw.MAX_GIDS if driver.roce else hw.MAX_LISTENERS) - 1),
    ):
        attempt(limit)
        with refused(hw.CMD_BAD_PARAMETER):
            attempt(limit + 1)


def test_reserved_numbers_and_unknown_types(pair: Pair) -> None:
    driver = pair[0]
    for attempt in (
        lambda: driver.create_nq(0),
        lambda: driver.qp(hw.GSI_QPN),
        lambda: driver.qp(flags=0x80),
        lambda: driver.qp().modify(access=1 << 31),
        lambda: driver.qp().modify(1 << 31, state=hw.QP_ERROR),
        lambda: driver.cq(flags=1 << 31),
        lambda: driver.mr(1, access=1 << 31),
        lambda: driver.command(hw.CMD_CREATE_MR, create_mr={"type": 9}),
        lambda: driver.command(
            hw.CMD_CREATE_MR, create_mr=changed(driver.mr(2).request, iova=2**64 - 1)
        ),
    ):
        with refused(hw.CMD_BAD_PARAMETER):
            attempt()
    with refused(hw.CMD_UNSUPPORTED):
        driver.qp(kind=9 if driver.roce else hw.QP_UD)
