# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""For programs that run in the build root, and add packages or cached folders of their own."""

from .artifacts import prepare_for_guests
from .failures import run_program
from .prepare.host import install as install_on_host
from .prepare.kernels import NAMES as KERNEL_NAMES
from .prepare.kernels import Kernel, driver_options
from .prepare.kernels import configure as configure_kernel
from .prepare.kernels import get as kernel
from .prepare.kernels import source as kernel_source
from .prepare.layers import entering
from .prepare.libraries import rdma_core_headers, vfio_user
from .prepare.mirror import apt_network_settings, apt_options_for, source_line
from .prepare.mirror import of_root as mirror_of
from .prepare.packages import ARCHIVES, AS_ROOT, GUEST, Group, install
from .prepare.peers import siw
from .prepare.root import HOST_CERTIFICATES, SEARCH_PATH, SUITE, bootstrap
from .prepare.versions import is_of
from .steps import JOBS, Step, cached, locked
from .vm.network import Namespace
from .vm.network import namespace as network_namespace

__all__ = [
    "ARCHIVES",
    "AS_ROOT",
    "GUEST",
    "HOST_CERTIFICATES",
    "JOBS",
    "KERNEL_NAMES",
    "SEARCH_PATH",
    "SUITE",
    "Group",
    "Kernel",
    "Namespace",
    "Step",
    "apt_network_settings",
    "apt_options_for",
    "bootstrap",
    "cached",
    "configure_kernel",
    "driver_options",
    "entering",
    "install",
    "install_on_host",
    "is_of",
    "kernel",
    "kernel_source",
    "locked",
    "mirror_of",
    "network_namespace",
    "prepare_for_guests",
    "rdma_core_headers",
    "run_program",
    "siw",
    "source_line",
    "vfio_user",
]
