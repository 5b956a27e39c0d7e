# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Each of the first release's driver, provider and adapter, with today's other two."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from guest.helpers import variants, views
from guest.helpers.peers import check_traffic
from guest.test_cases import CASES
from harness.setups import IWARP, ROCE, ROCE_LATEST, slow
from qprnic_lab import product
from qprnic_lab.config import Config
from qprnic_lab.guest import Guest
from qprnic_lab.lab import Lab

_SECONDS = 240
_ZERO_BASED = "check-flags a_zero_based_region_is_addressed_by_offset_at_both_ends"


def check_data_moves(guest: Guest, other: Guest) -> None:
    check_traffic(guest, other)
    check_traffic(other, guest)
    guest.output("check-windows", _SECONDS)
    # The first release cannot resize an SRQ.
    guest.output(["check-srq", *(name for name in CASES["srq"] if "resize" not in name)], _SECONDS)
    views.snapshots(guest, other)


def check_zero_based_is_refused(guest: Guest, command: str = _ZERO_BASED) -> None:
    assert "mr is false (errno: Operation not supported)" in guest.run(command).stderr


@contextmanager
def replaced(guest: Guest, variable: str, path: Path) -> Iterator[None]:
    def load(chosen: str) -> None:
        guest.variables[variable] = chosen
        guest.output("rmmod qprnic")
        guest.bring_up()

    usual = guest.variables[variable]
    load(str(path))
    yield
    load(usual)


@contextmanager
def lab_with(adapter: Path, protocol: str, monkeypatch: pytest.MonkeyPatch) -> Iterator[Lab]:
    product.guest_programs()
    monkeypatch.setattr(product, "adapter", lambda: adapter)
    with Lab(Config(guests=2, protocol=protocol)) as lab:
        yield lab
        lab.check()


@pytest.mark.lab(ROCE, slow(IWARP), ROCE_LATEST)
def test_the_released_driver(lab: Lab) -> None:
    guest, other = lab.guests
    with replaced(guest, "QPRNIC_MODULE", variants.released_driver(lab.kernel)):
        check_data_moves(guest, other)
        # That driver would take the flag and ignore it.
        check_zero_based_is_refused(guest)
        check_zero_based_is_refused(guest, "check-udata an_imported_context_has_the_features_too")


@pytest.mark.lab(ROCE, slow(IWARP), ROCE_LATEST)
def test_the_released_provider(lab: Lab) -> None:
    guest, other = lab.guests
    provider = variants.released_provider()
    with replaced(guest, "QPRNIC_PROVIDER", provider):
        guest.output(f"cmp {provider} /usr/lib/*/libibverbs/{provider.name}")
        check_data_moves(guest, other)
        guest.output(_ZERO_BASED)


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["roce", "iwarp"])
def test_the_released_adapter(protocol: str, monkeypatch: pytest.MonkeyPatch) -> None:
    with lab_with(variants.released_adapter(), protocol, monkeypatch) as lab:
        guest, other = lab.guests
        assert "firmware-version: 1.0" in guest.output(f"ethtool -i {guest.netdev}")
        check_data_moves(guest, other)
        check_zero_based_is_refused(guest)


@pytest.mark.long
def test_an_adapter_with_lower_limits(monkeypatch: pytest.MonkeyPatch) -> None:
    small = variants.SMALL_LIMITS
    with lab_with(variants.small_adapter(), "roce", monkeypatch) as lab:
        guest, other = lab.guests
        shown = dict(re.findall(r"max_(\w+):\s+(\d+)$", guest.output("ibv_devinfo -v"), re.M))
        # QP numbers 0 and 1 and key index 0 are never handed out.
        expected = {
            "qp": small["QPS"] - 2,
            "cq": small["CQS"],
            "srq": small["SRQS"],
            "mr": small["KEYS"] - 1,
            "pd": small["PDS"],
            "cqe": small["CQES"],
            "qp_wr": small["WRS"],
            "srq_wr": small["WRS"],
        }
        assert {name: int(shown[name]) for name in expected} == expected
        guest.output("check-udata the_context_tells_its_features_and_limits")
        check_traffic(guest, other)
        # With so few numbers, one comes round again quickly.
        guest.output("reuse-qp-number")
