# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The card's own memory, as MRs reach it and as the host sees it in its BAR."""

import pytest

from harness.model import vfio_user
from harness.model.checks import refused
from harness.model.driver import Driver, join
from harness.model.fixtures import Pair
from harness.model.interface import hw
from harness.model.queues import ALL_ACCESS, PD

SIZE = 128 << 10


def register(driver: Driver, offset: int, length: int) -> int:
    key = driver.new_key()
    request = hw.cmd_create_mr(hw.page_list(offset), 0, length, PD, ALL_ACCESS, type=hw.MR_DEVICE)
    driver.command(hw.CMD_CREATE_MR, key, create_mr=request)
    return key


def test_requests_and_the_bar_see_the_same_bytes(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    source, target = hw.sge(8, 8, register(client, 4096, 16)), register(server, SIZE - 12, 12)
    client.client.write(hw.BAR_MEMORY, 4104, 0x1122334455667788, 8)
    assert qp.run(hw.WQE_WRITE, [source], rdma={"key": target, "addr": 4}) == hw.WC_SUCCESS
    assert server.client.read(hw.BAR_MEMORY, SIZE - 8, 8) == 0x1122334455667788
    assert qp.run(hw.WQE_WRITE, [source], rdma={"key": target, "addr": 5}) == hw.WC_REMOTE_ACCESS


@pytest.mark.parametrize(
    ("offset", "length"), [(SIZE, 1), (1, SIZE), (2**64 - 1, 2), (2, 2**64 - 1)]
)
def test_an_mr_must_fit(roce: Pair, offset: int, length: int) -> None:
    driver = roce[0]
    register(driver, 0, SIZE)
    with refused(hw.CMD_BAD_PARAMETER):
        register(driver, offset, length)


def test_a_command_copies_in_each_direction(roce: Pair) -> None:
    driver = roce[0]
    addr = driver.memory.store(b"abcdefgh")
    driver.command(hw.CMD_COPY_DM, SIZE - 8, copy_dm=hw.cmd_copy_dm(addr, 8))
    assert driver.client.read(hw.BAR_MEMORY, SIZE - 8, 8).to_bytes(8, "little") == b"abcdefgh"
    driver.command(hw.CMD_COPY_DM, SIZE - 4, copy_dm=hw.cmd_copy_dm(addr, 4, to_host=1))
    assert driver.memory.read(addr, 8) == b"efghefgh"


def test_a_copy_must_fit_at_both_ends(roce: Pair) -> None:
    driver = roce[0]
    addr = driver.memory.allocate(8)
    for offset in (SIZE - 4, 2**32 - 4):
        with refused(hw.CMD_BAD_PARAMETER):
            driver.command(hw.CMD_COPY_DM, offset, copy_dm=hw.cmd_copy_dm(addr, 8))
    with refused(hw.CMD_BAD_MEMORY):
        driver.command(hw.CMD_COPY_DM, 0, copy_dm=hw.cmd_copy_dm(2**64 - 4, 8))


def test_a_pci_reset_clears_it(roce: Pair) -> None:
    client = roce[0].client
    client.write(hw.BAR_MEMORY, 8, 42)
    client.request(vfio_user.DEVICE_RESET)
    assert client.read(hw.BAR_MEMORY, 8) == 0
