# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The vfio-user sockets: clients that stall, talk nonsense, leave and come back."""

import contextlib
import os
import signal
import socket
import stat
from collections.abc import Iterator

import pytest

from harness.model import vfio_user
from harness.model.daemon import Daemon
from harness.model.driver import join
from harness.model.fixtures import Launcher
from harness.model.interface import hw

READ_MAGIC = vfio_user.message(vfio_user.REGION_READ, vfio_user.ACCESS.pack(hw.REG_MAGIC, 0, 4))


@pytest.fixture
def daemon(qprnicd: Launcher) -> Daemon:
    return qprnicd("roce", "roce")


def assert_works(daemon: Daemon, index: int) -> None:
    driver = daemon.driver(index)
    qp, _ = join(driver.qp(), driver.qp())
    assert qp.run(hw.WQE_WRITE) == hw.WC_SUCCESS


@contextlib.contextmanager
def harmless(daemon: Daemon, connection: socket.socket) -> Iterator[socket.socket]:
    """The other adapter works while the connection is open, and its own one afterwards."""
    with connection:
        yield connection
        assert_works(daemon, 1)
    assert_works(daemon, 0)


@pytest.mark.parametrize("sent", [b"", b"\0\0\1", b"GET / HTTP/1.1\r\n\r\n"])
def test_a_client_that_never_negotiates(daemon: Daemon, sent: bytes) -> None:
    with harmless(daemon, vfio_user.connect(daemon.sockets[0])) as connection:
        connection.sendall(sent)


@pytest.mark.parametrize("length", [3, len(READ_MAGIC) - 1])
def test_a_client_that_stops_in_a_message(daemon: Daemon, length: int) -> None:
    with harmless(daemon, daemon.driver(0).client.socket) as connection:
        connection.sendall(READ_MAGIC[:length])


def test_a_message_may_come_byte_by_byte(daemon: Daemon) -> None:
    client, other = daemon.attach(0).client, daemon.attach(1)
    for byte in READ_MAGIC:
        client.socket.sendall(bytes([byte]))
        other.sync()
    assert int.from_bytes(client.reply()[-4:], "little") == hw.MAGIC


def test_a_client_that_reads_no_replies(daemon: Daemon) -> None:
    with (
        harmless(daemon, daemon.driver(0).client.socket) as connection,
        contextlib.suppress(ConnectionError),
    ):
        connection.sendall(READ_MAGIC * 20_000)


@pytest.mark.parametrize("size", [0, 2**32 - 1])
def test_a_message_of_an_absurd_size_ends_the_connection(daemon: Daemon, size: int) -> None:
    client = daemon.driver(0).client
    with harmless(daemon, client.socket) as connection:
        connection.sendall(vfio_user.HEADER.pack(0, vfio_user.REGION_READ, size, 0, 0))
        with pytest.raises(ConnectionError):
            client.reply()
    assert f"a message of {size} bytes" in daemon.log()


def test_a_bad_request_gets_an_error_and_the_connection_lives(daemon: Daemon) -> None:
    driver = daemon.driver(0)
    for attempt in (
        lambda: driver.client.request(99),
        lambda: driver.client.request(vfio_user.REGION_READ),
        lambda: driver.client.read(hw.BAR_REGISTERS, hw.REGISTERS_SIZE),
        lambda: driver.client.read(hw.BAR_DOORBELLS, 2**64 - 4),
        lambda: driver.client.read(5, 0),
        lambda: driver.client.unmap(0, 4096),
    ):
        with pytest.raises(OSError, match="Errno"):
            attempt()
    assert driver.read(hw.REG_STATUS) & hw.STATUS_RUNNING


@pytest.mark.parametrize("protocol", ["roce", "iwarp"])
def test_a_new_client_finds_nothing_of_the_old_one(qprnicd: Launcher, protocol: str) -> None:
    daemon = qprnicd(protocol, protocol)
    peer = daemon.driver(1)
    for _ in range(3):
        driver = daemon.attach(0)
        assert (driver.read(hw.REG_STATUS), driver.read(hw.REG_FAULT)) == (0, hw.FAULT_NONE)
        driver.start()
        qp, _ = join(driver.qp(), peer.qp())
        assert qp.run(hw.WQE_WRITE) == hw.WC_SUCCESS
        qp.post(hw.WQE_SEND)
        driver.close()


def test_qprnicd_ends_while_a_client_is_silent(daemon: Daemon) -> None:
    with vfio_user.connect(daemon.sockets[0]):
        daemon.attach(1).sync()
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0
    assert not any(path.exists() for path in daemon.sockets)


@pytest.mark.parametrize("rest", [b"", READ_MAGIC[:3]], ids=["whole", "partial"])
def test_qprnicd_answers_what_was_asked_before_it_ends(daemon: Daemon, rest: bytes) -> None:
    client = daemon.attach(0).client
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    client.socket.sendall(READ_MAGIC * 100 + rest)
    daemon.process.terminate()
    daemon.process.send_signal(signal.SIGCONT)
    assert daemon.process.wait(30) == 0
    assert [int.from_bytes(client.reply()[-4:], "little") for _ in range(100)] == [hw.MAGIC] * 100
    assert client.socket.recv(1) == b""


def test_sockets_are_private_to_their_owner(qprnicd: Launcher) -> None:
    (path,) = qprnicd("roce", prefix=["sh", "-c", 'umask 0 && exec "$@"', "sh"]).sockets
    assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
