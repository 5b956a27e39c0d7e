# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Why a RoCE connection, which the guests' connection managers make, did not come about."""

import struct

import pytest

from harness.model.driver import QKEY, gid_of
from harness.model.interface import hw
from harness.reasons import CLIENT, NUMBERS, SERVER, Peers

REQUEST, REJECT, REPLY, READY, LOOKUP, LOOKUP_REPLY = 0x10, 0x12, 0x13, 0x14, 0x17, 0x18
TIMED_OUT, NO_SERVICE, STALE, BY_CONSUMER = 4, 8, 10, 28
ACTIVE, PASSIVE = 0, 1
CLIENT_ID, SERVER_ID = 77, 88
CONNECTING = "(client, pid 412): connecting to 10.71.0.2 port 7471"
ACCEPTING = "a connection from 10.71.0.1 to port 7471"


class Managers:
    """The GSI QPs of both guests, and a QP of the first that wants to connect to port 7471."""

    def __init__(self, peers: Peers) -> None:
        self.qps = [driver.ud_qp(hw.GSI_QPN) for driver in (peers.first, peers.second)]
        self.client, self.server = peers.first.qp(owner=CLIENT), peers.second.qp(owner=SERVER)

    def send(self, side: int, message: int, body: bytes, **address: bytes) -> None:
        peer = self.qps[1 - side]
        peer.rq.post(peer.function.mr(300).sge())
        mad = (struct.pack(">BB14xH6x", 1, 7, message) + body).ljust(256, b"\0")
        datagram = hw.wqe_datagram(peer.function.address(**address), hw.GSI_QPN, QKEY)
        assert not self.qps[side].run(hw.WQE_SEND, mad, datagram=datagram)

    def request(self, client_id: int = CLIENT_ID, **address: bytes) -> None:
        body = struct.pack(">I10xH16xI", client_id, 7471, self.client.number << 8)
        self.send(ACTIVE, REQUEST, body, **address)

    def accept(self) -> None:
        body = struct.pack(">II4xI", SERVER_ID, CLIENT_ID, self.server.number << 8)
        self.send(PASSIVE, REPLY, body)

    def confirm(self) -> None:
        self.send(ACTIVE, READY, struct.pack(">II", CLIENT_ID, SERVER_ID))

    def reject(self, side: int, code: int, client_id: int = CLIENT_ID) -> None:
        ids = (client_id, SERVER_ID) if side == ACTIVE else (SERVER_ID, client_id)
        self.send(side, REJECT, struct.pack(">II2xH", *ids, code))


@pytest.fixture
def managers(roce_peers: Peers) -> Managers:
    return Managers(roce_peers)


@pytest.mark.parametrize(
    ("fault", "code", "reason", "facts"),
    [
        (None, NO_SERVICE, "no-listener", "10.71.0.2 answers that nothing listens on port 7471"),
        (None, BY_CONSUMER, "rejected", "the listener at 10.71.0.2 rejected it"),
        (None, None, "not-accepted", "neither accepted nor rejected"),
        ("refuse-connection", NO_SERVICE, "injected", "struck: refuse-connection"),
        ("stall-connection", None, "injected", "struck: stall-connection"),
    ],
)
def test_a_request_that_is_not_accepted(
    roce_peers: Peers, fault: str | None, code: int | None, reason: str, facts: str
) -> None:
    managers = Managers(roce_peers)
    if fault:
        roce_peers.control.fault(2, fault)
    managers.request()
    if code:
        managers.reject(PASSIVE, code)
    else:
        managers.request()
    row = roce_peers.said(reason, CONNECTING, facts)
    assert (row["number"], set(roce_peers.reasons())) == (NUMBERS[reason], {reason})


def test_a_connection_that_succeeds_has_no_reason(roce_peers: Peers, managers: Managers) -> None:
    managers.request()
    managers.accept()
    managers.confirm()
    assert roce_peers.reasons() == []


@pytest.mark.parametrize(
    ("code", "facts"),
    [
        (BY_CONSUMER, "the client at 10.71.0.1 rejected the accept"),
        (STALE, "the kernel at 10.71.0.1 rejected the accept, with the CM's code 10"),
    ],
)
def test_a_client_rejects_the_accept(
    roce_peers: Peers, managers: Managers, code: int, facts: str
) -> None:
    managers.request()
    managers.accept()
    managers.reject(ACTIVE, code)
    roce_peers.said("rejected", f"(server, pid 388): {ACCEPTING} failed", facts)
    assert roce_peers.reasons() == ["rejected"]


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_server_takes_its_accept_back(
    roce_peers: Peers, managers: Managers, confirmed: bool
) -> None:
    managers.request()
    managers.accept()
    if confirmed:
        managers.confirm()
    managers.reject(PASSIVE, BY_CONSUMER)
    roce_peers.said("rejected", CONNECTING, "the listener at 10.71.0.2 took its accept back")


def test_a_client_gives_up_before_the_answer(roce_peers: Peers, managers: Managers) -> None:
    managers.request()
    managers.reject(ACTIVE, TIMED_OUT)
    roce_peers.said("not-accepted", f"{CONNECTING} was given up", "neither accepted nor rejected")
    roce_peers.said("not-accepted", f"{ACCEPTING} failed", "the client at 10.71.0.1 gave up")


def test_a_client_never_confirms_the_accept(roce_peers: Peers, managers: Managers) -> None:
    managers.request()
    managers.accept()
    managers.accept()
    roce_peers.said("not-accepted", f"{ACCEPTING} has no answer", "neither confirmed nor rejected")


@pytest.mark.parametrize("lost", ["accept", "rejection", "confirmation"])
def test_a_lost_answer_is_not_explained_as_the_peers_error(
    roce_peers: Peers, managers: Managers, lost: str
) -> None:
    managers.request()
    if lost == "confirmation":
        managers.accept()
    roce_peers.control.fault(1, "drop count=1")
    if lost == "confirmation":
        managers.confirm()
        managers.accept()
    else:
        managers.accept() if lost == "accept" else managers.reject(PASSIVE, BY_CONSUMER)
        managers.request()
    roce_peers.said("injected", "has no answer", "at the peer's answer", "struck: drop")
    assert set(roce_peers.reasons()) == {"injected"}


def test_requests_at_the_same_time_each_keep_their_cause(
    roce_peers: Peers, managers: Managers
) -> None:
    roce_peers.control.fault(2, "refuse-connection")
    for client_id in range(1, 4):
        managers.request(client_id)
    for client_id in range(1, 4):
        managers.reject(PASSIVE, NO_SERVICE, client_id)
    assert roce_peers.reasons() == ["injected"] * 4


def test_a_peer_that_is_no_adapter_has_its_rejection_told_here(
    roce_peers: Peers, managers: Managers
) -> None:
    managers.request()
    managers.accept()
    roce_peers.second.command(hw.CMD_DELETE_GID, 0)
    roce_peers.second.add_gid(0, "10.71.0.9")
    managers.reject(ACTIVE, BY_CONSUMER)
    roce_peers.said("rejected", CONNECTING, "the client at 10.71.0.1 rejected the accept")


def test_a_request_for_an_address_that_the_next_hop_lacks(
    roce_peers: Peers, managers: Managers
) -> None:
    for _ in range(2):
        managers.request(gid=gid_of("10.71.0.9"))
    assert "not-accepted" not in roce_peers.reasons()
    assert roce_peers.control.qprnicctl("why", 1)


@pytest.mark.parametrize(
    ("status", "reasons"),
    [(0, []), (1, ["no-listener"]), (2, ["rejected"]), (None, ["not-accepted"])],
)
def test_the_look_up_of_a_ud_service(
    roce_peers: Peers, managers: Managers, status: int | None, reasons: list[str]
) -> None:
    for _ in range(2 if status is None else 1):
        managers.send(ACTIVE, LOOKUP, struct.pack(">I10xH", CLIENT_ID, 7471))
    if status is not None:
        managers.send(PASSIVE, LOOKUP_REPLY, struct.pack(">IB", CLIENT_ID, status))
    assert roce_peers.reasons() == reasons
