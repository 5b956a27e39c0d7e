# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--root: commands run in the user's root, whose own libibverbs finds the card."""

import shutil

import pytest

from guest.helpers.recipes import RECIPES
from harness import roots
from harness.launcher import altered, on_a_host, verdict
from harness.programs import output

pytestmark = pytest.mark.long

_SCRIPT = """
    ! command -v python3
    . /etc/os-release; echo "in $VERSION_CODENAME"
    touch /etc/changed
    qprnic-pair ibv_rc_pingpong --gid-idx 1 --chk | grep -c 'iters in'
    rdma statistic show | grep -o 'rx_send_requests [0-9]*'
    ssh -n guest1 'test -e /etc/changed && ! command -v python3'
    qprnicctl list | grep -c running
    qprnic-barrier
"""


def state(folder):
    return output("find", folder, "-printf", r"%p %T@ %s\n")


@pytest.mark.parametrize(("suite", "kind"), [("trixie", "docker"), ("testing", None)])
def test_the_roots_own_programs_move_data_between_two_guests(suite, kind):
    folder = roots.debian(suite)
    before = state(folder)
    root = roots.image(folder, kind) if kind else folder
    done = on_a_host("", "run", "--guests", "2", "--root", root, "--", "sh", "-ec", _SCRIPT)
    assert (done.returncode, verdict(done)) == (0, "passed"), done.stdout + done.stderr
    lines = done.stdout.splitlines()
    assert (lines.count("1"), lines.count("rx_send_requests 1000"), lines.count("2")) == (2, 2, 2)
    assert (lines.count("in trixie") == 2) == (suite == "trixie")
    assert state(folder) == before


def test_a_program_is_built_and_run_in_an_image_of_debian_12(tmp_path):
    shutil.copy(RECIPES / "hello.c", tmp_path)
    image = roots.image(roots.debian("bookworm"), "oci")
    printed = output(*altered(f"cd {tmp_path}"), RECIPES / "image.sh", image)
    assert printed == 'the server got "hello"\n'


def test_the_whole_host_can_be_the_root(tmp_path):
    script = (
        "ibv_devinfo | grep PORT_ACTIVE; pwd >here; cat /srv/mark; test -e /proc/1/root/user-root"
    )
    host = f"mount -t tmpfs none /srv; echo mine >/srv/mark; cd {tmp_path}"
    done = on_a_host(host, "run", "--root", "/", "--share", ".", "--", "sh", "-ec", script)
    assert (done.returncode, done.stdout[-5:]) == (0, "mine\n"), done.stderr
    assert (tmp_path / "here").read_text() == f"{tmp_path}\n"
