# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the adapter and the provider need and Debian ships only as source."""

import shutil
from pathlib import Path

from ..steps import Step, cached
from . import packages, rdma_core
from .root import BACKPORTS


def _unpack_source(step: Step, folder: Path, package: str, *members: str) -> Path:
    tree = folder / "source"
    tree.mkdir()
    packages.download(step, tree, "source", "--download-only", "--tar-only", package)
    tarball = next(tree.glob("*.orig.tar.?z"))
    options = ("--no-same-owner", "--strip-components=1", "--wildcards")
    step.run("tar", "-xf", tarball, "-C", tree, *options, *members)
    return tree


def vfio_user() -> Path:
    """A prefix with libvfio-user's headers and static library, from QEMU's source package."""

    def build(step: Step, prefix: Path) -> None:
        tree = _unpack_source(step, prefix, f"qemu/{BACKPORTS}", "*/subprojects/libvfio-user/*")
        library = tree / "subprojects/libvfio-user"
        objects = tree / "objects"
        options = ("--buildtype=release", "--default-library=static", "-Dc_args=-g")
        step.run("meson", "setup", *options, objects, library)
        step.run("ninja", "-C", objects, "lib/libvfio-user.a")
        shutil.copytree(library / "include", prefix / "include/vfio-user")
        (prefix / "lib").mkdir()
        shutil.copy(objects / "lib/libvfio-user.a", prefix / "lib")
        shutil.rmtree(objects)

    packages.install(packages.COMPILERS)
    return cached("libvfio-user", [BACKPORTS], "building libvfio-user", build)


def rdma_core_headers() -> Path:
    """An include folder with the private provider interface of the installed libibverbs."""
    packages.install(packages.COMPILERS)
    version = packages.source_version("libibverbs1")

    def generate(step: Step, folder: Path) -> None:
        tree = _unpack_source(step, folder, f"rdma-core={version}")
        rdma_core.generate_headers(step, tree, folder)

    title = f"generating the provider headers of rdma-core {version}"
    return cached("rdma-core", [version], title, generate) / "include"
