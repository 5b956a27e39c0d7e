# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab exec: a command in the build root, with no guest."""

import os
from collections.abc import Sequence

from .. import sandbox
from ..config import Config
from ..messages import LabError
from ..prepare import kernel_trees, layers, packages

_SETUP_ATTEMPTS = 5


def enter(arguments: Sequence[str], config: Config, with_kernel: bool) -> int:
    """Set-up runs apart from the command, so that apt cannot write to a share."""
    setup = ["setup", "build", *(["--kernel", config.kernel] if with_kernel else [])]
    needs_setup = with_kernel or not packages.COMPILERS.is_installed()
    # Whatever another lab installs in the build root puts each copy with more packages out of date.
    for _ in range(_SETUP_ATTEMPTS):
        if needs_setup and (status := sandbox.run(setup, config)):
            return status
        with layers.holding(config.packages) as folder:
            if folder:
                return sandbox.run(arguments, config, in_place=folder)
        needs_setup = True
    raise LabError(
        f"other labs kept changing the build root while this one added {', '.join(config.packages)}"
        "; try again when they have finished their set-up"
    )


def main(command: Sequence[str], config: Config, with_kernel: bool) -> int:
    settings = list(config.env)
    if with_kernel:
        kernel = kernel_trees.get(config.kernel, config.kconfig)
        settings.append(f"QPRNIC_KERNEL_BUILD={kernel.headers}")
    return os.execvp("env", ["env", "--default-signal=PIPE", *settings, *command])
