# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Stock programs on on-demand memory, XRC and moderated CQs, with the counters to prove it."""

import json

import pytest

from guest.helpers import views
from guest.helpers.recipes import nvme_disk
from harness.setups import ROCE, ROCE_LATEST
from qprnic_lab import Lab
from qprnic_lab.workloads import run_pair

pytestmark = pytest.mark.lab(ROCE, ROCE_LATEST)

_SECONDS = 120
_XRC = 0xA0
_PERFTEST = "-x 1 -F -n 100"


def run(lab: Lab, command: str, client_options: str = "") -> list:
    """How the port counters and the sent opcodes moved, on the server and then on the client."""
    server, client = lab.guests
    before = views.snapshots(*lab.guests)
    run_pair(server, command, client, f"{command} {client_options} {server.addr}", _SECONDS)
    return [
        (views.moved(old.hw, new.hw), views.opcodes_moved(old.tx_opcodes, new.tx_opcodes))
        for old, new in zip(before, views.snapshots(*lab.guests), strict=True)
    ]


@pytest.mark.parametrize("verb", ["send", "write", "read", "atomic"])
def test_perftest_on_demand(lab: Lab, verb: str) -> None:
    (server, _), (client, _) = run(lab, f"ib_{verb}_bw {_PERFTEST} --odp")
    assert server[f"rx_{verb}_requests"] == client[f"tx_{verb}_requests"] >= 100
    assert min(server["num_page_faults"], client["num_page_faults"]) >= 1


@pytest.mark.parametrize("verb", ["send", "write", "read"])
def test_perftest_over_xrc(lab: Lab, verb: str) -> None:
    (server, answers), (client, requests) = run(lab, f"ib_{verb}_bw {_PERFTEST} -c XRC")
    assert server[f"rx_{verb}_requests"] == client[f"tx_{verb}_requests"] >= 100
    assert {opcode & 0xE0 for opcode in (*requests, *answers)} == {_XRC}


def test_xsrq_pingpong(lab: Lab) -> None:
    for counters, opcodes in run(lab, "ibv_xsrq_pingpong -g 1 -n 100"):
        assert counters["rx_send_requests"] == counters["tx_send_requests"] == 100
        assert {opcode & 0xE0 for opcode in opcodes} == {_XRC}


def test_ucx_registers_on_demand(lab: Lab) -> None:
    before = [guest.counters() for guest in lab.guests]
    lab.guests[0].output(
        "mpirun --host guest1,guest2 -x UCX_TLS=rc_v,ud_v -x UCX_MODULES=^mlx5"
        " -x UCX_REG_NONBLOCK_MEM_TYPES=host ucx_perftest -t tag_bw -s 1048576 -n 20 -w 2",
        _SECONDS,
    )
    moved = [guest.counters() - old for guest, old in zip(lab.guests, before, strict=True)]
    assert all(counters["num_page_faults"] >= 1 for counters in moved)
    assert moved[0]["rx_bytes"] >= 20 << 20


def test_moderation_shows_in_the_interrupts_of_the_nq(lab: Lab) -> None:
    guest = lab.guests[0]
    interrupts = []
    for moderation in ("0 0", "10 65535"):
        before = views.ethtool(guest)
        guest.output(f"count-events 100 {moderation}")
        interrupts.append(views.moved(before, views.ethtool(guest))["nq2_interrupts"])
    assert interrupts[0] >= 4 * interrupts[1]


def test_adaptive_moderation_reaches_the_card(lab: Lab) -> None:
    target, host = lab.guests
    host.output(f"rdma dev set {host.dev} adaptive-moderation on")
    assert json.loads(host.output("rdma -j -d dev show"))[0]["adaptive-moderation"] in (True, "on")
    # This fault only counts the commands, because there are never so many.
    with (
        lab.fault(host, "fail-command opcode=moderate-cq nth=1000000") as commands,
        nvme_disk(target, host) as disk,
    ):
        # Linux adapts only when the load changes, so single requests alternate with bursts.
        host.output(f"echo 4 >/sys/block/{disk.removeprefix('/dev/')}/queue/max_sectors_kb")
        read = f"taskset 1 dd if={disk} of=/dev/null iflag=direct count=128"
        host.output(f"for size in 4k 64k 4k 64k; do {read} bs=$size || exit; done", _SECONDS)
    assert commands.seen >= 1
    host.output(f"rdma dev set {host.dev} adaptive-moderation off")
