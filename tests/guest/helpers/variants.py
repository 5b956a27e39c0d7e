# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Other builds of the product: the first release, from git, and an adapter with lower limits."""

import re
import shutil
import subprocess
from pathlib import Path

from qprnic_lab import product
from qprnic_lab.paths import BUILD, CHECKOUT
from qprnic_lab.prepare import libraries
from qprnic_lab.prepare.kernels import Kernel
from qprnic_lab.steps import JOBS

FIRST_RELEASE = "35db320"
SMALL_LIMITS = {
    "QPS": 64,
    "CQS": 128,
    "SRQS": 16,
    "KEYS": 256,
    "PDS": 32,
    "CQES": 4096,
    "WRS": 1024,
}

_FOLDER = BUILD / "variants"


def _run(*command: object) -> None:
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=product.BUILD_SECONDS,
        check=False,
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"


def _make(*arguments: object) -> None:
    _run("env", "TMPDIR=/run", "make", "--silent", JOBS, *arguments)


def _released_tree(name: str) -> Path:
    """It needs the repository's history, which a shallow clone lacks."""
    tree = _FOLDER / f"{FIRST_RELEASE}-{name}"
    if not tree.exists():
        partial, archive = tree.with_suffix(".partial"), tree.with_suffix(".tar")
        partial.mkdir(parents=True, exist_ok=True)
        git = ("git", "-c", "safe.directory=*", "-C", CHECKOUT)
        _run(*git, "archive", f"--output={archive}", FIRST_RELEASE)
        _run("tar", "--no-same-owner", "-xf", archive, "-C", partial)
        archive.unlink()
        partial.rename(tree)
    return tree


def _adapter_in(tree: Path) -> Path:
    _make("-C", tree / "adapter", f"O={tree / 'out'}", f"VFIO_USER={libraries.vfio_user()}")
    return tree / "out/qprnicd"


def released_driver(kernel: Kernel) -> Path:
    tree = _released_tree(f"driver-{kernel.name}")
    _make(*product.kbuild_arguments(kernel.headers, tree), "modules")
    return tree / "qprnic.ko"


def released_provider() -> Path:
    tree = _released_tree("provider")
    headers = libraries.rdma_core_headers()
    _make("-C", tree / "provider", f"O={tree / 'out'}", f"RDMA_CORE={headers}")
    return tree / "out" / product.provider().name


def released_adapter() -> Path:
    return _adapter_in(_released_tree("adapter"))


def small_adapter() -> Path:
    """Today's, with SMALL_LIMITS."""
    tree = _FOLDER / "small"
    shutil.rmtree(tree, ignore_errors=True)
    for folder in ("adapter", "include", "packaging", "debian"):
        shutil.copytree(CHECKOUT / folder, tree / folder)
    header = tree / "include/qprnic_hw.h"
    text = header.read_text()
    for name, limit in SMALL_LIMITS.items():
        text, found = re.subn(rf"(QPRNIC_MAX_{name}\s+= ).*,", rf"\g<1>{limit},", text)
        assert found == 1, name
    header.write_text(text)
    return _adapter_in(tree)
