# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Names and quantities, as people type them.

The lab reads its options before any C is built, so it cannot use adapter/base/values.c. It takes
the same spellings, and one test checks both. Only a number without a unit differs by option.
"""

import math
import re

from .messages import LabError

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)[ \t\u00a0\u202f]*(.*)", re.ASCII)
_SECONDS = {
    "us|\u00b5s|\u03bcs|usecs?": 1e-6,
    "ms(ecs?)?": 1e-3,
    "(s(ec(ond)?s?)?)?": 1,
    "min": 60,
    "h": 3600,
}
_BYTES = "(b|bytes?)"
# Memory and disks come in powers of two, however they are spelled.
_MEBIBYTES = {
    _BYTES: 2**-20,
    f"ki?{_BYTES}?": 2**-10,
    f"(mi?{_BYTES}?)?": 1,
    f"gi?{_BYTES}?": 2**10,
}


def name(text: str) -> str:
    return text.strip().lower()


def _quantity(text: str, units: dict[str, float], expected: str) -> float:
    if found := _QUANTITY.fullmatch(name(text)):
        for unit, factor in units.items():
            if re.fullmatch(unit, found[2]) and 0 < float(found[1]) * factor < math.inf:
                return float(found[1]) * factor
    raise LabError(f"expected {expected}, not {text!r}")


def looks_like_size(text: str) -> bool:
    """True also for a size that is refused, such as 0 or 2T. "12." is more likely a file."""
    found = _QUANTITY.fullmatch(name(text))
    return bool(found and re.fullmatch(f"([kmgt]i?)?{_BYTES}?", found[2]) and found[0][-1] != ".")


def seconds(text: str) -> float:
    return _quantity(text, _SECONDS, "a number of seconds above 0, or one with s, min or h")


def mebibytes(text: str) -> int:
    return round(_quantity(text, _MEBIBYTES, "a number of MiB above 0, or one with M or G"))
