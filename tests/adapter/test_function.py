# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The PCI function: its identity, and how it starts, stops and rests."""

import re
import struct
import time
from pathlib import Path

import pytest

from harness.model import vfio_user
from harness.model.driver import Driver, join
from harness.model.fixtures import Launcher, Pair
from harness.model.interface import hw
from harness.model.memory import PAGE, Memory
from harness.model.waiting import wait_for


def test_identity(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", "iwarp", "iwarp,strict=on")
    roce = hw.FEATURE_ROCE | hw.FEATURE_XRC | hw.FEATURE_ON_DEMAND
    strict = hw.FEATURE_IWARP | hw.FEATURE_STRICT
    for index, features in enumerate((roce, hw.FEATURE_IWARP, strict)):
        driver = daemon.attach(index)
        assert driver.client.read(vfio_user.CONFIG_REGION, 0) == hw.PCI_DEVICE << 16 | hw.PCI_VENDOR
        assert driver.read(hw.REG_MAGIC) == hw.MAGIC
        assert driver.read(hw.REG_VERSION) == hw.VERSION_MAJOR << 16 | hw.VERSION_MINOR
        assert (driver.read(hw.REG_FEATURES), driver.read(hw.REG_STATUS)) == (features, 0)
        assert driver.mac == bytes([2, 0, 0, 0, 0, index + 1])


def test_the_bars_size_as_pci_requires(qprnicd: Launcher) -> None:
    client = qprnicd("roce").attach(0).client
    first_bar, memory_64 = 0x10, 4

    def written(bar: int, value: int) -> int:
        for half in (0, 1):
            word = value >> 32 * half & 0xFFFFFFFF
            client.write(vfio_user.CONFIG_REGION, first_bar + 4 * (bar + half), word)
        return client.read(vfio_user.CONFIG_REGION, first_bar + 4 * bar, 8)

    at_first = [client.read(vfio_user.CONFIG_REGION, first_bar + 4 * bar) for bar in range(6)]
    assert at_first == [memory_64, 0] * 3
    for bar, size in (
        (hw.BAR_REGISTERS, hw.REGISTERS_SIZE),
        (hw.BAR_DOORBELLS, hw.DOORBELL_PAGES * hw.DOORBELL_PAGE_SIZE),
        (hw.BAR_MEMORY, 128 << 10),
    ):
        assert written(bar, 2**64 - 1) == 2**64 - size | memory_64
        assert written(bar, 0x3FFE_8000_0000) == 0x3FFE_8000_0000 | memory_64


def test_no_bar_can_be_mapped_so_that_qemu_posts_doorbells(qprnicd: Launcher) -> None:
    client = qprnicd("roce").attach(0).client
    get_region_info, info, read_and_write = 5, struct.Struct("<IIIIQQ"), 3
    for bar in (hw.BAR_REGISTERS, hw.BAR_DOORBELLS, hw.BAR_MEMORY):
        answer = client.request(get_region_info, info.pack(info.size, 0, bar, 0, 0, 0))
        assert info.unpack(answer)[1] == read_and_write


def test_odd_accesses_read_zero_and_write_nothing(roce: Pair) -> None:
    driver = roce[0]
    for offset, length in ((0, 1), (0, 8), (2, 4), (0xFFC, 4)):
        assert driver.client.read(hw.BAR_REGISTERS, offset, length) == 0
    driver.client.write(hw.BAR_REGISTERS, hw.REG_CONTROL, 0, 2)
    for mtu in (hw.MIN_MTU - 1, hw.MAX_MTU + 1):
        driver.write(hw.REG_PORT_MTU, mtu)
    assert driver.read(hw.REG_PORT_MTU) == hw.MAX_MTU
    assert driver.read(hw.REG_STATUS) == hw.STATUS_RUNNING | hw.STATUS_LINK_UP


def assert_stopped_until_reset(driver: Driver, fault: int) -> None:
    wait_for(lambda: driver.read(hw.REG_STATUS) == 0, "the adapter to stop")
    driver.set_bus_master(True)
    assert (driver.enable(), driver.read(hw.REG_STATUS)) == (fault, 0)
    assert driver.read(hw.REG_HEARTBEAT) == driver.read(hw.REG_HEARTBEAT)
    driver.write(hw.REG_CONTROL, 0)
    driver.start()
    assert driver.read(hw.REG_HEARTBEAT) != driver.read(hw.REG_HEARTBEAT)


def test_a_failed_start_names_its_cause_and_can_be_repeated(qprnicd: Launcher) -> None:
    driver = qprnicd("roce").attach(0)
    last_page = Memory.start + Memory.size - PAGE
    for spoil, fault in (
        (lambda: driver.write(hw.REG_DRIVER_VERSION, 0), hw.FAULT_VERSION),
        (lambda: setattr(driver.commands.control, "lease", 0), hw.FAULT_RING),
        (lambda: driver.set_bus_master(False), hw.FAULT_BUS_MASTER),
        (lambda: driver.write_address(hw.REG_CMD_RING_LO, 0), hw.FAULT_MEMORY),
        (lambda: driver.write_address(hw.REG_CMD_RING_LO, 2**64 - PAGE), hw.FAULT_MEMORY),
        (lambda: driver.write_address(hw.REG_COUNTERS_LO, last_page), hw.FAULT_MEMORY),
        (lambda: driver.write_address(hw.REG_COUNTERS_LO, Memory.start + 1), hw.FAULT_MEMORY),
    ):
        driver.write(hw.REG_CONTROL, 0)
        driver.prepare()
        spoil()
        assert driver.enable() == fault
        assert_stopped_until_reset(driver, fault)


@pytest.mark.parametrize(
    ("major", "minor", "outdated"),
    [(1, 1, "the driver"), (hw.VERSION_MAJOR, hw.VERSION_MINOR + 1, "qprnicd")],
)
def test_a_driver_of_another_release_is_refused(qprnicd, major, minor, outdated):
    daemon = qprnicd("roce")
    driver = daemon.attach(0)
    driver.prepare()
    driver.write(hw.REG_DRIVER_VERSION, major << 16 | minor)
    assert (driver.enable(), driver.read(hw.REG_STATUS)) == (hw.FAULT_VERSION, 0)
    assert (
        f"the driver has hardware interface {major}.{minor}, "
        f"and qprnicd has {hw.VERSION_MAJOR}.{hw.VERSION_MINOR}: upgrade {outdated}\n"
    ) in daemon.log()


def test_commands_before_the_start_are_not_run(qprnicd: Launcher) -> None:
    driver = qprnicd("roce").attach(0)
    driver.prepare()
    driver.commands.add(bytes(hw.cmd(opcode=hw.CMD_STOP_ETH)))
    driver.commands.publish()
    for kind in range(8):
        driver.doorbell(kind, 1)
    driver.sync()
    assert driver.commands.outstanding() == 1
    driver.start()


def test_unshared_ram_gets_a_message_with_the_fix(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce")
    driver = daemon.attach(0)
    driver.client.unmap(Memory.start, Memory.size)
    driver.client.map(Memory.start, Memory.size, None)
    driver.prepare()
    assert driver.enable() == hw.FAULT_MEMORY
    assert "memory-backend-memfd,id=ram,size=SIZE,share=on" in daemon.log()


def test_a_corrupt_command_ring_stops_the_adapter(pair: Pair) -> None:
    driver = pair[0]
    driver.commands.control.host_index += 5
    driver.doorbell(hw.DOORBELL_CMD)
    assert_stopped_until_reset(driver, hw.FAULT_RING)


def remove_and_return_memory(driver: Driver) -> None:
    driver.client.unmap(Memory.start, Memory.size)
    driver.client.map(Memory.start, Memory.size, driver.memory.descriptor)


STOPS = {
    "disable": lambda driver: driver.write(hw.REG_CONTROL, 0),
    "reset": lambda driver: driver.client.request(vfio_user.DEVICE_RESET),
    "bus-master": lambda driver: driver.set_bus_master(False),
    "unmap": remove_and_return_memory,
}


@pytest.mark.parametrize("stop", STOPS)
def test_a_stopped_adapter_touches_no_memory_and_its_peer_learns(pair: Pair, stop: str) -> None:
    client, server = pair
    timeout = {"timeout": 1} if client.roce else {}
    qp, _ = join(client.qp(), server.qp(), **timeout)
    target = server.mr(4)
    assert qp.run(hw.WQE_WRITE, b"kept", rdma=target.at()) == hw.WC_SUCCESS
    STOPS[stop](server)
    assert server.read(hw.REG_STATUS) == 0
    before = server.counters()
    status = qp.run(hw.WQE_WRITE, b"late", rdma=target.at())
    assert status == (hw.WC_RETRY_EXCEEDED if client.roce else hw.WC_FLUSHED)
    assert (target.read(), server.counters()) == (b"kept", before)


def test_memory_that_leaves_takes_only_its_own_mrs(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    target = server.mr(1)
    server.client.map(0, PAGE, server.memory.descriptor)
    server.memory.write(target.pages.list.addr, bytes(8))
    assert qp.run(hw.WQE_READ, [client.mr(1).sge()], rdma=target.at()) == hw.WC_SUCCESS
    server.client.unmap(0, PAGE)
    assert qp.run(hw.WQE_WRITE, b"x", rdma=target.at()) == hw.WC_REMOTE_ACCESS
    assert server.read(hw.REG_FAULT) == hw.FAULT_NONE


def wake_ups(pid: int) -> tuple[str, int]:
    status = Path(f"/proc/{pid}/status").read_text()
    switches = re.findall(r"ctxt_switches:\s+(\d+)", status)
    return re.search(r"State:\s+(\w)", status)[1], sum(map(int, switches))


def test_an_idle_qprnicd_never_wakes(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", "roce", "iwarp", "iwarp")
    drivers = [daemon.driver(index) for index in range(4)]
    for (client, server), options in ((drivers[:2], {"timeout": 12}), (drivers[2:], {})):
        qp, _ = join(client.qp(), server.qp(), **options)
        assert qp.run(hw.WQE_WRITE) == hw.WC_SUCCESS

    def stays_asleep() -> bool:
        before = wake_ups(daemon.process.pid)
        time.sleep(1.1)
        return before[0] == "S" and wake_ups(daemon.process.pid) == before

    time.sleep(0.05)
    wait_for(stays_asleep, "a second with no wake-up")


def test_an_eq_that_is_out_of_reach_stops_the_adapter(pair: Pair) -> None:
    driver = pair[0]
    driver.memory.write(driver.eq.desc.pages.addr, bytes(8))
    driver.write(hw.REG_PORT_CONTROL, 0)
    assert_stopped_until_reset(driver, hw.FAULT_RING)


def test_ram_in_too_many_pieces_gets_a_message(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce")
    driver = daemon.driver(0)
    for piece in range(64):
        assert "pieces" not in daemon.log()
        driver.client.map(piece * PAGE, PAGE, driver.memory.descriptor)
    assert "more than 64 pieces" in daemon.log()
    assert driver.read(hw.REG_FAULT) == hw.FAULT_NONE
