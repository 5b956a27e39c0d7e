# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Single programs from Debian's development suites, where Debian 13's is missing or too old."""

import shutil
from pathlib import Path

from ..paths import ROOT
from ..steps import Step, cached
from .root import mirror_of

_SUITES = ("testing", "unstable")


def program(name: str) -> Path:
    """The program from the package of the same name, which is unpacked and not installed."""

    def fetch(step: Step, folder: Path) -> None:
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
        step.run("apt-get", *options, "download", name, cwd=state)
        step.run("dpkg-deb", "--extract", next(state.glob(f"{name}_*.deb")), folder)
        shutil.rmtree(state)
        step.run(folder / "usr/bin" / name, "--version")

    return cached(name, _SUITES, f"fetching {name}", fetch) / "usr/bin" / name
