# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The core dumps that qprnic-keep-core has written, and how to open one."""

import shlex
from pathlib import Path

from .paths import on_host


def describe(dump: Path) -> str:
    text = f"a process dumped core: {dump}"
    if not (files := dump.with_suffix(".files")).is_dir():
        return text
    # With the folder as its root, gdb never takes a library of the host for one of the guest.
    words = ["gdb", "-q", "-cd", on_host(str(files)), "-iex", "set sysroot ."]
    words += ["-iex", "set solib-search-path .", "-ex", "backtrace", "program", f"../{dump.name}"]
    return f"{text}\n  to see where it crashed, run: {shlex.join(words)}"
