# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Providers for the copies of libibverbs that turn up while a card is plugged in."""

from pathlib import Path

from ..messages import LabError
from ..prepare import providers
from . import parts


class Supply(providers.Supply):
    """Builds in another process, since this one is root and outside the build root."""

    def __init__(self, can_build: bool) -> None:
        super().__init__()
        self._can_build = can_build

    def _make(self, name: str, release: str) -> Path:
        if not self._can_build:
            raise LabError("the parts were built beforehand, and have no provider for it")
        return parts.build(f"--libibverbs={name}")
