# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Names and quantities, as people type them."""

import re

from .messages import LabError

_SECONDS = {"": 1, "s": 1, "sec": 1, "min": 60, "h": 3600}
# Memory and disks come in powers of two, however they are spelled.
_MEBIBYTES = {"": 1, "m": 1, "mb": 1, "mib": 1, "g": 1024, "gb": 1024, "gib": 1024}


def name(text: str) -> str:
    return text.strip().lower()


def _quantity(text: str, units: dict[str, int], expected: str) -> float:
    found = re.fullmatch(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) *([a-z]*)", name(text))
    if not found or found[2] not in units or not float(found[1]):
        raise LabError(f"expected {expected}, not {text!r}")
    return float(found[1]) * units[found[2]]


def seconds(text: str) -> float:
    return _quantity(text, _SECONDS, "a number of seconds above 0, or one with s, min or h")


def mebibytes(text: str) -> int:
    return round(_quantity(text, _MEBIBYTES, "a number of MiB above 0, or one with M or G"))
