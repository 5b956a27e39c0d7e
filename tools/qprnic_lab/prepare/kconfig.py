# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A kernel's options. Kconfig passes in silence over any that it cannot read or honour."""

import difflib
import re
from pathlib import Path

from ..messages import LabError

_UNSET = re.compile(r"#\s*(CONFIG_\w+)\s+is\s+not\s+set\b.*", re.IGNORECASE)
_ASSIGNMENT = re.compile(r'(?i:CONFIG_)?(\w+)\s*=\s*("(?:[^"\\]|\\.)*"|[\w-]+)(?:\s+#.*)?')


def read(config: Path) -> dict[str, str]:
    return dict(re.findall(r"^(CONFIG_\w+)=(.*)$", config.read_text(), re.MULTILINE))


def read_fragment(config: Path) -> dict[str, str]:
    """The options of --kconfig. merge_config.sh would ignore a line that it cannot read."""
    options = {}
    text = config.read_text(encoding="utf-8-sig", errors="replace")
    for number, typed in enumerate(text.splitlines(), 1):
        line = typed.strip()
        unset = _UNSET.fullmatch(line)
        if found := _ASSIGNMENT.fullmatch(f"{unset[1]}=n" if unset else line):
            name = found[1].upper() if found[1].islower() else found[1]
            options[f"CONFIG_{name}"] = found[2].lower() if found[2] in set("YMN") else found[2]
        elif line and not line.startswith("#"):
            raise LabError(f"{config}, line {number}: expected CONFIG_NAME=VALUE, not {line!r}")
    return options


def check(tree: Path, config: Path, wanted: dict[str, str]) -> None:
    """Raise unless each option exists in the tree, and has the wanted value in its .config."""
    actual = read(config)
    # An option that needs another is left out of .config, just as one that does not exist.
    listed = {*actual, *_UNSET.findall(config.read_text())}
    doubtful = [name for name in wanted if name not in listed or _differs(name, wanted, actual)]
    selections = _selections(tree) if doubtful else {}
    refusals = []
    for name in doubtful:
        if name not in selections:
            guesses = (f"; is it {g}?" for g in difflib.get_close_matches(name, selections, 1, 0.9))
            why = f"there is no such option{''.join(guesses)}"
        elif not _differs(name, wanted, actual):
            continue
        elif by := [other for other in actual if name in selections.get(other, ())]:
            why = f"it is {actual.get(name, 'n')}, since {' or '.join(by)} selects it"
        else:
            why = f"it is {actual.get(name, 'n')}; see what it depends on, and its range"
        refusals.append(f"{name}={wanted[name]}: {why}")
    if refusals:
        raise LabError(f"{tree} refused {'. It also refused '.join(refusals)}")


def _differs(name: str, wanted: dict[str, str], actual: dict[str, str]) -> bool:
    return actual.get(name, "n") != wanted[name]


def _selections(tree: Path) -> dict[str, set[str]]:
    """Every option of the tree, with those that it selects."""
    found: dict[str, set[str]] = {}
    statement = re.compile(r"^[ \t]*(config|menuconfig|select)[ \t]+(\w+)", re.MULTILINE)
    for file in filter(Path.is_file, tree.rglob("Kconfig*")):
        selected: set[str] = set()
        for keyword, name in statement.findall(file.read_text(errors="replace")):
            if keyword == "select":
                selected.add(f"CONFIG_{name}")
            else:
                selected = found.setdefault(f"CONFIG_{name}", set())
    return found
