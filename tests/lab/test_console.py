# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Telling a kernel's warnings from its other messages."""

from pathlib import Path

import pytest

from qprnic_lab.vm.console import LogFile, find_warning, shows_damaged_kernel, stop_message
from qprnic_lab.vm.kernel_log import KernelLog


@pytest.mark.parametrize(
    "line",
    [
        "WARNING: CPU: 1 PID: 90 at main.c:10 probe+0x1/0x2 [qprnic]",
        "WARNING: possible circular locking dependency detected",
        "BUG: KASAN: slab-use-after-free in poll+0x1/0x2 [qprnic]",
        "BUG: sleeping function called from invalid context at mutex.c:1",
        "BUG kmalloc-64 (Tainted: G): Redzone overwritten",
        "watchdog: BUG: soft lockup - CPU#0 stuck for 26s!",
        "kernel BUG at drivers/infiniband/core/iwcm.c:1!",
        "UBSAN: shift-out-of-bounds in ring.h:3:4",
        "INFO: task rmmod:99 blocked for more than 122 seconds.",
        "rcu: INFO: rcu_preempt self-detected stall on CPU",
        "kmemleak: 2 new suspected memory leaks (see /sys/kernel/debug/kmemleak)",
        "Kernel panic - not syncing: sysrq triggered crash",
    ],
)
def test_a_warning_comes_with_what_follows_it(line: str) -> None:
    assert find_warning(f"[1.0] before\n[2.0] {line}\n[3.0] after\n") == (
        f"[2.0] {line}\n[3.0] after"
    )


@pytest.mark.parametrize(
    "line",
    [
        "qprnic: loading out-of-tree module taints kernel.",
        "qprnic: module verification failed: signature and/or required key missing - tainting",
        "DEBUG: a driver's chatter",
        "EXT4-fs (vda): a name with WARNING: in it",
        "my Oops[93]: segfault at 0 ip 0000000000401000 sp 00007ffd00000000 error 6",
        "kmemleak: Kernel memory leak detector initialized",
    ],
)
def test_a_notice_is_no_warning(line: str) -> None:
    assert find_warning(f"[2.0] {line}\n") is None


def test_only_the_kernels_own_records_are_warnings(tmp_path: Path) -> None:
    log = KernelLog(tmp_path / "log")
    log.add(
        b"12,1,1500000,-;BUG: of a user\n6,2,2000000,-;a\\x0aBUG: caf\\xc3\\xa9\n DEVICE=+pci\n"
    )
    text = log.take_new(0)
    assert text == "[    1.500000] (user) BUG: of a user\n[    2.000000] a\n    BUG: café\n"
    assert find_warning(text) is None
    log.add(b"1,3,2500000,-,caller=T1;BUG: of the kernel\n")
    assert find_warning(log.take_new(0)) == "[    2.500000] BUG: of the kernel"


def test_lost_records_may_hide_a_warning(tmp_path: Path) -> None:
    log = KernelLog(tmp_path / "log")
    log.add(b"")
    assert "lost messages" in find_warning(log.take_new(0))


def test_a_taint_counts_once_and_only_if_no_report_explains_it(tmp_path: Path) -> None:
    out_of_tree, warned, bad_page = 1 << 12, 1 << 9, 1 << 5
    log = KernelLog(tmp_path / "log")
    assert log.take_new(out_of_tree) == ""
    log.add(b"4,1,1,-;WARNING: CPU: 0\n")
    assert find_warning(log.take_new(out_of_tree))
    assert log.take_new(out_of_tree | warned) == ""
    assert find_warning(log.take_new(warned | bad_page)).endswith("taint flags show a bad page")
    assert log.take_new(warned | bad_page) == log.take_new(None) == ""


def test_a_line_is_taken_only_when_it_is_whole(tmp_path: Path) -> None:
    console = LogFile(tmp_path / "console")
    console.path.write_bytes(b"one\r\nWARN")
    assert console.take_new() == "one\n"
    console.path.write_bytes(b"one\r\nWARNING: two\r\n")
    assert console.take_new() == "WARNING: two\n"


@pytest.mark.parametrize(
    ("line", "harms"),
    [
        ("unchecked MSR access error: RDMSR from 0x3a\nCall Trace:", False),
        ("WARNING: CPU: 0 PID: 0 at arch/x86/kernel/fpu/xstate.c:1", False),
        ("watchdog: BUG: soft lockup - CPU#0 stuck for 26s!", False),
        ("BUG: KASAN: slab-out-of-bounds in start_kernel", True),
        ("WARNING: possible circular locking dependency detected", True),
        ("Out of memory: Killed process 70", True),
    ],
)
def test_only_some_traces_spoil_what_follows(line: str, harms: bool) -> None:
    assert find_warning(line)
    assert shows_damaged_kernel(line) == harms


def test_the_stop_message_of_a_failed_init_is_its_own() -> None:
    panic = "Kernel panic - not syncing: "
    assert stop_message(f"mount: no\n{panic}Attempted to kill init!\nCPU: 0\n") == "mount: no"
    assert stop_message(f"before\n{panic}Out of memory\nCPU: 0\n") == f"{panic}Out of memory"
