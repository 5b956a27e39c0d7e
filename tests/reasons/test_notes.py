# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a process tells the card, and what the card says of a process that waits."""

import ctypes
import re
from pathlib import Path

import pytest

from harness.model.fixtures import Launcher
from harness.model.function import Function
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.model.waiting import wait_for
from harness.programs import output
from harness.reasons import CLIENT, NUMBERS, SERVER, Peers


def tell(
    card: Function, kind: int, page: int = 1, owner: object = CLIENT, **fields: object
) -> ctypes.Structure:
    note = {"note": {"kind": kind, **fields}, "owner": owner, "doorbell_page": page}
    return card.command(hw.CMD_NOTE, note=note).note.note


def site(card: Function, text: str) -> int:
    return tell(card, hw.NOTE_SITE, text=text.encode()).site


def held(peers: Peers) -> list[tuple]:
    rows = peers.control.qprnicctl("objects")
    return [(row["pid"], row["kind"], row["count"], row["made_at"]) for row in rows]


def test_objects_are_grouped_by_process_kind_and_site(roce_peers: Peers) -> None:
    card = roce_peers.first
    here, there = site(card, "1a 0.0 /no/file\n2b"), site(card, "3c 0.0 /no/file")
    assert site(card, "1a 0.0 /no/file\n2b") == here != there
    ids = [tell(card, hw.NOTE_MADE, object=hw.OBJECT_CQ, made_at=here).id for _ in range(10)]
    tell(card, hw.NOTE_MADE, 2, SERVER, object=hw.OBJECT_PD, made_at=there)
    tell(card, hw.NOTE_DESTROYED, id=ids[0])
    # Another context can neither destroy an object nor make it its own.
    tell(card, hw.NOTE_DESTROYED, 2, SERVER, id=ids[1])
    tell(card, hw.NOTE_MADE, 2, SERVER, id=ids[2])
    cqs = (412, "cq", 9, ["file+0x1a", "file+0x2b"])
    assert held(roce_peers) == [(388, "pd", 1, ["file+0x3c"]), cqs]
    table = roce_peers.control.run("objects", 1).stdout
    assert re.search(r"client +412 +cq +9 +(0,){8}\.\.\. +file\+0x1a, from file\+0x2b", table)
    tell(card, hw.NOTE_CLOSED, 2, SERVER)
    assert held(roce_peers) == [cqs]


def test_no_fault_sees_a_note(roce_peers: Peers) -> None:
    faults = [roce_peers.control.fault(1, kind) for kind in ("fail-command", "stall-command")]
    assert tell(roce_peers.first, hw.NOTE_MADE).id
    assert [fault.seen for fault in faults] == [0, 0]


def test_a_site_gets_lines_only_from_the_very_same_file(roce_peers: Peers, tmp_path: Path) -> None:
    source, program = tmp_path / "a b.c", tmp_path / "a b"
    source.write_text("\n\nint main(void) { return 0; }\n")
    output("gcc", "-g", "-o", program, source)
    offset = int(re.search(r"(\w+) T main", output("nm", program))[1], 16)
    stamp = f"{program.stat().st_size:x}.{int(program.stat().st_mtime):x}"
    for text in (f"{offset:x} {stamp} {program}\n--help", f"{offset:x} 1{stamp} {program}"):
        tell(roce_peers.first, hw.NOTE_MADE, made_at=site(roce_peers.first, text))
    assert [row[3] for row in held(roce_peers)] == [[f"main ({source}:3)"], [f"a b+{offset:#x}"]]


@pytest.mark.parametrize("strict", ["on", "off"])
def test_a_process_can_report_only_its_own_kinds_of_mistake(qprnicd: Launcher, strict: str) -> None:
    peers = Peers.start(qprnicd, f"roce,strict={strict}")
    names, where = ["freed-buffer", "destroy-failed", "forked"], site(peers.first, "1a 0.0 /x")
    for number in [*(NUMBERS[name] for name in [*names, "link-down"]), 0, 255]:
        for text in (b"what\nfacts \x1b[2J", b"x" * hw.NOTE_TEXT):
            fields = {"reason": number, "flags": hw.NOTE_FINDING, "site": where, "text": text}
            tell(peers.first, hw.NOTE_MISTAKE, **fields)
    rows = peers.control.qprnicctl("why")
    assert [(row["reason"], row["finding"]) for row in rows] == [(n, strict == "on") for n in names]
    assert "forked: facts \\x1b[2J\n  called at x+0x1a\n  cure: fork first" in rows[2]["text"]


def test_a_process_learns_what_peers_have_written_to_its_own_mrs(peers: Peers) -> None:
    client, _ = peers.joined()
    own, other = (peers.second.mr(100, owner=owner) for owner in (SERVER, CLIENT))
    for mr in (own, other):
        fields = {"object": hw.OBJECT_MR, "number": mr.key, "flags": hw.NOTE_WANTS_ARRIVALS}
        tell(peers.second, hw.NOTE_MADE, 1, SERVER, **fields)
        for offset in (0, 4, 50):
            assert not client.run(hw.WQE_WRITE, b"data", rdma=mr.at(offset))
        assert not client.run(hw.WQE_READ, [peers.first.mr(8).sge()], rdma=mr.at(80))
    assert tell(peers.second, hw.NOTE_ARRIVALS, 2).number == 0
    answer = tell(peers.second, hw.NOTE_ARRIVALS)
    ranges = [(each.key, each.addr - own.iova, each.length) for each in answer.ranges]
    assert ranges[: answer.number] == [(own.key, 0, 8), (own.key, 50, 4)]
    assert tell(peers.second, hw.NOTE_ARRIVALS).number == 0


def row_of(peers: Peers, port: int, qp: Qp) -> dict:
    return peers.control.qprnicctl("qps", port, f"qp={qp.number}")[0]


def test_why_a_completion_brings_no_event(peers: Peers) -> None:
    client, server = peers.joined()
    control = server.recv_cq.ring.control

    def after_a_message() -> str | None:
        server.rq.post()
        assert not client.run(hw.WQE_SEND, b"")
        return row_of(peers, 2, server)["reason"]

    assert after_a_message() is None
    control.arm += 1
    assert row_of(peers, 2, server)["reason"] == "lost-event"
    assert "holds 1 completion from before it was armed" in peers.control.run("qps").stdout
    assert after_a_message() == "not-armed"
    control.arm_solicited += 1
    assert after_a_message() == "unsolicited"
    server.recv_cq.poll()
    row = row_of(peers, 2, server)
    assert row["reason"] is None
    assert row["cqs"][1] == {"cq": server.recv_cq.number, "unpolled": 0, "armed": "solicited"}


def test_an_idle_qp_knows_of_its_unsignalled_requests_and_its_peer(roce_peers: Peers) -> None:
    client, server = roce_peers.joined()
    for flags in (0, hw.WQE_SIGNALED, 0, 0):
        client.post(hw.WQE_WRITE, b"", flags=flags)
    wait_for(lambda: row_of(roce_peers, 1, client)["unsignalled"] == 2, "the writes")
    assert row_of(roce_peers, 1, client)["reason"] is None
    server.modify(state=hw.QP_ERROR)
    assert "(server, pid 388), is in ERR after" in row_of(roce_peers, 1, client)["facts"]
    roce_peers.second.command(hw.CMD_DESTROY_QP, server.number)
    row = row_of(roce_peers, 1, client)
    assert row["reason"] == "peer-gone"
    assert f"destroyed QP {server.number} (server, pid 388)" in row["facts"]
