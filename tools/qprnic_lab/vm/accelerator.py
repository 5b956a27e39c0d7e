# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""KVM or emulation. Some nested hosts have a /dev/kvm that opens, and then cannot run a guest."""

import functools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..messages import LabError, error_line
from ..paths import CACHE
from ..steps import locked
from . import daemons

VARIABLE = "QPRNIC_ACCEL"
CHOICES = ("auto", "kvm", "tcg")
# With a thread for each CPU, QEMU can go on running code that another CPU has overwritten.
EMULATION_VARIABLE = "QPRNIC_EMULATION"
EMULATIONS = ("serial", "parallel")

_RECORD = "kvm"
_DEVICE = Path("/dev/kvm")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# A working KVM needs a second or two, unless the host is busy or is itself emulated.
_HEAD_START_SECONDS = 5
_PROBE_SECONDS = 300


@dataclass(frozen=True)
class Accelerator:
    why_not_kvm: str | None

    @property
    def is_kvm(self) -> bool:
        return self.why_not_kvm is None

    def __str__(self) -> str:
        return "KVM" if self.is_kvm else f"emulation, because {self.why_not_kvm}"


def _from_variable(variable: str, choices: Sequence[str], default: str) -> str:
    text = os.environ.get(variable, "").strip() or default
    if text.lower() not in choices:
        raise LabError(f"{variable} must be one of {', '.join(choices)}, not {text!r}")
    return text.lower()


def requested() -> str:
    return _from_variable(VARIABLE, CHOICES, "auto")


def requested_emulation() -> str:
    return _from_variable(EMULATION_VARIABLE, EMULATIONS, "serial")


def device_problem() -> str | None:
    if not _DEVICE.exists():
        return f"there is no {_DEVICE}"
    if not os.access(_DEVICE, os.R_OK | os.W_OK):
        return f"you may not open {_DEVICE} (run: sudo usermod -aG kvm $USER, and log in again)"
    return None


def check(request: str) -> None:
    if request == "kvm" and (problem := device_problem()):
        raise LabError(f"KVM was asked for, but {problem}; --accel tcg emulates")


@functools.cache
def choose(request: str, image: Path) -> Accelerator:
    """The accelerator for a request, which is one of CHOICES. "auto" tries KVM with this kernel."""
    check(request)
    if request == "auto":
        return Accelerator(device_problem() or _recall_or_probe(image))
    return Accelerator("tcg was asked for" if request == "tcg" else None)


def boot_of_host() -> str:
    return _BOOT_ID.read_text().strip()


def forget() -> None:
    """Make the next lab try KVM again."""
    (CACHE / _RECORD).unlink(missing_ok=True)


def _recall_or_probe(image: Path) -> str | None:
    """Why KVM is unusable, or None. The outcome is remembered until the host boots again."""
    record, this_boot = CACHE / _RECORD, boot_of_host()
    with locked(CACHE / "locks" / "kvm", "trying KVM"):
        with suppress(FileNotFoundError, ValueError):
            boot, problem = json.loads(record.read_text())
            if boot == this_boot:
                return f"{problem}; qprnic-lab doctor tries it again" if problem else None
        found = _probe(image)
        # A panic may be the fault of this one kernel, and costs little time to find again.
        if "Kernel panic" not in (found or ""):
            record.write_text(json.dumps([this_boot, found]))
        return found


def _probe(image: Path) -> str | None:
    """KVM is too slow only if emulation overtakes it, which holds however busy the host is."""
    deadline = time.monotonic() + _PROBE_SECONDS
    with tempfile.TemporaryFile() as log, _boot(image, "kvm", "host", log) as kvm:
        with suppress(subprocess.TimeoutExpired):
            kvm.wait(_HEAD_START_SECONDS)
        if kvm.poll() is None:
            with _boot(image, "tcg", "qemu64", subprocess.DEVNULL) as emulated:
                while kvm.poll() is None:
                    if emulated.poll() is not None or time.monotonic() > deadline:
                        return "KVM booted Linux more slowly (--accel kvm insists on it)"
                    time.sleep(0.1)
        log.seek(0)
        output = log.read().decode(errors="replace")
    if "Unable to mount root fs" in output:
        return None
    return f"KVM cannot boot Linux here ({error_line(output)})"


def _boot(
    image: Path, accelerator: str, cpu: str, log: IO[bytes] | int
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    """With no root file system, a kernel that gets to its end panics and QEMU exits."""
    command = [
        *("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot", "-nic", "none"),
        *("-display", "none", "-machine", "q35", "-accel", accelerator, "-cpu", cpu, "-m", "256"),
        *("-kernel", str(image), "-serial", "stdio"),
        *("-append", "console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests"),
    ]
    return daemons.running(command, log, log)
