# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""podman and Docker in a guest, and stock images that get the card through CDI."""

import re

import pytest

from guest.helpers import containers
from guest.helpers.containers import WITH_CARD
from guest.helpers.recipes import RECIPES
from harness.setups import CONTAINERS
from qprnic_lab import Guest, Lab

pytestmark = pytest.mark.lab(CONTAINERS)
each_engine = pytest.mark.parametrize("engine", containers.ENGINES)

_IMAGE = "rdma-testing"


def with_image(lab: Lab, engine: str) -> Guest:
    guest = lab.guests[1]
    containers.load(guest, engine, _IMAGE)
    return guest


def devices_in(printed: str) -> list[str]:
    return sorted(re.findall(r"^ +(qprnic\d+)\s", printed, re.MULTILINE))


@each_engine
def test_debian_12_and_testing_exchange_checked_data_as_two_users(lab: Lab, engine: str) -> None:
    command = [f"{RECIPES}/containers.sh", engine, str(containers.archives())]
    before = [guest.counters() for guest in lab.guests]
    for process in [guest.start(command) for guest in lab.guests]:
        process.wait(containers.SECONDS).check()
    server, client = (g.counters() - old for g, old in zip(lab.guests, before, strict=True))
    # rping's server reads each buffer and writes it back, and its client compares the two.
    assert server["tx_read_requests"] == client["rx_write_requests"] == 100
    assert min(server["rx_bytes"], client["rx_bytes"]) > 100 * 65000


@each_engine
def test_a_confined_user_finds_the_cards_and_may_lock_memory(lab: Lab, engine: str) -> None:
    guest = with_image(lab, engine)
    # As systemd leaves them. Docker's containers descend from containerd.
    guest.output("prlimit --memlock=65536 --pid $(pidof containerd)")
    options = f"--rm {WITH_CARD} --read-only --user 1001 --cap-drop all"
    script = "id -u; ulimit -l; env -i ibv_devices"
    printed = guest.output(f"ulimit -l 64; {engine} run {options} {_IMAGE} sh -ec '{script}'")
    assert printed.splitlines()[:2] == ["1001", "unlimited"]
    assert devices_in(printed) == ["qprnic0", "qprnic1"]


@each_engine
def test_a_container_gets_one_card_and_its_own_limit_if_it_asks(lab: Lab, engine: str) -> None:
    guest = with_image(lab, engine)
    options = "--name one --device qprnic.local/card=qprnic1 --ulimit memlock=1048576"
    printed = guest.output(f"{engine} run {options} {_IMAGE} sh -ec 'ulimit -l; ibv_devices'")
    assert (printed.splitlines()[0], devices_in(printed)) == ("1024", ["qprnic1"])
    changes = guest.output(f"{engine} diff one").splitlines()
    guest.output(f"{engine} rm one")
    assert [line for line in changes if "/usr" in line or ".so" in line] == []


def test_the_image_has_no_card_without_the_option(lab: Lab) -> None:
    guest = with_image(lab, "podman")
    script = "ibv_devices; find / -xdev -name '*qprnic*'"
    assert "qprnic" not in guest.output(f'podman run --rm {_IMAGE} sh -ec "{script}"')


def test_the_default_network_has_no_way_to_the_card(lab: Lab) -> None:
    guest = with_image(lab, "podman")
    done = guest.run(f"podman run --rm {WITH_CARD} {_IMAGE} rping -c -a {guest.peer.addr}")
    assert done.status != 0
    assert "No such device" in done.stderr or "error -19" in done.stderr


def test_containers_with_addresses_of_their_own_use_the_card_through_macvlan(lab: Lab) -> None:
    guest = with_image(lab, "podman")
    network = f"--driver macvlan --opt parent={guest.netdev} --subnet 10.5.0.0/24"
    guest.output(f"podman network create {network} rdma")
    before = guest.counters()
    run = f"podman run --rm {WITH_CARD} --network rdma"
    containers.ping(guest, f"{run} --ip 10.5.0.2 {_IMAGE}", f"{run} {_IMAGE}", "10.5.0.2")
    assert (guest.counters() - before)["rx_write_requests"] == containers.PINGS
    guest.output("podman network rm rdma")


def test_a_libibverbs_that_no_provider_fits_is_named_with_the_cure(lab: Lab) -> None:
    guest = with_image(lab, "podman")
    script = (
        "cd /usr/lib/x86_64-linux-gnu; mv libibverbs.so.1.* libibverbs.so.1.8.28.0;"
        "ln -sf libibverbs.so.1.8.28.0 libibverbs.so.1; ibv_devices"
    )
    done = guest.run(f"podman run --rm {WITH_CARD} {_IMAGE} sh -ec '{script}'")
    (problem,) = lab.problems()
    assert devices_in(done.stdout) == []
    for message in (done.stderr, problem):
        assert "libibverbs.so.1.8.28.0 (rdma-core 28.0) has no provider" in message
        assert "cure: install one of those releases" in message


@each_engine
@pytest.mark.lab(CONTAINERS | {"guests": 1, "user": "ann"})
def test_the_labs_user_runs_containers_too(lab: Lab, engine: str) -> None:
    (guest,) = lab.guests
    containers.load(guest, engine, _IMAGE)
    script = "ulimit -l; ibv_devinfo --ib-dev qprnic0"
    printed = guest.output(f"{engine} run --rm {WITH_CARD} --user 1001 {_IMAGE} sh -ec '{script}'")
    assert printed.startswith("unlimited\n") and "PORT_ACTIVE" in printed
    assert guest.output("id -un") == "ann\n"


@pytest.mark.lab(CONTAINERS | {"guests": 1, "driver": "rxe", "protocol": "roce"})
def test_the_same_option_gives_a_container_rxe(lab: Lab) -> None:
    (guest,) = lab.guests
    containers.load(guest, "podman", _IMAGE)
    done = guest.run(f"podman run --rm {WITH_CARD} --user 1001 {_IMAGE} ibv_devinfo --ib-dev rxe0")
    assert "PORT_ACTIVE" in done.check().stdout
    assert "libibverbs" not in done.stderr
