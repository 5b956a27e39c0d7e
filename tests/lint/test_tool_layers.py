# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The user's lab knows nothing of the project's tooling, which uses only its public interface."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

import qprnic_lab
from harness.programs import output
from qprnic_lab.paths import CHECKOUT


def imported_names(path: Path) -> Iterator[str]:
    """The whole dotted name of all that a file imports from outside its own package."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_of(package: str) -> set[tuple[str, str]]:
    files = (CHECKOUT / "tools" / package).rglob("*.py")
    return {(path.name, name) for path in files for name in imported_names(path)}


def test_the_lab_imports_only_the_standard_library_and_in_its_plugin_pytest():
    others = {
        (file, name)
        for file, name in imports_of("qprnic_lab")
        if name.split(".")[0] not in sys.stdlib_module_names
    }
    assert others == {
        (f"pytest_{part}.py", "pytest") for part in ("labs", "marker", "plugin", "sweep")
    }


def test_the_tooling_imports_only_the_labs_public_interface():
    used = [name.split(".") for _, name in imports_of("qprnic_dev") if "qprnic_lab." in name]
    assert used
    private = [
        ".".join(parts)
        for parts in used
        if parts[1] not in qprnic_lab.__all__ or parts[-1].startswith("_")
    ]
    assert private == []


def test_every_public_name_can_be_imported():
    """Each in a new interpreter, where no other name has loaded its module."""
    for name in qprnic_lab.__all__:
        output(sys.executable, "-c", f"import qprnic_lab; qprnic_lab.{name}")


def test_importing_the_plugin_loads_no_more_of_the_lab():
    script = "import sys, qprnic_lab.pytest_plugin; print(*sorted(sys.modules))"
    loaded = [name for name in output(sys.executable, "-c", script).split() if "qprnic" in name]
    assert loaded == ["qprnic_lab", "qprnic_lab.pytest_plugin"]
