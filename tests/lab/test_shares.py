# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Where a share appears, when links lead to it or it lies in another."""

from pathlib import Path

from harness.launcher import on_a_host
from qprnic_lab import shares


def mounted(*found: shares.Share) -> list[tuple[Path, bool]]:
    return [(place, share.writable) for place, share in shares.places(found)]


def test_a_share_has_the_name_of_each_link_that_leads_to_it(tmp_path):
    (tmp_path / "disk/data").mkdir(parents=True)
    (tmp_path / "home").mkdir()
    (tmp_path / "home/first").symlink_to("../second")
    (tmp_path / "second").symlink_to(tmp_path / "disk")
    names = shares.find(tmp_path / "home/first/data").names
    assert [str(name.relative_to(tmp_path)) for name in names] == [
        *("disk/data", "home/first/data", "second/data")
    ]


def test_a_relative_share_has_the_name_by_which_the_shell_knows_it(tmp_path, monkeypatch):
    (tmp_path / "disk/real").mkdir(parents=True)
    (tmp_path / "link").symlink_to("disk/real")
    monkeypatch.chdir(tmp_path / "link")
    monkeypatch.setenv("PWD", str(tmp_path / "link"))
    assert shares.find(Path()).names == (tmp_path / "disk/real", tmp_path / "link")
    assert shares.find(Path("..")).names == (tmp_path / "disk",)


def test_nothing_is_mounted_on_a_link_in_another_share(tmp_path):
    for name in ("project", "data"):
        (tmp_path / name).mkdir()
    (tmp_path / "project/data").symlink_to("../data")
    found = [shares.find(tmp_path / name) for name in ("project/data", "project")]
    assert mounted(*found) == [(tmp_path / "data", True), (tmp_path / "project", True)]


def test_a_share_is_writable_whichever_way_it_meets_the_checkout(tmp_path):
    inner = tmp_path / "inner"
    inner.mkdir()
    assert mounted(shares.find(tmp_path, False), shares.find(inner)) == [
        *((tmp_path, False), (inner, True))
    ]
    assert mounted(shares.find(inner, False), shares.find(tmp_path)) == [(tmp_path, True)]
    assert mounted(shares.find(inner, False), shares.find(inner)) == [(inner, True)]


def test_exec_sees_a_share_through_a_link_that_it_cannot_see():
    layout = "mount -t tmpfs none /srv; mkdir '/srv/real one'; ln -s 'real one' /srv/link"
    write = "echo $PWD >/srv/link/file; cat file"
    done = on_a_host(f"{layout}; cd /srv/link", "exec", "--share", ".", "--", "sh", "-c", write)
    assert (done.returncode, done.stdout) == (0, "/srv/real one\n"), done.stderr
