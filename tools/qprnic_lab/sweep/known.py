# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The file of known failures. Each line has a kind, a program and, optionally, a place."""

import codecs
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ..messages import LabError
from .plan import Case
from .results import FAILURE_KINDS, Failure

_MOST_BYTES = 1 << 20


def _matches(pattern: str, text: str) -> bool:
    """Only * is special, since a C++ function's name may hold brackets."""
    return bool(re.fullmatch(".*".join(map(re.escape, re.split(r"\*+", pattern))), text))


@dataclass(frozen=True)
class Known:
    kind: str
    program: str
    place: str = "*"

    def __str__(self) -> str:
        place = [] if self.place == "*" else [self.place]
        return shlex.join([self.kind, self.program, *place])

    def covers(self, failure: Failure, case: Case) -> bool:
        # Linux keeps only the first 15 bytes of a program's name.
        names = (self.program, self.program.encode()[:15].decode(errors="replace"))
        places = (*failure.places, case.fault, str(case))
        return (
            self.kind == failure.kind
            and any(_matches(name, failure.program) for name in names)
            and any(_matches(self.place, place) for place in places)
        )


def entry_for(failure: Failure, case: Case) -> Known:
    return Known(failure.kind, failure.program, failure.places[0] if failure.places else case.fault)


def mark(failure: Failure, case: Case, known: Iterable[Known]) -> Failure:
    return replace(failure, is_known=any(entry.covers(failure, case) for entry in known))


def _entry(line: str) -> Known | None:
    try:
        words = shlex.split(line.replace("\u00a0", " "), comments=True)
    except ValueError:
        raise LabError("a quotation mark is not closed") from None
    if not words:
        return None
    if (kind := words[0].lower()) not in FAILURE_KINDS:
        raise LabError(f"there is no failure {words[0]!r}; use one of {', '.join(FAILURE_KINDS)}")
    if len(words) < 2:
        raise LabError(f"name a program after {kind}, or write * for any")
    return Known(kind, words[1], " ".join(words[2:]) or "*")


def parse(data: bytes, name: str) -> tuple[Known, ...]:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    entries = []
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        try:
            entries.append(_entry(line))
        except LabError as error:
            raise LabError(f"{name}:{number}: {error}") from None
    return tuple(filter(None, entries))


def read(path: Path) -> tuple[Known, ...]:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise LabError(f"cannot read the known failures in {path}: {error.strerror}") from None
    if len(data) > _MOST_BYTES:
        raise LabError(f"{path} is too long for a file of known failures, which has at most 1 MiB")
    return parse(data, str(path))
