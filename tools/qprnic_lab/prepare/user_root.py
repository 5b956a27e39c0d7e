# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A user's own root file system: a folder, a tar archive, or an OCI or Docker image archive."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..messages import LabError
from ..steps import Step, cached
from . import archives, elf, packages

USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The first of these that a root has shows its architecture. An image may lack a shell.
_PROGRAMS = ("/bin/sh", "/usr/bin/env", "/lib64/ld-linux-x86-64.so.2")
_MAX_LINKS = 40  # as in Linux
# Part of the cache's key. Raise it to make every archive be unpacked again.
_FORMAT_VERSION = 3
PLATFORM = {"os": "linux", "architecture": "amd64"}


@dataclass(frozen=True)
class UserRoot:
    folder: Path
    variables: dict[str, str]  # an image's Env

    def resolve(self, path: str | PurePosixPath, may_be_new: bool = False) -> Path | None:
        """The file that a program in the root finds at `path`. No link leads out of the root."""
        here, links = self.folder, 0
        names = str(path).split("/")
        while names:
            name = names.pop(0)
            if name == "..":
                here = here if here == self.folder else here.parent
            elif os.path.islink(here / name):
                if (links := links + 1) > _MAX_LINKS:
                    return None
                target = os.readlink(here / name)
                names[:0] = target.split("/")
                here = self.folder if target.startswith("/") else here
            elif may_be_new or os.path.exists(here / name):
                here /= name
            else:
                return None
        return here


def unpack(source: Path, shown: str) -> UserRoot:
    """A folder as it is, or an archive's contents in the cache. `shown` names it in messages."""
    if source.is_dir():
        return _checked(UserRoot(source, {}), shown)
    if not source.is_file():
        raise LabError(f"{shown} is neither a folder nor a file")

    def make(step: Step, folder: Path) -> None:
        # An archive may hold secrets, and programs that set their user id.
        folder.chmod(0o700)
        try:
            _unpack_archive(step, source.absolute(), folder, shown)
            _checked(_unpacked(folder), shown)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    packages.install(packages.ARCHIVES)
    status = source.stat()
    identity = [
        _FORMAT_VERSION,
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    ]
    return _unpacked(cached("user-root", identity, f"unpacking {shown}", make))


def place_in_archive(root: UserRoot) -> Path | None:
    """Which folder of a plain archive an unpacked root was. An image has none."""
    note = root.folder.with_name("top")
    return Path(os.fsdecode(note.read_bytes())) if note.exists() else None


def _unpacked(folder: Path) -> UserRoot:
    return UserRoot(folder / "root", json.loads((folder / "variables.json").read_text()))


def _checked(root: UserRoot, shown: str) -> UserRoot:
    found = {name: file for name in _PROGRAMS if (file := root.resolve(name))}
    if not found:
        raise LabError(f"{shown} is not a Linux root: it has none of {', '.join(_PROGRAMS)}")
    name, file = next(iter(found.items()))
    if not elf.is_x86_64(file):
        raise LabError(f"{shown} is not an x86-64 Linux root: its {name} is no x86-64 program")
    return root


def _unpack_archive(step: Step, archive: Path, folder: Path, shown: str) -> None:
    contents, root = folder / "contents", folder / "root"
    contents.mkdir()
    decompressed = folder / "decompressed"
    archive = archives.checked_tar(step, archive, decompressed, shown)
    archives.extract(step, archive, contents)
    variables = {}
    if image := _image_in(contents, shown):
        archives.check_digests(contents, shown)
        # skopeo reads a colon in a path as the start of a tag.
        (folder / "archive").symlink_to(archive)
        variables = _unpack_image(step, image, folder, shown)
        (folder / "archive").unlink()
    else:
        top = _top_of(contents)
        (folder / "top").write_bytes(os.fsencode(top.relative_to(contents)))
        top.rename(root)
    decompressed.unlink(missing_ok=True)
    if contents.exists():
        shutil.rmtree(contents)
    # Some distributions have read-only folders, which would keep the user from removing the cache.
    step.run(
        "find", root, "-type", "d", "!", "-perm", "-u+rwx", "-exec", "chmod", "u+rwx", "{}", ";"
    )
    (folder / "variables.json").write_text(json.dumps(variables))


def _top_of(contents: Path) -> Path:
    """Some archives put the whole root in one folder."""
    entries = list(contents.iterdir())
    if len(entries) != 1 or entries[0].is_symlink() or entries[0].name == "usr":
        return contents
    return entries[0] if any(map(UserRoot(entries[0], {}).resolve, _PROGRAMS)) else contents


def _image_in(contents: Path, shown: str) -> str | None:
    """skopeo's name for the image in an archive, unless that holds a plain root."""
    tree = UserRoot(contents, {})
    if any(map(tree.resolve, _PROGRAMS)):
        return None
    try:
        # Docker's newer layout is both. Its OCI index may list platforms that were not saved.
        if manifest := tree.resolve("manifest.json"):
            images = {each["Config"]: f"docker-archive:archive:@{n}" for n, each in _list(manifest)}
        elif index := tree.resolve("index.json"):
            images = {
                each["digest"]: f"oci:{contents.name}:@{n}"
                for n, each in _list(index, "manifests")
                if each.get("platform", PLATFORM).items() >= PLATFORM.items()
            }
        else:
            return None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise LabError(f"{shown} has a damaged list of images ({error!r})") from None
    if len(images) != 1:
        raise LabError(f"{shown} holds {len(images)} images for x86-64 Linux; save exactly one")
    return images.popitem()[1]


def _list(file: Path, key: str | None = None) -> list[tuple[int, Any]]:
    document = json.loads(file.read_bytes() if file.is_file() else "")
    return list(enumerate(document[key] if key else document))


def _unpack_image(step: Step, image: str, folder: Path, shown: str) -> dict[str, str]:
    # skopeo checks the digests, picks the platform, and converts to the one format of umoci.
    step.run(
        *("skopeo", "--insecure-policy", "--override-os=linux", "--override-arch=amd64"),
        *(f"--tmpdir={folder}", "copy", "--dest-compress-level=1"),
        *(image, "oci:image:chosen"),
        cwd=folder,
    )
    shutil.rmtree(folder / "contents")
    layout = folder / "image"

    def blob(descriptor: dict[str, str]) -> Any:  # noqa: ANN401
        return json.loads(layout.joinpath("blobs", *descriptor["digest"].split(":")).read_bytes())

    settings = blob(blob(_list(layout / "index.json", "manifests")[0][1])["config"])
    if not settings.items() >= PLATFORM.items():
        platform = f"{settings.get('os')}/{settings.get('architecture')}"
        raise LabError(f"{shown} is an image for {platform}, and the guests are linux/amd64")
    step.run("umoci", "raw", "unpack", "--rootless", "--image=image:chosen", "root", cwd=folder)
    shutil.rmtree(layout)
    assignments = (settings.get("config") or {}).get("Env") or []
    return dict(text.split("=", 1) for text in assignments if "=" in text)
