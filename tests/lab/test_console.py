# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Telling a kernel's warnings from its other messages."""

from pathlib import Path

import pytest

from qprnic_lab.vm.console import Console, does_lasting_harm, find_warning, last_word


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
        "kmemleak: Kernel memory leak detector initialized",
    ],
)
def test_a_notice_is_no_warning(line: str) -> None:
    assert find_warning(f"[2.0] {line}\n") is None


def test_a_line_is_taken_only_when_it_is_whole(tmp_path: Path) -> None:
    console = Console(tmp_path / "console")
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
    assert does_lasting_harm(line) == harms


def test_the_last_word_of_a_failed_init_is_its_own() -> None:
    panic = "Kernel panic - not syncing: "
    assert last_word(f"mount: no\n{panic}Attempted to kill init!\nCPU: 0\n") == "mount: no"
    assert last_word(f"before\n{panic}Out of memory\nCPU: 0\n") == f"{panic}Out of memory"
