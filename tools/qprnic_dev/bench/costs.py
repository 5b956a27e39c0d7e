# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a strict card, a link with a setting, a trace and a lab without root's priority cost."""

import json
import subprocess
import sys
from dataclasses import dataclass

from qprnic_lab import Card, Config, Host, Lab, LabError, build_root, say

from . import labs, programs, stock
from .results import NAMES, ROCE, Measure, Results, Target, one, own
from .stock import Route

_MIB = 1 << 20
_MESSAGES = 10_000
# The link's rate is beyond what the host can copy, so only its bookkeeping shows.
_SETTINGS = ("strict=on", "rate=400gbit")
_TRACE = "a trace"
_VERBS = ("write", "send")

_RATES = {
    each: Measure(f"8-byte writes with {each}, against none", "times")
    for each in (*_SETTINGS, _TRACE)
}
_BULK = {
    each: Measure(f"1 MiB writes with {each}, against none", "times")
    for each in (*_SETTINGS, _TRACE)
}
_AS_ROOT = {verb: Measure(f"ib_{verb}_bw, 1 MiB, lab as it is run", "MiB/s") for verb in _VERBS}
_AS_USER = {
    verb: Measure(f"ib_{verb}_bw, 1 MiB, lab with no right to priority", "MiB/s") for verb in _VERBS
}

_TARGET = "iqn.2026-01.invalid.qprnic:bench"
_SERVED = {
    depth: Measure(f"tgt's time for a read on a strict card, {depth} in flight", "times")
    for depth in (1, 16)
}
_EXCHANGE = Measure("ib_send_lat -e on a strict card, against an ordinary one", "times")
_EXCHANGES = 5_000


@dataclass(frozen=True)
class _PlainAndStrict(Config):
    def cards_of(self, guest_number: int) -> list[Card]:
        hosts = enumerate((Host(), Host("strict", settings=("strict=on",))))
        return [Card("roce", guest_number, index, host=host) for index, host in hosts]


@dataclass(frozen=True)
class _EverySetting(Config):
    def cards_of(self, guest_number: int) -> list[Card]:
        hosts = [Host(), *(Host(str(n), settings=(each,)) for n, each in enumerate(_SETTINGS))]
        # The lab traces only its first qprnicd, so this one stands beside it meanwhile.
        hosts.append(Host("untraced"))
        kinds = [(protocol, host) for host in hosts for protocol in NAMES]
        return [
            Card(protocol, guest_number, index, host=host)
            for index, (protocol, host) in enumerate(kinds)
        ]


def _compare(results: Results, setting: str, route: Route, plain: Route) -> None:
    name = NAMES[route.card.protocol]
    with programs.served(plain, _MIB), programs.served(route, _MIB):
        results.add(_RATES[setting], name, programs.rate_ratio("write", route, plain))
        results.add(_BULK[setting], name, programs.rate_ratio("write", route, plain, _MIB))


def settings(results: Results, rounds: int) -> None:
    with labs.running(_EverySetting(guests=2), results) as lab:
        server, client = lab.guests
        routes = [Route(server, client, card.index) for card in server.cards]
        for number in range(1, rounds + 1):
            say(f"round {number} of {rounds}")
            for index, route in enumerate(routes[len(NAMES) : -len(NAMES)]):
                setting, protocol = divmod(index, len(NAMES))
                _compare(results, _SETTINGS[setting], route, routes[protocol])
            with lab.trace(with_timeline=True):
                for traced, plain in zip(routes, routes[-len(NAMES) :], strict=False):
                    _compare(results, _TRACE, traced, plain)
    results.targets.append(Target(_RATES[_TRACE], "itself", one, least=0.9))


def _serve_disks(lab: Lab) -> list[str]:
    """Have tgt serve one disk through each card, and return the disks as the client has them."""
    server, client = lab.guests
    admin = "tgtadm --lld iser --tid 1"
    server.output(
        f"""set -e; truncate --size 32M /tmp/disk
        tgtd --iscsi portal=127.0.0.1:3261 --iser pool_sz_mb=128
        {admin} --mode target --op new --targetname {_TARGET}
        {admin} --mode logicalunit --op new --lun 1 --backing-store /tmp/disk
        {admin} --mode target --op bind --initiator-address ALL
        {admin} --mode target --op bind --initiator-name {_TARGET}-client"""
    )
    client.output(
        f"""set -e; modprobe -a sd_mod ib_iser; mkdir -p /run/lock/iscsi
        echo InitiatorName={_TARGET}-client >/etc/iscsi/initiatorname.iscsi; iscsid"""
    )
    disks = ["/dev/sda", "/dev/sdb"]
    for card, disk in zip(server.cards, disks, strict=True):
        node = f"iscsiadm --mode node --targetname {_TARGET} --portal {card.addr} --interface iser"
        client.output(f"{node} --op new && {node} --login")
        client.wait_until(f"test -b {disk}")
    return disks


def strict_server(results: Results, rounds: int) -> None:
    packages = ("open-iscsi", "tgt")
    build_root.install(stock.TOOLS)
    with labs.running(_PlainAndStrict(guests=2, packages=packages), results) as lab:
        disks = _serve_disks(lab)
        for depth, measure in [*_SERVED.items()] * rounds:
            plain, strict = (stock.disk_reads(lab.guests[1], disk, depth) for disk in disks)
            results.add(measure, ROCE, plain / strict)
        routes = [Route(lab.guests[0], lab.guests[1], index) for index in range(2)]
        for _ in range(rounds):
            plain, strict = (stock.latency(r, "ib_send_lat -e", _EXCHANGES)[0] for r in routes)
            results.add(_EXCHANGE, ROCE, strict / plain)
    results.targets += [Target(m, "itself", one, most=1.3) for m in (*_SERVED.values(), _EXCHANGE)]


def _bandwidths(results: Results, rounds: int) -> list[tuple[str, str, float]]:
    with labs.running(Config(guests=2, protocol="both"), results) as lab:
        server, client = lab.guests
        return [
            (verb, name, stock.bandwidth(Route(server, client, index), verb, _MIB, _MESSAGES))
            for verb in _VERBS * rounds
            for index, name in enumerate(NAMES.values())
        ]


def unprivileged(results: Results, rounds: int) -> None:
    """Of all that a user who is not root lacks, only CAP_SYS_NICE bears on speed."""
    for verb, name, rate in _bandwidths(results, rounds):
        results.add(_AS_ROOT[verb], name, rate)
    command = ["setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"]
    command += [sys.executable, "-m", __name__, str(rounds)]
    done = subprocess.run(command, stdout=subprocess.PIPE, timeout=programs.SECONDS, check=False)
    if done.returncode != 0:
        raise LabError("the lab without CAP_SYS_NICE failed; its message is above")
    for verb, name, rate in json.loads(done.stdout):
        results.add(_AS_USER[verb], name, rate)
    results.targets += [
        Target(_AS_USER[verb], "share of the lab as it is run", own(_AS_ROOT[verb]), least=0.8)
        for verb in _VERBS
    ]


if __name__ == "__main__":
    print(json.dumps(_bandwidths(Results(), int(sys.argv[1]))))
