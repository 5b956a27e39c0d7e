# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A saved guest is only a cache: no lab gets anything of another's, and a bad one does no harm."""

import dataclasses
import os
import time
from pathlib import Path

import pytest

from qprnic_lab import Config, Lab, build_root, product
from qprnic_lab.cards import MAX_CARDS
from qprnic_lab.config import MAX_DISKS
from qprnic_lab.vm import initramfs, saved

# No other test has this much memory, and so none shares these saved guests.
_CONFIG = Config(protocol=None, cpus=1, memory=400, accel="tcg")
_RANDOM = "cat /proc/sys/kernel/random/boot_id; head -c 16 /dev/urandom | od -An -tx1"


def state_of(lab: Lab) -> Path | None:
    words = lab.emulators[0].args
    if "-incoming" not in words:
        return None
    return Path(words[words.index("-incoming") + 1].removeprefix("file:"))


@pytest.mark.boots
def test_restored_guests_have_their_own_names_randomness_time_and_files(tmp_path):
    (tmp_path / "file").write_text("first")
    with Lab(dataclasses.replace(_CONFIG, guests=2, shares=(tmp_path,))) as lab:
        state = state_of(lab)
        assert [guest.output("hostname") for guest in lab.guests] == ["guest1\n", "guest2\n"]
        random = [line for guest in lab.guests for line in guest.output(_RANDOM).splitlines()]
        assert lab.guests[0].output(f"touch /etc/mine /tmp/mine; cat {tmp_path}/file") == "first"
        lab.check()

    (tmp_path / "file").write_text("second")
    before = time.time()
    with Lab(dataclasses.replace(_CONFIG, shares=(tmp_path,))) as lab:
        (guest,) = lab.guests
        assert state
        assert state_of(lab) == state
        assert before < float(guest.output("date +%s.%N")) < time.time() + 1
        random += guest.output(_RANDOM).splitlines()
        assert guest.run("test -e /etc/mine -o -e /tmp/mine").status == 1
        assert guest.output(f"cat {tmp_path}/file") == "second"
    assert len(set(random)) == 6


@pytest.mark.boots
def test_a_damaged_saved_guest_is_replaced(capsys):
    with Lab(_CONFIG) as lab:
        state = state_of(lab)
    os.truncate(state, state.stat().st_size // 2)
    for expected in (None, state):
        with Lab(_CONFIG) as lab:
            assert state_of(lab) == expected
            assert lab.guests[0].output("hostname") == "guest1\n"
            lab.check()
    assert capsys.readouterr().err.count("could not be restored") == 1


@pytest.mark.boots
def test_a_restored_guest_finds_the_most_cards_and_disks():
    with Lab(Config(cards=MAX_CARDS, disks=(1,) * MAX_DISKS, accel="tcg")) as lab:
        assert state_of(lab)
        assert len({card.dev for card in lab.guests[0].cards}) == MAX_CARDS
        assert len(lab.guests[0].output("ls /dev/vd?").split()) == MAX_DISKS
        lab.check()


@pytest.mark.parametrize(
    "change",
    [
        {"append": "nosmp"},
        {"qemu_options": ("-device virtio-rng-pci",)},
        {"gdb": True},
        {"kernel": "debug"},
    ],
)
def test_a_boot_that_the_user_changes_is_a_real_one(change):
    assert saved.suits(_CONFIG, kvm=False)
    assert not saved.suits(dataclasses.replace(_CONFIG, **change), kvm=False)


def test_any_change_of_the_initramfs_asks_for_another_saved_guest(tmp_path):
    program = tmp_path / "ssh"
    layout = initramfs.Layout(product.agent(), ssh=program)

    def digest(folder: str, content: str, with_rdma: bool = False) -> str:
        program.write_text(content)
        kernel = build_root.kernel("lts")
        return initramfs.Initramfs(tmp_path / folder, kernel, layout, with_rdma).digest()

    first = digest("a", "old")
    assert digest("b", "old") == first
    assert len({first, digest("c", "new"), digest("d", "old", with_rdma=True)}) == 3
