# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The whole way: a program's mistakes, the driver's and the provider's words, and the lab's."""

import re

import pytest

from harness.reasons import NUMBERS
from harness.setups import IWARP, ROCE
from qprnic_lab import Explainer, Lab, workloads

# For each reason: the status that the program sees, and a part of the reason's facts.
_ON_BOTH = {
    "bad-rkey": ("remote access error", "guest1 has no key 0x"),
    "bad-lkey": ("local protection error", "guest1 has no key 0x"),
    "out-of-bounds": ("remote access error", "end 3996 bytes past that"),
    "mr-access": ("remote access error", "flags LOCAL_WRITE, and lacks REMOTE_WRITE"),
    "qp-access": ("remote invalid request error", "flags none, and lacks REMOTE_WRITE"),
    "deregistered": ("remote access error", "(mistakes, pid "),
    "no-receive": ("", "has no receive posted"),
    "cq-overrun": ("success", "holds 4 completions"),
    "send-queue-full": ("ENOMEM", "holds 16 sends"),
    "receive-queue-full": ("ENOMEM", "holds 16 receives: 16 await a message"),
    "wrong-state": ("EINVAL", "is in RESET"),
    "bad-attribute": ("EINVAL", "pkey_index is 3"),
    "bad-request": ("EINVAL", "binds a window of type 1"),
    "over-limit": ("EINVAL", "cqe is 1073741824, and must be from 1 to 1048576"),
    "not-supported": ("EINVAL", "has no such opcode"),
    "pin-failed": ("EFAULT", "the 4096 bytes at 0x1000 are not all mapped"),
    "in-use": ("EBUSY", "a QP or an SRQ still completes into it"),
    "kernel-refused": ("EINVAL", "refused it"),
}
_ON_ROCE = {
    "no-such-qp": ("transport retry counter exceeded", "guest1 has no QP 1"),
    "psn-mismatch": ("transport retry counter exceeded", "expects PSN"),
    "unreachable": ("ETIMEDOUT", "no neighbour for the dgid ::ffff:10.71.0.91"),
    "no-grh": ("EINVAL", "is_global is 0"),
    "bad-gid-index": ("E", "no GID at ah_attr.grh.sgid_index 99"),
    "missing-attribute": ("EINVAL", "from INIT to RTR also needs IBV_QP_MIN_RNR_TIMER"),
    "extra-attribute": ("EINVAL", "does not take IBV_QP_SQ_PSN"),
    "bad-transition": ("EINVAL", "is in RESET, and cannot go to RTR"),
}


def told(lab: Lab, explainer: Explainer) -> list[dict]:
    lab.check()
    return explainer.reasons()


@pytest.mark.lab(ROCE, IWARP)
def test_each_mistake_gets_its_name(lab: Lab) -> None:
    mistakes = _ON_BOTH | (_ON_ROCE if lab.config.protocol == "roce" else {})
    explainer = Explainer(lab)
    printed = lab.guests[0].output(["mistakes", *mistakes], 120)
    seen = dict(line.split(": ") for line in printed.splitlines())
    rows = told(lab, explainer)
    print(printed, explainer.text("always", False))
    for name, (outcome, facts) in mistakes.items():
        assert seen[name].startswith(outcome), name
        if "vendor_err" in seen[name] and outcome != "success":
            assert seen[name].endswith(f"vendor_err {NUMBERS[name]}")
        own = [row for row in rows if row["reason"] == name and "(mistakes, pid " in row["who"]]
        assert any(facts in row["facts"] for row in own), name
    assert any(row["what"] == "write, wr_id 42, failed: remote access error" for row in rows)


@pytest.mark.lab(ROCE, IWARP)
def test_an_orderly_run_has_no_reasons(lab: Lab) -> None:
    explainer, (server, client) = Explainer(lab), lab.guests
    assert server.output("mistakes none") == "none: success, vendor_err 0\n"
    rping = f"rping -V -C 20 -a {server.addr}"
    workloads.run_pair(server, f"{rping} -s", client, f"{rping} -c")
    assert told(lab, explainer) == []


@pytest.mark.lab(ROCE, IWARP)
def test_a_connection_to_nobody(lab: Lab) -> None:
    explainer = Explainer(lab)
    assert lab.guests[0].run("rping -c -C 1 -a $QPRNIC_PEER -p 9").status
    (row,) = told(lab, explainer)
    assert (row["reason"], row["process"]) == ("no-listener", "rping")
    assert row["what"] == "connecting to 10.71.0.2 port 9 failed"


@pytest.mark.lab(ROCE)
def test_nothing_is_said_unless_it_is_asked_for(lab: Lab) -> None:
    guest, parameter = lab.guests[0], "/sys/module/qprnic/parameters/explain"
    mistakes = "mistakes no-grh missing-attribute"
    guest.new_kernel_log()
    quiet = guest.run(f"echo 0 >{parameter}; QPRNIC_EXPLAIN= {mistakes}; echo 1 >{parameter}")
    assert (quiet.stderr, "cure" in guest.new_kernel_log()) == ("", False)
    line = r"qprnic: \(mistakes, pid \d+\): modify_qp failed: EINVAL; no-grh: .*; cure: set is_g"
    assert re.match(line, guest.run(f"QPRNIC_EXPLAIN=1 {mistakes}").stderr)


@pytest.mark.lab(ROCE)
def test_the_kernels_qps_have_their_modules_name(lab: Lab) -> None:
    (row,) = lab.qprnicctl("qps", "guest1", "qp=1")
    assert (row["process"], row["pid"], row["waits_for"]) == ("ib_core", None, "a message")
