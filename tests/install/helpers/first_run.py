# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A new copy of the checkout, and what its first "make run" must print."""

import re
import shutil
import subprocess
from pathlib import Path

from qprnic_dev import sources
from qprnic_lab.paths import CHECKOUT

_SCREEN_LINES = 24
_PROGRESS = r"qprnic-lab: \[\d+:\d\d\] (?:step (\d+): .*|  still at it; .*)"


def copy_checkout(folder: Path) -> Path:
    """Makes what a clone would be if all changes were committed."""
    for source in sources.everything():
        copy = folder / source.relative_to(CHECKOUT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ("init --quiet", "add --all", "commit --quiet --message=copy"):
        subprocess.run([*git, *words.split()], check=True, timeout=60)
    return folder


def check_results(stdout: str) -> None:
    lines = stdout.splitlines()
    assert len(lines) < _SCREEN_LINES, stdout
    assert [line for line in lines if len(line) > 80 and "views.txt" not in line] == []
    assert re.search(r"every byte checked +100 +100\n", stdout), stdout
    counts = re.findall(r"(?:x_pkts|packets|summed) +([1-9]\d*) +([1-9]\d*)\n", stdout)
    assert (len(counts), len(set(counts))) == (4, 1), stdout
    assert re.search(r"^([1-9]\d*) of \1 sums", stdout, re.MULTILINE), stdout


def check_progress(stderr: str) -> None:
    """The messages must be nothing but steps that are numbered in order, and the verdict."""
    *lines, verdict = (line for line in stderr.splitlines() if "qprnic-lab: note: " not in line)
    assert verdict == "qprnic-lab: passed", stderr
    matches = [re.fullmatch(_PROGRESS, line) for line in lines]
    assert all(matches), stderr
    steps = [int(match[1]) for match in matches if match[1]]
    assert steps == list(range(1, len(steps) + 1)), stderr
    assert "making a Debian 13 root" in stderr
    assert re.search(r"booting 2 guests with (KVM|emulation, because \w+)", stderr), stderr
