# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""sparse. Debian 13's is too old for the latest kernel, which would build without it."""

from . import development


def kbuild_arguments() -> list[str]:
    """With these, make checks each file that it compiles."""
    return ["C=1", f"CHECK={development.program('sparse')}"]
