# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Made-up copies of libibverbs, and a made-up card for real ones."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

from qprnic_lab.paths import CHECKOUT

from .programs import output

DEBIAN = "/usr/lib/x86_64-linux-gnu"
INSTALLED = Path(DEBIAN, "libibverbs.so.1").resolve()
VERSION = INSTALLED.name.split(".", 4)[4]
_ABI_HEADER = (CHECKOUT / "include/uapi/qprnic-abi.h").read_text()
ABI = int(re.search(r"#define QPRNIC_ABI_VERSION\s+(\d+)", _ABI_HEADER)[1])


def put(root, path, content):
    """Bytes make a file, and a string a link."""
    file = root / path.lstrip("/")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content) if isinstance(content, bytes) else file.symlink_to(content)


@functools.cache
def library_with(strings=(), symbol_versions=()):
    """A shared object that has these string constants, and defines these symbol versions."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.s").write_text("".join(f'.section .rodata\n.string "{s}"\n' for s in strings))
        (folder / "map").write_text("".join(f"{each} {{}};" for each in ("BASE", *symbol_versions)))
        output("as", "-o", folder / "a.o", folder / "a.s")
        output(
            "ld", "-shared", "--version-script", folder / "map", "-o", folder / "a", folder / "a.o"
        )
        return (folder / "a").read_bytes()


def put_libc(root, version="2.36"):
    put(
        root,
        "/usr/lib64/libc.so.6",
        library_with(symbol_versions=("GLIBC_2.4", f"GLIBC_{version}")),
    )


def made_up(folder, config_folder):
    """A libibverbs that was built to be in this folder."""
    return library_with(
        ("lib%s-rdmav34.so", f"{folder}/libibverbs/lib%s-rdmav34.so", config_folder)
    )


def put_libibverbs(root, folder, version, config_folder=None):
    name = f"{folder}/libibverbs.so.1.14.{version}"
    put(root, name, made_up(folder, config_folder or f"{folder}/etc/libibverbs.d"))
    put(root, f"{folder}/libibverbs.so.1", name)


def devices(tmp_path, library, root=Path("/"), *, variables=(), abi=ABI, command=("ibv_devices",)):
    """All that a root's ibv_devices says of a made-up card. It finds tmp_path in /tmp/test.

    `library` is the only provider that is installed, if it is given.
    """
    sysfs = Path(tempfile.mkdtemp(dir=tmp_path))
    (sysfs / "bus/pci/drivers/qprnic").mkdir(parents=True)
    for name, text in {
        "infiniband_verbs/abi_version": "6",
        "infiniband_verbs/uverbs0/ibdev": "made_up0",
        "infiniband_verbs/uverbs0/abi_version": abi,
        "infiniband_verbs/uverbs0/dev": "1:3",
        "infiniband_verbs/uverbs0/device/modalias": "pci:v00001AF4d000010F4sv0sd0bc02sc00i00",
        "infiniband/made_up0/device/modalias": "pci:v00001AF4d000010F4sv0sd0bc02sc00i00",
        "infiniband/made_up0/node_type": "1: CA",
        "infiniband/made_up0/node_guid": "0000:0000:0000:0001",
    }.items():
        put(sysfs, f"class/{name}", f"{text}\n".encode())
    installed = []
    if library:
        put(tmp_path, "qprnic.driver", b"driver qprnic\n")
        installed += ["--ro-bind", library, f"{DEBIAN}/libibverbs/{library.name}"]
        installed += ["--ro-bind", tmp_path / "qprnic.driver", "/etc/libibverbs.d/qprnic.driver"]
    return output(
        *("bwrap", "--ro-bind", root, "/", "--unshare-net", "--dev", "/dev", "--tmpfs", "/tmp"),
        *("--dev-bind", "/dev/null", "/dev/infiniband/uverbs0"),
        *("--ro-bind", tmp_path, "/tmp/test", "--ro-bind", sysfs, "/sys"),
        *("--tmpfs", f"{DEBIAN}/libibverbs", "--tmpfs", "/etc/libibverbs.d", *installed),
        *("--chdir", "/", "env", *variables, *command),
        stderr=subprocess.STDOUT,
    )
