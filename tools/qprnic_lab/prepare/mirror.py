# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Where Debian comes from: the mirror, and what apt needs to reach it."""

import os
import re
import shutil
from pathlib import Path

from ..messages import LabError
from ..paths import ROOT
from ..processes import query
from ..steps import Step

VARIABLE = "QPRNIC_MIRROR"

_WEB_ADDRESS = re.compile(r"(https?)(://[^\s#\"]+)", re.IGNORECASE)
_LIST_OF_MIRRORS = "mirror+file:"


def _query(*command: str) -> str:
    """Nothing on a host that has no apt."""
    return query(*command) if shutil.which(command[0]) else ""


def chosen() -> str | None:
    """The mirror that the user has named, if any."""
    if not (text := os.environ.get(VARIABLE, "").strip()):
        return None
    if not (found := _WEB_ADDRESS.fullmatch(text)):
        raise LabError(f"{VARIABLE} must be one http:// or https:// address, not {text!r}")
    return found[1].lower() + found[2]


def of_host() -> str | None:
    """The host's own Debian mirror, if it has one."""
    uris = _query(
        "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"
    )
    for uri in uris.splitlines():
        if uri.startswith(_LIST_OF_MIRRORS):
            listed = Path("/", uri.removeprefix(_LIST_OF_MIRRORS).strip("/"))
            candidates = listed.read_text().splitlines() if os.access(listed, os.R_OK) else []
        else:
            candidates = [uri]
        if found := next(filter(None, map(_WEB_ADDRESS.match, candidates)), None):
            return found[0]
    return None


def of_root(folder: Path) -> str:
    """The mirror that a build root uses."""
    sources = folder / "etc/apt/sources.list"
    if not (found := sources.exists() and _WEB_ADDRESS.search(sources.read_text())):
        raise LabError(f"{folder} is damaged, as {sources} names no mirror; remove the cache")
    return found[0]


def source_line(kind: str, uri: str, suite: str) -> str:
    # A snapshot has its time in its address, and an index that expired a week after that.
    options = "[check-valid-until=no] " if re.search(r"/\d{8}(T\d{6}Z)?(/|$)", uri) else ""
    return f"{kind} {options}{uri} {suite} main\n"


def apt_options_for(step: Step, state: Path, kind: str, *suites: str) -> tuple[str, ...]:
    """Give apt a state of its own for these suites, so that the build root never sees them."""
    (state / "lists/partial").mkdir(parents=True)
    sources = state / "sources.list"
    sources.write_text("".join(source_line(kind, of_root(ROOT), suite) for suite in suites))
    options = (
        f"-oDir::Etc::SourceList={sources}",
        f"-oDir::State::Lists={state / 'lists'}",
        f"-oDir::Cache={state}",
    )
    step.run("apt-get", *options, "update", "--error-on=any")
    return options


def apt_network_settings() -> list[str]:
    """The lines of the host's apt configuration that it needs to reach its mirror."""
    wanted = re.compile(r"Acquire::(https?::Proxy(::\S+)?|Check-Date|Check-Valid-Until) ", re.I)
    return [line for line in _query("apt-config", "dump").splitlines() if wanted.match(line)]
