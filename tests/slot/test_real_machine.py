# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What plug does on a machine for which nobody has built anything. A guest stands in for one.

That guest has udev and cgroups, and its checkout belongs to an ordinary user, as under sudo.
"""

import re
from pathlib import Path

import pytest

from harness.plugging import SECONDS, inventory, rping
from harness.programs import output
from qprnic_lab import Config, Lab, build_root, product
from qprnic_lab.paths import BUILD, CACHE, CHECKOUT, LAUNCHER

pytestmark = [pytest.mark.long, pytest.mark.boots, pytest.mark.timeout(2400)]

# An emulated guest would take long to compile the lab.
_PYTHON = f"python3 -X pycache_prefix={BUILD}/plug/bytecode"
_LAB = f"env QPRNIC_CACHE={CACHE} {_PYTHON} {LAUNCHER}"
_RELEASE = "$(uname -r)"
_LACKING_THE_OPTION = f"""
    grep -v ARCH_HAS_DMA_OPS /boot/config-{_RELEASE} >/tmp/config
    mount --bind /tmp/config /boot/config-{_RELEASE} && rm /tmp/config
"""
# What makes the machine unfit, what goes before the command, and the cause and the cure.
_UNFIT = [
    ("", "setarch --uname-2.6", r"runs Linux 2\.6.*needs 6\.12 or later; boot a newer kernel"),
    (
        f"{_LACKING_THE_OPTION} mount -t tmpfs none /usr/src",
        "",
        r"lacks CONFIG_ARCH_HAS_DMA_OPS; boot one that is built with CONFIG_GART_IOMMU.*"
        r"headers are not in .*; run: sudo apt-get install --yes linux-headers-6\.12",
    ),
]


def build_beforehand() -> list[Path]:
    """Emulation would take an hour for it all. Returns the files that are left to the guest."""
    packaged = build_root.kernel("lts")
    headers = Path("/lib/modules", packaged.release, "build")
    kernel = build_root.Kernel(f"running-{packaged.release}", Path(), headers, headers.parent)
    driver, slot = product.driver(kernel), product.slot(kernel)
    left = [driver, slot, driver.with_name("ethtool.o")]
    for file in left:
        file.unlink()
    output(LAUNCHER, "provider", "--for", "/", "--store", BUILD / "plug/warming")
    output("rm", "-rf", BUILD / "plug/warming", BUILD / "plug" / kernel.name)
    return left


@pytest.fixture(scope="module")
def machine():
    left = build_beforehand()
    config = Config(
        cards=0,
        memory=3072,
        shares=(CACHE, CHECKOUT),
        udev=True,
        user="ann",
        packages=("bubblewrap",),
    )
    with Lab(config) as lab:
        guest = lab.guests[0].system
        guest.output("""
            set -e
            rm /etc/libibverbs.d/qprnic-lab.driver /usr/local/bin/*
            mount -t securityfs none /sys/kernel/security
            mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
            mount -o remount,noexec /run
            mount --bind /run/qprnic /run/qprnic && mount -o remount,bind,exec /run/qprnic
        """)
        guest.left_to_build = left
        guest.variables = {name: guest.variables[name] for name in ("HOME", "LANG", "PATH")}
        yield guest
        lab.check()


def test_plug_builds_for_the_running_kernel_and_the_machines_libibverbs(machine):
    before = inventory(machine)
    plugging = machine.start(f"umask 077; {_LAB} plug")
    machine.wait_until("pgrep -u ann -x make", SECONDS)
    _, row = plugging.wait(2000).check().stdout.splitlines()
    netdev = row.split()[3]
    assert all(file.exists() for file in machine.left_to_build)

    user = "setpriv --reuid=65534 env -i"
    machine.output(rping("10.72.0.1", user, user))
    assert "card1" in machine.output("/usr/local/bin/qprnicctl list")
    assert "NM_UNMANAGED=1" in machine.output(f"udevadm info /sys/class/net/{netdev}")
    assert machine.output("cat /proc/$(pidof qprnicd)/cgroup") == "0::/qprnic-plug\n"
    machine.output(f"{_LAB} unplug", SECONDS)
    assert inventory(machine) == before


def test_with_the_packages_plug_builds_nothing(machine):
    kernel = build_root.kernel("lts")
    modules = f"{product.driver(kernel)} {product.slot(kernel)}"
    programs = f"{product.adapter()} {product.adapter().with_name('qprnicctl')}"
    installed = f"/lib/modules/{_RELEASE}/updates /usr/local/bin/* /etc/libibverbs.d/qprnic.driver"
    machine.output(f"""
        install -D -t /lib/modules/{_RELEASE}/updates/dkms {modules}
        install -t /usr/local/bin {programs}
        echo driver {product.provider().with_name("libqprnic")} >/etc/libibverbs.d/qprnic.driver
    """)
    before = inventory(machine)
    machine.output(f"QPRNIC_CACHE=/proc/none {_PYTHON} {LAUNCHER} plug", SECONDS)
    assert machine.output("readlink /proc/$(pidof qprnicd)/exe") == "/usr/local/bin/qprnicd\n"
    machine.output(rping("10.72.0.1"))
    machine.output(f"{_LAB} unplug", SECONDS)
    assert inventory(machine) == before
    machine.output(f"rm -r {installed}")


def test_an_unfit_machine_is_told_the_cause_and_the_cure_before_anything_changes(machine):
    def refusal(changes, command):
        done = machine.run(["unshare", "--mount", "sh", "-ec", f"{changes}\n{command}"], SECONDS)
        assert done.status == 125, done
        return done

    before = inventory(machine)
    for changes, prefix, message in _UNFIT:
        assert re.search(message, refusal(changes, f"{prefix} {_LAB} plug").stderr)
    # Last, since only a reboot ends it.
    machine.output("echo integrity >/sys/kernel/security/lockdown")
    locked = r"is in lockdown \(integrity\).*; turn Secure Boot off"
    assert re.search(locked, refusal("", f"{_LAB} run --native -- true").stderr)
    assert re.search(f"NO +lockdown .*{locked}", refusal("", f"{_LAB} doctor --native").stdout)
    assert inventory(machine) == before
