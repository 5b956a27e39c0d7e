# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The labs that a test's `lab` markers ask for."""

from __future__ import annotations

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .config import LISTS, Config
from .messages import LabError

_GUESTS = 2
_FIELDS = {field.name for field in dataclasses.fields(Config)}


class Choice(NamedTuple):
    """One run of a test."""

    name: str
    config: Config
    markers: list[str]


def shares(config: pytest.Config) -> list[Path]:
    return [config.rootpath / name for name in config.getini("qprnic_shares")]


def choices(test: pytest.Item) -> list[Choice]:
    fields: dict[str, Any] = {}
    alternatives: tuple[dict[str, Any], ...] = ({},)
    for marker in reversed(list(test.iter_markers("lab"))):
        fields |= marker.kwargs
        alternatives = marker.args or alternatives
    varied = {
        name: values
        for name, values in fields.items()
        if isinstance(values, list) and name not in LISTS
    }
    try:
        if not all(isinstance(alternative, dict) for alternative in alternatives):
            raise LabError("takes each option by its name, as in guests=3")
        return [
            _choice(test.config, fields, alternative | dict(zip(varied, row, strict=True)))
            for alternative in alternatives
            for row in itertools.product(*varied.values())
        ]
    except LabError as error:
        raise pytest.fail.Exception(f"pytest.mark.lab: {error}", pytrace=False) from None


def _choice(config: pytest.Config, fields: dict[str, Any], chosen: dict[str, Any]) -> Choice:
    """A key of an alternative that is no option may be a marker's name."""
    known = {re.split("[:(]", line)[0] for line in config.getini("markers")} - _FIELDS
    markers = [name for name in known & set(chosen) if chosen.pop(name)]
    given = {"guests": _GUESTS} | fields | chosen
    if unknown := sorted(set(given) - _FIELDS):
        raise LabError(f"has no {unknown[0]}; it takes {', '.join(sorted(_FIELDS))}")
    lab = Config(**given)
    lab = dataclasses.replace(lab, shares=(*shares(config), *lab.shares))
    name = ",".join(f"{field}={value}" for field, value in chosen.items()) or "lab"
    return Choice(name, lab, markers)


def config_of(item: pytest.Item) -> Config | None:
    """The lab that pytest has planned this run of a test for, if any."""
    found = item.callspec.params.get("qprnic_config") if hasattr(item, "callspec") else None
    return found if isinstance(found, Config) else None
