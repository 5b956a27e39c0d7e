# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab exec: a command in the build root, with no guest."""

import os
from collections.abc import Sequence

from ..config import Config
from ..prepare import kernel_trees


def main(command: Sequence[str], config: Config, with_kernel: bool) -> int:
    settings = list(config.env)
    if with_kernel:
        kernel = kernel_trees.get(config.kernel, config.kconfig)
        settings.append(f"QPRNIC_KERNEL_BUILD={kernel.headers}")
    return os.execvp("env", ["env", "--default-signal=PIPE", *settings, *command])
