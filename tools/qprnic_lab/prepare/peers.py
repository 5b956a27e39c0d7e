# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a guest needs to have one of Linux's software RDMA drivers instead of the card."""

import shutil
from pathlib import Path

from ..messages import say
from ..steps import JOBS, Step, cached
from . import kernels
from .kernels import Kernel
from .user_root import UserRoot

_SIW = "drivers/infiniband/sw/siw"


def kernel(name: str) -> Kernel:
    """The peer's kernel in a lab that runs this one. Only Debian's have virtio-net."""
    return kernels.get(name if name in kernels.SUITES else "latest")


def check(target: Kernel, root: UserRoot | None, driver: str) -> None:
    """Raise unless --driver can work on this kernel, and say so if the root lacks its provider."""
    target.require("CONFIG_VIRTIO_NET", f"--driver {driver}")
    if driver != "siw" or target.name not in kernels.SUITES:
        target.require(f"CONFIG_RDMA_{driver.upper()}", f"--driver {driver}")
    if root and not root.resolve(listed := f"/etc/libibverbs.d/{driver}.driver"):
        say(
            f"note: the root has no {listed}, so its system's libibverbs will not see {driver}; "
            "Debian and Ubuntu have that provider in the package ibverbs-providers"
        )


def siw(target: Kernel) -> Path | None:
    """siw.ko, which Debian does not build, unless the kernel has it."""
    if target.has("CONFIG_RDMA_SIW"):
        return None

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
