# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What tells its release in a guest, and the driver against an adapter of another release."""

import dataclasses

import pytest

from harness.model.interface import hw
from qprnic_dev import builds
from qprnic_lab import Config, Host, Lab, LabError, paths

OURS = (hw.VERSION_MAJOR, hw.VERSION_MINOR)
OLDER, NEWER = (1, 1), (hw.VERSION_MAJOR, hw.VERSION_MINOR + 1)


def test_the_helpers_and_the_module_tell_the_release(lab):
    guest, release = lab.guests[0], paths.release()
    for helper in ("qprnic-up", "qprnic-pair", "qprnic-barrier"):
        assert guest.output(f"{helper} --version") == f"{helper} {release}\n"
    assert guest.output('modinfo --field version "$QPRNIC_MODULE"') == f"{release}\n"
    assert f"version: {release}" in guest.output(f"ethtool -i {guest.netdev}").splitlines()


class WithOtherAdapters(Config):
    def cards_of(self, guest_number):
        hosts = [
            Host(name, program=builds.adapter_with_interface(*version))
            for name, version in (("older", OLDER), ("newer", NEWER))
        ]
        cards = zip(super().cards_of(guest_number), hosts, strict=True)
        return [dataclasses.replace(card, host=host) for card, host in cards]


@pytest.mark.long
@pytest.mark.boots
def test_the_driver_refuses_an_adapter_of_another_release():
    with pytest.raises(LabError) as failure, Lab(WithOtherAdapters(guests=1, cards=2)):
        pass
    message = "the adapter has hardware interface {}.{}, and the driver has {}.{}: upgrade {}"
    assert message.format(*OLDER, *OURS, "qprnicd") in str(failure.value)
    assert message.format(*NEWER, *OURS, "the driver") in str(failure.value)
