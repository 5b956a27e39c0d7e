# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual's Markdown pages, read as a git host reads them."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from qprnic_lab.paths import CHECKOUT

MANUAL = CHECKOUT / "Documentation"


def tokens(page: Path) -> list[Token]:
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def tables(name: str) -> dict[str, list[list[str]]]:
    """For each heading of a page, the cells of the rows below it, as Markdown."""
    rows, heading = defaultdict(list), ""
    for token, following in pairwise(tokens(MANUAL / name)):
        if token.type == "heading_open":
            heading = following.content
        elif (token.type, following.type) == ("tr_open", "td_open"):
            rows[heading].append([])
        elif token.type == "td_open":
            rows[heading][-1].append(following.content)
    return dict(rows)


def code_in(cell: str) -> list[str]:
    return re.findall(r"`(.+?)`", cell)
