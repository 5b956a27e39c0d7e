# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What fails a lab whose command has succeeded, and what does not."""

import os
import signal
import threading
import time

import pytest

from harness import programs
from harness.model.waiting import wait_for
from qprnic_lab.commands import run
from qprnic_lab.config import Config
from qprnic_lab.lab import Lab
from qprnic_lab.vm import initramfs, qemu
from qprnic_lab.vm.channel import GuestStoppedError

pytestmark = pytest.mark.boots


def test_a_trace_at_boot_passes_and_a_lost_card_does_not(monkeypatch, capsys):
    settings = initramfs.settings
    trace = "dmesg -n 7; echo l >/live/proc/sysrq-trigger\n"
    monkeypatch.setattr(initramfs, "settings", lambda *given: settings(*given) + trace)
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


def test_a_crash_of_qprnicd_ends_the_run_with_its_cause(capfd):
    """Stopped first, so that it dies owing the guest an answer."""
    lab = Lab(Config(cpus=1))

    def crash():
        wait_for(lambda: lab.guests and lab.guests[0].cards[0].dev, "the card", 600)
        lab.guests[0].wait_until("test -e /tmp/started")
        lab.qprnicd.send_signal(signal.SIGSTOP)
        time.sleep(1)
        lab.qprnicd.kill()

    threading.Thread(target=crash, daemon=True).start()
    command = ["sh", "-c", "touch /tmp/started; while :; do lspci -xxx >/dev/null; done"]
    assert run.main(lab, command, 300, None, lab.config) == run.LAB_FAILED
    assert capfd.readouterr().err.splitlines()[-1] == (
        "qprnic-lab: FAILED: the command was cut short in guest 1; qprnicd was killed by signal 9"
    )


@pytest.mark.long
def test_a_crash_of_a_virtiofsd_stops_its_guest_with_the_cause():
    with Lab(Config(cpus=1, protocol=None)) as lab:
        waiting = lab.guests[0].start(["sleep", "600"])
        server = programs.output("pgrep", "--oldest", f"--parent={os.getpid()}", "virtiofsd")
        os.kill(int(server), signal.SIGKILL)
        with pytest.raises(GuestStoppedError):
            waiting.wait()
        (problem,) = lab.problems()
        assert problem.startswith("guest 1 stopped: a virtiofsd was killed by signal 9\n")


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
