# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""For programs that run in the build root, and add packages or cached folders of their own."""

from .artifacts import prepare_for_guests
from .failures import run_program
from .prepare.kernels import Kernel, driver_options
from .prepare.kernels import configure as configure_kernel
from .prepare.kernels import get as kernel
from .prepare.kernels import source as kernel_source
from .prepare.libraries import rdma_core_headers, vfio_user
from .prepare.mirror import apt_options_for
from .prepare.packages import ARCHIVES, GUEST, Group, install
from .prepare.peers import siw
from .prepare.versions import is_of
from .steps import JOBS, Step, cached, locked
from .vm.network import Namespace
from .vm.network import namespace as network_namespace

__all__ = [
    "ARCHIVES",
    "GUEST",
    "JOBS",
    "Group",
    "Kernel",
    "Namespace",
    "Step",
    "apt_options_for",
    "cached",
    "configure_kernel",
    "driver_options",
    "install",
    "is_of",
    "kernel",
    "kernel_source",
    "locked",
    "network_namespace",
    "prepare_for_guests",
    "rdma_core_headers",
    "run_program",
    "siw",
    "vfio_user",
]
