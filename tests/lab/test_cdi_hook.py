# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The hook of a card on the machine itself, called as a container's runtime calls it."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from guest.helpers.containers import stock_root
from harness.launcher import LAUNCHER, SECONDS
from qprnic_lab.in_guest import cdi
from qprnic_lab.paths import CACHE

_LAUNCHER = ("env", f"QPRNIC_CACHE={CACHE}", sys.executable, str(LAUNCHER))


def create_container(bundle: Path, root: Path, rlimits: list[dict]) -> int:
    """Returns the soft limit of locked memory that the container's process has then."""
    config = {"root": {"path": str(root)}, "process": {"rlimits": rlimits}}
    (bundle / "config.json").write_text(json.dumps(config))
    (bundle / "store").mkdir(exist_ok=True)
    specification = cdi.specification({"qprnic0": "uverbs0"}, bundle / "store", _LAUNCHER)
    (hook,) = specification["containerEdits"]["hooks"]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
        resource.prlimit(process.pid, resource.RLIMIT_MEMLOCK, (4096, hard))
        subprocess.run(
            hook["args"],
            executable=hook["path"],
            env=dict(each.split("=", 1) for each in hook["env"]),
            input=json.dumps({"pid": process.pid, "bundle": str(bundle)}).encode(),
            timeout=SECONDS,
            check=True,
        )
        return resource.prlimit(process.pid, resource.RLIMIT_MEMLOCK)[0]


@pytest.mark.parametrize("has_own_limit", [False, True])
def test_an_image_without_libibverbs_starts_with_the_right_limit(tmp_path, has_own_limit):
    (tmp_path / "rootfs").mkdir()
    rlimits = [{"type": "RLIMIT_MEMLOCK" if has_own_limit else "RLIMIT_NOFILE"}]
    most = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    assert create_container(tmp_path, Path("rootfs"), rlimits) == (4096 if has_own_limit else most)
    assert list((tmp_path / "store").iterdir()) == []


@pytest.mark.long
@pytest.mark.parametrize("suite", ["bookworm", "testing"])
def test_the_store_gets_the_provider_that_fits_and_the_image_stays_as_it_is(tmp_path, suite):
    root = stock_root(suite)
    before = {path: path.lstat().st_ctime_ns for path in root.rglob("*")}
    create_container(tmp_path, root, [])
    libibverbs = (root / "usr/lib/x86_64-linux-gnu/libibverbs.so.1").resolve()
    (provider,) = tmp_path.glob("store/*/libqprnic-*.so")
    assert provider.parent.name == libibverbs.name
    assert provider.name.removeprefix("libqprnic").encode() in libibverbs.read_bytes()
    assert {path: path.lstat().st_ctime_ns for path in root.rglob("*")} == before
