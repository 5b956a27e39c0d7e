# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Switches off safeguards of the lab, so that its guests behave as those of a user's own QEMU."""

import pytest

from qprnic_lab import Lab
from qprnic_lab.vm import saved
from qprnic_lab.vm.qemu import Machine


def let_guests_outlive_qprnicd(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(Lab, "_stop_guests", lambda _: None)


def let_guests_reboot(monkeypatch: pytest.MonkeyPatch) -> None:
    usual = Machine.command
    monkeypatch.setattr(saved, "suits", lambda *_: False)
    monkeypatch.setattr(
        Machine, "command", lambda *given: [w for w in usual(*given) if w != "-no-reboot"]
    )
