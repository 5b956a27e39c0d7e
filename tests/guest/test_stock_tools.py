# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rdma-core's tools and perftest, between two guests."""

import re

import pytest

from guest.helpers import views
from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_DEBUG, ROCE_LATEST, slow
from qprnic_lab import Lab
from qprnic_lab.workloads import run_pair, run_perftest, start_perftest, start_server

pytestmark = pytest.mark.lab(IWARP)

_SECONDS = 180
_ITERATIONS = 100


def check_perftest(lab: Lab, command: str) -> str:
    server, client = lab.guests
    server_options = ""
    # On iWARP this client waits for credits that raise no event, so it has to poll.
    if command == "ib_send_bw -e" and lab.config.protocol == "iwarp":
        command, server_options = command.split()
    command += f" -R -F -n {_ITERATIONS}"
    result = run_perftest(server, client, command, server.addr, _SECONDS, server_options)
    assert re.search(rf"#bytes.*\n\s*\d+\s+{_ITERATIONS}\s", result.stdout)
    return result.stdout


@pytest.mark.lab(ROCE, IWARP, ROCE_LATEST, IWARP_DEBUG, ROCE_DEBUG)
@pytest.mark.parametrize("family", ["addr", "addr6"])
@pytest.mark.smoke
def test_rping_gets_its_data_back(lab: Lab, family: str) -> None:
    server, client = lab.guests
    rping = f"rping -V -v -C 20 -S 20000 -a {getattr(server, family)}"
    _, result = run_pair(server, f"{rping} -s >/dev/null", client, f"{rping} -c")
    assert re.findall(r"rdma-ping-(\d+):", result.stdout) == [str(n) for n in range(20)]


@pytest.mark.lab(ROCE, IWARP, slow(IWARP_DEBUG))
def test_ucmatose_makes_200_connections(lab: Lab) -> None:
    server, client = lab.guests
    ucmatose = "ucmatose -c 200"
    for result in run_pair(server, ucmatose, client, f"{ucmatose} -s {server.addr}", _SECONDS):
        assert "data transfers complete" in result.stdout
        assert "return status 0" in result.stdout


# perftest has no events for writes.
@pytest.mark.lab(IWARP, slow(ROCE))
@pytest.mark.parametrize(
    "command",
    [
        f"ib_{operation}_{measure}{events}"
        for operation in ("send", "write", "read")
        for measure in ("bw", "lat")
        for events in (("",) if operation == "write" else ("", " -e"))
    ],
)
def test_perftest_runs(lab: Lab, command: str) -> None:
    check_perftest(lab, command)


@pytest.mark.lab(ROCE_LATEST, slow(IWARP_DEBUG))
@pytest.mark.parametrize("command", ["ib_send_bw -e", "ib_write_bw", "ib_read_lat -e"])
def test_perftest_runs_on_the_other_kernels(lab: Lab, command: str) -> None:
    check_perftest(lab, command)


def test_perftests_client_waits_for_a_server_that_is_slow_to_listen(lab: Lab) -> None:
    with lab.fault(lab.guests[0], "stall-command 1s opcode=create-listener nth=2") as fault:
        check_perftest(lab, "ib_write_bw")
    assert fault.hits == 1


def test_qprnic_pair_waits_for_such_a_server_too(lab: Lab) -> None:
    with lab.fault(lab.guests[0], "stall-command 1s opcode=create-listener nth=2") as fault:
        pair = [guest.start("qprnic-pair ib_write_bw -R -F -n 5") for guest in lab.guests]
        for process in reversed(pair):
            process.wait(_SECONDS).check()
    assert fault.hits == 1


@pytest.mark.lab(ROCE, IWARP)
def test_perftests_server_can_be_kept_from_closing_first(lab: Lab) -> None:
    server, client = lab.guests
    command = "ib_write_bw -R -F -n 5"
    serving, calling = start_perftest(server, command, client, f"{command} {server.addr}")
    calling.wait(_SECONDS).check()
    assert server.output("rdma resource show qp").count("comm ib_write_bw") == 2
    serving.write(b"")
    serving.wait(_SECONDS).check()


# These are perftest's defaults for the cards that it knows. For others it turns inline data off,
# so it is cases/transfers.c that really sends these sizes inline.
@pytest.mark.parametrize(("tool", "size"), [("ib_send_lat", 236), ("ib_write_lat", 220)])
def test_latency_tests_run_with_their_usual_inline_size(lab: Lab, tool: str, size: int) -> None:
    assert re.search(rf"#bytes.*\n\s*{size}\s", check_perftest(lab, f"{tool} -I {size} -s {size}"))


@pytest.mark.parametrize("vector", [1, 2])
def test_vector_k_fires_the_interrupt_of_nq_k_alone(lab: Lab, vector: int) -> None:
    client = lab.guests[1]
    before, eth = views.interrupts(client), views.ethtool(client)
    check_perftest(lab, f"ib_send_lat -e --vector={vector}")
    after, eth = views.interrupts(client), views.moved(eth, views.ethtool(client))

    fired = {name: after[name][1] - before[name][1] for name in after if "-nq" in name}
    own = fired.pop(views.nq_irq_name(client, vector))
    assert set(fired.values()) == {0}
    assert views.per_nq(eth, "interrupts") == {vector: own}
    assert set(views.per_nq(eth, "events")) == {vector}


def test_perftest_is_refused_the_vector_past_the_last(lab: Lab) -> None:
    server, client = lab.guests
    command = "ib_send_lat -e -R -F"
    start_server(server, command)
    result = client.run(f"{command} --vector={lab.config.cpus + 1} {server.addr}")
    assert result.status != 0
    assert "Couldn't create CQ" in result.stderr
    assert "Invalid argument" in result.stderr


@pytest.mark.lab(ROCE, IWARP)
def test_ibv_devinfo_shows_the_limits(lab: Lab) -> None:
    guest = lab.guests[0]
    text = guest.output(["ibv_devinfo", "-v", "-d", guest.dev])
    shown = dict(re.findall(r"(\w+):\s+(\S+)", text))
    expected = {
        "vendor_id": "0x1af4",
        "vendor_part_id": str(0x10F4),
        "max_qp": "65534",
        "max_cq": "65536",
        "max_pd": "65536",
        "max_srq": "16384",
        "max_mr": "262143",
        "max_mr_size": hex(64 << 30),
        "max_qp_wr": "32768",
        "max_sge": "16",
        "max_cqe": "1048576",
        "max_srq_wr": "32768",
        "max_srq_sge": "16",
        "max_qp_rd_atom": "32",
        "max_msg_sz": hex(1 << 30),
        "num_comp_vectors": str(lab.config.cpus + 1),
        "state": "PORT_ACTIVE",
        "link_layer": "Ethernet",
    }
    assert {name: shown[name] for name in expected} == expected
