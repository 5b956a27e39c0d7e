# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The qprnic lab: virtual machines with the card, and all that it takes to build them.

The names and modules in __all__ are its public interface. Each is loaded when it is first used,
because pytest imports this package in every project beside which the lab is installed.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Card",
    "Command",
    "CommandTimeoutError",
    "Config",
    "Counters",
    "Explainer",
    "Fault",
    "Guest",
    "GuestStoppedError",
    "Host",
    "Lab",
    "LabError",
    "Process",
    "Result",
    "RunningLab",
    "Switch",
    "build_root",
    "config_of",
    "counters",
    "find_warning",
    "hangs",
    "last_lines",
    "paths",
    "product",
    "say",
    "stacks",
    "workloads",
]

if TYPE_CHECKING:
    from . import build_root, counters, hangs, paths, product, stacks, workloads
    from .cards import Card, Host
    from .config import Config
    from .explain import Explainer
    from .guest import Command, Counters, Guest
    from .lab import Lab
    from .messages import LabError, last_lines, say
    from .pytest_marker import config_of
    from .running import Fault, RunningLab, Switch
    from .vm.channel import CommandTimeoutError, GuestStoppedError, Process, Result
    from .vm.console import find_warning
else:
    _NAMES_BY_MODULE = {
        "cards": "Card Host",
        "config": "Config",
        "explain": "Explainer",
        "guest": "Command Counters Guest",
        "lab": "Lab",
        "messages": "LabError last_lines say",
        "pytest_marker": "config_of",
        "running": "Fault RunningLab Switch",
        "vm.channel": "CommandTimeoutError GuestStoppedError Process Result",
        "vm.console": "find_warning",
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return getattr(importlib.import_module(f".{module}", __name__), name)
        if name in __all__:
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
