# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How the lab speaks to its user: on stderr, since stdout belongs to the user's command."""

import sys


class LabError(Exception):
    """A failure whose message tells the user its cause and, where there is one, the fix."""


def say(message: str) -> None:
    print(f"qprnic-lab: {message}", file=sys.stderr, flush=True)


def last_lines(text: str, count: int = 20) -> str:
    """The end of a log, indented for quoting in a message."""
    return "\n".join(f"    {line}" for line in text.splitlines()[-count:])
