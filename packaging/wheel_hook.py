# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab builds the product, so its wheel carries the product's source."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SOURCES = """
    *.[ch] Kbuild adapter provider include slot tests/kunit/*.[ch] tests/kunit/Kbuild
    tools/qprnic-lab packaging/version.mk debian/changelog
"""


class AddSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for pattern in _SOURCES.split():
            for path in root.glob(pattern):
                place = f"qprnic_lab/source/{path.relative_to(root)}"
                build_data["force_include"][str(path)] = place
