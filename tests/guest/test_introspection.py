# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the driver tells of its objects and its work: resource details and tracepoints."""

import json
import re

import pytest

from guest.helpers import views
from guest.helpers.peers import Dialogue, connected
from guest.helpers.recipes import nvme_disk
from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_LATEST, slow
from qprnic_lab import Guest, Lab

pytestmark = pytest.mark.lab(ROCE_LATEST, IWARP)

_TRACING = "/sys/kernel/tracing"


def test_resources_show_their_nq_context_and_ring_positions(lab: Lab) -> None:
    server, client = lab.guests
    with connected(server, client, vector=2) as connection:
        connection.exercise(3, 100)
        show = f"rdma -dd resource show qp link {server.dev}/1 lqpn {connection.server_qpn}"
        served = dict(re.findall(r"drv_(\w+) (\d+)", server.output(show)))
        show = f"rdma -dd resource show qp link {client.dev}/1 lqpn {connection.client_qpn}"
        calling = dict(re.findall(r"drv_(\w+) (\d+)", client.output(show)))
        cqs = json.loads(client.output("rdma -dd -j resource show cq"))

    assert (served["context"], served["rq_posted"], served["rq_completed"]) == ("2", "1024", "3")
    assert (calling["sq_posted"], calling["sq_completed"]) == ("9", "9")
    assert [cq["drv_nq"] for cq in cqs if cq["comm"] == "peer"] == [2, 2]


def mr_details(guest: Guest) -> list[tuple[int, dict]]:
    return [
        (mr["mrlen"], {name[4:]: value for name, value in mr.items() if name.startswith("drv_")})
        for mr in json.loads(guest.output("rdma -dd -j resource show mr"))
    ]


@pytest.mark.lab(ROCE, slow(IWARP_DEBUG), ROCE_LATEST)
def test_mrs_show_their_type_rights_and_pages(lab: Lab) -> None:
    guest = lab.guests[0]
    holder = Dialogue(guest, "hold-mrs")
    holder.expect("done")
    by_length = dict(mr_details(guest))
    holder.finish()

    assert by_length[3 * 4096] == {"type": "pinned", "access": 15, "page_size": 4096, "pages": 3}
    assert by_length[2] == {"type": "pinned", "access": 4, "page_size": 4096, "pages": 2}
    # A single page may count as a part of a larger one.
    assert by_length[4096].pop("page_size") >= 4096
    assert by_length[4096] == {"type": "dma-buf", "access": 1, "pages": 1}
    assert by_length[64] == {"type": "device", "access": 32}
    if lab.config.protocol == "roce":
        assert by_length[100] == {"type": "on-demand", "access": 1}


def test_tracepoints_show_posts_completions_interrupts_and_events(lab: Lab) -> None:
    target, host = lab.guests
    before = views.snapshots(host)[0].hw["tx_send_requests"]
    host.output(f"echo >{_TRACING}/trace; echo 1 >{_TRACING}/events/qprnic/enable")
    with nvme_disk(target, host):
        kernel_mrs = [details for _, details in mr_details(host)]
    host.output(f"echo 0 >{_TRACING}/events/qprnic/enable")
    sends = views.snapshots(host)[0].hw["tx_send_requests"] - before
    trace = host.output(f"cat {_TRACING}/trace")

    assert {"type": "fast-reg", "max_pages": 257} in kernel_mrs
    card = re.escape(host.pci)
    assert len(re.findall(rf"qprnic_post_send: {card} qpn=\d+ wr_id=\S+ opcode=0 ", trace)) == sends
    assert re.search(rf"qprnic_post_recv: {card} qpn=\d+", trace)
    assert re.search(rf"qprnic_completion: {card} cqn=\d+ qpn=\d+ wr_id=\S+ recv status=0", trace)
    assert re.search(rf"qprnic_interrupt: {card} vector=[12]", trace)
    if lab.config.protocol == "iwarp":
        assert re.search(rf"qprnic_cm_event: {card} connection=\d+ connect_reply status=0", trace)
        assert re.search(rf"qprnic_event: {card} type=17 ", trace)
