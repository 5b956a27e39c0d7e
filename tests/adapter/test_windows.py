# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Memory windows of both types."""

import pytest

from harness.model.driver import join
from harness.model.fixtures import Pair
from harness.model.interface import hw
from harness.model.queues import ALL_ACCESS, PD

both_types = pytest.mark.parametrize("kind", [hw.MR_WINDOW_1, hw.MR_WINDOW_2], ids=["1", "2"])


class Window:
    """A window over bytes 4 to 7 of an MR that itself allows no remote access."""

    def __init__(self, pair: Pair, kind: int, access: int = ALL_ACCESS & ~hw.ACCESS_REMOTE) -> None:
        self.client, self.server = pair
        self.reconnect()
        self.mr = self.server.mr(12, access=access)
        self.addr = self.mr.iova + 4
        self.key = self.server.new_key()
        self.server.command(hw.CMD_CREATE_MR, self.key, create_mr={"type": kind, "pd": PD})

    def reconnect(self) -> None:
        self.peer, self.owner = join(self.client.qp(), self.server.qp())

    def bind(self, length: int = 4, access: int = hw.ACCESS_REMOTE_WRITE) -> int:
        self.key += 1
        fields = hw.wqe_bind(self.addr, length, self.mr.key, access)
        return self.owner.run(hw.WQE_BIND, key=self.key, bind=fields)

    def bound(self) -> int:
        """How many windows the adapter says that the MR has."""
        return self.server.command(hw.CMD_QUERY_MR, self.mr.key).mr_attr.windows

    def write(self, data: bytes = b"data", **changes: int) -> int:
        return self.peer.run(
            hw.WQE_WRITE, data, rdma={"addr": self.addr, "key": self.key} | changes
        )


@both_types
def test_a_window_opens_its_range_and_no_more(pair: Pair, kind: int) -> None:
    window = Window(pair, kind)
    assert window.bind() == window.write() == hw.WC_SUCCESS
    assert window.write(b"wider") == hw.WC_REMOTE_ACCESS
    assert window.mr.read() == bytes(4) + b"data" + bytes(4)


@both_types
def test_only_type_2_belongs_to_its_qp(pair: Pair, kind: int) -> None:
    window = Window(pair, kind)
    assert window.bind() == hw.WC_SUCCESS
    window.reconnect()
    assert window.write() == (hw.WC_REMOTE_ACCESS if kind == hw.MR_WINDOW_2 else hw.WC_SUCCESS)


@both_types
def test_a_window_dies_with_its_mr_even_if_the_key_returns(pair: Pair, kind: int) -> None:
    window = Window(pair, kind)
    assert window.bind() == hw.WC_SUCCESS
    window.server.command(hw.CMD_DESTROY_MR, window.mr.key)
    window.server.command(hw.CMD_CREATE_MR, window.mr.key, create_mr=window.mr.request)
    assert window.write() == hw.WC_REMOTE_ACCESS


@both_types
def test_a_bind_needs_the_mrs_consent_and_range(roce: Pair, kind: int) -> None:
    assert Window(roce, kind, hw.ACCESS_LOCAL_WRITE).bind() == hw.WC_MEMORY_MANAGEMENT
    assert Window(roce, kind, hw.ACCESS_BIND).bind() == hw.WC_MEMORY_MANAGEMENT
    assert Window(roce, kind, hw.ACCESS_BIND).bind(access=hw.ACCESS_REMOTE_READ) == hw.WC_SUCCESS
    assert Window(roce, kind).bind(length=9) == hw.WC_MEMORY_MANAGEMENT


def test_binding_type_1_again_retires_its_old_key(roce: Pair) -> None:
    window = Window(roce, hw.MR_WINDOW_1)
    assert window.bind() == window.bind() == window.write() == hw.WC_SUCCESS
    assert window.write(key=window.key - 1) == hw.WC_REMOTE_ACCESS
    window.reconnect()
    assert window.bind(length=0) == hw.WC_SUCCESS
    assert window.write() == hw.WC_REMOTE_ACCESS


def test_type_2_must_be_invalidated_between_binds(roce: Pair) -> None:
    window = Window(roce, hw.MR_WINDOW_2)
    assert window.bind() == window.owner.run(hw.WQE_LOCAL_INV, key=window.key) == hw.WC_SUCCESS
    assert window.bind() == hw.WC_SUCCESS
    window.owner.rq.post()
    assert window.peer.run(hw.WQE_SEND_INV, key=window.key) == window.bind() == hw.WC_SUCCESS
    assert window.bind() == hw.WC_MEMORY_MANAGEMENT


def test_type_2_is_invalidated_only_through_its_own_qp(pair: Pair) -> None:
    window = Window(pair, hw.MR_WINDOW_2)
    assert window.bind() == hw.WC_SUCCESS
    _, other = join(window.client.qp(), window.server.qp())
    assert other.run(hw.WQE_LOCAL_INV, key=window.key) == hw.WC_MEMORY_MANAGEMENT
    assert window.write() == hw.WC_SUCCESS


def test_an_mr_counts_the_windows_that_are_bound_to_it(roce: Pair) -> None:
    first, second = Window(roce, hw.MR_WINDOW_1), Window(roce, hw.MR_WINDOW_2)
    own_mr, second.mr, second.addr = second.mr, first.mr, first.addr
    assert first.bound() == 0
    assert (first.bind(), first.bind(), second.bind(), first.bound()) == (0, 0, 0, 2)
    for _ in range(2):
        assert (second.owner.run(hw.WQE_LOCAL_INV, key=second.key), first.bound()) == (0, 1)
    assert (first.bind(length=0), first.bound()) == (0, 0)
    assert (first.bind(), first.bound()) == (0, 1)
    first.mr, first.addr = own_mr, own_mr.iova
    assert (first.bind(), first.bound(), second.bound()) == (0, 1, 0)
    first.server.command(hw.CMD_DESTROY_MR, first.key)
    assert first.bound() == 0


def test_an_mr_cannot_be_invalidated_under_its_window(iwarp: Pair) -> None:
    window = Window(iwarp, hw.MR_WINDOW_1)
    assert window.bind() == hw.WC_SUCCESS
    assert window.owner.run(hw.WQE_LOCAL_INV, key=window.mr.key) == hw.WC_MEMORY_MANAGEMENT
    window.reconnect()
    assert window.write() == window.bind(length=0) == hw.WC_SUCCESS
    assert window.owner.run(hw.WQE_LOCAL_INV, key=window.mr.key) == hw.WC_SUCCESS


def test_a_zero_based_window(roce: Pair) -> None:
    window = Window(roce, hw.MR_WINDOW_2)
    assert window.bind(access=hw.ACCESS_REMOTE_WRITE | hw.ACCESS_ZERO_BASED) == hw.WC_SUCCESS
    assert window.write(b"x", addr=1) == hw.WC_SUCCESS
    assert window.mr.read(4, 4) == b"\0x\0\0"


def test_a_window_cannot_misalign_an_atomic(roce: Pair) -> None:
    window = Window(roce, hw.MR_WINDOW_2)
    assert window.bind(8, hw.ACCESS_REMOTE_ATOMIC | hw.ACCESS_ZERO_BASED) == hw.WC_SUCCESS
    operands = {"key": window.key, "operand": 1}
    status = window.peer.run(hw.WQE_FETCH_ADD, [window.client.mr(8).sge()], rdma=operands)
    assert (status, window.mr.read()) == (hw.WC_REMOTE_INVALID, bytes(12))


@pytest.mark.parametrize(("pd", "status"), [(PD, hw.WC_SUCCESS), (PD + 1, hw.WC_MEMORY_MANAGEMENT)])
def test_a_uc_qp_binds_the_windows_of_its_own_pd(roce: Pair, pd: int, status: int) -> None:
    client, server = roce
    window = Window(roce, hw.MR_WINDOW_1)
    _, window.owner = join(client.qp(kind=hw.QP_UC), server.qp(kind=hw.QP_UC, pd=pd))
    assert window.bind(length=0) == status
