# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a guest needs to be a peer with one of Linux's software RDMA drivers."""

import shutil
from pathlib import Path

from ..steps import JOBS, Step, cached
from . import kernels
from .kernels import Kernel

_SIW = "drivers/infiniband/sw/siw"


def kernel(name: str) -> Kernel:
    """The peer's kernel in a lab that runs this one. Only Debian's have virtio-net."""
    return kernels.get(name if name in kernels.SUITES else "latest")


def siw(target: Kernel) -> Path:
    """siw.ko, which Debian does not build."""

    def build(step: Step, folder: Path) -> None:
        objects = folder / "objects"
        objects.mkdir()
        suite = kernels.SUITES[target.name]
        kernels.unpack_source(step, objects, suite, target.release, f"*/{_SIW}")
        options = (f"M={objects / _SIW}", "CONFIG_RDMA_SIW=m", "CONFIG_DEBUG_INFO_BTF_MODULES=")
        step.run("make", "-C", target.headers, JOBS, *options, "modules")
        shutil.copy(objects / _SIW / "siw.ko", folder)
        shutil.rmtree(objects)

    return cached("siw", [target.release], f"building siw for {target.release}", build) / "siw.ko"
