# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--disk, and a guest that has as much of everything as the manual allows."""

import gzip
import struct
from pathlib import Path

import pytest

from harness.launcher import on_a_host, verdict
from qprnic_lab import disks
from qprnic_lab.cards import MAX_CARDS
from qprnic_lab.config import MAX_APPEND, MAX_CPUS, MAX_DISK_MIB, MAX_DISKS, Config
from qprnic_lab.report import LabError

_CLUSTER_BITS = 16


def qcow2(path: Path, backing: str = "") -> Path:
    """An image of 8 MiB with no data of its own: a header and three tables, a cluster each."""
    cluster, name_offset = 1 << _CLUSTER_BITS, 256
    header = struct.pack(
        ">4sIQIIQIIQQI",
        *(b"QFI\xfb", 2, name_offset if backing else 0, len(backing), _CLUSTER_BITS, 8 << 20),
        *(0, 1, cluster, 2 * cluster, 1),
    )
    first = header.ljust(name_offset, b"\0") + backing.encode()
    clusters = (first, b"", struct.pack(">Q", 3 * cluster), b"\0\1" * 4)
    path.write_bytes(b"".join(each.ljust(cluster, b"\0") for each in clusters))
    return path


@pytest.mark.parametrize("name", ["13.img", "1.raw", "12.", "2024.01.img", "7z"])
def test_a_name_that_begins_with_a_number_is_a_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(b"data")
    assert Config(disks=(name, "13", "1.5 GiB")).disks == (tmp_path / name, 13, 1536)


def test_a_size_that_is_also_a_file_is_not_guessed_at(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("1G").write_bytes(b"data")
    with pytest.raises(LabError, match="both a size and a file here; for the file, give ./1G"):
        Config(disks=("1G",))
    assert Config(disks=("./1G",)).disks == (tmp_path / "1G",)


def test_an_image_is_known_by_its_contents(tmp_path):
    (tmp_path / "raw.qcow2").write_bytes(b"data")
    top = qcow2(tmp_path / "top", qcow2(tmp_path / "cloud.img", "raw.qcow2").name)
    assert [(image.path.name, image.format) for image in disks.chain(top)] == [
        *(("top", "qcow2"), ("cloud.img", "qcow2"), ("raw.qcow2", "raw"))
    ]


def test_an_image_that_cannot_be_served_is_named(tmp_path):
    (tmp_path / "packed.img").write_bytes(gzip.compress(b"data"))
    (tmp_path / "cut").write_bytes(qcow2(tmp_path / "cut", "base").read_bytes()[:100])
    for image, message in {
        tmp_path / "packed.img": "is compressed; unpack it with: gzip",
        tmp_path / "cut": "is a damaged qcow2 image",
        qcow2(tmp_path / "orphan", "gone"): "needs its backing file .*/gone, which is not there",
        qcow2(tmp_path / "loop", "loop"): "is its own backing file",
        Path("/dev/null"): "is no regular file",
    }.items():
        with pytest.raises(LabError, match=f"^--disk .*{message}"):
            Config(disks=(image,))


@pytest.mark.long
def test_every_maximum_of_a_guest_holds_at_once(tmp_path):
    (tmp_path / "13.img").write_bytes(b"plain\n".ljust(1 << 20, b"\0"))
    (tmp_path / "a, base").write_bytes(b"backing\n".ljust(1 << 20, b"\0"))
    qcow2(tmp_path / "cloud.img", "a, base")
    given = ("13.img", "cloud.img", MAX_DISK_MIB, 1)
    assert len(given) == MAX_DISKS
    options = [f"--disk={each}" for each in given]
    options += [f"--cards={MAX_CARDS}", f"--cpus={MAX_CPUS}", f"--append={'x.y=':z<{MAX_APPEND}}"]
    script = """
        nproc; ls /sys/class/infiniband | wc -l; grep -o 'x\\.y=z*' /proc/cmdline | wc -L
        for disk in /dev/vd?; do echo $(($(blockdev --getsize64 $disk) >> 20)); done
        head -qn1 /dev/vda /dev/vdb
        echo written | dd of=/dev/vdb conv=fsync status=none
    """
    # Not under /tmp, where the lab would find the backing file without being told of it.
    host = f"mount --bind {tmp_path} /srv; cd /srv"
    done = on_a_host(host, "run", *options, "--", "sh", "-ec", script)
    assert (done.returncode, verdict(done)) == (0, "passed"), done.stderr
    expected = (MAX_CPUS, MAX_CARDS, MAX_APPEND, 1, 8, MAX_DISK_MIB, 1, "plain", "backing")
    assert done.stdout.split() == list(map(str, expected))
    assert (tmp_path / "a, base").read_bytes().startswith(b"backing")
