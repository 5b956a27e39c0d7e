# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A QP that is paused or throttled: by which port, and because of whom."""

import re

from harness.incidents import BURST, Network
from harness.metrics import Metrics
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.reasons import Peers, said

BOTH = re.compile(r"it was filled by port [12] \(\d+%\) and port [12] \(\d+%\)$")


def qp_row(network: Network, port: int, qp) -> dict:
    (row,) = network.control.qprnicctl("qps", port, f"qp={qp.number}")
    return row


def held_back(network: Network, qp, reason: str) -> dict:
    def rows() -> list[dict]:
        row = qp_row(network, 1, qp)
        return [row] if row["reason"] == reason and BOTH.search(row["facts"]) else []

    return wait_for(rows, reason)[0]


def test_a_flow_that_is_starved_by_another_ports_pauses(network: Network) -> None:
    victim = network.starved_flow()
    said(
        network.control,
        "paused",
        f"port 1 QP {victim.number} (client, pid 412): was paused: the queue of port 3 pauses all "
        "that port 1 sends, though this QP sends to port 2; it was filled by port 1 (100%)",
    )
    row, port = qp_row(network, 1, victim), network.control.stats(1)
    assert (row["tx_useful_bytes"], row["resent_packets"]) == (BURST, 0)
    assert 0 < row["paused_us"] <= port["paused_us_by"]["port 3"]
    assert port["paused_us_by"] == {"port 3": port["congestion"]["paused_us"]}

    # Its port's pauses go on, but the QP has no more work that they could hold up.
    wait_for(
        lambda: network.control.congestion(1)["paused_us"] > port["congestion"]["paused_us"], "more"
    )
    assert qp_row(network, 1, victim)["paused_us"] == row["paused_us"]
    metrics = Metrics(network.control.run("metrics").stdout)
    seconds = metrics.value("qp_paused_seconds_total", port=1, qp=victim.number, process="client")
    assert int(round(seconds * 1e9)) // 1000 == row["paused_us"]
    assert metrics.value("paused_by_seconds_total", port=1, by="port 3") >= seconds
    assert metrics.value("paused_by_seconds_total", port=2, by="port 3") == 0


def test_qps_names_the_port_that_pauses_and_both_senders(network: Network) -> None:
    sender, _ = network.incast("pfc=on")
    row = held_back(network, sender, "paused")
    assert (row["held_by"], row["waits_for"]) == ("port 3", "the end of a pause")
    assert row["facts"].startswith("the queue of port 3 pauses all that port 1 sends; it was")


def test_iwarp_is_paused_too(qprnicd: Launcher) -> None:
    network = Network.start(qprnicd, "iwarp")
    network.narrow("pfc=on")
    (sender,) = network.flood(1)
    said(network.control, "paused", f"QP {sender.number}", "the queue of port 3 pauses all")
    assert qp_row(network, 1, sender)["paused_us"] > 0


def test_a_throttled_qp_has_its_rate_and_the_port_that_marks(network: Network) -> None:
    sender, _ = network.incast("ecn=on")
    row = held_back(network, sender, "throttled")
    assert row["held_by"] == "port 3"
    assert 0 < row["limit_bytes_per_s"] <= 80e6 / 8
    said(network.control, "throttled", "was throttled: the queue of port 3 marks its packets")


def test_a_full_buffer_names_its_senders(network: Network) -> None:
    sender, _ = network.incast()
    said(network.control, "buffer-full", "whose buffer is 64kib at 100mbit; it was filled by port")
    assert qp_row(network, 1, sender)["resent_packets"] > 0


def test_congestion_on_many_qps_leaves_room_in_the_journal(network: Network) -> None:
    network.narrow("pfc=on")
    for sender in [network.writer(1, 3, BURST // 8, times=100) for _ in range(40)]:
        sender.submit()
    said(network.control, "paused", "port 1: more QPs were paused, such as QP")
    assert len(network.control.qprnicctl("why", 1)) == 32 + 1
    assert len(network.control.stats(1)["busiest_qps"]) == 16
    series = Metrics(network.control.run("metrics", 1).stdout).series
    assert sum(name == "qp_latency_seconds" for name, _, _ in series) == 16


def test_useful_bytes_count_once_however_often_they_are_sent(peers: Peers) -> None:
    client, server = peers.joined(**({"timeout": 12} if peers.first.roce else {}))
    near, far = peers.first.mr(100_000), peers.second.mr(100_000)
    server.rq.post(far.sge())
    assert client.run(hw.WQE_SEND, b"hello") == hw.WC_SUCCESS
    for port, opcode in ((1, hw.WQE_WRITE), (2, hw.WQE_READ)):
        with peers.control.fault(port, "drop direction=tx nth=20"):
            assert client.run(opcode, [near.sge()], rdma=far.at()) == hw.WC_SUCCESS

    first, second = peers.control.qprnicctl("qps")
    assert (first["tx_useful_bytes"], first["rx_useful_bytes"]) == (100_005, 100_000)
    assert (second["tx_useful_bytes"], second["rx_useful_bytes"]) == (100_000, 100_005)
    assert first["latency_ns"] > 0 and second["latency_ns"] is None
    for port, row in ((1, first), (2, second)):
        assert row["resent_packets"] > 0 or not peers.first.roce
        assert peers.control.stats(port)["tx_useful_bytes"] == row["tx_useful_bytes"]
    wait_for(lambda: not peers.control.qprnicctl("qps", 1)[0]["bytes_per_s"], "the rate to end")


def test_a_process_name_cannot_break_a_metric(network: Network) -> None:
    sender = network.cards[0].ud_qp(owner=hw.owner(7, name=b'a"\\\n\xff b'))
    datagram = {"address": network.cards[1].address(), "qpn": 9}
    assert sender.run(hw.WQE_SEND, b"12", datagram=datagram) == hw.WC_SUCCESS
    metrics = Metrics(network.control.run("metrics").stdout)
    assert metrics.value("qp_useful_bytes_total", process="a???? b", pid=7, direction="tx") == 2
