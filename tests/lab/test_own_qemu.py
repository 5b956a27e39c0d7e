# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual's recipe for a QEMU command line of one's own, with a guest that is not the lab's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from guest.helpers.recipes import RECIPES
from harness.launcher import SECONDS
from qprnic_lab import product
from qprnic_lab.prepare import kernels
from qprnic_lab.vm import initramfs
from qprnic_lab.vm.console import find_warning

# When it ends, the kernel panics and so QEMU exits.
INIT = """#!/usr/bin/busybox sh
set -e
/usr/bin/busybox --install -s /usr/bin
mkdir -p /sys /proc /dev
mount -t sysfs sysfs /sys; mount -t proc proc /proc; mount -t devtmpfs devtmpfs /dev
for module in /modules/* /qprnic.ko; do insmod $module; done
ip link set lo up; ip link set eth0 up; ip address add 192.0.2.1/24 dev eth0
port=/sys/class/infiniband/qprnic0/ports/1
timeout 60 sh -c "until grep -q ACTIVE $port/state; do sleep 1; done"
rping -s -V -C 3 &
timeout 60 sh -c 'until rping -c -V -C 3 -a 192.0.2.1; do sleep 1; done'
wait $!
echo "reads: $(cat $port/hw_counters/rx_read_requests)"
poweroff -f
"""


def small_guest(folder: Path, kernel: kernels.Kernel) -> Path:
    """An initramfs with the driver, the provider and rping."""
    tree, provider = folder / "tree", product.provider()
    linked = subprocess.check_output(["ldd", "/usr/bin/rping"], text=True, timeout=60)
    libraries = [*re.findall(r"/\S+", linked), "/lib/x86_64-linux-gnu/libgcc_s.so.1"]
    copies = {path: path for path in ("/usr/bin/busybox", "/usr/bin/rping", *libraries)}
    copies["/qprnic.ko"] = product.driver(kernel)
    copies[f"/usr/lib/x86_64-linux-gnu/libibverbs/{provider.name}"] = provider
    for name, source in copies.items():
        target = tree / name.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    (tree / "etc/libibverbs.d").mkdir(parents=True)
    (tree / "etc/libibverbs.d/qprnic.driver").write_text("driver qprnic\n")
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    initramfs.copy_modules(kernel, ["ib_uverbs", "iw_cm", "rdma_ucm"], tree / "modules")
    return initramfs.pack(tree, folder / "initramfs")


def with_card(folder: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """It must leave no socket behind, and no qprnicd, which would hold its stderr open."""
    (folder / "tmp").mkdir()
    search_path = f"{product.adapter().parent}:{os.environ['PATH']}"
    done = subprocess.run(
        [RECIPES / "with-card.sh", *arguments],
        env=os.environ | {"PATH": search_path, "TMPDIR": str(folder / "tmp")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )
    assert list((folder / "tmp").iterdir()) == []
    return done


@pytest.mark.long
@pytest.mark.parametrize(("protocol", "machine"), [("roce", "q35"), ("iwarp", "pc")])
def test_the_card_moves_data(
    tmp_path_factory: pytest.TempPathFactory, protocol: str, machine: str
) -> None:
    # A short name, since a socket goes in there.
    folder, kernel = tmp_path_factory.mktemp("vm"), kernels.get("lts")
    done = with_card(
        folder,
        *(protocol, "512M", "qemu-system-x86_64", "-machine", machine, "-nic", "none"),
        *("-nographic", "-no-reboot", "-kernel", kernel.image),
        *("-initrd", small_guest(folder, kernel)),
        *("-append", "console=ttyS0 loglevel=5 panic=-1 no_timer_check"),
    )
    assert (done.returncode, find_warning(done.stdout)) == (0, None), done.stdout + done.stderr
    assert "reads: 3\n" in done.stdout


@pytest.mark.long
@pytest.mark.parametrize(("protocol", "status", "said"), [("roce", 7, ""), ("tcp", 1, "tcp")])
def test_a_failure_comes_through(
    tmp_path_factory: pytest.TempPathFactory, protocol: str, status: int, said: str
) -> None:
    done = with_card(tmp_path_factory.mktemp("vm"), protocol, "512M", "sh", "-c", "exit 7")
    assert done.returncode == status
    assert said in done.stderr
