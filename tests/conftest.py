# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Loads the harness that every test shares."""

pytest_plugins = [
    "qprnic_lab.pytest_plugin",
    "harness.labs",
    "harness.needs",
    "harness.quick",
    "harness.model.fixtures",
    "harness.control",
    "harness.mpa",
    "harness.reasons",
    "harness.incidents",
    "harness.verdict",
]
