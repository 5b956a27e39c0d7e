# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The hardware interface, read from include/ so that the tests have no copy of it.

QPRNIC_CMD_OK is `hw.CMD_OK`, and struct qprnic_sge is the ctypes class `hw.sge`.
"""

import ctypes
import operator
import subprocess
from types import SimpleNamespace

from pycparser import CParser, c_ast

from qprnic_lab.paths import CHECKOUT

_HEADERS = ("qprnic_hw.h", "qprnic_cmd.h", "qprnic_counters.h", "qprnic_reason_list.h")
_INTEGERS = {"bool": ctypes.c_bool} | {
    f"__{kind}{bits}": getattr(ctypes, f"c_uint{bits}")
    for kind in ("u", "le", "be")
    for bits in (8, 16, 32, 64)
}
_OPERATORS = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv},
    **{"<<": operator.lshift, ">>": operator.rshift, "|": operator.or_, "&": operator.and_},
}

hw = SimpleNamespace()


class _Fields:
    """Lets bytes fill an array and a dict fill a structure, and refuses a misspelt field."""

    def __setattr__(self, name: str, value: object) -> None:
        current = getattr(self, name)
        if isinstance(value, dict):
            value = type(current)(**value)
        super().__setattr__(name, tuple(value) if isinstance(value, bytes) else value)


def _short(name: str) -> str:
    return name.split("QPRNIC_")[-1].removeprefix("qprnic_")


def _value(node: c_ast.Node) -> int:
    match node:
        case c_ast.Constant():
            return int(node.value.rstrip("UL"), 0)
        case c_ast.ID():
            return getattr(hw, _short(node.name))
        case c_ast.UnaryOp(op="~"):
            return ~_value(node.expr)
        case c_ast.BinaryOp():
            return _OPERATORS[node.op](_value(node.left), _value(node.right))
    raise NotImplementedError(f"{node.coord}: the model cannot compute {node}")


def _type(node: c_ast.Node) -> type:
    match node:
        case c_ast.TypeDecl():
            return _type(node.type)
        case c_ast.IdentifierType():
            return _INTEGERS[node.names[-1]]
        case c_ast.ArrayDecl():
            return _type(node.type) * _value(node.dim)
        case c_ast.PtrDecl():
            return ctypes.c_void_p
    if node.decls is None:
        return getattr(hw, _short(node.name))
    fields = [(each.name or f"_{index}", _type(each.type)) for index, each in enumerate(node.decls)]
    anonymous = [f"_{index}" for index, each in enumerate(node.decls) if not each.name]
    base = ctypes.Union if isinstance(node, c_ast.Union) else ctypes.Structure
    return type(node.name or "", (_Fields, base), {"_anonymous_": anonymous, "_fields_": fields})


def _preprocess(more: str, *options: str) -> str:
    # The guard keeps the system's headers out, whose GNU C pycparser cannot read.
    lines = ["#define QPRNIC_PLATFORM_H", "#define static_assert(...)"]
    lines += [f"typedef int {', '.join(_INTEGERS)};", *(f'#include "{name}"' for name in _HEADERS)]
    command = ["cpp", "-std=c11", "-nostdinc", f"-I{CHECKOUT}/include", *options]
    return subprocess.check_output(command, input="\n".join([*lines, more]), text=True, timeout=60)


def _source() -> str:
    """The headers, followed by an enum that has the value of each of their constant macros."""
    macros = (line.split(maxsplit=2)[1:] for line in _preprocess("", "-dM").splitlines())
    names = [name for name, *body in macros if name.startswith("QPRNIC_") and body]
    return _preprocess("".join(f"enum {{ MACRO_{n} = {n} }};" for n in names if "(" not in n))


def _define(node: c_ast.Node | None) -> None:
    match node:
        case c_ast.Enum():
            value = -1
            for each in node.values.enumerators:
                value = _value(each.value) if each.value else value + 1
                setattr(hw, _short(each.name), value)
        case c_ast.Struct() | c_ast.Union():
            setattr(hw, _short(node.name), _type(node))


for _declaration in CParser().parse(_source()).ext:
    _define(getattr(_declaration, "type", None))
