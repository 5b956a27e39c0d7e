# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A git host can show every page of the manual, and follow every link in it."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from docutils import nodes
from docutils.core import publish_doctree

from harness.manual import MANUAL, tokens
from qprnic_dev import sources
from qprnic_lab.paths import CHECKOUT

_README = CHECKOUT / "README.md"
_MANUAL_PAGES = sorted([*MANUAL.rglob("*.md"), *MANUAL.rglob("*.rst")])
_PAGES = [_README, CHECKOUT / "CHANGELOG.md", *_MANUAL_PAGES]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings, with a number after each repeat."""
    titles = [
        "".join(part.content for part in title.children if part.type in ("text", "code_inline"))
        for opening, title in pairwise(tokens(page))
        if opening.type == "heading_open"
    ]
    names = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def links(page: Path) -> list[str]:
    if page.suffix == ".rst":
        # Any warning is raised, such as one about markup that only Sphinx knows.
        document = publish_doctree(page.read_text(), settings_overrides={"halt_level": 2})
        return [node["refuri"] for node in document.findall(nodes.reference) if "refuri" in node]
    parts = [part for token in tokens(page) for part in token.children or ()]
    return [link for part in parts if (link := part.attrGet("href") or part.attrGet("src"))]


def resolves(link: str, page: Path, files: set[Path]) -> bool:
    url = urlsplit(unquote(link))
    if url.scheme:
        return True
    target = (page.parent / url.path).resolve() if url.path else page.resolve()
    if url.fragment:
        return target in files and target.suffix == ".md" and url.fragment in anchors(target)
    return target in files or (
        target.is_relative_to(CHECKOUT.resolve()) and any(target in file.parents for file in files)
    )


@pytest.fixture(scope="module")
def files() -> set[Path]:
    """Only what is in git, since a git host has nothing that was built."""
    return {path.resolve() for path in sources.everything()}


@pytest.mark.parametrize("page", _PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page: Path, files: set[Path]) -> None:
    assert [link for link in links(page) if not resolves(link, page, files)] == []


def test_a_missing_file_or_anchor_is_noticed(files: set[Path]) -> None:
    page = MANUAL / "counters.md"
    assert resolves("#the-ports-counters", page, files)
    for link in ("#the-port", "absent.md", "lab.md#absent", "../build", "../..", "/README.md"):
        assert not resolves(link, page, files), link


def test_the_readme_links_to_every_page() -> None:
    linked = {CHECKOUT / urlsplit(link).path for link in links(_README)}
    assert [page.name for page in _MANUAL_PAGES if page not in linked] == []


def test_every_page_that_the_code_names_exists() -> None:
    # A bare name that ends in .rst could be C, as in "header.rst".
    pattern = r"(?<=Documentation/)[\w./-]+\.rst\b|\b\w[\w-]*\.md\b"
    named = [
        (str(path.relative_to(CHECKOUT)), name)
        for path in sources.everything()
        if path not in _PAGES and not path.samefile(__file__)
        for name in re.findall(pattern, path.read_text(errors="replace"))
    ]
    pages = {page.name for page in _PAGES}
    assert named
    assert [(path, name) for path, name in named if Path(name).name not in pages] == []
