# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The hardware interface, read from include/ so that the tests have no copy of it.

QPRNIC_CMD_OK is `hw.CMD_OK`, and struct qprnic_sge is the ctypes class `hw.sge`.
"""

import ctypes
import re
from collections.abc import Iterator
from types import SimpleNamespace

from qprnic_lab.paths import CHECKOUT

_HEADERS = ("qprnic_hw.h", "qprnic_cmd.h", "qprnic_counters.h")
_INTEGERS = {8: ctypes.c_uint8, 16: ctypes.c_uint16, 32: ctypes.c_uint32, 64: ctypes.c_uint64}

hw = SimpleNamespace()


class _Fields:
    """Lets bytes fill an array and a dict fill a structure, and refuses a misspelt field."""

    def __setattr__(self, name: str, value: object) -> None:
        current = getattr(self, name)
        if isinstance(value, dict):
            value = type(current)(**value)
        super().__setattr__(name, tuple(value) if isinstance(value, bytes) else value)


def _evaluate(expression: str) -> int:
    return eval(f"({expression.replace('ULL', '')})", {}, vars(hw))


def _field(words: list[str]) -> tuple[str, type]:
    name, *lengths = words[-1].replace("]", "").split("[")
    integer = re.fullmatch(r"__(?:u|le|be)(\d+)", words[0])
    kind = _INTEGERS[int(integer[1])] if integer else getattr(hw, words[1])
    for length in reversed(lengths):
        kind *= _evaluate(length)
    return name, kind


def _compound(keyword: str, name: str, statements: Iterator[str]) -> type:
    fields, anonymous = [], []
    while (statement := next(statements)) != "};":
        words = statement.replace(" + ", "+")[:-1].split()
        if statement.endswith("{"):
            anonymous.append(f"{name}_{len(anonymous)}")
            fields.append((anonymous[-1], _compound(words[0], anonymous[-1], statements)))
        else:
            fields.append(_field(words))
    base = ctypes.Union if keyword == "union" else ctypes.Structure
    return type(name, (_Fields, base), {"_anonymous_": anonymous, "_fields_": fields})


def _load(header: str) -> None:
    text = re.sub(r"/\*.*?\*/|QPRNIC_|qprnic_", "", header, flags=re.DOTALL)
    for name, value in re.findall(r"^#define (\w+)\t+(.+)", text, re.MULTILINE):
        setattr(hw, name, _evaluate(value))
    for body in re.findall(r"^enum[ \w]*\{(.*?)\};", text, re.MULTILINE | re.DOTALL):
        value = -1
        for name, expression in re.findall(r"(\w+)\s*(?:=([^,]+))?", body):
            value = _evaluate(expression) if expression else value + 1
            setattr(hw, name, value)
    compounds = re.findall(r"^(struct|union) (\w+) \{(.*?^\};)", text, re.MULTILINE | re.DOTALL)
    for keyword, name, body in compounds:
        statements = (statement.strip() for statement in re.findall(r"[^;{]+[;{]", body))
        setattr(hw, name, _compound(keyword, name, statements))


def _read(header: str) -> str:
    return (CHECKOUT / "include" / header).read_text()


_counters = re.findall(r"^ADAPTER_COUNTER\((\w+),", _read("qprnic_counter_list.h"), re.MULTILINE)
_slots = "".join(f"__le64 {name};" for name in _counters)
for _header in _HEADERS:
    _load(re.sub(r"#define ADAPTER_COUNTER.*\n#include.*", _slots, _read(_header)))
