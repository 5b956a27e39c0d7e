# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The Debian packages, by dpkg-buildpackage."""

import shutil
from pathlib import Path

from qprnic_lab.build_root import Step, install, locked, rdma_core_headers, vfio_user
from qprnic_lab.paths import BUILD, CHECKOUT

from . import dependencies


def build() -> Path:
    """The folder with the binary packages, the source package and their .changes file."""
    install(dependencies.PACKAGING, dependencies.PYTHON_PACKAGING)
    variables = (
        f"VFIO_USER={vfio_user()}",
        f"RDMA_CORE={rdma_core_headers()}",
        "DEB_BUILD_OPTIONS=noautodbgsym",
    )
    folder = BUILD / "deb"
    title = "building the Debian packages"
    with locked(BUILD / "deb.lock", title):
        shutil.rmtree(folder, ignore_errors=True)
        # In a copy, since dpkg-buildpackage empties build/ and writes to the folder above.
        copy = folder / "qprnic"
        ignored = shutil.ignore_patterns(".git", BUILD.name, "__pycache__")
        shutil.copytree(CHECKOUT, copy, symlinks=True, ignore=ignored)
        Step("deb", title).run("env", *variables, "dpkg-buildpackage", "--no-sign", cwd=copy)
        shutil.rmtree(copy)
    return folder
