# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""XRC: each request names an SRQ, which gives it a receive, a CQ and a PD."""

import struct
from pathlib import Path

import pytest

from harness import tshark
from harness.control import Cards
from harness.model.checks import errors, pattern, refused
from harness.model.fixtures import Launcher, Pair
from harness.model.interface import hw
from harness.model.paging import OnDemandMr
from harness.model.xrc import xrc_pair, xrc_srq

DATA = pattern(100_000)


def test_one_connection_reaches_every_srq_of_the_domain(roce: Pair) -> None:
    client, server = roce
    qp, target = xrc_pair(client, server)
    source = client.mr(DATA)
    for pd in (2, 3):
        srq, buffer = xrc_srq(server, pd=pd), server.mr(len(DATA), pd=pd)
        srq.post(buffer.sge())
        assert qp.run(hw.WQE_SEND_IMM, [source.sge()], srq=srq.number, immediate=pd) == 0
        (cqe,) = srq.cq.poll()
        assert (cqe.qpn, cqe.srq, cqe.length) == (target.number, srq.number, len(DATA))
        assert (cqe.flags, cqe.immediate) == (hw.CQE_XRC | hw.CQE_IMMEDIATE, pd)
        assert buffer.read() == DATA
    assert errors(client) == errors(server) == {}
    assert server.opcodes(hw.RX) == client.opcodes(hw.TX)
    assert set(server.opcodes(hw.RX)) == {0xA0, 0xA1, 0xA3}
    assert set(client.opcodes(hw.RX)) == {0xB1}


def test_reads_that_are_under_way_each_keep_the_pd_of_their_srq(roce: Pair) -> None:
    client, server = roce
    qp, _ = xrc_pair(client, server)
    sinks = [client.mr(len(DATA)) for _ in range(4)]
    for pd, sink in enumerate(sinks, 2):
        source = server.mr(DATA[pd:] + bytes(pd), pd=pd)
        qp.add(hw.WQE_READ, [sink.sge()], rdma=source.at(), srq=xrc_srq(server, pd=pd).number)
    qp.submit()
    assert qp.send_cq.statuses(4) == [hw.WC_SUCCESS] * 4
    assert [sink.read() for sink in sinks] == [DATA[pd:] + bytes(pd) for pd in range(2, 6)]


@pytest.mark.parametrize("opcode", ["write", "read", "fetch_add"])
def test_a_key_works_only_through_an_srq_of_its_pd(roce: Pair, opcode: str) -> None:
    client, server = roce
    qp, _ = xrc_pair(client, server)
    request = (getattr(hw, f"WQE_{opcode.upper()}"), [client.mr(8).sge()])
    remote = server.mr(8, pd=2).at()
    assert qp.run(*request, rdma=remote, srq=xrc_srq(server, pd=2).number) == hw.WC_SUCCESS
    assert qp.run(*request, rdma=remote, srq=xrc_srq(server, pd=3).number) == hw.WC_REMOTE_ACCESS


def test_destroying_an_srq_half_way_through_a_message_fails_the_qp(roce: Pair) -> None:
    client, server = roce
    qp, target = xrc_pair(client, server)
    srq, source = xrc_srq(server), OnDemandMr(client, DATA)
    srq.post(server.mr(len(DATA)).sge())
    source.enter(0, 1)
    qp.post(hw.WQE_SEND, [source.sge()], srq=srq.number)
    source.fault()
    with refused(hw.CMD_IN_USE):
        server.command(hw.CMD_DESTROY_CQ, srq.cq.number)
    server.command(hw.CMD_DESTROY_SRQ, srq.number)
    assert server.events() == [(hw.EVENT_QP_FATAL, target.number)]
    assert target.query().state == hw.QP_ERROR
    server.command(hw.CMD_DESTROY_CQ, srq.cq.number)


def test_iwarp_has_no_xrc(qprnicd: Launcher) -> None:
    driver = qprnicd("iwarp").driver(0)
    with refused(hw.CMD_BAD_PARAMETER):
        xrc_srq(driver)
    for kind in (hw.QP_XRC_SEND, hw.QP_XRC_RECV):
        with refused(hw.CMD_UNSUPPORTED):
            driver.qp(kind=kind, nq=1)


def test_xrc_and_the_other_services_do_not_mix(roce: Pair) -> None:
    driver = roce[0]
    with refused(hw.CMD_NOT_FOUND):
        driver.qp(kind=hw.QP_XRC_RECV, nq=2)
    with refused(hw.CMD_NOT_FOUND):
        driver.qp(srq=xrc_srq(driver))
    with refused(hw.CMD_BAD_PARAMETER):
        driver.qp(kind=hw.QP_XRC_SEND, srq=driver.srq())


def test_wireshark_decodes_the_packets(qprnicd: Launcher, tmp_path: Path) -> None:
    cards, file = Cards.start(qprnicd, "roce"), tmp_path / "capture"
    qp, _ = xrc_pair(cards.first, cards.second)
    srq, local, remote = xrc_srq(cards.second), cards.first.mr(2500), cards.second.mr(2500)
    srq.post(remote.sge())
    with cards.control.capture(1, file):
        for opcode, length in ((hw.WQE_SEND, 2500), (hw.WQE_READ, 2500), (hw.WQE_FETCH_ADD, 8)):
            assert qp.run(opcode, [local.sge(0, length)], rdma=remote.at(), srq=srq.number) == 0
    frames = tshark.decode(file, "infiniband.bth.opcode", "udp.payload")
    assert [int(frame["infiniband.bth.opcode"]) for frame in frames] == [
        *(0xA0, 0xA1, 0xA2, 0xB1, 0xAC, 0xAD, 0xAE, 0xAF, 0xB4, 0xB2)
    ]
    named = 'infiniband.bth.opcode == "Extended Reliable Connection (XRC) - FetchAdd"'
    assert len(tshark.decode(file, options=["-Y", named])) == 1
    # Wireshark 4.4 stops after the BTH of XRC.
    after_bth = [bytes.fromhex(frame["udp.payload"])[12:] for frame in frames]
    assert {after_bth[index][:4] for index in (0, 1, 2, 4, 8)} == {struct.pack(">I", srq.number)}
    assert after_bth[4][4:20] == struct.pack(">QII", remote.iova, remote.key, 2500)
