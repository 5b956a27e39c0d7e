# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the software slot needs of this machine. No check changes anything."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from ..messages import LabError
from ..prepare import host, kconfig, libibverbs, root, versions
from ..prepare.host import Checks, FixableError
from ..prepare.user_root import UserRoot

# The kernel's own modules that the driver, libibverbs and qprnicd use.
STOCK_MODULES = ("ib_uverbs", "iw_cm", "rdma_ucm", "tun")
# A user's PATH often lacks the administrator's programs.
SEARCH_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"

_OLDEST = "6.12"
_OPTIONS = """
    MODULES MODULE_UNLOAD PCI_MSI PCI_DOMAINS ARCH_HAS_DMA_OPS INFINIBAND INFINIBAND_USER_ACCESS
    INFINIBAND_ADDR_TRANS NET_NS PID_NS UTS_NS TUN
"""
# These have no prompt of their own.
_SELECTED_BY = {"CONFIG_ARCH_HAS_DMA_OPS": "CONFIG_GART_IOMMU"}
_PACKAGES_OF_PROGRAMS = {
    **dict.fromkeys(("modprobe", "insmod", "rmmod"), "kmod"),
    **dict.fromkeys(("ip", "rdma", "ss"), "iproute2"),
    "unshare": "util-linux",
}
_CAP_SYS_MODULE = 16
_IN_A_GUEST = "or try it in a guest, with qprnic-lab shell --cards 0"


def headers() -> Path:
    return Path("/lib/modules", platform.release(), "build")


def _text_of(path: str | Path) -> str:
    """Empty if the file is missing, or only root may read it."""
    return Path(path).read_text().strip() if os.access(path, os.R_OK) else ""


def _missing(problem: str, *packages: str) -> LabError:
    if shutil.which("apt-get"):
        return FixableError(problem, ["apt-get", "install", "--yes", *packages])
    return LabError(f"{problem}; install what Debian calls {' '.join(packages)}")


def _check_kernel() -> str:
    release = platform.release()
    if platform.machine() != "x86_64":
        raise LabError(f"the slot needs an x86-64 machine, and this one is {platform.machine()}")
    if versions.numbers(release)[:2] < versions.numbers(_OLDEST):
        raise LabError(
            f"this machine runs Linux {release}, and the driver needs {_OLDEST} or later; "
            f"boot a newer kernel, {_IN_A_GUEST}"
        )
    return f"Linux {release}"


def _configuration() -> dict[str, str]:
    for path in (Path(f"/boot/config-{platform.release()}"), headers() / ".config"):
        if os.access(path, os.R_OK):
            return kconfig.read(path)
    return {}


def _check_options() -> str:
    if not (options := _configuration()):
        return "unknown, since neither /boot nor the headers have the kernel's configuration"
    if missing := [name for each in _OPTIONS.split() if (name := f"CONFIG_{each}") not in options]:
        wanted = " ".join(_SELECTED_BY.get(name, name) for name in missing)
        raise LabError(
            f"this kernel lacks {' '.join(missing)}; boot one that is built with {wanted}, "
            f"as Debian's are, {_IN_A_GUEST}"
        )
    return "all there"


def _check_lockdown() -> str:
    mode = re.search(r"\[(\w+)\]", _text_of("/sys/kernel/security/lockdown"))
    if mode and mode[1] != "none":
        raise LabError(
            f"the kernel is in lockdown ({mode[1]}), which forbids a process to act as a device; "
            f"turn Secure Boot off and boot without lockdown=, {_IN_A_GUEST}"
        )
    if _text_of("/proc/sys/kernel/modules_disabled") == "1":
        raise LabError(
            f"the kernel loads no more modules; boot without kernel.modules_disabled, {_IN_A_GUEST}"
        )
    return "off"


def _check_programs() -> str:
    missing = [name for name in _PACKAGES_OF_PROGRAMS if not shutil.which(name, path=SEARCH_PATH)]
    if missing:
        packages = dict.fromkeys(_PACKAGES_OF_PROGRAMS[name] for name in missing)
        raise _missing(f"this machine lacks {', '.join(missing)}", *packages)
    return "all there"


def _check_stock_modules() -> str:
    if not (modprobe := shutil.which("modprobe", path=SEARCH_PATH)):
        return "unknown, since there is no modprobe"
    command = [modprobe, "--dry-run", "--all", *STOCK_MODULES]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    if missing := re.findall(r"Module (\S+) not found", done.stderr):
        raise LabError(
            f"the kernel's modules {', '.join(missing)} are not installed; install the rest of its "
            f"modules, which Ubuntu has in linux-modules-extra-{platform.release()}"
        )
    return "installed"


def _check_headers() -> str:
    if not (headers() / "Module.symvers").exists():
        problem = f"the running kernel's headers are not in {headers()}"
        raise _missing(problem, f"linux-headers-{platform.release()}")
    if _configuration().get("CONFIG_CC_IS_CLANG") == "y":
        raise LabError("this kernel was built with clang, and the lab builds modules with gcc")
    if missing := [name for name in ("make", "gcc") if not shutil.which(name)]:
        raise _missing(f"building modules needs {' and '.join(missing)}", *missing)
    return str(headers())


def _check_signatures() -> str:
    if _text_of("/sys/module/module/parameters/sig_enforce") == "Y":
        raise LabError(
            "the kernel takes only signed modules; boot without module.sig_enforce, or install "
            "the package qprnic-dkms and enrol DKMS's key"
        )
    return "not required"


def _check_libibverbs() -> str:
    if not (copies := libibverbs.in_root(UserRoot(Path("/"), {}))):
        raise _missing("this machine has no libibverbs", "ibverbs-utils")
    return ", ".join(str(copy.path) for copy in copies)


# Each check says what it found, or raises.
FOR_LOADING: Checks = {
    "kernel": _check_kernel,
    "kernel options": _check_options,
    "lockdown": _check_lockdown,
    "system programs": _check_programs,
    "RDMA modules": _check_stock_modules,
}
FOR_MODULES: Checks = {"kernel headers": _check_headers, "module signatures": _check_signatures}
FOR_PROVIDERS: Checks = {"libibverbs": _check_libibverbs}


def require(checks: Checks) -> None:
    """Name every problem at once. With too old a kernel, the others do not matter."""
    _check_kernel()
    host.require(checks)


def require_root(what: str) -> None:
    if os.geteuid() != 0:
        raise LabError(f"{what} changes this machine's kernel, and so needs root; run it with sudo")
    capabilities = re.findall(r"^CapEff:\s*(\w+)", _text_of("/proc/self/status"), re.MULTILINE)
    has_all_users = _text_of("/proc/self/uid_map").split() in ([], ["0", "0", str(2**32 - 1)])
    if root.inside() or not has_all_users or not int(capabilities[0], 16) >> _CAP_SYS_MODULE & 1:
        raise LabError(
            f"{what} needs the machine's own root user, which a container or the build root "
            f"lacks; run it on the machine itself, {_IN_A_GUEST}"
        )
