# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Whether KVM can run a guest. Some nested hosts have a /dev/kvm that opens, and then cannot."""

import os
import subprocess
from pathlib import Path

from ..paths import CACHE
from ..report import say
from ..steps import locked

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# A working KVM needs a second or two. One that needs more than this is no better than emulation.
_PROBE_SECONDS = 8


def works(image: Path) -> bool:
    """The verdict is kept until the host boots again."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    record = CACHE / "kvm"
    boot = _BOOT_ID.read_text().strip()
    with locked(CACHE / "locks" / "kvm", "trying KVM"):
        if not record.exists() or not record.read_text().startswith(boot):
            booted = _boots(image)
            if not booted:
                say("KVM cannot boot Linux here, so guests are emulated")
            record.write_text(f"{boot} {'yes' if booted else 'no'}\n")
        return record.read_text().endswith("yes\n")


def _boots(image: Path) -> bool:
    """With no root file system, a kernel that gets to its end panics and QEMU exits."""
    command = [
        *("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot", "-nic", "none"),
        *("-display", "none", "-machine", "q35", "-accel", "kvm", "-cpu", "host", "-m", "512"),
        *("-kernel", str(image), "-append", "console=ttyS0 quiet panic=-1", "-serial", "stdio"),
    ]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root fs" in done.stdout
