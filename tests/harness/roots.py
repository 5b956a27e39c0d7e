# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Roots and images such as users bring."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

from qprnic_dev import dependencies
from qprnic_lab import build_root
from qprnic_lab.build_root import Step, cached
from qprnic_lab.paths import ROOT

from .programs import output

SUITES = ("bookworm", "trixie", "testing")
KINDS = ("tar", "oci", "docker")
# The environment variables that each image sets.
VARIABLES = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "FROM_IMAGE": "a b=c"}

_CONTENTS = "?essential mawk ibverbs-utils rdmacm-utils libibverbs-dev librdmacm-dev"


def debian(suite: str, *packages: str) -> Path:
    """A small root without Python, by default with gcc for bookworm. It stays in the cache."""
    usual = _CONTENTS.split() + (["gcc", "libc6-dev"] if suite == "bookworm" else [])
    contents = ["?essential", "mawk", *packages] if packages else usual

    def make(step: Step, folder: Path) -> None:
        new = folder / "root"
        # Only unpacked: fakechroot cannot run the scripts of a suite with a newer C library.
        step.run(
            *("mmdebstrap", "--mode=chrootless", "--variant=extract", "--skip=check/chrootless"),
            *(f"--include={name}" for name in contents),
            *(f"--aptopt={line}" for line in build_root.apt_network_settings()),
            f'--aptopt=Acquire::https::CAInfo "{build_root.HOST_CERTIFICATES}"',
            '--aptopt=APT::Sandbox::User "root"',
            "--setup-hook=for d in bin sbin lib lib64; do "
            'mkdir -p "$1/usr/$d"; ln -s "usr/$d" "$1/$d"; done',
            *(suite, new, build_root.source_line("deb", build_root.mirror_of(ROOT), suite).strip()),
        )
        for name in ("passwd", "group"):
            shutil.copy(new / f"usr/share/base-passwd/{name}.master", new / "etc" / name)
        (new / "usr/bin/awk").symlink_to("mawk")
        for name in ("doc", "info", "locale", "man"):
            shutil.rmtree(new / "usr/share" / name, ignore_errors=True)
        step.run("ldconfig", "-r", new)

    build_root.install(dependencies.BOOTSTRAP)
    return cached(f"debian-{suite}", contents, f"making a root of Debian {suite}", make) / "root"


def image(folder: Path, kind: str, name: str = "test") -> Path:
    """An archive of a folder that will not change. It stays in the cache."""

    def make(step: Step, place: Path) -> None:
        archive = place / f"{kind}.tar"
        layer = archive if kind == "tar" else place / "layer.tar"
        step.run("tar", "--create", "--file", layer, "--directory", folder, ".")
        if kind != "tar":
            write_image(archive, kind, [layer], name=name)
            layer.unlink()

    inputs = [folder, folder.stat().st_ctime_ns, kind, VARIABLES, name]
    return cached("image", inputs, f"making an archive ({kind}) of {folder}", make) / f"{kind}.tar"


def write_image(
    archive: Path, kind: str, layers: list[Path], architecture: str = "amd64", name: str = "test"
) -> None:
    """`kind` is "oci", "docker" for the format of Docker 25 and later, or "old-docker"."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as temporary:
        top = Path(temporary)

        def put(path: str, content: bytes) -> str:
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_bytes(content)
            return path

        def blob(media_type: str, content: bytes, old_name: str = "{}.json") -> tuple[str, dict]:
            digest = hashlib.sha256(content).hexdigest()
            path = old_name.format(digest) if kind == "old-docker" else f"blobs/sha256/{digest}"
            return put(path, content), {
                "mediaType": f"application/vnd.oci.image.{media_type}",
                "digest": f"sha256:{digest}",
                "size": len(content),
            }

        blobs = [blob("layer.v1.tar", layer.read_bytes(), "{}/layer.tar") for layer in layers]
        paths, descriptors = zip(*blobs, strict=True)
        settings = {
            "architecture": architecture,
            "os": "linux",
            "config": {"Env": [f"{name}={value}" for name, value in VARIABLES.items()]},
            "rootfs": {"type": "layers", "diff_ids": [each["digest"] for each in descriptors]},
        }
        config_path, config = blob("config.v1+json", _json(settings))
        if kind != "oci":
            entry = {"Config": config_path, "RepoTags": [f"{name}:latest"], "Layers": paths}
            put("manifest.json", _json([entry]))
        if kind != "old-docker":
            manifest = {"schemaVersion": 2, "config": config, "layers": descriptors}
            _, descriptor = blob("manifest.v1+json", _json(manifest))
            put("index.json", _json({"schemaVersion": 2, "manifests": [descriptor]}))
            put("oci-layout", _json({"imageLayoutVersion": "1.0.0"}))
        output("tar", "-cf", archive, "-C", top, *sorted(path.name for path in top.iterdir()))


def _json(value: object) -> bytes:
    return json.dumps(value).encode()
