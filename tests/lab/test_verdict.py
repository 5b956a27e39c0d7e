# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What fails a lab whose command has succeeded, and what does not."""

import signal

import pytest

from harness.model.waiting import wait_for
from qprnic_lab.config import Config
from qprnic_lab.lab import Lab
from qprnic_lab.vm import initramfs, qemu


def test_a_trace_at_boot_passes_and_a_lost_card_does_not(monkeypatch, capsys):
    settings = initramfs._settings
    trace = "mkdir /proc; mount -t proc proc /proc; dmesg -n 7; echo l >/proc/sysrq-trigger\n"
    monkeypatch.setattr(initramfs, "_settings", lambda *given: settings(*given) + trace)
    monkeypatch.setattr(qemu, "_ADAPTER_TIMEOUT_MS", 5000)
    with Lab(Config(cpus=1)) as lab:
        assert "Call Trace:" in lab.guests[0].console.text()
        assert "guest 1 logged a trace at boot, which does not count" in capsys.readouterr().err
        assert lab.problems() == lab.lost_cards() == []

        lab.qprnicd.send_signal(signal.SIGSTOP)
        try:
            wait_for(
                lambda: "timed out" in (lab.logs / "guest1.qemu").read_text(), "QEMU to give up"
            )
        finally:
            lab.qprnicd.send_signal(signal.SIGCONT)
        (problem,) = lab.problems()
        assert problem.startswith("guest 1 has lost its card for good: QEMU said: ")


@pytest.mark.long
def test_only_a_card_that_should_run_is_missed():
    with Lab(Config(cpus=1)) as lab:
        (guest,) = lab.guests
        guest.output("qprnicctl fault add $QPRNIC_ADAPTER fatal")
        assert lab.lost_cards() == []

        guest.output("qprnicctl fault add $QPRNIC_ADAPTER vanish")
        assert lab.lost_cards() == []

        # With its BARs switched off, the driver cannot find it again.
        guest.wait_until("! test -e /sys/class/infiniband/$QPRNIC_DEV")
        guest.output("setpci -s $QPRNIC_PCI COMMAND=0 && qprnicctl fault clear")
        (problem,) = lab.lost_cards()
        assert problem.startswith(f"guest 1 has lost its card: {guest.pci} was still down")

        guest.output("rmmod qprnic")
        assert lab.lost_cards() == []
