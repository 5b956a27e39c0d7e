# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One run of a stock tool between two guests, and the figures that it prints."""

import json
import math
import re
from dataclasses import dataclass

from qprnic_lab import Card, Guest, LabError, build_root, counters, say
from qprnic_lab.paths import CHECKOUT
from qprnic_lab.workloads import run_pair, run_perftest

from .results import NAMES

TOOLS = build_root.Group("the benchmark's tools", "fio iperf3 nvme-cli")

_SECONDS = 60
_PAYLOAD = "/tmp/perftest-payload"
_NVME_TARGET = CHECKOUT / "Documentation/recipes/nvme-target.sh"
_FIO = (
    "fio --name=bench --direct=1 --rw=randread --bs=4k --ioengine=libaio "
    "--time_based --ramp_time=500ms --runtime=2 --output-format=json"
)


@dataclass(frozen=True)
class Route:
    """The cards with the same index in two guests."""

    server: Guest
    client: Guest
    index: int

    @property
    def card(self) -> Card:
        return self.server.cards[self.index]

    @property
    def name(self) -> str:
        return self.card.driver if self.card.is_peer else NAMES[self.card.protocol]

    def broken_sums(self) -> list[counters.Sum]:
        near, far = (
            counters.read_at_rest(guest, guest.cards[self.index])
            for guest in (self.client, self.server)
        )
        sums = [*counters.sums(near), *counters.sums(far)]
        if not self.card.host.has_uplink:
            sums += [*counters.sums_between(near, far), *counters.sums_between(far, near)]
        return [each for each in sums if not each.holds]


def _perftest(route: Route, program: str, size: int, count: int) -> list[float]:
    """The columns after the size and the count. They are NaN if perftest could not time them."""
    # Through the RDMA CM, perftest's server spins even when it has nothing to do.
    connection = " --rdma_cm" if route.card.protocol == "iwarp" else ""
    command = f"{program} --CPU-freq -d {route.card.dev} -s {size} -n {count}{connection}"
    done = run_perftest(route.server, route.client, command, route.card.addr, _SECONDS)
    row = re.search(rf"^\s*{size}\s+{count}\s+(.*)$", done.stdout, re.MULTILINE)
    if not row:
        raise LabError(f"`{command}` printed no result:\n{done.stdout}{done.stderr}")
    figures = [float(word) for word in row[1].split()]
    # When a pause of the guest upsets perftest's calibration of the clock, it prints inf or zeros.
    if any(figures) and all(map(math.isfinite, figures)):
        return figures
    say(f"one sample fewer: `{command}` could not measure the guest's clock")
    return [math.nan] * len(figures)


def bandwidth(route: Route, verb: str, size: int, count: int, options: str = "") -> float:
    """perftest's average bandwidth, in MiB/s."""
    _peak, average, _messages = _perftest(route, f"ib_{verb}_bw --noPeak {options}", size, count)
    return average


def long_bandwidth(route: Route, size: int, count: int) -> float:
    """With a fixed payload: iWARP's connect times out while perftest makes this much at random."""
    for guest in (route.server, route.client):
        guest.output(f"printf 0x71707270, >{_PAYLOAD}")
    return bandwidth(route, "write", size, count, f"--payload_file_path={_PAYLOAD}")


def message_rate(route: Route, size: int, count: int, verb: str = "write") -> float:
    _peak, _average, millions = _perftest(route, f"ib_{verb}_bw --noPeak", size, count)
    return millions * 1e6


def latency(route: Route, program: str, count: int, size: int = 8) -> tuple[float, float]:
    """The median and the 99th percentile, in microseconds."""
    _least, _most, median, _mean, _deviation, p99, _p999 = _perftest(route, program, size, count)
    return median, p99


def tcp_rate(route: Route) -> float:
    """iperf3's rate in Mbit/s, without its first second."""
    command = f"iperf3 --client {route.card.addr} --omit 1 --time 3 --json"
    _, done = run_pair(route.server, "iperf3 --server --one-off", route.client, command, _SECONDS)
    return float(json.loads(done.stdout)["end"]["sum_received"]["bits_per_second"]) / 1e6


def disk_reads(guest: Guest, disk: str, depth: int) -> float:
    """Random reads of 4 KiB a second, with so many in flight."""
    guest.wait_until(f"dd if={disk} count=0")
    figures = json.loads(guest.output(f"{_FIO} --filename={disk} --iodepth={depth}", _SECONDS))
    return float(figures["jobs"][0]["read"]["iops"])


def nvme_reads(route: Route, *depths: int) -> list[float]:
    address = route.card.addr
    route.server.output(f"QPRNIC_ADDR={address} {_NVME_TARGET} up")
    route.client.output(
        f"modprobe nvme-rdma && nvme connect -t rdma -a {address} -s 4420 -n demo", _SECONDS
    )
    rates = [disk_reads(route.client, "/dev/nvme0n1", depth) for depth in depths]
    route.client.output("nvme disconnect -n demo")
    route.server.output(f"{_NVME_TARGET} down")
    return rates
