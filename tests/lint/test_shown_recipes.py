# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A git host cannot include a file in a page, so the manual holds a copy of each recipe."""

import re
from pathlib import Path

_MANUAL = Path(__file__).parents[2] / "Documentation"


def without_preamble(text: str) -> str:
    return re.sub(r"\A(#!.*\n)?(.*SPDX-License-Identifier.*\n)?", "", text)


def test_the_manual_shows_each_recipe_as_it_is() -> None:
    pages = "".join(page.read_text() for page in _MANUAL.glob("*.md"))
    blocks = re.findall(r"^```\w*\n(.*?)^```$", pages, re.MULTILINE | re.DOTALL)
    shown = set(map(without_preamble, blocks))
    recipes = [path for path in (_MANUAL / "recipes").iterdir() if path.is_file()]
    assert recipes
    assert [path.name for path in recipes if without_preamble(path.read_text()) not in shown] == []
