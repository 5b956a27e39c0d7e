# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the container engines, podman and Docker, need in a guest."""

from collections.abc import Sequence

from .kernels import Kernel

# Debian only recommends these, and the lab installs no recommended package by itself.
_COMPANIONS = {
    "podman": ("aardvark-dns", "catatonit", "nftables", "passt", "uidmap"),
    "docker.io": ("docker-cli",),
}
_FOR_ANY_CONTAINER = ("CGROUP_BPF", "IPC_NS", "NET_NS", "PID_NS", "POSIX_MQUEUE", "UTS_NS")
# dockerd does not start unless it can make its default network.
_KERNEL_OPTIONS = {
    "podman": _FOR_ANY_CONTAINER,
    "docker.io": (*_FOR_ANY_CONTAINER, "BRIDGE", "NFT_COMPAT", "NF_NAT"),
}


def with_companions(packages: Sequence[str]) -> list[str]:
    return [name for package in packages for name in (package, *_COMPANIONS.get(package, ()))]


def check_kernel(packages: Sequence[str], kernel: Kernel) -> None:
    for package in packages:
        for option in _KERNEL_OPTIONS.get(package, ()):
            kernel.require(f"CONFIG_{option}", f"--package {package}")
