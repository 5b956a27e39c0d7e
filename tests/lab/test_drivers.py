# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--driver: rxe or siw in every guest, instead of the card."""

import subprocess
import sys

import pytest

from guest.helpers.recipes import RECIPES
from harness.launcher import SECONDS, as_on_the_host
from qprnic_lab import Config, LabError, counters
from qprnic_lab.commands import run
from qprnic_lab.prepare import kernels, peers
from qprnic_lab.prepare.user_root import UserRoot

_SIW = pytest.mark.lab({"driver": "siw", "cards": 2, "cpus": 1, "long": True})


@pytest.mark.parametrize("driver", ["rxe", "siw"])
@pytest.mark.parametrize(
    ("option", "fields"),
    [
        ("--peer", {"peer": "rxe", "guests": 2}),
        ("--link", {"links": ["rate=1gbit"]}),
        ("--strict", {"strict": True}),
        ("--adapter", {"adapters": ["seed=7"]}),
        ("--rdma-core", {"rdma_core": "/tmp", "root": "/tmp"}),
        ("--explain always", {"explain": "always"}),
    ],
)
def test_an_option_of_the_card_is_refused_by_name(driver, option, fields):
    with pytest.raises(LabError, match=f"^{option} needs the qprnic card, .* driver {driver}$"):
        Config(driver=driver, **fields)


def test_the_driver_chooses_the_protocol():
    spoken = [Config(driver=name).protocol for name in ("qprnic", "RXE", " Siw")]
    assert spoken == ["roce", "roce", "iwarp"]
    assert Config.decode(Config(driver="siw").encode()) == Config(driver="siw", protocol="iwarp")
    for protocol in ("roce", "both"):
        with pytest.raises(LabError, match="--driver siw needs --protocol iwarp"):
            Config(driver="siw", protocol=protocol)
    with pytest.raises(LabError, match="--driver must be one of qprnic, rxe, siw, not mlx5"):
        Config(driver="mlx5")


def test_a_kernel_or_a_root_that_lacks_the_driver_is_named(tmp_path, capsys):
    own = kernels.Kernel("own", tmp_path, tmp_path, tmp_path)
    options = ""
    for option in ("CONFIG_VIRTIO_NET", "CONFIG_RDMA_SIW"):
        (tmp_path / ".config").write_text(options)
        with pytest.raises(LabError, match=f"--driver siw needs {option},"):
            peers.check(own, None, "siw")
        options += f"{option}=m\n"
    (tmp_path / ".config").write_text(options)
    peers.check(own, UserRoot(tmp_path, {}), "siw")
    assert "the root has no /etc/libibverbs.d/siw.driver" in capsys.readouterr().err
    assert peers.siw(own) is None


@_SIW
def test_siw_has_the_same_variables_and_helpers(lab):
    for guest in lab.guests:
        listed = guest.output("echo $QPRNIC_DRIVER $QPRNIC_DEV $QPRNIC_CARD2_DEV $QPRNIC_PEER")
        assert listed.split() == ["siw", "siw0", "siw1", guest.peer.addr]
        assert guest.output("ls /sys/class/infiniband").split() == ["siw0", "siw1"]
    first, second = lab.guests
    server = first.start("rping -s -C 3 -V -a $QPRNIC_CARD2_ADDR")
    first.wait_until("rdma resource show cm_id | grep -q LISTEN")
    printed = first.output("ssh guest2 'rping -c -C 3 -V -v -a $QPRNIC_CARD2_PEER'")
    assert printed.count("ping data") == 3
    server.wait().check()
    second.bring_up()


@_SIW
def test_a_call_that_needs_the_card_is_refused_by_name(lab):
    guest = lab.guests[0]
    calls = {
        "lab.fault()": lambda: lab.fault(guest, "drop 1%"),
        "lab.link()": lambda: lab.link(guest, "rate=1gbit"),
        "lab.congestion()": lambda: lab.congestion(guest),
        "qprnicctl": lambda: lab.qprnicctl("why"),
        "guest.counters()": guest.counters,
        "counters.read()": lambda: counters.read(guest),
        "max_nqs=1": lambda: guest.bring_up("max_nqs=1"),
        "--explain always": lambda: run.pass_environment(lab, Config(explain="always")),
    }
    for name, call in calls.items():
        with pytest.raises(LabError) as refusal:
            call()
        assert f"{name} needs the qprnic card" in str(refusal.value)
    assert "qprnicctl needs the qprnic card" in guest.run("qprnicctl list").stderr


@pytest.mark.long
@pytest.mark.boots
def test_one_pytest_file_runs_on_the_card_and_on_rxe(tmp_path):
    recipe = (RECIPES / "test_drivers.py").read_text()
    # The recipe would pass just as well if both of its runs had the same driver.
    which = '    print("ran on", lab.guests[1].output("ls /sys/class/infiniband"))\n'
    (tmp_path / "test_drivers.py").write_text(recipe + which)
    printed = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "qprnic_lab.pytest_plugin", "-rA"],
        cwd=tmp_path,
        env={name: value for name, value in as_on_the_host().items() if "PYTEST" not in name},
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    ).stdout
    for driver in ("qprnic", "rxe"):
        assert f"PASSED test_drivers.py::test_ping_pong[driver={driver}]" in printed, printed
        assert f"ran on {driver}0\n" in printed
