# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the user asks of a sweep, be it on the command line or in a marker of pytest."""

from dataclasses import dataclass

from .known import Known
from .plan import KINDS, Case


@dataclass(frozen=True)
class Settings:
    budget: float | None = None  # all times are in seconds
    patience: float = 10
    timeout: float = 1800  # of one run, by the clock
    seed: int = 1
    kinds: tuple[str, ...] = KINDS
    cases: tuple[Case, ...] = ()  # in place of those that the clean run would give
    known: tuple[Known, ...] = ()
    cleanup: str | None = None
    only_list: bool = False
