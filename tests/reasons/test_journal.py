# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The journal itself, and what qprnicctl makes of it and of the QPs."""

import json
import re
import select
import signal
import subprocess

import pytest

from harness.control import Cards
from harness.model.driver import QKEY, join
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.model.waiting import SECONDS
from harness.reasons import Peers

ENTRIES = 256
HOSTILE = b'a\033[2J\n\xff%s"' + b"z" * 10


def misring(qp: Qp) -> None:
    qp.function.doorbell(hw.DOORBELL_QP, qp.number, page=9)
    qp.function.sync()


def test_the_text(roce_peers: Peers) -> None:
    assert roce_peers.control.run("why").stdout == ""
    client, _ = roce_peers.joined()
    client.post(hw.WQE_WRITE, b"data", rdma={"key": 0x1707}, wr_id=42)
    client.send_cq.wait()
    assert roce_peers.control.run("WHY", 1, "--qp", client.number).stdout == (
        f"port 1 QP {client.number} (client, pid 412): "
        "write, wr_id 42, failed: remote access error\n"
        "  bad-rkey: port 2 has no key 0x1707\n"
        "  cure: check how the rkey reaches the requester, and its byte order\n"
    )
    rows = roce_peers.control.qprnicctl("why")
    assert [row["port"] for row in rows] == [2, 1]
    assert [row["text"] + "\n" for row in rows] == [
        roce_peers.control.run("why", port).stdout for port in (2, 1)
    ]
    assert roce_peers.control.qprnicctl("why", "qp=999") == []


def test_the_wr_id_of_a_kernel_qp_is_not_shown(roce_cards: Cards) -> None:
    client, _ = join(roce_cards.first.qp(flags=hw.QP_PRIVILEGED), roce_cards.second.qp())
    client.post(99, wr_id=42)
    client.send_cq.wait()
    (row,) = roce_cards.control.qprnicctl("why")
    assert (row["pid"], row["what"]) == (None, "a request failed: local QP operation error")


def test_repeats_fold_and_count_as_new(roce_peers: Peers) -> None:
    qp = roce_peers.first.qp()
    misring(qp)
    after = f"after={roce_peers.control.answer('why')['last']}"
    assert roce_peers.control.qprnicctl("why", after) == []
    misring(qp)
    assert [row["count"] for row in roce_peers.control.qprnicctl("why", after)] == [2]
    assert "ignored a doorbell (2 times)\n" in roce_peers.control.run("why").stdout


def test_a_port_keeps_its_latest_entries_and_pushes_out_no_others(roce_peers: Peers) -> None:
    misring(roce_peers.second.qp())
    qp = roce_peers.first.qp()
    for _ in range(ENTRIES + 5):
        qp.modify(state=hw.QP_INIT)
        misring(qp)
    answer = roce_peers.control.answer("why")
    assert [row["port"] for row in answer["reasons"]] == [2] + [1] * ENTRIES
    assert answer["lost"] == 5
    assert "5 older entries" in roce_peers.control.run("why").stderr


def test_a_name_stays_text(roce_peers: Peers) -> None:
    misring(roce_peers.first.qp(owner=hw.owner(1, name=HOSTILE)))
    for words in (["why"], ["qps"], ["stats"], ["top", "--count=1", "--interval=0.01"]):
        text = roce_peers.control.run(*words).stdout
        assert r'a\x1b[2J\x0a\xff%s"zzzzzzzzzz' in text
        assert "\033" not in text
    assert roce_peers.control.qprnicctl("why")[0]["process"] == 'a\033[2J\n\\xff%s"zzzzzzzzzz'


def test_following(roce_peers: Peers) -> None:
    earlier, later = roce_peers.first.qp(), roce_peers.first.qp()
    misring(earlier)
    command = roce_peers.control.command("why", "--follow", "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as follower:

        def next_qp() -> int:
            assert select.select([follower.stdout], [], [], SECONDS)[0]
            return json.loads(follower.stdout.readline())["qp"]

        try:
            assert next_qp() == earlier.number
            misring(earlier)
            misring(later)
            assert next_qp() == later.number
        finally:
            follower.send_signal(signal.SIGINT)
    assert follower.returncode == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("why 1 2", "unexpected word '2'"),
        ("why qp=0", "qp must be a whole number from 1"),
        ("why qp=2 qp=3", "qp is given twice"),
        ("qps after=1", "there is no setting 'after'; use one of qp"),
        ("qps --follow", "only why takes --follow"),
    ],
)
def test_bad_words(roce_cards: Cards, words: str, message: str) -> None:
    done = roce_cards.control.run(*words.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_the_qps(peers: Peers) -> None:
    client, server = peers.joined()
    for _ in range(3):
        server.rq.post(peers.second.mr(8).sge())
    assert not client.run(hw.WQE_SEND, b"data")
    early = peers.first.qp()
    early.modify(state=hw.QP_INIT)
    early.post(hw.WQE_WRITE, b"data")
    early.settle()
    keys = ("qp", "process", "state", "sends", "receives", "unpolled", "waits_for")
    assert [tuple(row[key] for key in keys) for row in peers.control.qprnicctl("qps")] == [
        (early.number, None, "INIT", 1, 0, 0, "a move to RTS"),
        (client.number, "client", "RTS", 0, 0, 0, None),
        (server.number, "server", "RTS", 0, 2, 1, "a message"),
    ]
    text = peers.control.run("qps", 2).stdout
    assert re.search(rf"server +388 +RTS +port 1 QP {client.number} \(client, pid 412\) ", text)


def test_a_process_keeps_its_counts_while_it_has_a_qp(roce_peers: Peers) -> None:
    qps = [roce_peers.joined()[0] for _ in range(2)]
    for qp in qps:
        assert not qp.run(hw.WQE_WRITE, b"")
    roce_peers.first.command(hw.CMD_DESTROY_QP, qps[0].number)
    (process,) = roce_peers.control.stats(1)["processes"].values()
    assert (process["qps"], process["tx_packets"], process["rx_packets"]) == (1, 2, 2)
    top = roce_peers.control.answer("top", 1, "--count=1", "--interval=0.01")
    assert [(row["process"], row["pid"], row["tx_pkt/s"]) for row in top["processes"]] == [
        ("client", 412, 0)
    ]
    roce_peers.first.command(hw.CMD_DESTROY_QP, qps[1].number)
    assert roce_peers.control.stats(1)["processes"] == {}


def losses(peers: Peers) -> list[tuple[int, str]]:
    rows = peers.control.qprnicctl("why", 1)
    return [(row["count"], row["facts"]) for row in rows if row["what"] == "lost a packet"]


def send(sender: Qp, address: object, qpn: int = 999) -> None:
    assert not sender.run(hw.WQE_SEND, datagram=hw.wqe_datagram(address, qpn, QKEY))


def test_each_fault_is_charged_with_its_own_losses(roce_peers: Peers) -> None:
    sender = roce_peers.first.ud_qp()
    for fault in range(1, 5):
        roce_peers.control.fault(2, "link-down")
        for _ in range(fault):
            send(sender, roce_peers.second.address())
        roce_peers.control.qprnicctl("fault", "clear")
    assert losses(roce_peers) == [
        (n, f"fault {n} of port 2 struck: link-down") for n in range(1, 5)
    ]


@pytest.mark.parametrize("other", ["vanish", "fatal"])
def test_a_cut_link_keeps_its_cause_when_another_fault_has_passed(
    roce_peers: Peers, other: str
) -> None:
    roce_peers.control.fault(2, "link-down")
    roce_peers.control.fault(2, other)
    roce_peers.control.qprnicctl("fault", "clear", 2, 2)
    roce_peers.second.write(hw.REG_CONTROL, 0)
    roce_peers.second.sync()
    send(roce_peers.first.ud_qp(), roce_peers.second.address())
    assert losses(roce_peers) == [(1, "fault 1 of port 2 struck: link-down")]


def test_losses_with_other_facts_are_no_repeats(roce_peers: Peers) -> None:
    sender, second = roce_peers.first.ud_qp(), roce_peers.second
    for last in (0x63, 0x64, 0x64):
        send(sender, second.address(mac=bytes([2, 0, 0, 0, 0, last])))
    assert [(count, "00:64" in facts) for count, facts in losses(roce_peers)] == [(1, 0), (2, 1)]
    for qpn in (998, 999, 999):
        send(sender, second.address(), qpn)
    receiver = second.ud_qp()
    for qp in (sender, roce_peers.first.ud_qp()):
        send(qp, second.address(), receiver.number)
    assert [(row["reason"], row["count"]) for row in roce_peers.control.qprnicctl("why", 2)] == [
        ("no-such-qp", 1),
        ("no-such-qp", 2),
        ("no-receive", 1),
        ("no-receive", 1),
    ]
