# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every source file names the licence."""

import re
from pathlib import Path

from qprnic_dev import sources

_BUILD_FILES = ("Makefile", "Kbuild", "Kconfig", "rules")
# A header of the user ABI adds the kernel's usual exception for system calls.
_LICENCE = re.compile(
    r"SPDX-License-Identifier: \(*GPL-2\.0( WITH Linux-syscall-note\))? OR Linux-OpenIB\b"
)


def is_licensed(path: Path) -> bool:
    return any(_LICENCE.search(line) for line in path.read_text().splitlines()[:2])


def test_every_source_has_an_spdx_line() -> None:
    files = [
        *sources.kernel_c(),
        *sources.user_c(),
        *sources.python(),
        *sources.shell(),
        *(path for path in sources.everything() if path.name in _BUILD_FILES),
        *(path for path in sources.everything() if path.parent.name in ("packaging", "man")),
    ]
    assert files
    assert [str(path) for path in files if not is_licensed(path)] == []
