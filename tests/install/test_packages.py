# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The packages of "make deb": by Debian's rules, and at work in a root that has only them."""

import json
import re
import shutil

import pytest

from harness.programs import assert_clean, output
from install.helpers import clean_root, installed_lab, systemd
from qprnic_dev import dependencies
from qprnic_lab import build_root, counters, workloads
from qprnic_lab.paths import BUILD, CHECKOUT

pytestmark = pytest.mark.long

_PINGS = 100
_PING_BYTES = 4096


@pytest.fixture(scope="module")
def debs():
    output("make", "deb")
    return {path.name.split("_")[0]: path for path in (BUILD / "deb").glob("*.deb")}


@pytest.fixture(scope="module")
def root(debs, tmp_path_factory):
    copy = clean_root.pristine().copy(tmp_path_factory.mktemp("clean") / "root")
    # From a folder of their own, so that not even a mount point is named after the checkout.
    folder = tmp_path_factory.mktemp("debs")
    copy.install([folder / shutil.copy(deb, folder) for deb in debs.values()])
    assert not (copy.folder / CHECKOUT.relative_to("/")).exists()
    yield copy
    shutil.rmtree(copy.folder)


@pytest.fixture(scope="module")
def lab_of_packages(root, tmp_path_factory):
    with systemd.running(root, tmp_path_factory.mktemp("qprnicd")) as lab:
        yield lab
        lab.check()


@pytest.fixture
def systems(lab_of_packages):
    return [systemd.System(guest) for guest in lab_of_packages.guests]


def field(deb, name):
    return output("dpkg-deb", "--field", deb, name).strip()


def test_lintian_has_no_error_or_warning(debs):
    assert sorted(debs) == ["qprnic-dkms", "qprnic-lab", "qprnic-provider", "qprnicd"]
    build_root.install(dependencies.PACKAGE_CHECKS)
    (changes,) = (BUILD / "deb").glob("*.changes")
    assert_clean("lintian", "--allow-root", "--fail-on=error,warning", changes)


def test_the_lab_works_from_its_package(debs, tmp_path):
    """This runs in the build root, since the clean root can start no lab."""
    output("dpkg-deb", "--extract", debs["qprnic-lab"], tmp_path)
    python = ("env", f"PYTHONPATH={tmp_path}/usr/lib/python3/dist-packages", "python3")
    installed_lab.check(python, tmp_path / "usr/bin/qprnic-lab", tmp_path / "project")


def test_the_provider_is_tied_to_its_libibverbs(debs):
    version = output("dpkg-query", "--show", "--showformat=${Version}", "libibverbs1")
    assert f"libibverbs1 (= {version})" in field(debs["qprnic-provider"], "Depends").split(", ")


@pytest.mark.parametrize("program", ["qprnicd", "qprnicctl"])
def test_the_programs_give_the_version_of_their_package(debs, root, program):
    version = field(debs["qprnicd"], "Version")
    assert output(*root.entering(), program, "--version").startswith(f"{program} {version}, ")


@pytest.mark.parametrize("unit", ["qprnicd.service", "qprnicd-slot.service"])
def test_systemd_finds_no_fault_in_the_unit(root, unit):
    verify = ("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    assert_clean(*root.entering(), *verify)


def test_udev_loads_the_module_that_dkms_built(debs, systems):
    system = systems[0]
    version, release = field(debs["qprnic-dkms"], "Version"), system.output("uname -r").strip()
    assert system.output("dkms status") == f"qprnic/{version}, {release}, x86_64: installed\n"
    assert f"/{release}/updates/dkms/qprnic.ko" in system.output("modinfo --filename qprnic")
    assert system.output("cat /sys/module/qprnic/initstate") == "live\n"
    assert system.output("cat /sys/module/qprnic/version") == f"{version}\n"


def test_dkms_builds_the_slot_too_and_nothing_loads_it_unasked(systems):
    system = systems[0]
    assert "/updates/dkms/qprnic_slot.ko" in system.output("modinfo --filename qprnic_slot")
    assert "qprnic_slot" not in system.output("cat /proc/modules")
    system.output("modprobe qprnic_slot")
    assert system.output("stat --format=%U,%a /dev/qprnic_slot") == "root,600\n"
    system.output("rmmod qprnic_slot")


def test_libibverbs_finds_the_devices_that_udev_renamed(systems):
    for system in systems:
        slots = [int(card.pci.split(":")[2].split(".")[0], 16) for card in system.cards]
        names = [f"rocep0s{slots[0]}", f"iwp0s{slots[1]}"]
        assert [card.dev for card in system.cards] == names
        listing = system.run("ibv_devinfo").check()
        assert sorted(re.findall(r"hca_id:\s+(\S+)", listing.stdout)) == sorted(names)
        assert listing.stderr == ""


@pytest.mark.parametrize("index", [0, 1], ids=["roce", "iwarp"])
def test_checked_data_moves_and_the_counters_agree(root, lab_of_packages, index):
    server, client = guests = lab_of_packages.guests
    card = server.cards[index]
    rping = f"{systemd.ENTERING} rping -V -C {_PINGS} -S {_PING_BYTES} -a {card.addr}"
    workloads.run_pair(server, f"{rping} -s", client, f"{rping} -c")

    ours, theirs = (counters.read_at_rest(guest, guest.cards[index]) for guest in guests)
    sums = [*counters.sums(ours), *counters.sums(theirs)]
    sums += [*counters.sums_between(ours, theirs), *counters.sums_between(theirs, ours)]
    assert [str(total) for total in sums if not total.holds] == []
    # In each round, the server reads the client's buffer and writes it back.
    assert theirs.hw["rx_read_requests"] == theirs.hw["rx_write_requests"] == _PINGS
    assert ours.hw["rx_bytes"] > _PINGS * _PING_BYTES

    control = lab_of_packages.control
    qprnicctl = (*root.entering(control.parent), "qprnicctl", "--socket", control, "--json")
    (port,) = json.loads(output(*qprnicctl, "list", card.adapter))["ports"]
    assert (port["kind"], port["state"]) == (card.protocol, "running")


def ports_of_the_service(system, groups):
    user = f"setpriv --reuid=nobody --regid=nogroup --groups={groups}"
    return system.run(f"{user} qprnicctl --json list")


def test_the_service_starts_at_boot_for_its_group_alone(systems):
    system = systems[0]
    system.wait_until("systemctl is-active qprnicd")
    ports = json.loads(ports_of_the_service(system, "qprnic").check().stdout)["ports"]
    assert [port["name"] for port in ports] == ["card1", "card2"]
    assert system.output("stat --format='%U:%G %a' /run/qprnicd/card1") == "qprnic:qprnic 760\n"
    assert "Permission denied" in ports_of_the_service(system, "users").stderr


def test_the_service_may_join_iwarp_to_a_tap(systems):
    system = systems[1]
    options = "--tap uplink --adapter socket=card,protocol=iwarp"
    system.output(f"echo 'QPRNICD_OPTIONS=\"{options}\"' >/etc/default/qprnicd")
    system.output("modprobe tun && ip tuntap add uplink mode tap user qprnic")
    system.output("systemctl restart qprnicd || { journalctl -u qprnicd >&2; false; }")
    ports = json.loads(ports_of_the_service(system, "qprnic").check().stdout)["ports"]
    assert [port["kind"] for port in ports] == ["iwarp", "tap"]
    system.output("systemctl stop qprnicd && ! test -e /run/qprnicd")
    assert system.output("systemctl show --value -p Result qprnicd") == "success\n"


def test_the_service_fails_with_the_cause_of_a_wrong_option(systems):
    system = systems[1]
    system.output("echo QPRNICD_OPTIONS=--wrong >/etc/default/qprnicd")
    assert system.run("systemctl restart qprnicd").status != 0
    system.wait_until("journalctl -t qprnicd | grep 'there is no option --wrong'")
    system.wait_until("systemctl is-failed qprnicd")
    assert system.output("systemctl show --value -p NRestarts qprnicd") == "0\n"


def test_the_slots_service_runs_only_if_asked_and_keeps_its_card_through_a_crash(systems):
    system = systems[1]
    traces = "ls -d /sys/module/qprnic_slot /sys/bus/pci/devices/7???:* /run/qprnicd-slot"
    interface = "ip -brief -4 address show $(ls /sys/bus/pci/devices/7???:*/net)"
    assert system.run(traces).stdout == ""
    system.output("systemctl start qprnicd-slot || { journalctl -u qprnicd-slot >&2; false; }")
    before = system.output(interface)
    assert before.split()[1:] == ["UP", "10.72.0.1/24"]
    assert system.output("stat --format='%U %a' /run/qprnicd-slot") == "root 700\n"
    assert "NM_UNMANAGED=1" in system.output("udevadm info /sys/bus/pci/devices/7???:*/net/*")

    system.output("systemctl kill --signal=KILL qprnicd-slot")
    system.wait_until("dmesg | grep '7...:00:00.0: the RDMA device is back'")
    system.wait_until(f"systemctl is-active qprnicd-slot && {interface} | grep UP")
    assert system.output(interface) == before
    rping = f"rping -V -C {_PINGS} -a 10.72.0.1"
    listening = "until rdma resource show cm_id | grep LISTEN; do sleep 0.1; done"
    system.output(f"udevadm settle; {rping} -s & {listening}; {rping} -c && wait $!")

    system.output("systemctl stop qprnicd-slot")
    assert system.run(traces).stdout == ""


def test_purging_leaves_nothing_behind(debs, root):
    places = "/etc /usr/bin /usr/src /usr/lib/modules /usr/lib/*/libibverbs /var/lib/dkms"
    # The lab itself has put a file of that name into /etc/apt.
    ours = "-name '*qprnic*' -not -path '/etc/apt/*'"
    find = (*root.entering(), "sh", "-c", f"find {places} {ours} 2>/dev/null; true")
    assert "/updates/dkms/qprnic.ko" in output(*find)
    # Purge on the host, because depmod would take many minutes in a guest.
    output(*root.entering(), *build_root.AS_ROOT, "dpkg", "--purge", *debs)
    assert output(*find) == ""
