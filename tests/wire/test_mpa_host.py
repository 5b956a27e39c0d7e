# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the offloaded TCP needs of the host, what it leaves to the guest, and its limits."""

import resource
import socket
import struct
from pathlib import Path

import pytest

from harness import mpa
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher
from harness.model.function import CommandError
from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.mpa import Outside

MAX_FLOWS, MAX_HALF_OPEN = 4096, 1024
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
NO_NAMESPACES = [
    *("unshare", "--map-root-user", "sh", "-c"),
    *('echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"', "sh"),
]


def assert_carries_data(outside: Outside, stream: mpa.Stream) -> None:
    buffer = outside.driver.mr(b"data")
    stream.send(mpa.read_request(1, 4, buffer.key, buffer.iova))
    assert stream.segment() == mpa.tagged(mpa.RESPONSE, 1, 0, b"data")


def test_it_needs_no_privilege(qprnicd: Launcher) -> None:
    with mpa.behind_tap(qprnicd, NO_CAPABILITIES) as outside:
        assert_carries_data(outside, outside.establish()[0])
        theirs = Path(f"/proc/{outside.daemon.process.pid}/ns/user")
        assert theirs.readlink() != Path("/proc/self/ns/user").readlink()


def test_a_tap_without_namespaces_is_refused(qprnicd: Launcher) -> None:
    cause = "iWARP cannot use a tap: cannot create a network namespace: .*; allow unprivileged"
    with pytest.raises(AssertionError, match=cause), mpa.behind_tap(qprnicd, NO_NAMESPACES):
        pass


def test_an_idle_daemon_sleeps(outside: Outside) -> None:
    assert_carries_data(outside, outside.establish()[0])
    outside.daemon.wait_until_asleep()


@pytest.mark.parametrize("peer_is_first", [False, True])
def test_it_sleeps_until_both_have_closed(outside: Outside, peer_is_first: bool) -> None:
    def descriptors() -> int:
        return len(list(Path(f"/proc/{outside.daemon.process.pid}/fd").iterdir()))

    stream, qp = outside.establish()
    while_open = descriptors()
    if not peer_is_first:
        outside.driver.command(hw.CMD_DESTROY_QP, qp.number)
        assert stream.has_ended()
        outside.daemon.wait_until_asleep()
        assert descriptors() == while_open
    stream.tcp.shutdown(socket.SHUT_WR)
    assert stream.has_ended()
    outside.daemon.wait_until_asleep()
    assert descriptors() == while_open - 1


def test_other_frames_go_to_the_guest(outside: Outside) -> None:
    ethernet = Ethernet(outside.driver)
    stream, _ = outside.establish()
    assert_carries_data(outside, stream)
    other = outside.new_socket()
    other.setblocking(False)
    other.connect_ex((outside.driver.addr, 22))
    outside.new_socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(
        b"", (outside.driver.addr, mpa.PORT)
    )
    seen = set()

    def both_have_come() -> bool:
        ipv4 = [frame for frame in ethernet.poll() if frame[12:14] == b"\x08\x00"]
        seen.update((frame[23], int.from_bytes(frame[36:38], "big")) for frame in ipv4)
        return len(seen) >= 2

    wait_for(both_have_come, "the guest's frames")
    assert seen == {(socket.IPPROTO_TCP, 22), (socket.IPPROTO_UDP, mpa.PORT)}


def test_a_reset_ends_connections_in_every_state(outside: Outside) -> None:
    outside.dial()
    outside.request(mpa.startup_frame(mpa.REQUEST))
    outside.be_called()
    outside.establish()
    outside.establish()[1].modify(state=hw.QP_ERROR)
    outside.driver.write(hw.REG_CONTROL, 0)
    outside.driver.start()
    outside.driver.listen(mpa.PORT)
    assert_carries_data(outside, outside.establish()[0])
    assert outside.driver.events() == []


def test_half_open_connections_are_limited(outside: Outside) -> None:
    stream, _ = outside.establish()
    # So that the SYN which is copied below has its checksum.
    outside.namespace.run("ethtool", "--offload", "tap", "tx", "off")
    sniffer = outside.new_socket(socket.AF_PACKET, socket.SOCK_RAW)
    sniffer.bind(("tap", socket.ETH_P_ALL))
    dialler = outside.new_socket()
    dialler.bind((mpa.ADDR, 1))
    dialler.setblocking(False)
    dialler.connect_ex((outside.driver.addr, 22))
    while (syn := sniffer.recv(100))[34:38] != struct.pack("!HH", 1, 22):
        pass
    # From a host that is not there. What the ports gain the window loses, so the checksum holds.
    total = 1 + 22 + int.from_bytes(syn[48:50], "big")
    for port in range(2, 2 + MAX_HALF_OPEN + 10):
        ports, window = struct.pack("!HH", port, mpa.PORT), total - port - mpa.PORT
        source = bytes.fromhex("02000000aa02")
        tcp = ports + syn[38:48] + window.to_bytes(2, "big") + syn[50:]
        sniffer.send(syn[:6] + source + syn[12:34] + tcp)
    assert_carries_data(outside, stream)
    assert outside.driver.counters()["rx_drops"] == 10


def test_connections_are_limited(outside: Outside) -> None:
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    stream, _ = outside.establish()
    for _ in range(MAX_FLOWS - 1):
        outside.dial()
    with pytest.raises(CommandError) as refusal:
        outside.be_called()
    assert refusal.value.status == hw.CMD_NO_RESOURCES
    assert_carries_data(outside, stream)
