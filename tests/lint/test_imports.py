# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the tests may import."""

import ast
from collections.abc import Iterator
from pathlib import Path

import qprnic_lab

_TESTS = Path(__file__).parents[1]


def imports() -> Iterator[tuple[Path, str]]:
    """Each Python file under tests/, with the dotted name of each thing that it imports."""
    for path in sorted(_TESTS.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(_TESTS), prefix + each.name) for each in node.names)


def test_nothing_imports_a_test_module() -> None:
    """What two test modules share belongs in harness/ or in a folder of helpers."""
    found = list(imports())
    assert (Path("lint/test_imports.py"), "pathlib.Path") in found
    assert [f"{path} imports {name}" for path, name in found if ".test_" in f".{name}"] == []


def test_only_the_labs_own_tests_import_its_private_modules() -> None:
    used = [(path, name) for path, name in imports() if name.startswith("qprnic_lab.")]
    private = [
        (path, name)
        for path, name in used
        if name.split(".")[1] not in qprnic_lab.__all__ or "._" in name
    ]
    assert private
    assert [f"{path} imports {name}" for path, name in private if path.parts[0] != "lab"] == []
