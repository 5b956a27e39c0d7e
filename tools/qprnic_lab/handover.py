# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What one qprnic-lab hands to another that it starts, in the build root or in the background."""

import json
import os
from collections.abc import Mapping

from .config import Config
from .messages import progress

_VARIABLE = "QPRNIC_HANDOVER"
# The descriptors of the files that stand in for the user's, by the names of their options.
Staged = Mapping[str, int]


def variables(config: Config, listener: int | None, staged: Staged) -> dict[str, str]:
    """`listener` is the descriptor of the socket for a lab that stays up.

    The child gets the finished configuration, and does not read the options again, because only
    the parent can follow the host's links and relative paths.
    """
    handed = [config.encode(), listener, staged, progress.started, progress.steps]
    return {_VARIABLE: json.dumps(handed)}


def take() -> tuple[Config, int | None, Staged] | None:
    """What the parent has handed over, if anything. No child of this process inherits it."""
    if not (text := os.environ.pop(_VARIABLE, "")):
        return None
    config, listener, staged, progress.started, progress.steps = json.loads(text)
    return Config.decode(config), listener, staged
