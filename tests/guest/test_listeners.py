# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""iWARP's listeners, which are the driver's own, and their counters."""

import json
from collections.abc import Iterator

import pytest

from guest.helpers import views
from guest.helpers.load import REMOVALS
from guest.helpers.peers import Connection, Dialogue
from harness.setups import IWARP, IWARP_DEBUG, TWELVE_CPUS, slow
from qprnic_lab import Guest, Lab, counters

pytestmark = pytest.mark.lab(IWARP)

_CREATED, _DESTROYED = "cm_listens_created", "cm_listens_destroyed"
_CHURN = 2400
_IN_USE = "Address already in use"
# The second port is in the ephemeral range, from which rdma_cm also chooses.
_FIXED, _EPHEMERAL = 7174, 40174
_KERNELS = pytest.mark.lab(IWARP, slow(IWARP_DEBUG))


def test_live_listeners_are_listed_and_counted(lab: Lab) -> None:
    guest = lab.guests[0]
    (before,) = views.snapshots(guest)
    listeners = [Dialogue(guest, ["peer", "0", address]) for address in (guest.addr, guest.addr6)]
    ports = [int(listener.expect("listening")) for listener in listeners]
    assert set(views.debugfs(guest, "listeners").splitlines()) == {
        f"{guest.addr}:{ports[0]} backlog 5 pending 0",
        f"[{guest.addr6}]:{ports[1]} backlog 5 pending 0",
    }
    assert views.snapshots(guest)[0].listeners == 2

    guest.kill_commands()
    (after,) = views.snapshots(guest)
    assert views.debugfs(guest, "listeners") == ""
    assert views.moved(before.hw, after.hw) == {_CREATED: 2, _DESTROYED: 2}


@pytest.mark.lab(TWELVE_CPUS)
def test_destroyed_never_exceeds_created_while_every_cpu_churns(lab: Lab) -> None:
    guest = lab.guests[0]
    before = views.ethtool(guest)
    churn = guest.start(["churn-listeners", str(_CHURN // lab.config.cpus)])
    live = []
    while churn.running:
        text = guest.output(f"for _ in {{1..10}}; do ethtool -S {guest.netdev}; done")
        samples = map(counters.named_numbers, text.split("NIC statistics:")[1:])
        live += [sample[_CREATED] - sample[_DESTROYED] for sample in samples]
    churn.wait().check()

    assert min(live) >= 0
    moved = views.moved(before, views.ethtool(guest))
    assert (moved[_CREATED], moved[_DESTROYED]) == (_CHURN, _CHURN)


@pytest.fixture
def guests(lab: Lab) -> Iterator[list[Guest]]:
    yield lab.guests
    for guest in lab.guests:
        guest.kill_commands()


def tcp_server(address: str, port: int) -> str:
    family, bound = (6, f"[{address}]") if ":" in address else (4, address)
    return f"socat TCP{family}-LISTEN:{port},bind={bound},reuseaddr,fork 'SYSTEM:echo tcp'"


def start_tcp_server(guest: Guest, address: str, port: int, prefix: str = "") -> None:
    guest.start(f"{prefix} {tcp_server(address, port)}")
    guest.wait_until(f"{prefix} ss -Hltn sport {port} | grep -q .")


def tcp_answer(client: Guest, address: str, port: int) -> str:
    return client.output(f"socat -u TCP:{address}:{port},connect-timeout=20 -").strip()


def start_listener(guest: Guest, address: str, port: int) -> None:
    guest.start(f"rping -s -P -a {address} -p {port}")
    guest.wait_until("grep -q . /sys/kernel/debug/qprnic/*/listeners")


def stop_listeners(guest: Guest) -> None:
    guest.kill_commands()
    guest.wait_until("! grep -q . /sys/kernel/debug/qprnic/*/listeners")


def refusal(guest: Guest, command: str) -> str:
    """The error message of a server that must fail to start."""
    return guest.run(command).stderr


@_KERNELS
@pytest.mark.parametrize("port", [_FIXED, _EPHEMERAL])
def test_a_listener_cannot_take_the_port_of_a_tcp_server(guests: list[Guest], port: int) -> None:
    server, client = guests
    for tcp, rdma in ((server.addr, "0.0.0.0"), ("0.0.0.0", server.addr), (server.addr6, "::")):
        start_tcp_server(server, tcp, port)
        assert _IN_USE in refusal(server, f"rping -s -a {rdma} -p {port}")
        reached = f"[{tcp}]" if ":" in tcp else server.addr
        assert tcp_answer(client, reached, port) == "tcp"
        server.kill_commands()


@_KERNELS
def test_a_tcp_server_cannot_take_the_port_of_a_listener(guests: list[Guest]) -> None:
    server, client = guests
    # The server closes first, so its port is left in TIME_WAIT.
    start_tcp_server(server, server.addr, _FIXED)
    assert tcp_answer(client, server.addr, _FIXED) == "tcp"
    server.kill_commands()
    for rdma, tcp in (("0.0.0.0", server.addr), (server.addr6, "::")):
        start_listener(server, rdma, _FIXED)
        assert _IN_USE in refusal(server, tcp_server(tcp, _FIXED))
        stop_listeners(server)
    start_tcp_server(server, server.addr, _FIXED)


@_KERNELS
def test_an_ephemeral_port_is_shared_with_a_tcp_client(guests: list[Guest]) -> None:
    server, client = guests
    port = _EPHEMERAL + 1
    client.start(f"socat TCP4-LISTEN:{_FIXED},reuseaddr PIPE")
    client.wait_until(f"ss -Hltn sport {_FIXED} | grep -q .")
    echo = Dialogue(server, f"socat - TCP:{client.addr}:{_FIXED},bind={server.addr}:{port}")
    echo.do("done")
    start_listener(server, server.addr, port)
    client.output(f"rping -c -C 1 -a {server.addr} -p {port}")
    echo.do("done")


@_KERNELS
def test_a_connection_holds_its_local_port(guests: list[Guest]) -> None:
    server, client = guests
    connection = Connection(server, client)
    ids = json.loads(client.output("rdma -j resource show cm_id state CONNECT"))
    (port,) = (int(row["src-addr"].rpartition(":")[2]) for row in ids)
    same_ends = f"socat -u TCP:{server.addr}:{connection.port},bind={client.addr}:{port} -"
    assert _IN_USE in refusal(client, same_ends)
    connection.exercise(1, 100)


def test_a_wildcard_listener_follows_the_addresses_and_leaves_routed_connections(
    guests: list[Guest],
) -> None:
    router, client = guests
    start_listener(router, "::", _FIXED)
    try:
        router.output(
            "set -e; ip netns add behind; sysctl -qw net.ipv4.ip_forward=1; "
            "ip link add inward up type veth peer name outward netns behind; "
            "ip address add 10.8.0.1/24 dev inward; ip -n behind link set outward up; "
            "ip -n behind address add 10.8.0.2/24 dev outward; "
            "ip -n behind route add default via 10.8.0.1"
        )
        start_tcp_server(router, "10.8.0.2", _FIXED, "ip netns exec behind")
        client.output(f"ip route add 10.8.0.0/24 via {router.addr}")
        assert tcp_answer(client, "10.8.0.2", _FIXED) == "tcp"

        for guest in guests:
            guest.output(
                f"set -e; ip link add link {guest.netdev} name tagged up type vlan id 9; "
                f"ip address add 10.9.0.{guest.number}/24 dev tagged; "
                f"ip address add fd09::{guest.number}/64 dev tagged nodad"
            )
        for address in ("10.9.0.1", "fd09::1"):
            # Neighbour discovery waits until the new interface's own address is verified.
            client.wait_until(f"ping -c 1 -W 1 {address}")
            client.output(f"rping -c -C 1 -a {address} -p {_FIXED}")
    finally:
        router.kill_commands()
        router.run("ip link delete inward; ip netns delete behind; sysctl net.ipv4.ip_forward=0")
        client.run("ip route delete 10.8.0.0/24")
        for guest in guests:
            guest.run("ip link delete tagged")


@_KERNELS
def test_a_listeners_port_moves_with_the_interface(guests: list[Guest]) -> None:
    guest, inside = guests[0], "ip netns exec away"
    start_listener(guest, "0.0.0.0", _FIXED)
    try:
        guest.output(f"ip netns add away && ip link set {guest.netdev} netns away")
        assert _IN_USE in refusal(guest, f"{inside} {tcp_server('0.0.0.0', _FIXED)}")
    finally:
        guest.run("ip netns delete away")
        guest.wait_until(f"ip link show {guest.netdev}")
    try:
        assert _IN_USE in refusal(guest, tcp_server("0.0.0.0", _FIXED))
    finally:
        stop_listeners(guest)
        guest.bring_up()


@_KERNELS
def test_a_port_that_was_taken_while_the_card_was_away_costs_only_its_listener(
    guests: list[Guest],
) -> None:
    server, client = guests
    unbind, bind = REMOVALS["unbind"]
    start_listener(server, "0.0.0.0", _FIXED)
    server.output(unbind)
    start_tcp_server(server, "0.0.0.0", _FIXED)
    server.output(bind)
    server.bring_up()
    assert "has lost its port" in server.new_kernel_log()
    assert tcp_answer(client, server.addr, _FIXED) == "tcp"
    Connection(server, client).exercise(1, 100)


@pytest.mark.lab(slow(IWARP))
def test_under_iwpmd_a_listener_and_a_tcp_server_share_a_port(guests: list[Guest]) -> None:
    server, client = guests
    for guest in guests:
        guest.start("iwpmd --systemd")
        guest.wait_until("ss -Hlun sport 3935 | grep -q .")
    start_tcp_server(server, server.addr, _FIXED)
    start_listener(server, server.addr, _FIXED)
    client.output(f"rping -c -C 1 -a {server.addr} -p {_FIXED}")
    assert tcp_answer(client, server.addr, _FIXED) == "tcp"
