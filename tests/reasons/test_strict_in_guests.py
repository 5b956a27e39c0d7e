# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The strict card under real programs. A finding that a test does not take fails it."""

import re

import pytest

from guest.helpers import rdma_core
from guest.helpers.recipes import run_recipe
from harness.setups import IWARP, ROCE, ROCE_DEBUG, slow
from qprnic_lab import Explainer, Lab, workloads

pytestmark = pytest.mark.lab(slow(ROCE), slow(IWARP), strict=True)

_FINDINGS = {
    "buffer-changed": "success",
    "lkey-as-rkey": "remote access error",
    "rkey-as-lkey": "local protection error",
    "stale-registration": "success",
    "no-receive": "",
}


@pytest.mark.lab(ROCE, slow(IWARP))
def test_each_finding_fails_the_lab(lab: Lab) -> None:
    explainer = Explainer(lab)
    printed = lab.guests[0].output(["mistakes", *_FINDINGS])
    for line, (name, outcome) in zip(printed.splitlines(), _FINDINGS.items(), strict=True):
        assert line.startswith(f"{name}: {outcome}")
    (problem,) = lab.problems()
    print(problem)
    assert set(re.findall(r"^  (?!cure)([a-z-]+): ", problem, re.MULTILINE)) == set(_FINDINGS)
    sites = [(row["reason"], row["called_at"] + row["made_at"]) for row in explainer.reasons()]
    assert {name for name, frames in sites if "/mistakes.c:" in str(frames)} >= set(_FINDINGS)
    assert "buffer-changed" not in explainer.text("always", failed=True)


def test_what_a_real_card_may_do(lab: Lab) -> None:
    assert lab.guests[0].output("probe-strictness").splitlines() == [
        "asked for 5 sends, 5 receives, 3 SGEs, 10 inline bytes and 5 completions",
        "was given 5 sends, 5 receives, 3 SGEs, 10 inline bytes and 5 completions",
        "posted 5 sends and 5 receives",
        "an early send is refused",
        "a failed completion has the byte_len 0xa5a5a5a5",
        "unmapped memory that is never used does no harm",
    ]


@pytest.mark.parametrize(
    "command",
    ["ib_write_bw", "ib_write_bw -b", "ib_read_bw", "ib_send_bw", "ib_write_lat", "ib_send_lat"],
)
def test_perftest_raises_no_alarm(lab: Lab, command: str) -> None:
    server, client = lab.guests
    if (lab.config.protocol, command) == ("iwarp", "ib_send_bw"):
        # Its server writes each credit from one word, and does not wait for the previous write.
        lab.expect("buffer-changed")
    result = workloads.run_perftest(server, client, f"{command} -R -F -n 500", server.addr)
    assert re.search(r"^ \d+ +500 ", result.stdout, re.MULTILINE)


@pytest.mark.parametrize("recipe", ["nvme", "nfs"])
def test_storage_raises_no_alarm(lab: Lab, recipe: str) -> None:
    (stored, _), (written, _) = run_recipe(lab.guests, recipe)
    assert stored == written


@pytest.mark.parametrize("recipe", ["srp", "iser"])
def test_scsi_raises_no_alarm(lab: Lab, recipe: str) -> None:
    test_storage_raises_no_alarm(lab, recipe)
    # The recipes leave their target up.
    lab.restart(lab.guests[0])


@pytest.mark.lab(slow(ROCE), slow(IWARP), cpus=1, packages=["tgt"], strict=True)
def test_tgt_raises_no_alarm(lab: Lab) -> None:
    test_storage_raises_no_alarm(lab, "tgt")


@pytest.mark.lab(ROCE_DEBUG, cpus=1, packages=["ksmbd-tools"], strict=True)
@pytest.mark.parametrize("recipe", ["smb", "rnbd"])
def test_the_debug_kernels_storage_raises_no_alarm(lab: Lab, recipe: str) -> None:
    test_storage_raises_no_alarm(lab, recipe)


@pytest.mark.lab(slow(ROCE), cards=2, strict=True)
def test_multipath_raises_no_alarm(lab: Lab) -> None:
    test_storage_raises_no_alarm(lab, "multipath")


@pytest.mark.lab(slow(ROCE), strict=True)
def test_pingpongs_and_atomics_raise_no_alarm(lab: Lab) -> None:
    for printed, _ in run_recipe(lab.guests, "pingpong"):
        assert printed.count("1000 iters in") == 4


@pytest.mark.lab(slow(ROCE), strict=True)
def test_rds_raises_no_alarm(lab: Lab) -> None:
    for printed, _ in run_recipe(lab.guests, "rds"):
        assert printed == "256 messages came as they were sent\n"


@pytest.mark.lab(slow(ROCE), packages=["mpich", "libmpich-dev"], strict=True)
def test_mpich_raises_no_alarm(lab: Lab) -> None:
    (printed, _), _ = run_recipe(lab.guests, "mpich")
    assert printed.count("has 0 wrong sums") == 2


def test_libfabric_raises_no_alarm(lab: Lab) -> None:
    for printed, _ in run_recipe(lab.guests, "libfabric"):
        assert len(re.findall(r"^64k +50 +=50 ", printed, re.MULTILINE)) == 2


@pytest.mark.lab(slow(ROCE), strict=True)
def test_mpi_raises_no_alarm(lab: Lab) -> None:
    (printed, _), _ = run_recipe(lab.guests, "mpi")
    assert printed.count("got what its peer sent") == 2


@pytest.mark.lab(slow(ROCE), strict=True)
def test_rdma_cores_tests_raise_no_alarm(lab: Lab) -> None:
    found, expected = rdma_core.run_suite(lab), rdma_core.expected_outcomes("roce")
    # That test has a race of its own: it may shrink a CQ below the work that is outstanding.
    del found["test_cq.CQTest.test_resize_cq"], expected["test_cq.CQTest.test_resize_cq"]
    assert found == expected
