# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--user, and the helpers for such a user, in the lab's own root and in the user's."""

import copy
import json
import os
import shutil
from contextlib import suppress

import pytest

from harness import roots
from harness.launcher import AS_A_USER, on_a_host, verdict
from qprnic_dev import builds
from qprnic_lab import Config, Explainer, Guest, Lab, LabError, accounts, product
from qprnic_lab.accounts import Account

_PASSWD = """root:x:0:0:root:/root:/bin/bash
+::::::
daemon:x:1:1:daemon:/usr/sbin:/usr/sbin/nologin
ann:x:1000:100:Ann:/var/home/ann:/bin/zsh\r
"""
_GROUP = "users:x:100:\nrdma:x:1001:bob,ann\nannex:x:7:anna\n"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("ann", Account("ann", 1000, 100, "/var/home/ann", "/bin/zsh", [1001])),
        (1000, Account("ann", 1000, 100, "/var/home/ann", "/bin/zsh", [1001])),
        (" ann:annex", Account("ann", 1000, 7, "/var/home/ann", "/bin/zsh", [1001])),
        ("daemon", Account("daemon", 1, 1, "/home/daemon", "/usr/sbin/nologin", [])),
        ("1234:55", Account("user1234", 1234, 55, "/home/user1234", groups=[])),
        ("carl", Account("carl", 1002, 1002, "/home/carl", groups=[])),
    ],
)
def test_a_user_is_looked_up_or_made(given, expected):
    found = accounts.find(Config(user=given).user, _PASSWD, _GROUP, may_be_new=True)
    assert found.with_a_home() == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *((text, "--user takes a name or a number") for text in ("", "-1", "a b", "a:", "a:b:c")),
        ("4294967295", "--user takes numbers up to 4294967294"),
        ("ann:staff", "there is no group staff"),
        ("carl", "there is no user carl"),
    ],
)
def test_a_wrong_user_is_named(given, message):
    with pytest.raises(LabError, match=message):
        accounts.find(Config(user=given).user, _PASSWD, _GROUP, may_be_new=False)


def test_a_client_of_a_lab_that_is_up_has_the_same_user():
    held, attached = (Guest(1, [], None, None, None) for _ in range(2))
    held.set_account(accounts.find("ann", _PASSWD, _GROUP, may_be_new=False))
    attached.adopt(json.loads(json.dumps(held.describe())))
    assert (attached.user_space, str(attached.folder)) == (held.user_space, "/var/home/ann")


def with_guests(test):
    return pytest.mark.long(pytest.mark.boots(test))


@pytest.fixture(scope="module", params=["own-root", "users-root"])
def users_lab(request, tmp_path_factory):
    """Its share is in a folder that only its owner can enter, and it is not writable by others."""
    share = tmp_path_factory.mktemp("share")
    builds.guest_programs()
    shutil.copy(product.GUEST_PROGRAMS / "debuggee", share)
    root = roots.debian("trixie") if request.param == "users-root" else None
    config = Config(guests=2, cpus=1, user="ann", root=root, shares=[share], env=["PATH=/usr/bin"])
    with Lab(config) as lab:
        yield lab
        lab.check()


@with_guests
def test_commands_have_the_users_identity_home_and_rights(users_lab):
    guest = users_lab.guests[0]
    printed = guest.output("id; echo $USER $HOME $PWD ~ann; touch ~/file; ulimit -l >/dev/stdout")
    assert printed.splitlines() == [
        "uid=1000(ann) gid=1000(ann) groups=1000(ann)",
        "ann /home/ann /home/ann /home/ann",
        "unlimited",
    ]
    assert guest.output("grep CapEff /proc/self/status").split()[1] == "0" * 16
    assert "Permission denied" in guest.run("touch /etc/file").stderr
    assert guest.run(["no-such-program"]).status == 127
    assert "only root may do this" in guest.run("qprnic-up").stderr
    assert guest.dev in guest.output("ssh root@localhost qprnic-up")
    on_a_terminal = guest.start('echo mine >"$(tty)"', terminal=True, keep_input=True)
    assert on_a_terminal.wait().stdout == "mine\r\n"


@with_guests
def test_what_the_user_writes_to_a_share_is_the_host_users(users_lab):
    (share,) = users_lab.shared
    script = f"cd {share}; mkdir made; echo x >made/file; cp -p made/file copy; stat -c %U . copy"
    assert users_lab.guests[0].output(f"set -e; {script}") == "ann\nann\n"
    owners = {(each.stat().st_uid, each.stat().st_gid) for each in share.rglob("*")}
    assert owners == {(os.getuid(), os.getgid())}


@with_guests
def test_the_helpers_need_nothing_of_the_users_path(users_lab):
    guests = [copy.copy(guest) for guest in users_lab.guests]
    script = """set -e
        qprnic-pair /usr/bin/ibv_rc_pingpong --gid-idx 1 --iters 10 --chk
        qprnic-barrier; qprnicctl list; rdma link; ping -c 1 $QPRNIC_PEER
        ssh -n guest2 'echo $USER in $QPRNIC_GUEST'
    """
    for guest in guests:
        guest.set_variables(["PATH=/nowhere", "PYTHONHOME=/nowhere"])
    for process in [guest.start(script) for guest in guests]:
        printed = process.wait(180).check().stdout
        for part in ("10 iters in", "running", "ACTIVE", "1 received", "ann in 2"):
            assert part in printed


@with_guests
def test_the_helpers_work_after_a_login_shell_has_cleared_the_variables(users_lab):
    script = "qprnicctl list | grep -c running; ssh guest2 id -un; qprnic-barrier"
    command = ["env", "-i", "/bin/bash", "--login", "-ec", script]
    for process in [guest.start(command) for guest in users_lab.guests]:
        assert process.wait(180).check().stdout == "2\nann\n"


@with_guests
def test_scp_and_rsync_copy_in_both_directions(users_lab):
    script = """set -e
        mkdir -p tree/inner; head -c 3M /dev/urandom >tree/inner/big; echo small >'tree/a b'
        scp -r tree guest2:by-scp; rsync -a tree/ guest2:by-rsync
        scp -r ann@$QPRNIC_PEER:by-rsync back-by-scp; rsync -a guest2:by-scp/ back-by-rsync
        diff -r tree back-by-scp; diff -r tree back-by-rsync
    """
    first, second = users_lab.guests
    first.output(script, 300)
    assert second.output("stat -c '%U %s' ~/by-{scp,rsync}/inner/big") == "ann 3145728\n" * 2
    assert first.run("test -e by-scp").status == 1


@with_guests
def test_the_users_mistakes_are_explained_and_dump_core(users_lab):
    guest, program = users_lab.guests[0], users_lab.shared[0] / "debuggee"
    explainer = Explainer(users_lab)
    assert guest.run([program, "huge-cq"]).status == 1
    users_lab.check()
    assert "over-limit" in explainer.text("failure", failed=True)
    assert guest.run([program, "wild-pointer"]).status == 139
    (dump,) = users_lab.core_dumps()
    assert (dump.stat().st_uid, dump.read_bytes()[:4]) == (os.getuid(), b"\x7fELF")
    assert list(dump.with_suffix(".files").glob("libqprnic-*"))


@with_guests
def test_a_user_of_the_host_who_is_not_root_has_their_own_files(tmp_path):
    root, share = tmp_path / "root", tmp_path / "share"
    for folder in (root / "bin", root / "home/user1234", share):
        folder.mkdir(parents=True)
    shutil.copy("/usr/bin/busybox", root / "bin/sh")
    (secret := root / "home/user1234/secret").write_text("secret\n")
    secret.chmod(0o600)
    # As a whole machine is for its users. Only the host's root can give a folder away.
    with suppress(OSError):
        os.chown(root, 4321, 4321)
    is_anothers = root.stat().st_uid != os.getuid()
    options = ("--cpus", "1", "--root", root, "--share", ".", "--user", "1234:55")
    script = "id -u >ids; id -g >>ids; cat ~/secret || :"
    done = on_a_host(f"cd {share}; {AS_A_USER}", "run", *options, "--", "sh", "-ec", script)
    assert (verdict(done), done.stdout) == ("passed", "secret\n" * is_anothers), done.stderr
    assert (share / "ids").read_text() == "1234\n55\n"
