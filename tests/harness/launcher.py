# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running tools/qprnic-lab as a user does."""

import os
import subprocess
from pathlib import Path

from qprnic_lab.paths import CHECKOUT, INSIDE_VARIABLE

LAUNCHER = CHECKOUT / "tools/qprnic-lab"
SECONDS = 600
# End the script of altered() with this line to run the command as a user who is not root.
AS_A_USER = 'set -- unshare --map-user=1000 --map-group=1000 "$@"'


def as_on_the_host() -> dict[str, str]:
    """An environment in which the launcher enters the build root anew, in its own namespaces."""
    return {name: value for name, value in os.environ.items() if name != INSIDE_VARIABLE}


def qprnic_lab(*arguments: str | Path, typed: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [LAUNCHER, *arguments],
        input=typed,
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


def altered(changes: str) -> list[str]:
    """A command prefix that makes the build root look like a host, changed by this shell script."""
    return [
        *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "env"),
        *(f"--unset={INSIDE_VARIABLE}", "--unset=PYTHONPATH"),
        *("sh", "-ec", f'{changes}\nexec "$@"', "sh"),
    ]


def on_a_host(changes: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*altered(changes), LAUNCHER, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


def verdict(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.splitlines()[-1].removeprefix("qprnic-lab: ")


def action_step(name: str) -> str:
    """The script of that step of the GitHub action."""
    step = (CHECKOUT / "action.yml").read_text().split(f"- name: {name}\n")[1]
    return step.split("run: |\n")[1].split("\n    - ")[0]
