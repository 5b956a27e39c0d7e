# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--qemu-option and --dry-run."""

import re
import shlex

import pytest

from harness.launcher import qprnic_lab, verdict
from qprnic_lab import Config, Lab, LabError, options

_DEVICE = "-device virtio-rng-pci"
_SERIAL = "-smbios 'type=1,serial=a b'"


def config_of(line: str) -> Config:
    return options.config_of(options.parse(shlex.split(line)))


def test_a_value_may_begin_with_a_dash_and_the_command_is_left_alone():
    line = "run --qemu-option -S --qemu-option=-m --qemu-option 1G -- x --qemu-option -S"
    assert config_of(line).qemu_options == ("-S", "-m", "1G")
    assert options.parse(line.split()).command == ["x", "--qemu-option", "-S"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ('--qemu-option "-name \'a"', "--qemu-option .*no closing quotation"),
        ("--qemu-option ' '", "--qemu-option takes options of QEMU"),
        ("--in mine --qemu-option -S", "--qemu-option cannot change a lab that is up"),
        ("--in mine --dry-run", "cannot go with --in"),
    ],
)
def test_a_wrong_use_is_explained(words, message):
    with pytest.raises(LabError, match=message):
        config_of(f"run {words} -- true")


def without_what_varies(words: list[str]) -> list[str]:
    varying = r"(?<=/run/)(LAB|tmp\w+)|(?<=/logs/)[\w-]+|(?<=fd=)\d+"
    return [re.sub(varying, "", word) for word in words]


@pytest.mark.long
@pytest.mark.boots
def test_a_guest_gets_the_options_and_boots_as_the_dry_run_has_said():
    given = ("--cpus", "1", "--qemu-option", _DEVICE, "--qemu-option", _SERIAL)
    done = qprnic_lab("run", "--dry-run", *given, "--", "echo", "ran")
    assert done.returncode == 0, verdict(done)
    assert "booting" not in done.stderr
    (line,) = done.stdout.splitlines()
    with Lab(Config(cpus=1, qemu_options=(_DEVICE, _SERIAL))) as lab:
        assert without_what_varies(shlex.split(line)) == without_what_varies(lab.emulators[0].args)
        guest = lab.guests[0]
        assert "RNG" in guest.output("lspci")
        assert guest.output("cat /sys/class/dmi/id/product_serial") == "a b\n"
        assert guest.pci == "0000:00:04.0"


@pytest.mark.long
@pytest.mark.boots
def test_an_option_that_qemu_refuses_is_named():
    done = qprnic_lab("run", "--qemu-option", "-no-such", "--", "true")
    assert done.returncode == 125
    assert "-no-such: invalid option" in verdict(done)
