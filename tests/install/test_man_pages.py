# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Each man page has an entry for all that --help lists, and for nothing else."""

import re

import pytest
from docutils import nodes
from docutils.core import publish_doctree

from harness.model.daemon import program
from harness.programs import output
from qprnic_lab.paths import CHECKOUT

_OPTION = r"(?<![\w-])--?[a-zA-Z][a-z-]*"
_SETTING = r"\b[a-z]+="
_WORD = r"[a-z][a-z-]+"


def entries(page, section):
    """The terms of a section's definition lists, without their markup."""
    document = publish_doctree((CHECKOUT / f"Documentation/man/{page}.rst").read_text())
    (body,) = (node for node in document.findall(nodes.section) if node[0].astext() == section)
    return "\n".join(term.astext() for term in body.findall(nodes.term))


def found(pattern, text):
    matches = set(re.findall(pattern, text, re.MULTILINE))
    assert matches
    return matches


def left_column(usage, start):
    return "\n".join(re.findall(rf"^ {{2,6}}({start}.*?)(?:  |$)", usage, re.MULTILINE))


@pytest.mark.parametrize("page", ["qprnicd.8", "qprnicctl.1"])
def test_options(page):
    usage = output(program().with_name(page.partition(".")[0]), "--help")
    assert found(_OPTION, entries(page, "OPTIONS")) == found(_OPTION, left_column(usage, "-"))


def test_the_settings_of_an_adapter():
    usage = output(program(), "--help")
    assert found(_SETTING, entries("qprnicd.8", "OPTIONS")) == found(_SETTING, usage)


def test_commands_faults_and_their_settings():
    usage = output(program().with_name("qprnicctl"), "--help")
    commands, faults, settings = re.split(r"^Faults:|^Settings:", usage, flags=re.MULTILINE)
    page, command = "qprnicctl.1", r"^ *([a-z]+(?: [a-z]+)?)"
    assert found(command, entries(page, "COMMANDS")) == found(
        command, left_column(commands, "[a-z]")
    )
    assert found(_WORD, entries(page, "FAULTS")) == found(_WORD, faults)
    for section, listed in zip(("FAULT", "LINK"), settings.split("\nLinks:"), strict=True):
        assert found(_SETTING, entries(page, f"{section} SETTINGS")) == found(_SETTING, listed)
