# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The strict card, through the model driver."""

import pytest

from harness.model.checks import pattern, refused
from harness.model.driver import QKEY, join
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.memory import PAGE, Ring
from harness.model.queues import Cq, Qp
from harness.model.waiting import wait_for
from harness.reasons import SERVER, Peers


def start(qprnicd: Launcher, protocol: str) -> Peers:
    return Peers.start(qprnicd, f"{protocol},strict=ON,seed=7")


@pytest.fixture(params=["roce", "iwarp"])
def strict(qprnicd: Launcher, request: pytest.FixtureRequest) -> Peers:
    return start(qprnicd, request.param)


def poll(qp: Qp) -> None:
    qp.function.doorbell(hw.DOORBELL_POLL, page=qp.page)


def findings(peers: Peers) -> list[str]:
    return [row["reason"] for row in peers.control.qprnicctl("why") if row["finding"]]


def test_only_a_strict_card_takes_its_flags(roce_peers: Peers) -> None:
    with refused(hw.CMD_BAD_PARAMETER):
        roce_peers.first.mr(8, flags=hw.MR_OWN_RKEY)
    assert "findings" not in roce_peers.control.stats(1)


@pytest.mark.parametrize("flags", [0, hw.QP_PRIVILEGED])
def test_a_correct_program_gets_all_its_completions_in_order(strict: Peers, flags: int) -> None:
    client, server = join(strict.first.qp(flags=flags), strict.second.qp())
    source, target = strict.first.mr(pattern(100_000)), strict.second.mr(100_000)
    for index in range(100):
        server.rq.post(target.sge(index * 1000, 1000))
        client.add(hw.WQE_SEND, [source.sge(index * 1000, 1000)], flags=index % 2)
    client.submit()
    poll(client)
    assert [(cqe.tag, cqe.status) for cqe in client.send_cq.wait(50)] == [
        (tag, hw.WC_SUCCESS) for tag in range(1, 100, 2)
    ]
    assert (target.read(), strict.reasons()) == (source.read(), [])


def test_an_error_follows_the_completions_that_were_put_off(strict: Peers) -> None:
    client, _ = strict.joined()
    for opcode in (hw.WQE_WRITE, hw.WQE_WRITE, 99, hw.WQE_WRITE):
        client.add(opcode, b"")
    client.submit()
    assert client.send_cq.statuses(4) == [0, 0, hw.WC_LOCAL_OPERATION, hw.WC_FLUSHED]


def test_unreliable_requests_are_held_too_and_a_reset_forgets_them(qprnicd: Launcher) -> None:
    peers = start(qprnicd, "roce")
    sender, receiver = peers.first.ud_qp(), peers.second.ud_qp()
    datagram = hw.wqe_datagram(peers.second.address(), receiver.number, QKEY)
    sender.modify(state=hw.QP_SQD)
    sender.post(hw.WQE_SEND, b"lost", datagram=datagram)
    for state in (hw.QP_RESET, hw.QP_INIT, hw.QP_RTR, hw.QP_RTS):
        sender.modify(state=state)
    receiver.rq.post(peers.second.mr(64).sge())
    sender.post(hw.WQE_SEND, b"data!", datagram=datagram)
    assert [cqe.tag for cqe in sender.send_cq.wait()] == [1]
    assert receiver.recv_cq.wait()[0].length == 45


@pytest.mark.parametrize("fence", [0, hw.WQE_FENCE])
def test_a_buffer_that_changes_after_its_post(strict: Peers, fence: int) -> None:
    source, target = strict.first.mr(PAGE), strict.second.mr(PAGE)

    def was_changed_in_time() -> bool:
        """A busy machine can keep this test from its next line for longer than the hold."""
        client, _ = strict.joined()
        source.write(b"old")
        flags = hw.WQE_SIGNALED | fence
        client.post(hw.WQE_WRITE, [source.sge()], rdma=target.at(), flags=flags, wr_id=42)
        client.function.sync()
        source.write(b"new")
        poll(client)
        return client.send_cq.statuses() == [hw.WC_SUCCESS] and target.read(0, 3) == b"new"

    wait_for(was_changed_in_time, "a request that was held")
    assert findings(strict) == ["buffer-changed"]
    assert strict.control.stats(1)["findings"] == 1
    strict.said(
        "buffer-changed", "wr_id 42, may have sent other data", f"first at {source.iova:#x}"
    )


@pytest.mark.parametrize("fenced", ["buffer", "inline", "read"])
def test_a_fence_orders_every_request_after_it(strict: Peers, fenced: str) -> None:
    client, _ = strict.joined()
    here, there = strict.first.mr(PAGE), strict.second.mr(pattern(PAGE))
    spare, copies = strict.second.mr(PAGE), strict.second.mr(20 * PAGE)
    opcode, payload = {
        "buffer": (hw.WQE_WRITE, [here.sge()]),
        "inline": (hw.WQE_WRITE, b"data"),
        "read": (hw.WQE_READ, []),
    }[fenced]
    client.add(hw.WQE_READ, [here.sge()], rdma=there.at())
    client.add(opcode, payload, rdma=spare.at(), flags=hw.WQE_SIGNALED | hw.WQE_FENCE)
    for index in range(20):
        client.add(hw.WQE_WRITE, [here.sge()], rdma=copies.at(index * PAGE))
    client.submit()
    poll(client)
    assert client.send_cq.statuses(22) == [hw.WC_SUCCESS] * 22
    assert (copies.read(), findings(strict)) == (20 * there.read(), [])


def held_pair(peers: Peers) -> Qp:
    """A QP in SQD starts nothing, so a test is in time however busy its machine is."""
    client, _ = peers.joined()
    client.modify(state=hw.QP_SQD)
    return client


def release(client: Qp, count: int = 1) -> None:
    client.modify(state=hw.QP_RTS)
    poll(client)
    assert client.send_cq.statuses(count) == [hw.WC_SUCCESS] * count


@pytest.mark.parametrize("offset", [0, 70_000, 599_999])
def test_any_byte_of_any_sge_is_watched(qprnicd: Launcher, offset: int) -> None:
    peers = start(qprnicd, "roce")
    client, source, target = held_pair(peers), peers.first.mr(600_000), peers.second.mr(600_000)
    client.post(hw.WQE_WRITE, [source.sge(0, 300_000), source.sge(300_000)], rdma=target.at())
    client.function.sync()
    source.write(b"x", offset)
    release(client)
    assert findings(peers) == ["buffer-changed"]


def test_a_buffer_is_watched_while_its_send_waits_for_a_receive(qprnicd: Launcher) -> None:
    peers = start(qprnicd, "roce")
    (client, server), source = peers.joined(rnr_timer=14), peers.first.mr(64)
    client.post(hw.WQE_SEND, [source.sge()])
    wait_for(lambda: peers.second.counters()["out_of_buffer"], "the first try")
    source.write(b"x")
    server.rq.post(peers.second.mr(64).sge())
    assert client.send_cq.statuses() == [hw.WC_SUCCESS]
    assert "buffer-changed" in findings(peers)


def test_a_buffer_is_watched_while_it_is_on_a_slow_link(qprnicd: Launcher) -> None:
    peers = start(qprnicd, "roce")
    source, target = peers.first.mr(64), peers.second.mr(64)
    peers.control.qprnicctl("link", "set", 2, "delay=100ms")

    def was_changed_in_time() -> bool:
        (client, _), sent = peers.joined(timeout=20), peers.first.counters()["tx_pkts"]
        client.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
        wait_for(lambda: peers.first.counters()["tx_pkts"] > sent, "the packet")
        source.write(bytes([source.read(0, 1)[0] + 1]))
        return client.send_cq.statuses() == [hw.WC_SUCCESS] and bool(findings(peers))

    wait_for(was_changed_in_time, "a change before the acknowledgement")
    assert set(findings(peers)) == {"buffer-changed"}


def test_a_fence_does_not_hide_a_change_to_another_buffer(qprnicd: Launcher) -> None:
    peers = start(qprnicd, "roce")
    client, there = held_pair(peers), peers.second.mr(2 * PAGE)
    here, source = peers.first.mr(PAGE), peers.first.mr(PAGE)
    client.add(hw.WQE_READ, [here.sge()], rdma=there.at(), flags=0)
    client.post(hw.WQE_WRITE, [source.sge()], rdma=there.at(), flags=hw.WQE_FENCE | hw.WQE_SIGNALED)
    client.function.sync()
    source.write(b"x")
    release(client)
    assert findings(peers) == ["buffer-changed"]


@pytest.mark.parametrize("fence", [0, hw.WQE_FENCE])
@pytest.mark.parametrize("hazard", ["buffer", "alias", "source", "nothing"])
def test_a_request_that_depends_on_a_read(strict: Peers, hazard: str, fence: int) -> None:
    client, _ = strict.joined()
    here, there = strict.first.mr(2 * PAGE), strict.second.mr(pattern(2 * PAGE))
    alias = strict.first.new_key()
    strict.first.command(hw.CMD_CREATE_MR, alias, create_mr=here.request)
    source, offset, facts = {
        "buffer": (here.sge(PAGE - 1, 8), PAGE, "it sends the buffer of"),
        "alias": (hw.sge(here.iova + PAGE - 1, 8, alias), PAGE, "it sends the buffer of"),
        "source": (here.sge(PAGE, 8), PAGE - 1, "it overwrites the source of"),
        "nothing": (here.sge(PAGE, 8), PAGE, ""),
    }[hazard]
    client.add(hw.WQE_READ, [here.sge(0, PAGE)], rdma=there.at(), wr_id=7)
    client.post(hw.WQE_WRITE, [source], rdma=there.at(offset), flags=hw.WQE_SIGNALED | fence)
    poll(client)
    assert client.send_cq.statuses(2) == [hw.WC_SUCCESS] * 2
    assert findings(strict) == (["missing-fence"] if facts and not fence else [])
    if findings(strict):
        strict.said("missing-fence", f"{facts} an earlier read, wr_id 7, which has not completed")


@pytest.mark.parametrize("opcode", [hw.WQE_FETCH_ADD, hw.WQE_COMPARE_SWAP, hw.WQE_ATOMIC_WRITE])
def test_an_atomic_needs_a_fence_after_a_read_of_its_word(qprnicd: Launcher, opcode: int) -> None:
    peers = start(qprnicd, "roce")
    (client, _), here, there = peers.joined(), peers.first.mr(16), peers.second.mr(16)
    found = [] if opcode == hw.WQE_ATOMIC_WRITE else [here.sge(8, 8)]
    for offset, fence, expected in (8, 0, []), (0, hw.WQE_FENCE, []), (0, 0, ["missing-fence"]):
        client.add(hw.WQE_READ, [here.sge(0, 8)], rdma=there.at())
        client.post(opcode, found, rdma=there.at(offset), flags=hw.WQE_SIGNALED | fence)
        poll(client)
        assert (client.send_cq.statuses(2), findings(peers)) == ([hw.WC_SUCCESS] * 2, expected)


def test_a_read_that_has_completed_needs_no_fence(strict: Peers) -> None:
    (client, _), here, there = strict.joined(), strict.first.mr(8), strict.second.mr(b"8 bytes!")
    for opcode in (hw.WQE_READ, hw.WQE_WRITE):
        client.post(opcode, [here.sge()], rdma=there.at())
        poll(client)
        assert client.send_cq.statuses() == [hw.WC_SUCCESS]
    assert strict.reasons() == []


def test_an_invalidation_needs_a_fence_after_a_read(strict: Peers) -> None:
    (client, server), here, there = strict.joined(), strict.first.mr(8), strict.second.mr(8)
    server.rq.post()
    client.add(hw.WQE_READ, [here.sge()], rdma=there.at())
    client.post(hw.WQE_SEND_INV, b"", key=there.key)
    strict.said("missing-fence", "it invalidates the rkey of an earlier read")


def test_an_expected_finding_is_in_the_journal_and_is_no_finding(strict: Peers) -> None:
    def use_rkey() -> dict:
        (client, _), source = strict.joined(), strict.first.mr(8, flags=hw.MR_OWN_RKEY)
        client.post(hw.WQE_SEND, [hw.sge(source.iova, 8, source.key | hw.RKEY_BIT)])
        poll(client)
        client.send_cq.wait()
        return [row for row in strict.control.qprnicctl("why", 1) if "failed" in row["what"]][-1]

    with strict.control.expect("RKEY_AS_LKEY,in-use"):
        assert [row["number"] for row in strict.control.qprnicctl("expect")] == [92, 102]
        assert [use_rkey()[key] for key in ("expected", "finding")] == [True, False]
    assert strict.control.stats(1)["findings"] == 0
    assert [use_rkey()[key] for key in ("expected", "finding")] == [False, True]
    refusal = strict.control.run("expect", "in-use", "bufer-changed")
    assert (refusal.returncode, "no reason 'bufer-changed'" in refusal.stderr) == (2, True)
    assert strict.control.qprnicctl("expect") == []


def test_a_relaxed_write_is_whole_for_whatever_follows_it(strict: Peers) -> None:
    client, _ = strict.joined()
    target, seen = strict.second.mr(64, flags=hw.MR_RELAXED), strict.first.mr(64)
    for index in range(1, 21):
        client.add(hw.WQE_WRITE, bytes([index]) * 64, rdma=target.at(), flags=0)
        client.add(hw.WQE_WRITE, b"later", rdma=target.at(), flags=0)
        client.post(hw.WQE_READ, [seen.sge()], rdma=target.at())
        poll(client)
        assert client.send_cq.statuses() == [hw.WC_SUCCESS]
        assert seen.read() == b"later" + bytes([index]) * 59
        client.post(hw.WQE_WRITE, bytes(64), rdma=target.at())
        poll(client)
        assert (client.send_cq.statuses(), target.read()) == ([hw.WC_SUCCESS], bytes(64))


def test_the_two_keys_differ(strict: Peers) -> None:
    source = strict.first.mr(8, flags=hw.MR_OWN_RKEY)
    target = strict.second.mr(8, flags=hw.MR_OWN_RKEY, owner=SERVER)
    rkey = target.key | hw.RKEY_BIT
    client, _ = strict.joined()
    assert not client.run(hw.WQE_READ, [source.sge()], rdma=target.at(key=rkey))
    client.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    strict.fails(client, "lkey-as-rkey", f"lkey {target.key:#x} and the rkey {rkey:#x}")
    client, _ = strict.joined()
    client.post(hw.WQE_SEND, [hw.sge(source.iova, 8, source.key | hw.RKEY_BIT)])
    strict.fails(client, "rkey-as-lkey", "an SGE names its rkey")
    assert set(findings(strict)) == {"lkey-as-rkey", "rkey-as-lkey"}
    strict.second.command(hw.CMD_DESTROY_MR, target.key)
    client, _ = strict.joined()
    client.post(hw.WQE_WRITE, [source.sge()], rdma=target.at(key=rkey))
    strict.fails(client, "deregistered")


def test_only_the_use_of_an_unmapped_page_is_a_finding(strict: Peers) -> None:
    client, _ = strict.joined()
    target = strict.second.mr(4 * PAGE, unmapped=strict.second.memory.store(bytes([0b100])))
    start_of_page = 2 * PAGE - target.iova % PAGE
    for offset in (start_of_page - 4, start_of_page + PAGE):
        assert not client.run(hw.WQE_WRITE, b"data", rdma=target.at(offset))
    assert strict.reasons() == []
    assert not client.run(hw.WQE_WRITE, b"data", rdma=target.at(start_of_page - 3))
    strict.said("stale-registration", f"the page at {target.iova + start_of_page:#x} of key")
    assert findings(strict) == ["stale-registration"]


def test_a_send_with_no_receive(strict: Peers) -> None:
    client, _ = strict.joined(**({"rnr_timer": 14} if strict.first.roce else {}))
    client.post(hw.WQE_SEND, b"data")
    assert strict.said("no-receive")["finding"]
    if not strict.first.roce:
        assert client.send_cq.statuses() == [hw.WC_RNR_EXCEEDED]
        assert not strict.first.counters()["recoverable_errors"]


def test_a_cq_holds_only_what_was_asked_for(strict: Peers) -> None:
    cq: Cq = strict.first.cq(depth=4)
    cq.ring = Ring(strict.first.memory, 4, hw.CQE_SHIFT)
    strict.first.command(
        hw.CMD_RESIZE_CQ, cq.number, create_cq={"ring": cq.ring.desc, "entries": 3}
    )
    client, _ = join(strict.first.qp(send_cq=cq), strict.second.qp())
    for _ in range(4):
        client.add(hw.WQE_WRITE, b"")
    client.submit()
    strict.said("cq-overrun", "holds 3 completions")
