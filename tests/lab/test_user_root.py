# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Folders, archives and images as a guest's root."""

import gzip
import hashlib
import io
import json
import os
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness import roots
from harness.programs import output
from qprnic_lab import steps
from qprnic_lab.prepare import packages
from qprnic_lab.prepare.user_root import UserRoot, unpack
from qprnic_lab.report import LabError

PROGRAM = Path("/usr/bin/true").read_bytes()
ARM64_PROGRAM = PROGRAM[:18] + b"\xb7\0" + PROGRAM[20:]
BASE = {"usr/bin/dash": PROGRAM, "usr/bin/sh": "/usr/bin/dash", "bin": "usr/bin"}
IMAGES = ("oci", "docker", "old-docker")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    packages.install(packages.ARCHIVES)
    monkeypatch.setattr(steps, "CACHE", tmp_path / "cache")
    return tmp_path / "cache"


def tar(path, members, mode="w"):
    """Bytes make a file, a string a link, and a dict sets the entry's fields."""
    with tarfile.open(path, mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.uid = entry.gid = 1234
            if isinstance(content, bytes):
                entry.size, entry.mode = len(content), 0o755
                archive.addfile(entry, io.BytesIO(content))
                continue
            link = {"type": tarfile.SYMTYPE, "linkname": content}
            for field, value in (link if isinstance(content, str) else content).items():
                setattr(entry, field, value)
            archive.addfile(entry)
    return path


def archive_of(folder, kind, *layers, **options):
    tars = [tar(folder / f"layer{index}.tar", layer) for index, layer in enumerate(layers)]
    if kind == "tar":
        return tars[0]
    roots.write_image(folder / "my image:1.tar", kind, tars, **options)
    return folder / "my image:1.tar"


def members_of(path):
    with tarfile.open(path) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def test_a_folder_is_used_as_it_is(cache):
    assert unpack(Path("/"), "/") == UserRoot(Path("/"), {})
    assert not cache.exists()


def test_links_are_resolved_inside_the_root(tmp_path):
    (tmp_path / "etc").mkdir()
    for name, target in {"absolute": "/etc", "up": "../../../etc", "loop": "/loop"}.items():
        (tmp_path / name).symlink_to(target)
    resolve = UserRoot(tmp_path, {}).resolve
    assert resolve("/absolute") == resolve("/up/") == resolve("/../up/../etc") == tmp_path / "etc"
    assert resolve("/absolute/passwd") is resolve("/loop") is None


@pytest.mark.parametrize(("mode", "top"), [("w", ""), ("w:gz", "./"), ("w:xz", "rootfs/")])
def test_a_tar_archive(tmp_path, mode, top):
    folders = {"tmp": 0o1777, "locked": 0o500, "dev": 0o755}
    members = BASE | {name: {"type": tarfile.DIRTYPE, "mode": m} for name, m in folders.items()}
    members |= {"usr/dev/kept": b"", "manifest.json": b"{}"}
    members["dev/null"] = {"type": tarfile.CHRTYPE, "devmajor": 1, "devminor": 3}
    source = tar(tmp_path / "a", {top + name: each for name, each in members.items()}, mode)
    root = unpack(source, "a")
    assert root.variables == {}
    assert root.resolve("/bin/sh").read_bytes() == PROGRAM
    assert root.resolve("/bin/sh").stat().st_uid == os.getuid()
    assert root.resolve("/usr/dev/kept")
    modes = [root.resolve(name).stat().st_mode & 0o7777 for name in folders]
    assert modes == [0o1777, 0o700, 0o755]


@pytest.mark.parametrize("kind", IMAGES)
def test_an_image_honours_whiteouts_and_gives_its_variables(tmp_path, kind):
    first = BASE | {"gone": b"", "opaque/old": b"", "changed": b"1"}
    second = {".wh.gone": b"", "opaque/.wh..wh..opq": b"", "opaque/new": b"", "changed": b"2"}
    root = unpack(archive_of(tmp_path, kind, first, second), "image")
    assert sorted(os.listdir(root.folder)) == ["bin", "changed", "opaque", "usr"]
    assert os.listdir(root.folder / "opaque") == ["new"]
    assert (root.folder / "changed").read_text() == "2"
    assert root.variables == roots.VARIABLES


@pytest.mark.parametrize("kind", ["oci", "docker"])
def test_a_compressed_image(tmp_path, kind):
    source = archive_of(tmp_path, kind, BASE)
    source.write_bytes(gzip.compress(source.read_bytes()))
    assert unpack(source, "image").resolve("/bin/sh")


def test_an_image_with_zstd_layers(tmp_path):
    roots.write_image(tmp_path / "plain", "oci", [tar(tmp_path / "layer", BASE)])
    copy = ("skopeo", "--insecure-policy", "copy", "--dest-compress-format=zstd")
    output(*copy, f"oci-archive:{tmp_path}/plain", f"oci-archive:{tmp_path}/zstd")
    assert any(b"tar+zstd" in content for content in members_of(tmp_path / "zstd").values())
    assert unpack(tmp_path / "zstd", "image").resolve("/bin/sh")


@pytest.mark.parametrize("layout", ["flat", "nested", "unmarked"])
def test_of_several_platforms_ours_is_chosen(tmp_path, layout):
    members, manifests = {}, []
    for name in ("arm64", "amd64"):
        members |= members_of(archive_of(tmp_path, "oci", BASE | {name: b""}, architecture=name))
        marks = {} if layout == "unmarked" else {"platform": {"os": "linux", "architecture": name}}
        manifests.append(json.loads(members["index.json"])["manifests"][0] | marks)
    index = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
    if layout == "nested":
        digest = hashlib.sha256(index).hexdigest()
        members[f"blobs/sha256/{digest}"] = index
        kind = "application/vnd.oci.image.index.v1+json"
        inner = {"mediaType": kind, "digest": f"sha256:{digest}", "size": len(index)}
        index = json.dumps({"schemaVersion": 2, "manifests": [inner]}).encode()
    source = tar(tmp_path / "both", members | {"index.json": index})
    if layout == "unmarked":
        with pytest.raises(LabError, match="^both holds 2 images"):
            unpack(source, "both")
    else:
        assert unpack(source, "both").resolve("/amd64")


def test_an_archive_is_unpacked_once_and_again_when_it_changes(tmp_path):
    source = tar(tmp_path / "a", BASE | {"edition": b"1"})
    (unpack(source, "a").folder / "mark").touch()
    assert unpack(source, "another name").resolve("/mark")
    before = source.stat()
    tar(source, BASE | {"edition": b"2"})
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert unpack(source, "a").resolve("/edition").read_text() == "2"


@pytest.mark.parametrize("kind", ["tar", "oci"])
@pytest.mark.parametrize("way", ["dots", "absolute", "link", "hard link"])
def test_an_archive_writes_nothing_outside_its_folder(tmp_path, kind, way):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    members = {
        "dots": {"../../../outside/file": b"theirs"},
        "absolute": {f"{outside}/file": b"theirs"},
        "link": {"out": str(outside), "out/file": b"theirs"},
        "hard link": {
            "out": {"type": tarfile.LNKTYPE, "linkname": "../../../outside/file", "mode": 0o777},
            "./out": b"theirs",
        },
    }[way]
    before = (outside / "file").stat()
    try:
        assert unpack(archive_of(tmp_path, kind, BASE | members), "a").resolve("/bin/sh")
    except LabError as error:
        assert str(error).startswith("unpacking a failed: ")
    assert (outside / "file").read_text() == "mine"
    assert (outside / "file").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("kind", ["tar", "docker"])
def test_one_user_id_is_enough(tmp_path, cache, kind):
    device = {"dev/null": {"type": tarfile.CHRTYPE, "devmajor": 1, "devminor": 3}}
    script = (
        "import pathlib, sys; from qprnic_lab import steps; "
        "from qprnic_lab.prepare.user_root import unpack; "
        "steps.CACHE, source = map(pathlib.Path, sys.argv[1:]); print(unpack(source, 'a').folder)"
    )
    source = archive_of(tmp_path, kind, BASE | device)
    folder = output("unshare", "--map-root-user", sys.executable, "-c", script, cache, source)
    assert Path(folder.strip(), "usr/bin/dash").read_bytes() == PROGRAM


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"notes.txt": b""}, "^mine is not a Linux root: it has none of /bin/sh"),
        ({"bin": "/usr/bin"}, "^mine is not a Linux root"),
        ({"bin/sh": ARM64_PROGRAM}, "^mine is not an x86-64 Linux root: its /bin/sh"),
        ({"bin/sh": {"type": tarfile.FIFOTYPE}}, "^mine is not an x86-64 Linux root"),
        ({"manifest.json": b"[1"}, "^mine has a damaged list of images"),
        ({"index.json": b'{"manifests": []}'}, "^mine holds 0 images"),
    ],
)
def test_what_is_no_root_is_named_and_not_kept(tmp_path, cache, members, message):
    with pytest.raises(LabError, match=message):
        unpack(tar(tmp_path / "a", members), "mine")
    assert not list(cache.glob("user-root-*"))


def test_other_bad_input_is_named(tmp_path):
    image = archive_of(tmp_path, "docker", BASE, architecture="arm64")
    (tmp_path / "text").write_text("FROM debian\n")
    (tmp_path / "cut").write_bytes(tar(tmp_path / "whole", BASE).read_bytes()[:9000])
    for source, message in {
        image: "^mine is an image for linux/arm64",
        tmp_path: "^mine is not a Linux root",
        tmp_path / "absent": "^mine is neither a folder nor a file",
        tmp_path / "text": "^mine is no tar archive",
        tmp_path / "cut": "^mine is damaged or cut short",
    }.items():
        with pytest.raises(LabError, match=message):
            unpack(source, "mine")


# Compression leaves it as it is, so a flipped bit in it changes nothing else.
NOISE = random.Random(0).randbytes(200_000)


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def assert_refused(source, data, cache):
    source.write_bytes(data)
    before = set(cache.glob("user-root-*"))
    with pytest.raises(LabError, match="^(mine is damaged|unpacking mine failed)"):
        unpack(source, "mine")
    assert set(cache.glob("user-root-*")) == before


@pytest.mark.parametrize("program", ["gzip", "bzip2", "xz", "zstd", "pzstd", "lz4"])
def test_a_compressed_archive_that_is_damaged_is_refused(tmp_path, cache, program):
    source = tar(tmp_path / "a", BASE | {"noise": NOISE})
    whole = subprocess.check_output([program, "-c"], input=source.read_bytes(), timeout=60)
    source.write_bytes(whole)
    assert unpack(source, "mine").resolve("/noise").read_bytes() == NOISE
    for damaged in (flipped(whole, len(whole) - 9000), whole[:-9000], whole[:-1]):
        assert_refused(source, damaged, cache)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("harm", ["cut", "zeroed", "flipped"])
def test_an_archive_that_has_lost_its_last_files_is_refused(tmp_path, cache, harm, pack):
    source = tar(tmp_path / "a", BASE | {"last": b"data"})
    whole = source.read_bytes()
    header = whole.rindex(b"last\0")
    damaged = {
        "cut": whole[:header],
        "zeroed": whole[:header] + bytes(tarfile.BLOCKSIZE) + whole[header + tarfile.BLOCKSIZE :],
        "flipped": flipped(whole, header),
    }[harm]
    assert_refused(source, pack(damaged), cache)


@pytest.mark.parametrize("kind", IMAGES)
@pytest.mark.parametrize("part", [NOISE[:16], b"FROM_IMAGE"], ids=["layer", "settings"])
def test_a_damaged_image_is_refused(tmp_path, cache, kind, part):
    source = archive_of(tmp_path, kind, BASE | {"noise": NOISE})
    whole = source.read_bytes()
    assert_refused(source, flipped(whole, whole.index(part)), cache)
