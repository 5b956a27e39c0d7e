# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A copy of a root's archive with more files. An image gets them as one more layer.

umoci and skopeo would convert the image, and so lose its other platforms and compress it anew.
"""

import hashlib
import io
import json
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .. import compression
from ..messages import LabError
from ..steps import Step
from . import archives, user_root
from .user_root import UserRoot

_Document = dict[str, Any]
_OCI_LAYER = "application/vnd.oci.image.layer.v1.tar"
_DOCKER_LAYER = "application/vnd.docker.image.rootfs.diff.tar"


def add_files(archive: Path, root: UserRoot, files: Path, result: Path) -> None:
    """`root` is what the archive unpacks to, and `files` a folder with the tree to add."""
    step = Step("repacking", f"adding the provider to {archive.name}")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        plain, new = archives.decompressed(step, archive, work / "old.tar"), work / "new.tar"
        if top := user_root.place_in_archive(root):
            with tarfile.open(shutil.copyfile(plain, new), "a") as tar:
                _add_entries(tar, files, top, _folders_in(plain, files, top))
        else:
            (contents := work / "contents").mkdir()
            archives.extract(step, plain, contents)
            _Image(step, contents, files).add_layer()
            names = sorted(os.listdir(contents))
            step.run("bsdtar", "--create", "--file", new, "--directory", contents, "--", *names)
        if program := compression.program_for(archive):
            archives.filter_through(step, new, result, program, "-c")
        else:
            shutil.move(new, result)
    shutil.copymode(archive, result)


def _folders_in(archive: Path, files: Path, top: Path) -> dict[Path, tarfile.TarInfo]:
    """The archive's entries for the folders that are also in `files`."""
    wanted = {top / path.relative_to(files) for path in files.rglob("*")}
    with tarfile.open(archive) as tar:
        entries = ((Path(entry.name.lstrip("/")), entry) for entry in tar if entry.isdir())
        return {name: entry for name, entry in entries if name in wanted}


def _add_entries(
    tar: tarfile.TarFile, files: Path, top: Path, folders: dict[Path, tarfile.TarInfo]
) -> None:
    """A folder that exists keeps its owner and its mode, which a new entry would replace."""
    for path in sorted(files.rglob("*")):
        name = top / path.relative_to(files)
        entry = tarfile.TarInfo(str(name))
        entry.mtime = int(path.stat().st_mtime)
        if path.is_dir():
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(folders.get(name, entry))
        else:
            entry.size = path.stat().st_size
            tar.addfile(entry, io.BytesIO(path.read_bytes()))


class _Image:
    """An extracted image, in Docker's layout, in OCI's or in both."""

    def __init__(self, step: Step, contents: Path, files: Path) -> None:
        self._step, self._files = step, files
        self._tree = UserRoot(contents, {})
        self._layer: _Document = {}

    def add_layer(self) -> None:
        if listing := self._tree.resolve("manifest.json"):
            entries = json.loads(listing.read_bytes())
            for entry in entries:
                config = self._new_config(entry["Config"], entry["Layers"])
                entry["Config"] = _blob_name(config)
                entry["Layers"].append(_blob_name(self._layer))
            _replace(listing, json.dumps(entries).encode())
        if index := self._tree.resolve("index.json"):
            _replace(index, json.dumps(self._new_index(self._read("index.json"))).encode())

    def _new_index(self, index: _Document) -> _Document:
        return index | {"manifests": list(map(self._new_descriptor, index["manifests"]))}

    def _new_descriptor(self, descriptor: _Document) -> _Document:
        document = self._read(_blob_name(descriptor))
        if "manifests" in document:
            document = self._new_index(document)
        elif "config" in document and self._is_for_guests(document["config"]):
            layers = map(_blob_name, document["layers"])
            document["config"] |= self._new_config(_blob_name(document["config"]), layers)
            kind = _DOCKER_LAYER if "docker" in document.get("mediaType", "") else _OCI_LAYER
            document["layers"].append({"mediaType": kind} | self._layer)
        else:
            return descriptor
        return descriptor | self._write(json.dumps(document).encode())

    def _is_for_guests(self, config: _Document) -> bool:
        return self._read(_blob_name(config)).items() >= user_root.PLATFORM.items()

    def _new_config(self, name: str, layers: Iterable[str]) -> _Document:
        self._layer = self._layer or self._write(self._layer_above(layers))
        config = self._read(name)
        config["rootfs"]["diff_ids"].append(self._layer["digest"])
        if config.get("history"):
            config["history"].append({"created_by": "qprnic-lab provider"})
        return self._write(json.dumps(config).encode())

    def _layer_above(self, layers: Iterable[str]) -> bytes:
        folders: dict[Path, tarfile.TarInfo] = {}
        spare = self._tree.folder.with_name("layer.tar")
        for file in filter(None, map(self._tree.resolve, layers)):
            plain = archives.decompressed(self._step, file, spare)
            folders |= _folders_in(plain, self._files, Path())
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as tar:
            _add_entries(tar, self._files, Path(), folders)
        return layer.getvalue()

    def _read(self, name: str) -> _Document:
        """An index may list platforms that were not saved. Those read as empty."""
        file = self._tree.resolve(name)
        return dict(json.loads(file.read_bytes())) if file else {}

    def _write(self, blob: bytes) -> _Document:
        descriptor = {"digest": f"sha256:{hashlib.sha256(blob).hexdigest()}", "size": len(blob)}
        if not (file := self._tree.resolve(_blob_name(descriptor), may_be_new=True)):
            raise LabError("the image's folder of blobs is a loop of links")
        file.parent.mkdir(parents=True, exist_ok=True)
        _replace(file, blob)
        return descriptor


def _blob_name(descriptor: _Document) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _replace(file: Path, contents: bytes) -> None:
    """The file may be read-only, or have other names."""
    file.unlink(missing_ok=True)
    file.write_bytes(contents)
