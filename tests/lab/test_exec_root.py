# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""exec --root: a command in the user's root, on the host's CPU."""

import os
import shutil

import pytest

from harness import roots
from harness.launcher import AS_A_USER, on_a_host, qprnic_lab, verdict


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "a root"
    for name in ("usr/bin", "etc"):
        (folder / name).mkdir(parents=True)
    (folder / "bin").symlink_to("usr/bin")
    (folder / "etc/resolv.conf").symlink_to("../run/resolver/resolv.conf")
    for name in ("sh", "env"):
        shutil.copy("/usr/bin/busybox", folder / "usr/bin" / name)
    return folder


@pytest.mark.parametrize("who", ["", pytest.param(AS_A_USER, marks=pytest.mark.long)])
def test_only_a_share_is_written_to(tmp_path, root, who):
    (share := tmp_path / "share").mkdir()
    before = sorted(root.rglob("*"))
    script = "touch /etc/new ~/new /tmp/new; ls /usr/bin >listed; echo $A; uname -r; exit 7"
    options = ("--root", root, "--share", ".", "--env", "A=a b")
    done = on_a_host(f"cd {share}; {who}", "exec", *options, "--", "sh", "-ec", script)
    assert (done.returncode, done.stdout) == (7, f"a b\n{os.uname().release}\n"), done.stderr
    assert (share / "listed").read_text() == "env\nsh\n"
    assert sorted(root.rglob("*")) == before


def test_what_cannot_work_is_named(tmp_path, root):
    assert qprnic_lab("exec", "--root", root, "--", "gcc").returncode == 127
    assert "is not a Linux root" in verdict(qprnic_lab("exec", "--root", tmp_path, "--", "true"))
    for option in ("--package=gcc", "--kernel=lts"):
        done = qprnic_lab("exec", "--root", root, option, "--", "true")
        assert done.returncode == 2
        assert f"{option.split('=')[0]} is for the build root" in done.stderr


@pytest.mark.long
def test_an_image_gives_its_compiler_and_its_variables():
    image = roots.image(roots.debian("bookworm"), "oci")
    script = "echo $FROM_IMAGE; gcc -dumpversion"
    done = on_a_host("", "exec", "--root", image, "--", "sh", "-c", script)
    assert done.stdout == "a b=c\n12\n", done.stderr


@pytest.mark.long
@pytest.mark.parametrize("who", ["", AS_A_USER], ids=["root", "user"])
def test_the_whole_host_is_read_only(tmp_path, who):
    host = f"mount -t tmpfs none /srv; echo mine >/srv/mark; cd {tmp_path}; {who}"
    script = "cat /srv/mark >copy; touch /srv/new"
    done = on_a_host(host, "exec", "--root", "/", "--share", ".", "--", "sh", "-c", script)
    assert "Read-only file system" in done.stderr
    assert (tmp_path / "copy").read_text() == "mine\n"
