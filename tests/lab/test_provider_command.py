# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab provider: where the files go, for a prefix, a root and an archive."""

import gzip
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import roots
from harness.launcher import AS_A_USER, on_a_host, qprnic_lab
from harness.libibverbs import devices, made_up, put, put_libc, put_libibverbs
from harness.programs import output
from qprnic_lab import options, steps
from qprnic_lab.commands import provider
from qprnic_lab.prepare import providers, user_root
from qprnic_lab.report import LabError

LIBRARY = "libibverbs/libqprnic-rdmav34.so"
IN_ROOT = {f"usr/lib64/{LIBRARY}": b"44.0", "etc/libibverbs.d/qprnic.driver": b"driver qprnic\n"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the action in this process. Each provider is a file that holds its release."""

    def build(name, source, release):
        put(tmp_path, f"built/{release}/{LIBRARY}", release.encode())
        return tmp_path / f"built/{release}/{LIBRARY}"

    def action(*arguments):
        parsed = options.parse(["provider", *map(str, arguments)])
        assert provider.main([], parsed, options.config_of(parsed)) == 0

    monkeypatch.setattr(providers, "build", build)
    monkeypatch.setattr(steps, "CACHE", tmp_path / "cache")
    return action


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "root", "/usr/bin/env", Path("/usr/bin/true").read_bytes())
    put_libc(tmp_path / "root")
    put_libibverbs(tmp_path / "root", "/usr/lib64", "44.0", "/etc/libibverbs.d")
    return tmp_path / "root"


def ours(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*qprnic*")}


def make_prefix(prefix, name="libibverbs.so.1.14.50.0", built_for=None):
    home = built_for or prefix
    put(prefix, f"lib/{name}", made_up(f"{home}/lib", f"{home}/etc/libibverbs.d"))
    put(prefix, "bin/sh", b"")
    return prefix


def test_a_prefix_gets_files_that_all_can_read_and_they_are_listed(tmp_path, run, capsys):
    prefix, umask = make_prefix(tmp_path / "my env"), os.umask(0o077)
    try:
        run("--for", prefix)
    finally:
        os.umask(umask)
    wanted = {"etc/libibverbs.d/qprnic.driver": b"driver qprnic\n", f"lib/{LIBRARY}": b"50.0"}
    assert ours(prefix) == wanted
    assert capsys.readouterr() == ("".join(f"{prefix}/{name}\n" for name in wanted), "")
    places = [prefix / f"lib/{LIBRARY}", prefix / "lib/libibverbs"]
    assert [place.stat().st_mode & 0o777 for place in places] == [0o644, 0o755]


def test_a_prefix_that_was_moved_is_told_of_the_variable(tmp_path, run, capsys):
    run("--for", prefix := make_prefix(tmp_path / "env", built_for=tmp_path / "old"))
    assert list(ours(tmp_path / "env")) == [f"lib/{LIBRARY}"]
    assert not (tmp_path / "old").exists()
    assert f"RDMAV_DRIVERS={prefix}/lib/libibverbs/libqprnic\n" in capsys.readouterr().err


def test_each_copy_in_a_root_gets_its_own_and_a_misfit_is_named(tmp_path, run, root, capsys):
    put_libibverbs(root, "/opt/new/lib", "65.0")
    put_libibverbs(root, "/opt/old/lib", "28.9")
    run("--for", root, "--output", tmp_path / "out")
    assert ours(root) == {}
    assert ours(tmp_path / "out") == IN_ROOT | {
        f"opt/new/lib/{LIBRARY}": b"65.0",
        "opt/new/lib/etc/libibverbs.d/qprnic.driver": b"driver qprnic\n",
    }
    assert "/opt/old/lib/libibverbs.so.1.14.28.9 (rdma-core 28.9)" in capsys.readouterr().err


def test_a_link_in_a_root_does_not_lead_out_of_it(tmp_path, run, root):
    (outside := tmp_path / "outside").mkdir()
    put(root, "/etc/libibverbs.d", str(outside))
    put(root, f"/usr/lib64/{LIBRARY}", f"{outside}/file")
    run("--for", root)
    assert os.listdir(outside) == []
    assert (root / outside.relative_to("/") / "qprnic.driver").exists()
    assert (root / "usr/lib64" / LIBRARY).read_text() == "44.0"


def test_a_named_source_serves_a_copy_whose_name_tells_no_release(tmp_path, run, root):
    put(source := tmp_path / "source", "CMakeLists.txt", b'set(PACKAGE_VERSION "61.0")\n')
    put(source, "libibverbs/driver.h", b"")
    prefix = make_prefix(tmp_path / "env", "libibverbs.so.1")
    with pytest.raises(LabError, match=f"`qprnic-lab provider --for {prefix} --rdma-core DIR`"):
        run("--for", prefix)
    run("--for", prefix, "--rdma-core", source)
    assert (prefix / "lib" / LIBRARY).read_text() == "61.0"
    with pytest.raises(LabError, match=f"^--rdma-core has rdma-core 61.0, but {root} has 44.0"):
        run("--for", root, "--rdma-core", source)


def test_a_store_is_filled_again_only_when_our_code_has_changed(tmp_path, run, root, capsys):
    folder = tmp_path / "store/libibverbs.so.1.14.44.0"
    for printed in (f"{folder}/libqprnic-rdmav34.so\n", ""):
        run("--for", root, "--store", tmp_path / "store")
        assert capsys.readouterr().out == printed
    (folder / "sources").write_text("older")
    run("--for", root, "--store", tmp_path / "store")
    assert capsys.readouterr().out
    assert (tmp_path / "store/libqprnic-rdmav65.so").is_file()


def archive_of(root, kind):
    """Its /usr/lib64 belongs to user 1234."""

    def owned(entry):
        entry.uid = 1234 if entry.name.endswith("usr/lib64") else 0
        return entry

    with tarfile.open(layer := root.with_name("layer.tar"), "w") as tar:
        tar.add(root, "rootfs" if kind == "nested" else ".", filter=owned)
    if kind in ("tar", "nested"):
        return layer
    roots.write_image(root.with_name("image.tar"), kind, [layer])
    return root.with_name("image.tar")


@pytest.mark.parametrize("kind", ["tar", "nested", "oci", "docker", "old-docker"])
def test_an_archive_gets_the_files_and_stays_compressed(run, root, kind):
    archive = archive_of(root, kind)
    archive.write_bytes(gzip.compress(archive.read_bytes()))
    archive.chmod(0o600)
    run("--for", archive)
    unpacked = user_root.unpack(archive, "it")
    assert ours(unpacked.folder) == IN_ROOT
    assert unpacked.variables == ({} if kind in ("tar", "nested") else roots.VARIABLES)
    assert (archive.read_bytes()[:2], archive.stat().st_mode & 0o777) == (b"\x1f\x8b", 0o600)


def test_an_image_keeps_its_tag_and_its_owners_in_both_layouts(run, root):
    run("--for", archive := archive_of(root, "docker"))
    with tarfile.open(archive) as tar:
        (entry,) = json.load(tar.extractfile("manifest.json"))
        layer = tar.extractfile(entry["Layers"][1]).read()
    with tarfile.open(fileobj=io.BytesIO(layer)) as tar:
        assert [Path(each.name) for each in tar if each.uid] == [Path("usr/lib64")]
    assert entry["RepoTags"] == ["test:latest"]
    layers = json.loads(output("skopeo", "inspect", f"oci-archive:{archive}"))["Layers"]
    assert [f"blobs/{each.replace(':', '/')}" for each in layers] == entry["Layers"]


@pytest.mark.parametrize(
    ("target", "status", "message"),
    [("absent", 2, "no such file or folder"), ("", 125, "found no shared libibverbs")],
)
def test_a_wrong_target_is_named(tmp_path, target, status, message):
    done = qprnic_lab("provider", "--for", tmp_path / target)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


@pytest.mark.long
def test_a_user_installs_the_provider_in_a_root_whose_own_programs_then_find_the_card(tmp_path):
    root = shutil.copytree(roots.debian("testing"), tmp_path / "my root", symlinks=True)
    done = on_a_host(f"cd {tmp_path}\n{AS_A_USER}", "provider", "--for", "my root")
    assert done.returncode == 0, done.stderr
    listing, library = map(Path, done.stdout.splitlines())
    assert listing == root / "etc/libibverbs.d/qprnic.driver"
    assert "made_up0" in devices(tmp_path, library, root)
