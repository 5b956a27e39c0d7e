# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A client and a server on two model guests, and the reasons that their journal gives."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from .control import Cards, Control
from .model.driver import join
from .model.fixtures import Launcher
from .model.interface import hw
from .model.queues import Cq, Qp
from .model.waiting import wait_for

# The number of each reason, by the name that the journal shows.
NUMBERS = {
    name.removeprefix("REASON_").lower().replace("_", "-"): number
    for name, number in vars(hw).items()
    if name.startswith("REASON_") and name != "REASON_LIMIT"
}

CLIENT, SERVER = hw.owner(412, name=b"client"), hw.owner(388, name=b"server")


def said(control: Control, reason: str, *fragments: str) -> dict:
    """Waits for an entry with that reason, whose text has all the fragments."""
    __tracebackhide__ = True
    rows = wait_for(
        lambda: [row for row in control.qprnicctl("why") if row["reason"] == reason],
        reason,
        seconds=25,
    )
    texts = [f"{row['who']}: {row['what']}: {row['facts']}" for row in rows]
    for row, text in zip(rows, texts, strict=True):
        if all(fragment in text for fragment in fragments):
            return row
    raise AssertionError("\n".join([f"none has {fragments}:", *texts]))


@dataclass
class Peers(Cards):
    """`first` is the client's adapter, and `second` the server's."""

    def apart(self, **options: object) -> tuple[Qp, Qp]:
        return self.first.qp(owner=CLIENT, **options), self.second.qp(owner=SERVER, **options)

    def joined(self, kind: int = hw.QP_RC, **attributes: object) -> tuple[Qp, Qp]:
        return join(*self.apart(kind=kind), **attributes)

    def said(self, reason: str, *fragments: str) -> dict:
        __tracebackhide__ = True
        return said(self.control, reason, *fragments)

    def reasons(self) -> list[str]:
        return [row["reason"] for row in self.control.qprnicctl("why")]

    def fails(self, where: Qp | Cq, reason: str, *fragments: str) -> ctypes.Structure:
        """Asserts that the next completion carries the reason, and that the journal explains it."""
        __tracebackhide__ = True
        (cqe,) = (where if isinstance(where, Cq) else where.send_cq).wait()
        assert cqe.status
        assert cqe.reason == NUMBERS[reason], self.control.run("why").stdout
        outcome = "was flushed" if cqe.status == hw.WC_FLUSHED else "failed: "
        self.said(reason, f"QP {cqe.qpn}", outcome, *fragments)
        return cqe


def _peers(qprnicd: Launcher, path: str, tmp_path: object) -> Iterator[Peers]:
    protocol, _, captured = path.partition("-")
    peers = Peers.start(qprnicd, protocol)
    if not captured:
        yield peers
        return
    with peers.control.capturing(1, f"{tmp_path}/capture", "snaplen=1"):
        yield peers


@pytest.fixture(params=["roce", "iwarp", "iwarp-captured"])
def peers(qprnicd: Launcher, request: pytest.FixtureRequest, tmp_path: object) -> Iterator[Peers]:
    yield from _peers(qprnicd, request.param, tmp_path)


@pytest.fixture(params=["iwarp", "iwarp-captured"])
def iwarp_peers(
    qprnicd: Launcher, request: pytest.FixtureRequest, tmp_path: object
) -> Iterator[Peers]:
    yield from _peers(qprnicd, request.param, tmp_path)


@pytest.fixture
def roce_peers(qprnicd: Launcher) -> Peers:
    return Peers.start(qprnicd, "roce")
