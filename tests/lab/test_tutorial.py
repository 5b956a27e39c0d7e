# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The tutorial's commands, typed into one shell on a terminal, print what the page shows."""

import os
import re
import subprocess

import pytest

from harness.launcher import SECONDS, as_on_the_host, qprnic_lab
from qprnic_lab.paths import CHECKOUT

_PAGE = CHECKOUT / "Documentation/tutorial.md"
# A command goes on until its quotes are closed. Its output goes on until the next prompt.
_STEP = re.compile(r"^\$ ((?:[^'\n]|'[^']*')*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_PROMPT = "<prompt>"
# The lab's progress depends on the host and on what its cache holds.
_PROGRESS = re.compile(r"qprnic-lab: \[\d+:\d+\] (?!\S+ is up for)")
_VARYING = re.compile(r"\[\d+:\d+\]|\d\d:\d\d:\d\d\.\d+|(?<=pid )\d+|(?<=key )0x\w+|(?<=QP )\d+")


def console_steps(page):
    blocks = re.findall(r"^```console\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    return _STEP.findall("".join(blocks))


def comparable(output):
    """Sorted, since two guests print at the same time."""
    lines = [line.rstrip() for line in output.splitlines() if not _PROGRESS.match(line)]
    return sorted(_VARYING.sub("N", line) for line in lines)


@pytest.mark.boots
def test_the_tutorial(tmp_path):
    # The user who runs this test may be in the middle of the tutorial.
    name = f"tutorial-{os.getpid()}"
    page = re.sub(r"\btutorial\b", name, _PAGE.read_text()).replace("~/hello", f"{tmp_path}/hello")
    steps = console_steps(page)
    assert len(steps) == page.count("\n$ ") > 0

    script = tmp_path / "typed.sh"
    # The prompt keeps the last command's status, for "echo $?".
    prompt = f"prompt() {{ local status=$?; echo '{_PROMPT}'; return $status; }}\n"
    script.write_text(prompt + "".join(f"prompt\n{command}\n" for command, _ in steps))
    try:
        terminal = subprocess.run(
            ["script", "--quiet", "--command", f"bash {script}", "/dev/null"],
            cwd=CHECKOUT,
            env=as_on_the_host(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
            check=True,
        ).stdout
    finally:
        qprnic_lab("down", name)

    printed = terminal.split(f"{_PROMPT}\n")[1:]
    for (command, shown), output in zip(steps, printed, strict=True):
        assert comparable(output) == comparable(shown), f"$ {command}\n{output}"


def test_the_tutorials_workflow_runs_its_last_lab_command():
    page = _PAGE.read_text()
    command = [command for command, _ in console_steps(page) if "qprnic-lab" in command][-1]
    options = re.search(r"^ +options: (.*)", page, re.MULTILINE)[1]
    script = re.search(r"^ +run: \|\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]
    expected = f"qprnic-lab run {options} --share . -- sh -ec ' {script.strip()}'"
    assert command.split() == expected.split()
