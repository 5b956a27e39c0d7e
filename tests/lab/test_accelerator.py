# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Choosing between KVM and emulation, and the lab under a real KVM."""

import os
import re

import pytest

from qprnic_lab import product
from qprnic_lab.commands import doctor
from qprnic_lab.config import Config
from qprnic_lab.lab import Lab
from qprnic_lab.paths import CACHE, CHECKOUT
from qprnic_lab.prepare import kernels
from qprnic_lab.vm import accelerator, qemu

_BOOTED = "echo 'Kernel panic - not syncing: VFS: Unable to mount root fs'"
# QEMU emulates AMD-V. It has no AVX under it.
_CPU_WITH_SVM = "EPYC,+svm,+npt,-avx,-avx2,-fma,-f16c"
_NESTED_SECONDS = 1800
# One guest, since each costs minutes here. Both ends of a connection are on its card.
_ACROSS_A_RESET = """
    set -e
    echo "hypervisor: $(lscpu | sed -n 's/^Hypervisor vendor: *//p')"
    await() { timeout 120 bash -c "until $1; do sleep 1; done"; }
    move() {
        rping -s -V -C 5 -a $1 &
        await "rdma resource show cm_id | grep -q 'LISTEN.*$1'"
        echo "checked $(timeout 120 rping -c -V -v -C 5 -a $1 | grep -c rdma-ping) on $1"
        wait $!
    }
    for card in "$QPRNIC_PCI $QPRNIC_ADDR" "$QPRNIC_IWARP_PCI $QPRNIC_IWARP_ADDR"; do
        set -- $card
        move $2
        # A device that is registered again gets a new index.
        before=$(rdma dev show | md5sum)
        echo 1 >/sys/bus/pci/devices/$1/reset
        await "! rdma dev show | md5sum | grep -q '$before'"
        qprnic-up >/dev/null
        move $2
    done
"""


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Chooses as a new lab would, with a QEMU that runs one script for KVM and one without."""
    monkeypatch.setattr(accelerator, "CACHE", tmp_path)
    monkeypatch.setattr(accelerator, "_DEVICE", tmp_path / "device")
    monkeypatch.setattr(accelerator, "_HEAD_START_SECONDS", 0.2)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "device").touch()

    def with_qemu(kvm, emulated="true", request="auto"):
        program = tmp_path / "qemu-system-x86_64"
        program.write_text(
            f'#!/bin/sh\ncase "$*" in *"-accel kvm"*) {kvm};; *) {emulated};; esac\n'
        )
        program.chmod(0o755)
        return str(accelerator.choose.__wrapped__(request, tmp_path / "kernel"))

    return with_qemu


@pytest.mark.parametrize("way", [("exec sleep 60", "true"), ("exit 1", "exec sleep 60")])
def test_a_failure_is_remembered_until_the_host_boots_again(choose, tmp_path, monkeypatch, way):
    first = choose(*way)
    assert first.startswith("emulation, because KVM ")
    assert choose(_BOOTED, "exec sleep 60") == f"{first}; qprnic-lab doctor tries it again"
    monkeypatch.setattr(accelerator, "_BOOT_ID", tmp_path / "boot")
    (tmp_path / "boot").write_text("another")
    assert choose(_BOOTED, "exec sleep 60") == "KVM"


def test_the_doctor_tries_again(choose, monkeypatch, capsys):
    assert choose("exec sleep 60").startswith("emulation, because KVM booted Linux more slowly")
    assert choose(_BOOTED, "exec sleep 60") != "KVM"
    with monkeypatch.context() as anew:
        anew.setattr(accelerator, "choose", accelerator.choose.__wrapped__)
        doctor.check_root("auto")
    assert "Accelerator: KVM\n" in capsys.readouterr().out
    assert choose("exit 1") == "KVM"


def test_one_kernels_panic_is_no_verdict_on_kvm(choose):
    assert "Kernel panic" in choose("echo Kernel panic - not syncing: a bug", "exec sleep 60")
    assert choose(_BOOTED, "exec sleep 60") == "KVM"


def test_on_a_host_where_all_is_slow_kvm_still_wins(choose):
    assert choose(f"sleep 1; {_BOOTED}", "exec sleep 60") == "KVM"


def test_a_success_is_remembered(choose):
    assert choose(_BOOTED, "exec sleep 60") == choose("exit 1") == "KVM"


def test_a_failure_is_quoted(choose):
    said = "qemu-system-x86_64: error: failed to set MSR 0x345"
    assert said in choose(f"echo '{said}' >&2; exit 1", "exec sleep 60")


def test_a_record_that_cannot_be_read_is_made_again(choose, tmp_path):
    (tmp_path / "kvm").write_text(f"{accelerator._BOOT_ID.read_text().strip()} no\n")
    assert choose(_BOOTED, "exec sleep 60") == "KVM"


def test_what_is_asked_for_is_not_probed(choose):
    assert choose("exit 1", request="kvm") == "KVM"
    assert choose(_BOOTED, request="tcg") == "emulation, because tcg was asked for"


def test_a_missing_device_is_the_reason(choose, tmp_path):
    (tmp_path / "device").unlink()
    assert choose(_BOOTED) == f"emulation, because there is no {tmp_path}/device"


@pytest.mark.long
@pytest.mark.timeout(_NESTED_SECONDS + 600)
def test_data_moves_under_kvm_on_both_protocols_and_across_a_reset(monkeypatch):
    # Built here, since it would take the emulated host an hour.
    product.driver(kernels.get("lts"))
    product.adapter()
    product.provider()
    monkeypatch.setattr(qemu, "_EMULATED_CPU", _CPU_WITH_SVM)
    outer = Config(protocol=None, cpus=1, memory=3072, shares=(CACHE, CHECKOUT), accel="tcg")
    with Lab(outer) as lab:
        (host,) = lab.guests
        host.output("modprobe kvm_amd")
        inner = [
            *("env", f"QPRNIC_CACHE={CACHE}", f"{CHECKOUT}/tools/qprnic-lab", "run"),
            *("--protocol", "both", "--cpus", "1", "--memory", "768", "--", "bash", "-c"),
        ]
        done = host.run([*inner, _ACROSS_A_RESET], _NESTED_SECONDS).check()
        lab.check()
    print(done.stderr)
    assert "booting the guest with KVM\n" in done.stderr
    assert "hypervisor: KVM\n" in done.stdout
    addresses = ["10.71.0.1", "10.71.0.1", "10.71.1.1", "10.71.1.1"]
    assert re.findall(r"^checked 5 on (\S+)$", done.stdout, re.MULTILINE) == addresses
