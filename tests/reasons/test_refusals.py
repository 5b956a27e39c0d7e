# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What is refused before it reaches the card has one reason, which names the program's field."""

import re
from collections import defaultdict
from itertools import batched, zip_longest

import pytest

from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_LATEST
from qprnic_lab import Explainer, Lab

# By the cases of tests/guest/tools/refusals.c: the reason, and a pattern for its facts.
_ON_BOTH = {
    "qp_port": ("bad-attribute", "^port_num is 0, and the card has only port 1"),
    "path_port": ("bad-attribute", "^ah_attr.port_num is 0"),
    "query_port": ("bad-attribute", "^port_num is 0"),
    "state": ("bad-attribute", "^qp_state is 7"),
    "cur_state": ("bad-attribute", "^cur_qp_state is 7"),
    "alt_path": ("not-supported", "IBV_QP_ALT_PATH"),
    "rate_limit": ("not-supported", "^attr_mask has 0x2000000"),
    "query_mask": ("not-supported", "^attr_mask has 0x2000000"),
    "foreign_cq": ("wrong-context", "^send_cq "),
    "foreign_channel": ("wrong-context", "^channel "),
    "create_flags": ("not-supported", "create_flags"),
    "comp_vector": ("over-limit", "^comp_vector is 99, and must be from 0 to 2"),
    "cq_mask": ("bad-attribute", "^attr_mask is 0"),
    "srq_limit": ("over-limit", "^srq_limit is 5, and must be from 0 to 4"),
    "window_type": ("bad-attribute", "^type is 3"),
    "import_mr": ("bad-attribute", "^mr_handle is 4321"),
    "iova": ("bad-attribute", "^iova 0x10 and addr 0x"),
    "access_flag": ("bad-attribute", "^access has 0x8000"),
    "persistent": ("not-supported", "FLUSH_PERSISTENT"),
    "rereg_flags": ("bad-attribute", "^flags is 0"),
    "advice_flags": ("bad-attribute", "^flags is 0x2"),
    "dm_bounds": ("out-of-bounds", "has 64 bytes, and not 64 at 32"),
    "dmabuf_iova": ("bad-attribute", "^iova 0x10 and offset 0 "),
    "dmabuf_access": ("bad-attribute", "^access has 0x10"),
    "dmabuf_short": ("out-of-bounds", "has 4096 bytes, and not 8192 at 0"),
    "no_dmabuf": ("bad-attribute", "^fd 1 is no dma-buf"),
    "no_bytes": ("over-limit", "^the length is 0, and must be from 1"),
    "empty_in_page": ("over-limit", "^the length is 0, and must be from 1"),
    "wraps": ("pin-failed", "pass the end of the address space"),
    "hole": ("pin-failed", "are not all mapped: nothing is at 0x"),
    "read_only": ("pin-failed", "lacks PROT_WRITE"),
    "unreadable": ("pin-failed", "lacks PROT_READ"),
    "shared_file": ("file-mapping", r"is a shared mapping of loop\d"),
    "past_the_end": ("pin-failed", "past the end of memfd:short, which has 100 bytes"),
    "device_memory": ("pin-failed", "a device's memory"),
    "memlock": ("pin-failed", "asks for 8192 bytes, .* RLIMIT_MEMLOCK is 4096"),
    "no_memlock": ("pin-failed", "RLIMIT_MEMLOCK is 0"),
}
_OTHER_VERSION = (
    r"sgid_index is 0, whose GID fe80:\S+ is IPv6, and \S*dgid ::ffff:10.71.0.2 is IPv4; "
    "index 1 has ::ffff:10.71.0.1$"
)
_ON_ROCE = {
    "qp_family": ("bad-gid-index", f"^ah_attr.grh.{_OTHER_VERSION}"),
    "ah_family": ("bad-gid-index", f"^grh.{_OTHER_VERSION}"),
    "ah_ipv6": ("bad-gid-index", "dgid fe80::1 is IPv6; index 0 has fe80:"),
    "no_gid": ("bad-gid-index", "no GID at ah_attr.grh.sgid_index 99; index 1 has ::ffff:10.71"),
    "no_dgid": ("bad-attribute", "^ah_attr.grh.dgid is all zeros"),
    "ah_port": ("bad-attribute", "^port_num is 0"),
    "no_init": ("bad-transition", "is in RESET, and cannot go to RTR"),
    "qkey": ("not-permitted", "^qkey is 0x80010000"),
    "unicast_group": ("bad-attribute", "^gid ::1 is no multicast"),
    "rc_in_group": ("bad-attribute", "only one of the type UD"),
    "not_in_group": ("bad-attribute", "not attached to the gid ff0e::1 with the lid 0"),
    "xrcd_mask": ("bad-attribute", "^comp_mask is 0"),
    "xrcd_fd": ("bad-attribute", "^fd 999 is not open"),
    "xrcd_absent": ("bad-attribute", "oflags lacks O_CREAT"),
    "xrcd_present": ("bad-attribute", "oflags has O_EXCL"),
    "xrc_srq": ("bad-attribute", "^srq is of XRC"),
    "open_qp": ("no-such-qp", "qp_num 4321"),
    "implicit": ("bad-attribute", "addr must be NULL"),
}
_ON_IWARP = {
    "ah": ("not-supported", "iWARP has no"),
    "rc_in_group": ("not-supported", "iWARP has no"),
    "no_init": ("missing-attribute", "IBV_QP_PORT"),
    "no_gid": ("bad-gid-index", "no GID at ah_attr.grh.sgid_index 99"),
    "implicit": ("not-supported", "on-demand paging needs RoCE"),
}
_BY_CM = {
    "bind_taken": ("address-in-use", r"^the port of 10.71.0.1:\d+ is taken"),
    "bind_foreign": ("no-rdma-device", "^no interface has the address 10.71.0.2"),
    "bind_low": ("not-permitted", "^the port is 80"),
    "bind_scope": ("bad-attribute", "sin6_scope_id is 0"),
    "bind_twice": ("cm-order", "bound already, to 10.71.0.1:"),
    "listen_taken": ("address-in-use", "^the port of 10.71.0.1:7001 is taken"),
    "no_route": ("unreachable", "no route to dst_addr fd71:dead::1"),
    "no_neighbour": ("unreachable", "answered for dst_addr 10.71.0.91"),
    "loopback": ("no-rdma-device", "^dst_addr 127.0.0.1 means loopback"),
    "other_route": ("no-rdma-device", "dst_addr 10.99.0.1 is through lo"),
    "bind_other": ("no-rdma-device", "^no RDMA device has the address 10.99.0.1"),
    "two_versions": ("bad-attribute", ":: and dst_addr 10.71.0.2 differ"),
    "no_timeout": ("bad-attribute", "^timeout_ms is 0"),
}
_BY_CM_ON_ROCE = {
    "early_connect": ("cm-order", "route is not resolved"),
    "long_request": ("over-limit", "^private_data_len is 57, and must be from 0 to 56"),
    "long_reply": ("over-limit", "^private_data_len is 197, and must be from 0 to 196"),
}
# The provider prints each reason only this often in one process.
_ALWAYS_TOLD = 10
_WITH_A_DISK = """
    truncate --size 1M /tmp/disk && modprobe loop && DISK=$(losetup --find --show /tmp/disk)
    export DISK; trap 'losetup --detach $DISK; rm /tmp/disk' EXIT
"""


def explain(lab: Lab, script: str) -> dict[str, list[dict]]:
    """The reasons, by the name of the process that met them."""
    explainer = Explainer(lab)
    lab.guests[0].output(f"set -e\n{script}", 120)
    lab.check()
    rows = defaultdict(list)
    # The journal's rows, which have a port, tell what became of a peer.
    for row in (row for row in explainer.reasons() if "port" not in row):
        rows[row["who"].partition("(")[2].partition(",")[0]].append(row)
    return rows


def check(rows: dict[str, list[dict]], expected: dict[str, tuple[str, str]]) -> None:
    told = {name: [(row["reason"], row["facts"]) for row in rows[name]] for name in expected}
    wrong = [
        f"{name}: {told[name]}"
        for name, (reason, pattern) in expected.items()
        if [(r, bool(re.search(pattern, facts))) for r, facts in told[name]] != [(reason, True)]
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.lab(ROCE, IWARP, IWARP_DEBUG, ROCE_LATEST)
def test_each_refusal_has_its_reason(lab: Lab) -> None:
    expected = _ON_BOTH | (_ON_ROCE if lab.config.protocol == "roce" else _ON_IWARP)
    by_reason = defaultdict(list)
    for name, (reason, _) in expected.items():
        by_reason[reason].append(name)
    batches = (batched(names, _ALWAYS_TOLD) for names in by_reason.values())
    runs = [" ".join(map(" ".join, parts)) for parts in zip_longest(*batches, fillvalue=())]
    rows = explain(lab, _WITH_A_DISK + "\n".join(f"refusals {names}" for names in runs))
    check(rows, expected)
    assert "IBV_ACCESS_ON_DEMAND" in rows["shared_file"][0]["cure"]


# The debug kernel has no kretprobes.
@pytest.mark.lab(ROCE, IWARP, ROCE_LATEST)
def test_what_rdma_cm_refuses(lab: Lab) -> None:
    expected = _BY_CM | (_BY_CM_ON_ROCE if lab.config.protocol == "roce" else {})
    script = f"""
        ip address add 10.99.0.1/32 dev lo; trap 'ip address delete 10.99.0.1/32 dev lo' EXIT
        refusals {" ".join(expected)}
    """
    check(explain(lab, script), expected)


@pytest.mark.lab(ROCE)
def test_a_cgroups_limit(lab: Lab) -> None:
    script = """
        cd "$(mktemp -d)"; mount -t cgroup2 none .; cd "$PWD"
        echo +rdma >cgroup.subtree_control; mkdir small
        # Linux corrupts a list if a cgroup is removed while it has a limit.
        lift() { echo "$QPRNIC_DEV hca_object=max" >small/rdma.max; }
        trap 'lift && rmdir small; umount --lazy "$PWD"' EXIT
        echo "$QPRNIC_DEV hca_object=3" >small/rdma.max
        sh -c 'echo $$ >small/cgroup.procs && exec refusals cgroup'
    """
    check(explain(lab, script), {"cgroup": ("over-limit", "hca_object in rdma.max")})


@pytest.mark.long
@pytest.mark.lab(IWARP)
def test_the_cards_last_object(lab: Lab) -> None:
    expected = {"no_more_pds": ("over-limit", "all of the card's 65536 PDs are in use")}
    check(explain(lab, "refusals no_more_pds"), expected)


@pytest.mark.lab(ROCE)
def test_a_port_that_is_down_is_not_explained_as_a_bad_address(lab: Lab) -> None:
    guest = lab.guests[0]
    rows = explain(lab, f"ip link set {guest.netdev} down; refusals ah")
    guest.bring_up()
    check(rows, {"ah": ("link-down", "port 1 is down")})
