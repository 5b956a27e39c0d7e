# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Which of the host's files a guest can reach, and how many."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from harness.launcher import AS_A_USER, on_a_host, verdict
from harness.setups import IWARP, IWARP_DEBUG
from qprnic_lab.paths import BUILD, CACHE, HOST_CACHE

_FILES = 3000
_PAST_THE_LIMIT = f"""
    test $(cat /many/* many/* | wc -l) = {2 * _FILES}
    for name in $(seq {_FILES}); do echo new >new/$name; done
    echo copied up >>/many/1

    mkdir -p moved/inner; cd moved/inner; echo kept >file
    mv ../../moved ../../elsewhere; cat file; cd "$0"

    echo nameless >open; exec 3<open; rm open; chmod 600 /proc/self/fd/3; cat /proc/self/fd/3
    echo linked >first; ln first second; rm second; cat first
    echo old >replaced; exec 4<replaced; echo replaced >next; mv next replaced
    : >/proc/self/fd/4; cat replaced
    ln -s replaced link; readlink link
    echo home >$HOME/file; cat $HOME/file
"""


def fill(folder: Path) -> None:
    folder.mkdir()
    for number in range(_FILES):
        (folder / str(number)).write_text("old\n")


@pytest.mark.long
@pytest.mark.parametrize("who", ["", AS_A_USER], ids=["root", "user"])
def test_a_share_and_a_root_may_have_more_files_than_the_host_has_descriptors(tmp_path, who):
    root, share = tmp_path / "root", tmp_path / "share"
    for folder in (root / "bin", root / "root", share / "new"):
        folder.mkdir(parents=True)
    shutil.copy("/usr/bin/busybox", root / "bin/sh")
    fill(root / "many")
    fill(share / "many")
    # As a host's /root is for its users. Only the host's root can give a folder away.
    (root / "root").chmod(0o700)
    with suppress(OSError):
        os.chown(root / "root", 1234, 1234)
    options = ("--cpus", "1", "--root", root, "--share", share)
    host = f"ulimit -n 1024; cd {share}; {who}"
    done = on_a_host(host, "run", *options, "--", "sh", "-ec", _PAST_THE_LIMIT, share)
    assert (done.returncode, verdict(done)) == (0, "passed"), done.stderr
    assert done.stdout.split() == ["kept", "nameless", "linked", "replaced", "replaced", "home"]
    assert [file.read_text() for file in (share / "new").iterdir()] == ["new\n"] * _FILES


def test_a_limit_that_is_too_low_for_the_file_server_is_named():
    done = on_a_host("ulimit -n 512", "run", "--", "true")
    assert (done.returncode, verdict(done)[:26]) == (125, "FAILED: ulimit -Hn is 512,")


_LIST_EXPORTS = """
    mkdir -p /tmp/export
    for tag in cache base modules share0 user-root; do
        mount -t virtiofs -o ro $tag /tmp/export 2>/dev/null || continue
        ls /tmp/export
        umount /tmp/export
    done
"""


@pytest.mark.lab(IWARP, IWARP_DEBUG)
def test_a_guest_sees_neither_the_cache_nor_the_logs_of_labs(lab):
    listed = lab.guests[0].output(_LIST_EXPORTS).split()
    assert {"usr", "Kbuild"} <= set(listed)
    assert "locks" in os.listdir(CACHE) and "locks" not in listed
    assert os.listdir(BUILD / "logs")
    assert lab.guests[0].output(f"ls {BUILD}/logs") == ""


@pytest.mark.long
def test_the_whole_host_as_the_root_has_the_users_home_and_not_the_cache():
    host = "mount -t tmpfs none /srv; export HOME=/srv/ann; mkdir $HOME; echo mine >$HOME/notes"
    script = f"echo more >>~/notes; cat ~/notes; ls -A '{HOST_CACHE}'"
    done = on_a_host(f"{host}; {AS_A_USER}", "run", "--root", "/", "--", "sh", "-ec", script)
    assert (done.returncode, done.stdout) == (0, "mine\nmore\n"), done.stderr
