# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""ruff, which Debian 13 lacks: the one binary, taken from Debian's development suites."""

import shutil
from pathlib import Path

from ..paths import ROOT
from ..steps import Step, cached
from .root import mirror_of

_SUITES = ("testing", "unstable")


def program() -> Path:
    return cached("ruff", _SUITES, "fetching ruff", _fetch) / "usr/bin/ruff"


def _fetch(step: Step, folder: Path) -> None:
    # apt gets a state of its own here, so that the root never sees these suites.
    state = folder / "apt"
    (state / "lists/partial").mkdir(parents=True)
    sources = state / "sources.list"
    sources.write_text("".join(f"deb {mirror_of(ROOT)} {suite} main\n" for suite in _SUITES))
    options = (
        f"-oDir::Etc::SourceList={sources}",
        f"-oDir::State::Lists={state / 'lists'}",
        f"-oDir::Cache={state}",
    )
    step.run("apt-get", *options, "update")
    step.run("apt-get", *options, "download", "ruff", cwd=state)
    step.run("dpkg-deb", "--extract", next(state.glob("ruff_*.deb")), folder)
    shutil.rmtree(state)
    step.run(folder / "usr/bin/ruff", "--version")
