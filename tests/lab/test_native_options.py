# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What plug and --native decide before they change anything. Nothing here can load a module."""

import os
from ipaddress import IPv4Interface, IPv4Network
from pathlib import Path

import pytest

from harness.launcher import action_step
from harness.programs import output
from qprnic_lab import Config, LabError, options, paths, product
from qprnic_lab.commands import plug
from qprnic_lab.native import checks, programs, subnets


def config_of(line: str) -> Config:
    return options.config_of(options.parse(line.split()))


@pytest.mark.parametrize(
    "given",
    [
        *("--cpus 2", "--memory 512", "--kernel latest", "--root /", "--disk 1G", "--package fio"),
        *("--peer rxe", "--driver rxe", "--udev", "--gdb", "--accel tcg", "--qemu-option -S"),
        *("--append quiet", "--dry-run", "--cards 0"),
    ],
)
def test_an_option_that_needs_a_guest_is_refused_by_name(given):
    with pytest.raises(LabError) as failure:
        config_of(f"run --native {given} -- true")
    assert given.split()[0] in str(failure.value) and "--native" in str(failure.value)


def test_the_marker_refuses_such_an_option_too():
    with pytest.raises(LabError, match="--cpus needs a virtual machine"):
        Config(native=True, cpus=4)
    config = Config(native=True, guests=3, protocol="iwarp", strict=True, links=["delay=1ms"])
    assert Config.decode(config.encode()) == config


def test_the_build_root_is_no_place_to_plug_a_card():
    assert paths.INSIDE_VARIABLE in os.environ
    with pytest.raises(LabError, match="plug needs the machine's own root user"):
        checks.require_root("plug")


@pytest.mark.parametrize(
    ("used", "chosen"),
    [
        ("", "10.72.0.1/24"),
        ("0.0.0.0/1 128.0.0.0/1 10.72.0.9/32 10.72.1.128/25", "10.72.2.1/24"),
        ("10.0.0.0/8 172.16.0.0/12", "192.168.128.1/24"),
    ],
)
def test_the_subnet_is_one_that_the_machine_does_not_use(used, chosen):
    assert str(subnets.first_address(list(map(IPv4Network, used.split())), None)) == chosen


def test_an_address_of_the_users_must_be_free_and_have_room():
    with pytest.raises(LabError, match=r"overlaps 10\.0\.0\.0/8"):
        subnets.first_address([IPv4Network("10.0.0.0/8")], subnets.read(" 10.1.2.3 "))
    assert subnets.addresses(subnets.read("10.1.2.253"), 2)[1] == IPv4Interface("10.1.2.254/24")
    for text in ("10.1.2.254", "10.1.2.0", "10.1.2.1/32"):
        with pytest.raises(LabError, match="has no room for 2 cards"):
            subnets.addresses(subnets.read(text), 2)
    for text in ("fd00::1", "127.0.0.1", "10.1.2", ""):
        with pytest.raises(LabError, match="address"):
            subnets.read(text)


def test_links_become_settings_of_the_adapters():
    config = Config(strict=True, links=["Rate=1gbit, delay=1 ms pfc=on", "rate=2gbit"])
    assert plug._settings(config) == ["strict=on", "rate=2gbit", "delay=1 ms", "pfc=on"]
    with pytest.raises(LabError, match="--link takes rate=.*not 'socket=x'"):
        plug._settings(Config(links=["socket=x"]))


@pytest.mark.parametrize("given", ["--guests 2", "--native\n--guests 2"])
def test_the_action_uses_sudo_only_for_a_native_lab(given, tmp_path: Path):
    """Both sudo and the lab are stand-ins that print their arguments."""
    (tmp_path / "tools").mkdir()
    for name in ("sudo", "qprnic-lab"):
        (tmp_path / "tools" / name).write_text(f'#!/bin/sh\necho {name} "$@"\n')
        (tmp_path / "tools" / name).chmod(0o755)
    path = f"PATH={tmp_path}/tools:/usr/bin"
    variables = [path, f"GITHUB_ACTION_PATH={tmp_path}", f"OPTIONS={given}", "COMMANDS=true"]
    variables += ["ACTION=sweep", "GITHUB_JOB=a", f"RUNNER_TEMP={tmp_path}"]
    variables += [f"GITHUB_OUTPUT={tmp_path}/outputs"]
    as_a_user = ["unshare", "--map-user=1000", "env", *variables]
    printed = output(*as_a_user, "bash", "-ec", action_step("Run in the lab"))
    lab = f"sudo --preserve-env env {path} {tmp_path}/tools/" if "native" in given else ""
    outputs = dict(line.split("=") for line in (tmp_path / "outputs").read_text().splitlines())
    assert outputs["report"] == f"{tmp_path}/{outputs['name']}/report.html"
    options = f"--share . --report {outputs['report']} {' '.join(given.split())}"
    assert printed == f"{lab}qprnic-lab sweep {options} -- sh -ec true\n"


def test_the_bundled_programs_need_no_library_of_the_machines(tmp_path: Path):
    qprnicd = product.adapter()
    programs.bundle([qprnicd, qprnicd.with_name("qprnicctl")], tmp_path / "a folder")
    (tmp_path / "bin").mkdir()
    output("cp", "/usr/bin/busybox", tmp_path / "bin/sh")
    (tmp_path / "bin/readlink").symlink_to("sh")
    for name in ("qprnicd", "qprnicctl"):
        printed = output("chroot", tmp_path, f"/a folder/bin/{name}", "--version")
        assert printed.startswith(f"{name} {paths.release()}")
