# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual's recipes, run as they stand, with the counters showing that RDMA carried the data."""

import re

import pytest

from guest.helpers import views
from guest.helpers.recipes import nvme_disk, run_recipe
from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_DEBUG, ROCE_LATEST, slow
from qprnic_lab import Lab

pytestmark = pytest.mark.lab(ROCE, IWARP)

_STORED = 32 << 20


def check_storage(lab: Lab, recipe: str) -> None:
    (stored, server), (written, client) = run_recipe(lab.guests, recipe)
    assert stored == written
    assert written.split()[1] == str(_STORED)
    # The server reads what the client stores, and writes what it loads.
    assert min(server["rx_bytes"], server["tx_bytes"]) > _STORED
    assert server["tx_read_requests"] == client["rx_read_requests"] > 0
    assert server["tx_write_requests"] == client["rx_write_requests"] > 0


def test_nvme_over_fabrics(lab: Lab) -> None:
    check_storage(lab, "nvme")


@pytest.mark.lab(slow(ROCE), slow(IWARP), ROCE_LATEST, slow(ROCE_DEBUG))
def test_nfs(lab: Lab) -> None:
    check_storage(lab, "nfs")


@pytest.mark.lab(slow(ROCE), slow(IWARP))
@pytest.mark.parametrize("recipe", ["srp", "iser"])
def test_scsi(lab: Lab, recipe: str) -> None:
    check_storage(lab, recipe)
    # The recipes leave their target up.
    lab.restart(lab.guests[0])


@pytest.mark.lab(slow(ROCE), slow(IWARP), cpus=1, packages=["tgt"])
def test_tgt_serves_a_disk_from_user_space(lab: Lab) -> None:
    check_storage(lab, "tgt")


@pytest.mark.lab(slow(ROCE_DEBUG), slow(IWARP_DEBUG), packages=["ksmbd-tools"])
def test_smb_direct(lab: Lab) -> None:
    check_storage(lab, "smb")


@pytest.mark.lab(slow(ROCE_DEBUG), packages=["ksmbd-tools"])
def test_rnbd(lab: Lab) -> None:
    """RNBD moves all of its data with RDMA writes, in both directions."""
    (stored, server), (written, client) = run_recipe(lab.guests, "rnbd")
    assert (stored, written.split()[1]) == (written, str(_STORED))
    assert min(server["rx_bytes"], client["rx_bytes"]) > _STORED


@pytest.mark.lab(slow(ROCE), cpus=1)
def test_rds(lab: Lab) -> None:
    for printed, moved in run_recipe(lab.guests, "rds"):
        assert printed == "256 messages came as they were sent\n"
        assert moved["rx_bytes"] > 256 * 65536


@pytest.mark.lab(slow(ROCE), slow(IWARP), cards=2)
def test_nvme_multipath_outlives_a_link(lab: Lab) -> None:
    (stored, _), (written, _) = run_recipe(lab.guests, "multipath")
    assert (stored, written.split()[1]) == (written, str(_STORED))
    host = lab.guests[1]
    first, second = (host.counters(card) for card in host.cards)
    assert 8 << 20 <= first["tx_bytes"] < _STORED < second["rx_bytes"]


@pytest.mark.lab(slow(ROCE), slow(IWARP))
def test_libfabric(lab: Lab) -> None:
    for printed, moved in run_recipe(lab.guests, "libfabric"):
        assert len(re.findall(r"^64k +50 +=50 ", printed, re.MULTILINE)) == 2
        assert min(moved["rx_bytes"], moved["tx_bytes"]) > 2 * 50 * 65536


@pytest.mark.lab(ROCE)
def test_open_mpi_over_ucx(lab: Lab) -> None:
    (printed, first), (_, second) = run_recipe(lab.guests, "mpi")
    found = re.findall(r"rank (\d) got what its peer sent, in (\w+)", printed)
    assert sorted(found) == [("0", "guest1"), ("1", "guest2")]
    assert min(first["rx_bytes"], second["rx_bytes"]) > 4 << 20


@pytest.mark.lab(slow(ROCE), packages=["mpich", "libmpich-dev"])
def test_mpich(lab: Lab) -> None:
    (printed, first), (_, second) = run_recipe(lab.guests, "mpich")
    assert sorted(re.findall(r"rank (\d) has 0 wrong sums", printed)) == ["0", "1"]
    assert min(first["rx_bytes"], second["rx_bytes"]) > 2 << 20


@pytest.mark.lab(ROCE)
def test_pingpongs_and_atomics(lab: Lab) -> None:
    (served, server), (called, client) = run_recipe(lab.guests, "pingpong")
    for printed in (served, called):
        assert printed.count("1000 iters in") == 4
        assert "invalid data" not in printed
    # ibv_srq_pingpong's client sends a few more than it is asked to, and its server may have left.
    unreceived = client["tx_send_requests"] - server["rx_send_requests"]
    assert server["rx_send_requests"] >= 4000 and 0 <= unreceived <= server.get("rx_drops", 0)
    assert server["rx_atomic_requests"] == client["tx_atomic_requests"] == 1000


@pytest.mark.lab(ROCE, slow(IWARP))
def test_ucx_uses_roce_and_passes_over_iwarp(lab: Lab) -> None:
    guest = lab.guests[0]
    # The mlx5 module tries every card, and reports each that is not its own.
    result = guest.run("UCX_MODULES=^mlx5 ucx_info -d").check()
    offered = re.findall(
        rf"Transport: (\w+)\n# +Device: {guest.dev}:1\n# +Type: network", result.stdout
    )
    assert set(offered) == ({"rc_verbs", "ud_verbs"} if lab.config.protocol == "roce" else set())
    assert re.findall(".*(?:ERROR|WARN|< failed).*", result.stdout + result.stderr) == []


@pytest.mark.lab(ROCE)
@pytest.mark.parametrize("seconds", [5, pytest.param(120, marks=pytest.mark.long)])
def test_nvme_at_depth_one_never_stalls(lab: Lab, seconds: int) -> None:
    """With one command at a time, a completion lost between poll and arm would stop them all."""
    host = lab.guests[1]
    with nvme_disk(*lab.guests) as disk:
        before = views.snapshots(host)[0].hw["tx_send_requests"]
        read = f"dd if={disk} of=/dev/null bs=4k count=500 iflag=direct status=none"
        loop = f"set -e; while ((SECONDS < {seconds})); do {read}; echo; done"
        rounds = host.output(loop, seconds + 60).count("\n")
        assert views.snapshots(host)[0].hw["tx_send_requests"] - before >= 500 * rounds > 0
    # The next keep-alive would hide a stall, but a timeout is logged.
    assert not re.search("timeout|error recovery", host.new_kernel_log())
