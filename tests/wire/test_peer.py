# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The card against Linux's own software drivers, which share no code with it."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from guest.helpers import views
from guest.helpers.recipes import RECIPES
from harness import tshark
from harness.control import Control
from qprnic_lab import Guest, Lab, counters, workloads

MIB = 1 << 20
SECONDS = 180
TERMINATE = 7
NVME_TARGET = RECIPES / "nvme-target.sh"
NVME_PORT = "/sys/kernel/config/nvmet/ports/1"


@dataclass(frozen=True)
class Setting:
    card_serves: bool
    mtu: int
    family: int

    def __str__(self) -> str:
        return f"{'server' if self.card_serves else 'client'}-mtu{self.mtu}-ipv{self.family}"


# "make test" runs these two settings, which together have every value of every field.
QUICK = (Setting(True, 9000, 4), Setting(False, 1500, 6))
every_setting = pytest.mark.parametrize(
    "setting",
    [
        pytest.param(setting, id=str(setting), marks=() if setting in QUICK else pytest.mark.long)
        for setting in itertools.starmap(
            Setting, itertools.product((True, False), (1500, 9000), (4, 6))
        )
    ],
)


class Link:
    def __init__(self, lab: Lab, setting: Setting) -> None:
        self.card, peer = lab.guests
        self.server, self.client = (self.card, peer) if setting.card_serves else (peer, self.card)
        self.family = setting.family
        self.address = self.server.addr if self.family == 4 else self.server.addr6
        for guest in lab.guests:
            guest.output(["ip", "link", "set", guest.netdev, "mtu", str(setting.mtu)])
        if peer.cards[0].driver == "siw":
            # siw can send bytes twice if its socket fills up during a post.
            peer.output(f"echo 4096 {16 * MIB} {16 * MIB} >/proc/sys/net/ipv4/tcp_wmem")

    def run(self, server: str, client: str) -> str:
        return workloads.run_pair(self.server, server, self.client, client, SECONDS)[1].stdout

    def rping(self, address: str = "") -> None:
        command = f"rping -V -C 5 -S 50001 -a {address or self.address}"
        if self.server.cards[0].driver != "siw":
            self.run(f"{command} -s", f"{command} -c")
            return
        # The client checks the data and hangs up, and siw may then fail the server's last send.
        serving = workloads.start_server(self.server, f"{command} -s", SECONDS)
        self.client.output(f"{command} -c", SECONDS)
        serving.wait(SECONDS)

    def perftest(self, program: str, size: int, iterations: int = 5) -> None:
        command = f"{program} --rdma_cm --CPU-freq --iters {iterations}"
        command += "" if "atomic" in program else f" --size {size}"
        command += " --ipv6 --ipv6-addr" if self.family == 6 else ""
        done = workloads.run_perftest(self.server, self.client, command, self.address, SECONDS)
        rows = [line.split()[:2] for line in done.stdout.splitlines()]
        assert [str(size), str(iterations)] in rows, done.stdout

    @contextmanager
    def requests(self, kind: str, at_least: int) -> Iterator[None]:
        """The card must count the client's requests, and find no frame damaged."""
        name = f"{'rx' if self.card is self.server else 'tx'}_{kind}_requests"
        before = self.card.counters()
        yield
        after = self.card.counters()
        assert after[name] - before[name] >= at_least
        damage = ("rx_icrc_encapsulated", "mpa_crc_errors", "mpa_stream_errors")
        assert not any(after.get(counter) for counter in damage), after


def serve_disk(link: Link) -> None:
    link.server.output(
        f"set -e; {NVME_TARGET} up; cd {NVME_PORT}; rm subsystems/demo; "
        f"echo ipv{link.family} >addr_adrfam; echo {link.address} >addr_traddr; "
        "ln -s ../../subsystems/demo subsystems/"
    )


def checksum(guest: Guest, path: str, options: str = "") -> str:
    return guest.output(f"set -o pipefail; dd if={path} bs=1M count=2 {options} | md5sum", SECONDS)


class Interoperation:
    """What both protocols must do. A subclass gives the lab."""

    @every_setting
    def test_rping_validates_its_data(self, lab: Lab, setting: Setting) -> None:
        link = Link(lab, setting)
        with link.requests("send", at_least=10):
            link.rping()

    @every_setting
    @pytest.mark.parametrize("verb", ["send", "write", "read"])
    def test_messages_of_a_mebibyte(self, lab: Lab, setting: Setting, verb: str) -> None:
        link = Link(lab, setting)
        with link.requests(verb, at_least=5):
            link.perftest(f"ib_{verb}_bw", MIB)

    @pytest.mark.long
    @every_setting
    @pytest.mark.parametrize("verb", ["send", "write", "read"])
    def test_shorter_messages(self, lab: Lab, setting: Setting, verb: str) -> None:
        link = Link(lab, setting)
        with link.requests(verb, at_least=15):
            for kind, size in (("lat", 1), ("bw", 4098), ("bw", 65535)):
                link.perftest(f"ib_{verb}_{kind}", size)

    @every_setting
    def test_nvme_over_fabrics_keeps_its_data(self, lab: Lab, setting: Setting) -> None:
        link = Link(lab, setting)
        host, disk = link.client, "/dev/nvme0n1"
        serve_disk(link)
        host.output(
            "modprobe nvme-rdma && head -c 2M /dev/urandom >/tmp/data && nvme connect "
            f"--transport rdma --traddr {link.address} --trsvcid 4420 --nqn demo --queue-size 16"
        )
        host.wait_until(f"test -b {disk}")
        with link.requests("send", at_least=4):
            host.output(f"dd if=/tmp/data of={disk} bs=1M oflag=direct conv=fsync", SECONDS)
            written = checksum(host, "/tmp/data")
            assert checksum(link.server, "/tmp/disk") == written
            assert checksum(host, disk, "iflag=direct") == written
        host.output("nvme disconnect --nqn demo")
        link.server.output([str(NVME_TARGET), "down"])


@pytest.mark.lab(peer="rxe", protocol="roce")
class TestRxe(Interoperation):
    @every_setting
    def test_datagrams(self, lab: Lab, setting: Setting) -> None:
        link = Link(lab, setting)
        with link.requests("send", at_least=5):
            link.perftest("ib_send_lat --connection UD", 1021)

    @every_setting
    def test_atomics(self, lab: Lab, setting: Setting) -> None:
        link = Link(lab, setting)
        with link.requests("atomic", at_least=10):
            for kind in ("FETCH_AND_ADD", "CMP_AND_SWAP"):
                link.perftest(f"ib_atomic_bw --atomic_type {kind}", 8)

    @pytest.mark.parametrize("setting", QUICK, ids=str)
    @pytest.mark.parametrize("verb", ["send", "write", "read"])
    def test_memory_on_demand(self, lab: Lab, setting: Setting, verb: str) -> None:
        link = Link(lab, setting)
        command = f"ib_{verb}_bw -x 1 --CPU-freq --iters 5 --size {MIB}"
        # perftest would ask the card for as many reads at once as rxe takes.
        command += " --outs 16" if verb == "read" else ""
        server, client = (
            f"{command} --odp" if end is link.card else command
            for end in (link.server, link.client)
        )
        before = link.card.counters()
        with link.requests(verb, at_least=5):
            link.run(server, f"{client} {link.server.addr}")
        assert (link.card.counters() - before)["num_page_faults"] >= 1

    def test_wireshark_counts_what_opcode_stats_does(self, lab: Lab, tmp_path: Path) -> None:
        link = Link(lab, QUICK[0])
        before = counters.read_at_rest(link.card)
        with Control(lab.control).capture(link.card.adapter, tmp_path / "pcap"):
            link.rping()
            after = counters.read_at_rest(link.card)
        received, sent = tshark.roce_opcodes(tmp_path / "pcap", link.card.cards[0].mac)

        assert sent == views.opcodes_moved(before.tx_opcodes, after.tx_opcodes)
        # What the peer sends to a QP that has gone is on the wire, and counts only as a drop.
        counted = views.opcodes_moved(before.rx_opcodes, after.rx_opcodes)
        strays = [received[code][0] - counted.get(code, (0, 0))[0] for code in received | counted]
        assert min(strays) == 0
        assert sum(strays) == after.hw["rx_drops"] - before.hw["rx_drops"]


@pytest.mark.lab(peer="siw", protocol="iwarp")
class TestSiw(Interoperation):
    @pytest.mark.parametrize("setting", QUICK, ids=str)
    def test_wireshark_counts_what_opcode_stats_does(
        self, lab: Lab, tmp_path: Path, setting: Setting
    ) -> None:
        link = Link(lab, setting)
        before = counters.read_at_rest(link.card)
        with Control(lab.control).capture(link.card.adapter, tmp_path / "pcap"):
            link.rping()
        after = counters.read_at_rest(link.card)
        assert tshark.iwarp_opcodes(tmp_path / "pcap", link.card.cards[0].mac) == (
            views.opcodes_moved(before.rx_opcodes, after.rx_opcodes),
            views.opcodes_moved(before.tx_opcodes, after.tx_opcodes),
        )

    def test_the_guests_own_tcp_shares_the_address(self, lab: Lab) -> None:
        card, peer = lab.guests
        server = workloads.start_server(card, "rping -s -a :: -C 1")
        for here, there in ((card, peer), (peer, card)):
            echo = there.start("socat TCP6-LISTEN:7,reuseaddr,fork PIPE")
            here.output(["ip", "neighbour", "flush", "dev", here.netdev])
            for address in (there.addr, f"[{there.addr6}]"):
                said = here.output(f"echo hello | socat -t 60 - TCP:{address}:7,retry=60")
                assert said == "hello\n"
            echo.kill()
        peer.output(f"rping -c -a {card.addr} -C 1")
        server.wait().check()

    @pytest.mark.long
    @pytest.mark.parametrize("setting", QUICK, ids=str)
    def test_the_server_can_send_first(self, lab: Lab, setting: Setting) -> None:
        link = Link(lab, setting)
        printed = link.run(f"ucmatose -c 4 -b {link.address}", f"ucmatose -c 4 -s {link.address}")
        assert "data transfers complete" in printed

    @pytest.mark.long
    def test_a_closed_port_refuses(self, lab: Lab) -> None:
        link = Link(lab, Setting(False, 1500, 6))
        result = link.client.run(f"rping -c -C 1 -a {link.address}")
        assert "RDMA_CM_EVENT_REJECTED" in result.stderr

    @pytest.mark.long
    @pytest.mark.parametrize("card_serves", [True, False])
    def test_a_read_out_of_bounds_is_terminated(
        self, lab: Lab, tmp_path: Path, card_serves: bool
    ) -> None:
        link = Link(lab, Setting(card_serves, 9000, 4))
        command = "ib_read_bw --rdma_cm --CPU-freq --iters 5 --tx-depth 1 --size"
        with Control(lab.control).capture(link.card.adapter, tmp_path / "pcap"):
            server, client = workloads.start_perftest(
                link.server, f"{command} 64", link.client, f"{command} {MIB} {link.address}"
            )
            result = client.wait()
        server.kill()
        assert "Completion with error" in result.stderr
        received, sent = tshark.iwarp_opcodes(tmp_path / "pcap", link.card.cards[0].mac)
        assert (sent if card_serves else received)[TERMINATE][0] == 1

    @pytest.mark.long
    @pytest.mark.parametrize("card_serves", [True, False])
    def test_vlan(self, lab: Lab, card_serves: bool) -> None:
        link = Link(lab, Setting(card_serves, 9000, 4))
        for guest in lab.guests:
            guest.output(
                f"modprobe 8021q && ip link add link {guest.netdev} vlan7 up type vlan id 7 && "
                f"ip address add 10.77.0.{guest.number}/24 dev vlan7"
            )
        with link.requests("send", at_least=10):
            link.rping(f"10.77.0.{link.server.number}")
        for guest in lab.guests:
            guest.output("ip link delete vlan7")
