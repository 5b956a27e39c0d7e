# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What one qprnic-lab hands to another that it starts, in the build root or in the background."""

import json
import os

from .config import Config
from .messages import progress

_VARIABLE = "QPRNIC_HANDOVER"


def variables(config: Config, listener: int | None) -> dict[str, str]:
    """`listener` is the descriptor of the socket for a lab that stays up.

    The child gets the finished configuration, and does not read the options again, because only
    the parent can follow the host's links and relative paths.
    """
    return {_VARIABLE: json.dumps([config.encode(), listener, progress.started, progress.steps])}


def take() -> tuple[Config, int | None] | None:
    """What the parent has handed over, if anything. No child of this process inherits it."""
    if not (text := os.environ.pop(_VARIABLE, "")):
        return None
    config, listener, progress.started, progress.steps = json.loads(text)
    return Config.decode(config), listener
