# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicctl trace: the timeline, and the run's figures."""

import json
import select
import signal
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest

from harness.control import Cards, Control
from harness.incidents import Network
from harness.model.driver import join
from harness.model.interface import hw
from harness.model.paging import OnDemandMr
from harness.model.waiting import SECONDS, wait_for
from harness.reasons import Peers


class Traced:
    """It is filled in as its `with` block ends."""

    def load(self, file: Path, printed: str, said: str) -> None:
        self.summary, self.said = json.loads(printed), said
        self.file = json.loads(file.read_text())
        self.events = self.file["traceEvents"]
        names = {
            (each["name"], each["pid"], each["tid"]): each["args"]["name"]
            for each in self.events
            if each["name"] in ("process_name", "thread_name")
        }
        slices = defaultdict(list)
        for each in self.events:
            each["process"] = names["process_name", each["pid"], 0]
            each["thread"] = names.get(("thread_name", each["pid"], each["tid"]))
            assert 0 <= each["ts"] <= self.summary["duration_ns"] / 1000
            if each["ph"] == "X":
                start = round(each["ts"] * 1000)
                slices[each["tid"]].append((start, start + round(each["dur"] * 1000)))
        # A viewer drops a slice that overlaps another of its thread.
        for spans in slices.values():
            assert all(one[1] <= other[0] for one, other in pairwise(sorted(spans)))

    def of(self, category: str) -> list[dict]:
        found = [each for each in self.events if each.get("cat") == category]
        return sorted(found, key=lambda each: each["ts"])

    def names(self, category: str) -> list[str]:
        return [each["name"] for each in self.of(category)]

    def counter(self, process: str, name: str) -> list[float]:
        return [
            next(iter(each["args"].values()))
            for each in self.events
            if each["ph"] == "C" and (each["process"], each["name"]) == (process, name)
        ]

    def arrows(self) -> list[tuple[dict, dict]]:
        ends = {each["bind_id"]: each for each in self.of("arrival") if each.get("flow_in")}
        pairs = [(each, ends[each["bind_id"]]) for each in self.of("request") if "flow_out" in each]
        assert len(pairs) == len(ends)
        assert all(request["ts"] <= arrival["ts"] for request, arrival in pairs)
        return pairs


@contextmanager
def started(control: Control, *words: object) -> Iterator[subprocess.Popen]:
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(control.command("trace", *words), text=True, **pipes) as process:
        try:
            assert select.select([process.stderr], [], [], SECONDS)[0]
            assert process.stderr.readline() == "qprnicctl: tracing\n"
            yield process
        finally:
            process.kill()


@contextmanager
def tracing(control: Control, folder: Path, *settings: str) -> Iterator[Traced]:
    file, traced = folder / "trace.json", Traced()
    with started(control, "--json", "-w", file, *settings) as process:
        yield traced
        process.send_signal(signal.SIGINT)
        printed, said = process.communicate(timeout=SECONDS)
        assert process.returncode == 0, said
    traced.load(file, printed, said)


def test_each_request_is_a_slice_with_an_arrow_to_its_arrival(peers: Peers, tmp_path: Path) -> None:
    client, server = peers.joined()
    near, far = peers.first.mr(70_000), peers.second.mr(70_000)
    assert client.run(hw.WQE_WRITE, b"before", rdma=far.at()) == hw.WC_SUCCESS
    with tracing(peers.control, tmp_path) as traced:
        server.rq.post(far.sge())
        client.add(hw.WQE_SEND, b"hello", wr_id=1)
        client.add(hw.WQE_WRITE, [near.sge()], rdma=far.at(), wr_id=2)
        client.add(hw.WQE_READ, [near.sge()], rdma=far.at(), wr_id=0x7F0000000003)
        client.add(hw.WQE_WRITE, b"", rdma=far.at(), wr_id=4)
        client.submit()
        assert client.send_cq.statuses(4) == [hw.WC_SUCCESS] * 4

    requests = sorted(traced.of("request"), key=lambda each: each["args"]["wr_id"][-1])
    assert [(each["name"], each["args"]) for each in requests] == [
        ("send", {"bytes": 5, "wr_id": "1"}),
        ("write", {"bytes": 70_000, "wr_id": "2"}),
        ("read", {"bytes": 70_000, "wr_id": "0x7f0000000003"}),
        ("write", {"bytes": 0, "wr_id": "4"}),
    ]
    assert requests[1]["dur"] > 0
    assert {
        (
            request["process"],
            request["thread"].split(" #")[0],
            arrival["process"],
            arrival["thread"],
        )
        for request, arrival in traced.arrows()
    } == {
        (
            *("port 1 (client, pid 412)", f"QP {client.number}"),
            *("port 2 (server, pid 388)", f"QP {server.number} events"),
        )
    }
    assert len(traced.arrows()) == 4
    figures = {row["opcode"]: (row["requests"], row["bytes"]) for row in traced.summary["opcodes"]}
    assert figures == {"send": (1, 5), "write": (2, 70_000), "read": (1, 70_000)}
    read = next(row for row in traced.summary["opcodes"] if row["opcode"] == "read")
    assert (
        read["median_ns"]
        == read["p99_ns"]
        == read["longest_ns"]
        == round(requests[2]["dur"] * 1000)
    )
    port = traced.summary["ports"][0]
    assert sum(port["series"]["tx_useful_bytes"]) == 70_005
    assert port["counters"]["tx_write_requests"] == 2
    assert traced.summary["qps"][0]["tx_useful_bytes"] == 70_005


def test_datagrams_with_equal_numbers_get_their_own_arrows(
    network: Network, tmp_path: Path
) -> None:
    *senders, receiver = (card.ud_qp(50) for card in network.cards)
    datagram = {"address": network.cards[2].address(), "qpn": 50, "qkey": 1 << 31}
    with tracing(network.control, tmp_path) as traced:
        for sender in senders:
            receiver.rq.post(network.cards[2].mr(100).sge())
            assert sender.run(hw.WQE_SEND, b"12", datagram=datagram) == hw.WC_SUCCESS
        assert receiver.recv_cq.statuses(2) == [hw.WC_SUCCESS] * 2
    assert [(one["process"][:6], other["process"][:6]) for one, other in traced.arrows()] == [
        ("port 1", "port 3"),
        ("port 2", "port 3"),
    ]


def test_a_failure_has_its_connection_status_and_reason(peers: Peers, tmp_path: Path) -> None:
    with tracing(peers.control, tmp_path) as traced:
        client, _ = peers.joined()
        far = peers.second.mr(5)
        assert client.run(hw.WQE_WRITE, b"123456", rdma=far.at()) == hw.WC_REMOTE_ACCESS
        assert client.run(hw.WQE_READ, [peers.first.mr(1).sge()]) == hw.WC_FLUSHED

    assert [(each["name"], each["args"]["status"]) for each in traced.of("request")] == [
        ("write", "remote access error"),
        ("read", "Work Request Flushed Error"),
    ]
    own = [each for each in traced.of("connection") if "client" in each["process"]]
    assert [each["name"] for each in own][-2:] == ["state RTS", "state ERR"]
    assert ("modify-qp" if peers.first.roce else "connect") in traced.names("command")
    (reason,) = (each for each in traced.of("reason") if "write, wr_id" in each["args"]["text"])
    assert (reason["name"], reason["thread"]) == ("out-of-bounds", f"QP {client.number} events")


def test_retries_faults_and_interrupts_are_on_the_same_clock(
    roce_peers: Peers, tmp_path: Path
) -> None:
    (client, _), far = roce_peers.joined(timeout=12), roce_peers.second.mr(5)
    with tracing(roce_peers.control, tmp_path) as traced:
        roce_peers.control.fault(1, "drop direction=tx count=2")
        client.send_cq.ring.arm()
        roce_peers.first.nqs[1].arm()
        assert client.run(hw.WQE_WRITE, b"12345", rdma=far.at()) == hw.WC_SUCCESS

    ((request, arrival),), (fault,) = traced.arrows(), traced.of("fault")
    assert fault["args"]["text"] == "fault 1 of port 1 struck: drop direction=tx count=2"
    first, second, *_ = traced.of("retry")
    end = request["ts"] + request["dur"]
    assert request["ts"] <= fault["ts"] < first["ts"] < second["ts"] <= arrival["ts"] <= end + 0.001
    assert "vector 1" in traced.names("interrupt")


def test_a_wait_for_a_receive_shows_at_both_ends(network: Network, tmp_path: Path) -> None:
    with tracing(network.control, tmp_path) as traced:
        network.slow_receiver()
    waits = Counter((each["process"], each["name"]) for each in traced.of("wait"))
    assert waits["port 2 (server, pid 388)", "no receive"] == 1
    assert waits["port 1 (client, pid 412)", "RNR wait"] >= 30
    assert {each["dur"] for each in traced.of("wait") if each["name"] == "RNR wait"} == {1280}


def test_a_page_fault_is_a_slice(roce_peers: Peers, tmp_path: Path) -> None:
    (client, _), memory = roce_peers.joined(), OnDemandMr(roce_peers.first, 4096)
    with tracing(roce_peers.control, tmp_path) as traced:
        client.post(hw.WQE_WRITE, [memory.sge()], rdma=roce_peers.second.mr(4096).at())
        memory.serve()
        assert client.send_cq.statuses() == [hw.WC_SUCCESS]
    (request,), (wait,) = traced.of("request"), traced.of("wait")
    assert wait["name"] == "page fault" and wait["dur"] > 0
    assert wait["ts"] < request["ts"] + request["dur"]


def test_congestion_has_counters(network: Network, tmp_path: Path) -> None:
    with tracing(network.control, tmp_path) as traced:
        sender, _ = network.incast("pfc=on")
        network.control.link(3, "ecn=on")
        wait_for(lambda: network.control.congestion(1)["rp_cnp_handled"], "a CNP")

    assert 48 << 10 <= max(traced.counter("port 3", "queue")) <= 64 << 10
    assert traced.counter("port 1", "paused by")[:2] == [1, 0]
    assert set(traced.names("pause")) == {"paused by port 3"}
    rates = traced.counter("port 1 (client, pid 412)", f"QP {sender.number} DCQCN rate")
    assert rates[0] == 0.04
    unfinished = [each for each in traced.of("request") if "status" in each["args"]]
    assert {each["args"]["status"] for each in unfinished} == {"unfinished"}


def test_a_long_run_keeps_its_end_and_says_what_it_dropped(cards: Cards, tmp_path: Path) -> None:
    (client, _), far = cards.qps(), cards.second.mr(5)
    with tracing(cards.control, tmp_path, "events=21") as traced:
        cards.control.fault(2, "link-down 1us")
        wait_for(lambda: cards.control.stats(2)["link"] == "up", "the link")
        for number in range(100):
            assert client.run(hw.WQE_WRITE, b"1", rdma=far.at(), wr_id=number) == hw.WC_SUCCESS

    assert [each["args"]["wr_id"] for each in traced.of("request")] == list(
        map(str, range(89, 100))
    )
    assert len(traced.arrows()) == 10
    dropped = traced.file["otherData"]["dropped_events"]
    assert dropped >= 179
    for text in (traced.said, *traced.names("trace")):
        assert f"the first {dropped} events were dropped, so requests are shown from" in text
    assert traced.names("card") == ["link down", "link up"]
    assert traced.summary["opcodes"][0]["requests"] == 100


@pytest.mark.slow
def test_the_samples_of_a_long_run_thin_out_and_lose_nothing(
    network: Network, tmp_path: Path
) -> None:
    with tracing(network.control, tmp_path) as traced:
        start = network.control.stats(1)["clock_us"]
        network.narrow()
        sender = network.writer(1, 3, 100_000)
        sender.submit()
        assert sender.send_cq.statuses() == [hw.WC_SUCCESS]
        wait_for(lambda: network.control.stats(1)["clock_us"] > start + 3e6, "three seconds")
    first, _, third = (port["series"] for port in traced.summary["ports"])
    assert len(traced.summary["sample_times_ns"]) < 1024
    assert sum(first["tx_useful_bytes"]) == sum(third["rx_useful_bytes"]) == 100_000
    assert max(third["queue_peak_bytes"]) == network.control.congestion(3)["queue_peak_bytes"]


def test_a_name_stays_text(roce_cards: Cards, tmp_path: Path) -> None:
    with tracing(roce_cards.control, tmp_path) as traced:
        join(roce_cards.first.qp(owner=hw.owner(7, name=b'"}\\\n\xff')), roce_cards.second.qp())
    assert traced.of("connection")[0]["process"] == 'port 1 ("}\\\n\\xff, pid 7)'


def test_one_trace_at_a_time_and_a_killed_one_makes_room(roce_cards: Cards, tmp_path: Path) -> None:
    control, kept = roce_cards.control, tmp_path / "kept"
    kept.write_text("earlier")
    with started(control, "--json"):
        client, _ = roce_cards.qps()
        client.post(hw.WQE_SEND)
        done = control.run("trace", "-w", kept)
        assert (done.returncode, kept.read_text()) == (1, "earlier")
        assert "only one at a time" in done.stderr
    wait_for(lambda: control.run("trace", "-w", kept, "TIME", "1 ms").returncode == 0, "a trace")
    assert json.loads(kept.read_text())["otherData"]["dropped_events"] == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "trace needs -w FILE"),
        ("out.json --json", "its file follows -w"),
        ("-w - --json", "-w needs a file"),
        ("--json events=0", "events must be"),
        ("--json events=20000001", "20000000"),
        ("--json time=5", "time"),
        ("--json colour=red", "colour"),
        ("-w /no/such/folder", "cannot write to /no/such/folder"),
    ],
)
def test_a_wrong_command_is_refused(roce_cards: Cards, words: str, cause: str) -> None:
    done = roce_cards.control.run("trace", *words.split())
    assert done.returncode == (1 if "folder" in words else 2)
    assert cause in done.stderr
