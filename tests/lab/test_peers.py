# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kernel of a guest that has rxe or siw instead of the card."""

import pytest

from qprnic_lab.prepare import kernels, peers


def test_a_peer_always_gets_one_of_debians_kernels(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(kernels, "get", lambda name: name)
    chosen = {name: peers.kernel(name) for name in kernels.NAMES}
    assert chosen == {
        **{name: name for name in ("lts", "previous", "latest")},
        **dict.fromkeys(("debug", "kcsan"), "latest"),
    }
