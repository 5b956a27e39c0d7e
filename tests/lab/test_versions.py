# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What happens when Debian has moved on, and where Debian comes from."""

import re
import shutil
import subprocess

import pytest

from harness import linters as linting
from harness.programs import assert_clean, output
from qprnic_dev import dependencies, linters
from qprnic_lab import failures
from qprnic_lab.paths import CHECKOUT
from qprnic_lab.prepare import kernels, libraries, mirror, packages, root, versions
from qprnic_lab.report import LabError


@pytest.fixture
def debian(tmp_path, monkeypatch):
    """Gives a cache this version of QEMU, and of its libvfio-user."""
    monkeypatch.setattr(versions, "CACHE", tmp_path)
    monkeypatch.setattr(versions, "ROOT", tmp_path)

    def give(version):
        for name, text in {
            "var/lib/dpkg/status": "Package: qemu-system-x86\nStatus: install ok installed\n"
            f"Source: qemu\nVersion: 1:{version}-1~bpo13+1\n",
            "libvfio-user-0/.complete": "",
            f"libvfio-user-0/source/qemu_{version}.orig.tar.xz": "",
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return give


def test_a_point_release_is_no_mismatch(debian):
    debian(f"{versions.TESTED['QEMU']}.9+ds")
    assert versions.untested() == ""


def test_a_failure_names_what_has_moved(debian, capsys):
    debian("99.0.1+ds")
    assert failures._fail(LabError("building adapter/ failed: too few arguments\nmore")) == 125
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("qprnic-lab: FAILED: building adapter/ failed: too few arguments; ")
    assert last.endswith(f"libvfio-user of QEMU 99.0.1+ds (tested: {versions.TESTED['QEMU']})")


def test_a_qemu_without_vfio_user_is_refused(debian):
    debian("10.0.13+ds")
    with pytest.raises(LabError, match=r"QEMU 10\.0\.13\+ds, and the card needs 10\.1"):
        versions.check_qemu()


def test_the_adapter_compiles_against_libvfio_user_from_before_its_limit_on_regions(tmp_path):
    shutil.copytree(libraries.vfio_user() / "include", tmp_path, dirs_exist_ok=True)
    header = tmp_path / "vfio-user/libvfio-user.h"
    older, changes = re.subn(
        r" size_t max_regions,|#define LIBVFIO_USER_MAX_DMA_REGIONS.*", "", header.read_text()
    )
    assert changes == 2
    header.write_text(older)
    flags = ("-fsyntax-only", "-Werror", "-Wall", "-D_GNU_SOURCE", "-Iadapter", "-Iinclude")
    assert_clean("cc", *flags, f"-isystem{tmp_path}", "adapter/pci/vfio_device.c")


@pytest.mark.parametrize(
    ("current", "older", "chosen"),
    [
        ("7.3.9", "7.3.8 7.2.12", "7.3.9"),
        ("7.4.1", "7.3.9 7.3.10 7.2.12 7.30.1", "7.3.10"),
        ("7.5.1", "7.4.9", "7.5.1"),
    ],
)
def test_the_tested_kernel_is_taken_while_the_mirror_has_it(current, older, chosen):
    offered = {"linux-image-7.3.11+deb13-amd64", "linux-image-7.3.12+deb13-rt-amd64"}
    for release in (current, *older.split()):
        offered |= {f"linux-{kind}-{release}+deb13-amd64" for kind in ("image", "headers")}
    release = kernels.choose_release(f"{current}+deb13-amd64", offered, "7.3")
    assert release == f"{chosen}+deb13-amd64"


def test_a_new_linter_fails_only_what_was_changed(tmp_path, monkeypatch):
    old, new = tmp_path / "old.py", tmp_path / "new.py"
    for path in (old, new):
        path.write_text("import os\n")
    monkeypatch.setattr(linting, "_changed_files", lambda: {new})
    moved_on = linters.Linter("ruff", "0.0")
    with pytest.warns(UserWarning, match=r"(?s)not the tested 0\.0.*F401"):
        linting.assert_accepted(moved_on, ["check"], [old])
    with pytest.warns(UserWarning), pytest.raises(AssertionError, match="new.py"):
        linting.assert_accepted(moved_on, ["check"], [old, new])
    with pytest.raises(AssertionError, match="old.py"):
        linting.assert_accepted(linters.Linter("ruff", moved_on.version()), ["check"], [old])


def test_a_new_sparse_only_warns(tmp_path, monkeypatch):
    (tmp_path / "Makefile").write_text("all:\n\t@$(if $(C),echo a finding)\n")
    make = ("make", "--silent", "-C", tmp_path)
    monkeypatch.setattr(linting, "SPARSE", linters.Linter("sparse", "0.0"))
    with pytest.warns(UserWarning, match="a finding"):
        linting.build_under_latest_sparse(*make)
    monkeypatch.setattr(linting, "SPARSE", linters.Linter("sparse", linters.SPARSE.version()))
    with pytest.raises(AssertionError, match="a finding"):
        linting.build_under_latest_sparse(*make)


def test_the_manual_gives_the_tested_versions():
    page = (CHECKOUT / "Documentation/install.md").read_text()
    for name, series in versions.TESTED.items():
        assert f"| {name} | {series} |" in page
    assert versions.TESTED_ON in page
    page = " ".join((CHECKOUT / "Documentation/contributing.md").read_text().split())
    for linter in (linters.RUFF, linters.SPARSE):
        assert f"{linter.name} {linter.tested}" in page


def test_the_keys_that_the_lab_carries_are_debians():
    def fingerprints(keyring):
        return set(re.findall(r"Fingerprint: (\w+)", output("sq", "inspect", keyring)))

    packages.install(dependencies.OPENPGP)
    ours = fingerprints(root.KEYS)
    assert len(ours) == 2
    assert ours < fingerprints("/usr/share/keyrings/debian-archive-keyring.gpg")


def test_a_list_of_mirrors_gives_its_first(tmp_path, monkeypatch):
    listed = tmp_path / "debian.list"
    listed.write_text("# ours\r\nhttps://one.example/debian\tpriority:1\r\nhttp://two.example\r\n")
    monkeypatch.setattr(mirror, "_query", lambda *_: f"file:/media/\nmirror+file:{listed}/\n")
    assert mirror.of_host() == "https://one.example/debian"
    listed.unlink()
    assert mirror.of_host() is None


def test_the_setting_moves_a_cache_to_another_mirror(tmp_path, monkeypatch):
    sources = tmp_path / "etc/apt/sources.list"
    sources.parent.mkdir(parents=True)
    sources.write_text("deb http://old.example/debian/ trixie main\n")
    monkeypatch.setattr(root, "ROOT", tmp_path)
    snapshot = "http://new.example/debian/20261226T000000Z"
    monkeypatch.setenv("QPRNIC_MIRROR", f" {snapshot.replace('http', 'HTTP')}\r\n")
    root.create()
    assert mirror.of_root(tmp_path) == snapshot
    assert (
        f"deb-src [check-valid-until=no] {snapshot} trixie-backports main\n" in sources.read_text()
    )


def test_packages_that_another_group_has_brought_need_no_mirror(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    group = packages.Group("two of the compilers", "perl gcc")
    assert not group.stamp.exists()
    packages.install(group)
    assert not packages.Group("nothing", "perl no-such-package").is_installed()
