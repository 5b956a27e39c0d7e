# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Files that a client shares as RAM: they shrink, are mapped twice, or are mapped askew."""

import os
import signal
from collections.abc import Iterator

import pytest

from harness.control import FLAGS, Control
from harness.model.daemon import Daemon
from harness.model.driver import Driver, join
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.memory import PAGE, Memory
from harness.model.queues import Mr
from harness.model.waiting import SECONDS, wait_for

# A bus address below the model's own RAM.
EXTRA = 16 * PAGE


@pytest.fixture(params=["roce", "iwarp"])
def daemon(qprnicd: Launcher, request: pytest.FixtureRequest) -> Iterator[Daemon]:
    """The third adapter is a bystander's, whose connection must outlast the test."""
    daemon = qprnicd(*[request.param] * 3, flags=FLAGS)
    bystander = daemon.driver(2)
    qp, _ = join(bystander.qp(), bystander.qp())
    yield daemon
    target = bystander.mr(5)
    assert qp.run(hw.WQE_WRITE, b"alive", rdma=target.at()) == hw.WC_SUCCESS
    assert target.read() == b"alive"


@pytest.fixture
def file() -> Iterator[int]:
    descriptor = os.memfd_create("extra")
    os.ftruncate(descriptor, 2 * PAGE)
    yield descriptor
    os.close(descriptor)


def mr_on(driver: Driver, page: int) -> Mr:
    """An MR that lies wholly within this page."""
    mr = driver.mr(1)
    driver.memory.write(mr.pages.list.addr, page.to_bytes(8, "little"))
    return mr


def write_into(driver: Driver, page: int) -> int:
    qp, _ = join(driver.qp(), driver.qp())
    return qp.run(hw.WQE_WRITE, b"x", rdma=mr_on(driver, page).at())


def assert_lost(daemon: Daemon, driver: Driver, addr: int) -> None:
    wait_for(lambda: driver.read(hw.REG_STATUS) == 0, "the adapter to stop")
    assert driver.read(hw.REG_FAULT) == hw.FAULT_MEMORY
    assert daemon.log().count(f"adapter0: the guest's RAM at {addr:#x} has gone") == 1
    assert "corrupted" not in daemon.log()


@pytest.mark.parametrize("toucher", ["doorbell", "peer", "stats", "unmap"])
def test_truncated_ram_stops_only_its_own_adapter(daemon: Daemon, toucher: str) -> None:
    driver, peer = daemon.driver(0), daemon.driver(1)
    peers_qp, _ = join(peer.qp(), driver.qp())
    target = driver.mr(1)
    # From here on, this process would get SIGBUS too if it touched that RAM.
    os.ftruncate(driver.memory.descriptor, 0)
    if toucher == "doorbell":
        driver.doorbell(hw.DOORBELL_CMD)
    elif toucher == "peer":
        peers_qp.post(hw.WQE_WRITE, b"x", rdma=target.at())
    elif toucher == "stats":
        Control(daemon).stats(1)
    else:
        driver.doorbell(hw.DOORBELL_CMD)
        driver.client.unmap(Memory.start, Memory.size)
    assert_lost(daemon, driver, Memory.start)
    assert peer.read(hw.REG_STATUS) & hw.STATUS_RUNNING

    # Otherwise this QP's retries would reach the next driver's QP, which has the same number.
    peers_qp.modify(state=hw.QP_ERROR)
    os.ftruncate(driver.memory.descriptor, Memory.size)
    driver.close()
    successor = daemon.driver(0)
    qp, _ = join(successor.qp(), peer.qp())
    assert qp.run(hw.WQE_WRITE) == hw.WC_SUCCESS


def test_ram_that_was_lost_stays_out_of_reach_until_it_is_mapped_anew(
    daemon: Daemon, file: int
) -> None:
    driver = daemon.driver(0)
    driver.client.map(EXTRA, 2 * PAGE, file)
    os.ftruncate(file, PAGE)
    assert write_into(driver, EXTRA) == hw.WC_SUCCESS
    qp, _ = join(driver.qp(), driver.qp())
    qp.post(hw.WQE_WRITE, b"x", rdma=mr_on(driver, EXTRA + PAGE).at())
    assert_lost(daemon, driver, EXTRA)

    driver.write(hw.REG_CONTROL, 0)
    driver.start()
    assert write_into(driver, EXTRA) == hw.WC_REMOTE_ACCESS
    driver.client.unmap(EXTRA, 2 * PAGE)
    os.ftruncate(file, 2 * PAGE)
    driver.client.map(EXTRA, 2 * PAGE, file)
    assert write_into(driver, EXTRA + PAGE) == hw.WC_SUCCESS
    assert os.pread(file, PAGE, PAGE).strip(b"\0") == b"x"


def test_ram_that_is_mapped_twice_leaves_at_once(daemon: Daemon, file: int) -> None:
    driver = daemon.driver(0)
    for _ in range(2):
        driver.client.map(EXTRA, PAGE, file)
    assert write_into(driver, EXTRA) == hw.WC_SUCCESS
    driver.client.unmap(EXTRA, PAGE)
    assert write_into(driver, EXTRA) == hw.WC_REMOTE_ACCESS


def test_ram_ends_where_its_mapping_does(daemon: Daemon, file: int) -> None:
    driver = daemon.driver(0)
    driver.client.map(EXTRA + PAGE - 8, PAGE, file, offset=PAGE - 8)
    assert f"its last {PAGE - 8} bytes are out of reach" in daemon.log()
    assert write_into(driver, EXTRA + PAGE) == hw.WC_REMOTE_ACCESS


def test_ram_that_is_askew_in_its_file_is_refused(daemon: Daemon, file: int) -> None:
    driver = daemon.driver(0)
    driver.client.map(EXTRA, PAGE, file, offset=1)
    assert "is not aligned with its file" in daemon.log()
    assert write_into(driver, EXTRA) == hw.WC_REMOTE_ACCESS


def test_any_other_bus_error_still_ends_qprnicd(tmp_path_factory: pytest.TempPathFactory) -> None:
    daemon = Daemon(tmp_path_factory.mktemp("d"), ["roce"])
    with daemon.process as process:
        try:
            process.send_signal(signal.SIGBUS)
            assert process.wait(SECONDS) != 0
        finally:
            process.kill()


@pytest.mark.parametrize("path", ["direct", "link", "frames"])
@pytest.mark.parametrize("operation", ["send", "read"])
def test_no_peer_takes_the_zeros_of_lost_ram_for_data(
    daemon: Daemon, file: int, path: str, operation: str
) -> None:
    loser, peer = daemon.driver(0), daemon.driver(1)
    if path == "link":
        Control(daemon).qprnicctl("link", "set", 1, "delay=1ms")
    elif path == "frames":
        Control(daemon).qprnicctl("fault", "add", 1, "delay", "1ms")
    losers_qp, peers_qp = join(loser.qp(), peer.qp())
    loser.client.map(EXTRA, 2 * PAGE, file)
    source, target = mr_on(loser, EXTRA), peer.mr(1)
    os.ftruncate(file, 0)
    if operation == "send":
        peers_qp.rq.post(target.sge())
        losers_qp.post(hw.WQE_SEND, [source.sge()])
    else:
        peers_qp.post(hw.WQE_READ, [target.sge()], rdma=source.at())
    assert_lost(daemon, loser, EXTRA)
    peers_qp.modify(state=hw.QP_ERROR)
    cq = peers_qp.recv_cq if operation == "send" else peers_qp.send_cq
    assert cq.statuses() != [hw.WC_SUCCESS]
