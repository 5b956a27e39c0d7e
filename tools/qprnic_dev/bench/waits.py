# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How long a user waits for the lab itself: for its start, a command, ssh and a sweep's case."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from qprnic_lab import LabError, build_root
from qprnic_lab.paths import LAUNCHER

from .results import LAB, VIRTME, Measure, Results, Target, own, virtme

_SECONDS = 1800
_REPEATS = 10
# Nobody listens, so the command ends at once. The fault changes only the cause of the refusal.
_SWEPT = "rdma_client -s $QPRNIC_PEER || :"
_CASE = "guest2 refuse-connection"

_START = Measure("run -- true, with default settings", "s")
_COMMAND = Measure("run --in NAME -- true", "s")
_SSH = Measure("ssh guest2 true", "s")
_SWEEP_CASE = Measure("a case of a sweep, beyond its command's time", "s")


def _lab(*words: str | Path) -> str:
    # The benchmark's kind of emulation is not the lab's default.
    variables = {name: text for name, text in os.environ.items() if name != "QPRNIC_EMULATION"}
    done = subprocess.run(
        [sys.executable, LAUNCHER, *words],
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_SECONDS,
        check=False,
    )
    if done.returncode:
        raise LabError(f"qprnic-lab {words[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _seconds_of(*words: str) -> float:
    started = time.monotonic()
    _lab(*words)
    return time.monotonic() - started


def _timed(command: str, times: int = 1) -> list[str]:
    """A command that prints how many seconds so many runs of this one take."""
    loop = f"for _ in {{1..{times}}}; do {command}; done >/dev/null 2>&1"
    return ["bash", "-c", f"set -e; TIMEFORMAT=%R; {{ time {loop}; }} 2>&1"]


def start(results: Results, rounds: int) -> None:
    kvm = "KVM" in _lab("run", "--", "sh", "-c", "dmesg | grep 'Hypervisor detected' || :")
    vng = f"vng --run {build_root.kernel('lts').image} --cpus 2 --memory 2G --exec true"
    # virtme-ng's init waits for udev.
    with_vng = ("exec", "--package", "virtme-ng", "--package", "udev", "--")
    for _ in range(rounds):
        results.add(_START, LAB, _seconds_of("run", "--", "true"))
        printed = _lab(*with_vng, *_timed(vng if kvm else f"{vng} --disable-kvm"))
        results.add(_START, VIRTME, float(printed))
    results.targets.append(Target(_START, "times below virtme-ng", virtme, least=6, inverted=True))


def _case_overhead(inside: tuple[str, ...]) -> float:
    command = ("--guest=1", "--", "sh", "-c", _SWEPT)
    timing = _timed(shlex.join(command[2:]), _REPEATS)
    alone = float(_lab("run", *inside, *command[:2], *timing)) / _REPEATS
    with tempfile.NamedTemporaryFile() as report:
        cases = [f"--case={_CASE} count={index + 1}" for index in range(_REPEATS)]
        _lab("sweep", *inside, f"--json={report.name}", *cases, *command)
        rows = json.loads(Path(report.name).read_text())["cases"]
    return statistics.median(float(row["seconds"]) for row in rows) - alone


def commands(results: Results, rounds: int) -> None:
    name = f"bench-{os.getpid()}"
    inside = ("--in", name)
    _lab("up", "--name", name, "--guests", "2", "--timeout", str(_SECONDS))
    try:
        for _ in range(rounds):
            for _ in range(_REPEATS):
                results.add(_COMMAND, LAB, _seconds_of("run", *inside, "--", "true"))
            printed = _lab("run", *inside, "--guest=1", "--", *_timed("ssh guest2 true", _REPEATS))
            results.add(_SSH, LAB, float(printed) / _REPEATS)
            results.add(_SWEEP_CASE, LAB, _case_overhead(inside))
    finally:
        _lab("down", name)
    results.targets += [
        Target(_SSH, "times run --in", own(_COMMAND), most=1),
        Target(_SWEEP_CASE, "times run --in", own(_COMMAND), most=2),
    ]
