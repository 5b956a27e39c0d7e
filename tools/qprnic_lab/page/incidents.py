# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What has happened on the network, in sentences, from the summary of a trace."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .figures import counted, duration, listed, moment, rate, size, times

Row = dict[str, Any]

# Below these, a thing is part of any busy run and no incident.
_FULL_QUEUE = 1 / 4
_SHARE_OF_A_SENDER = 1 / 20
_SHARE_RESENT = 1 / 20
_FEWEST_RESENT = 10
_LONG_PAUSE_NS = 1_000_000
_LONG_STARVATION_NS = 10_000_000
_MOST_QPS = 5


class Incident(NamedTuple):
    title: str
    text: str
    advice: str = ""


def total(port: Row, series: str) -> int:
    return int(sum(port["series"][series]))


def _marks(summary: Row, port: Row, kind: str) -> list[Row]:
    return [m for m in summary["marks"] if (m["port"], m["kind"]) == (port["name"], kind)]


def _when(marks: list[Row]) -> str:
    return f" at {listed(moment(mark['time_ns']) for mark in marks)}" if marks else ""


def _cause(marks: list[Row]) -> str:
    return f" The {'first ' if marks[1:] else ''}cause is that {marks[0]['text']}." if marks else ""


def _card(summary: Row, port: Row) -> Iterator[Incident]:
    name, failures = port["name"], _marks(summary, port, "card failed")
    if port["card_failures"]:
        last = failures[-1]["time_ns"] if failures else 0
        starts = [m for m in _marks(summary, port, "card started") if m["time_ns"] > last]
        end = f"Its driver started it again{_when(starts[:1])}." if starts else "It stayed down."
        yield Incident(
            f"The card of {name} crashed",
            f"The card failed {times(port['card_failures'])}{_when(failures)}, and lost "
            f"all of its QPs. Its link went down with it, so the cable is not at fault."
            f"{_cause(failures)} {end}",
            "A program must open the device again after a crash, and connect anew.",
        )
    if port["card_resets"]:
        yield Incident(
            f"The card of {name} was reset",
            f"Its driver stopped the card {times(port['card_resets'])}"
            f"{_when(_marks(summary, port, 'card reset'))}, and all of its QPs were lost.",
            "The kernel's log of that node says why, unless the driver was unloaded.",
        )


def _link(summary: Row, port: Row) -> Iterator[Incident]:
    if not (downs := port["link_downs"]):
        return
    marks = _marks(summary, port, "link down")
    yield Incident(
        f"The link of {port['name']} {'flapped' if downs > 1 else 'went down'}",
        f"The link went down {times(downs)}{_when(marks)}, for "
        f"{duration(port['down_ns'])}{' in all' * (downs > 1)}, while the card kept running."
        f"{_cause(marks)}",
        "An RC QP outlasts an outage that is shorter than its timeout times its retries.",
    )


def _senders(port: Row) -> list[str]:
    sent = port["congesting_bytes_from"]
    shares = {name: sent[name] / sum(sent.values()) for name in sorted(sent, key=sent.get)[::-1]}
    least = min(_SHARE_OF_A_SENDER, 1 / (4 * len(shares) or 1))
    named = [name for name, share in shares.items() if share >= least]
    return [f"{name} ({shares[name]:.0%})" for name in named] if named[1:] else named


def _congestion(summary: Row, port: Row) -> Iterator[Incident]:
    peak, senders = max(port["series"]["queue_peak_bytes"]), _senders(port)
    drops, marks, pauses = (total(port, k) for k in ("queue_drops", "ecn_marks", "pauses_sent"))
    if not senders or not (marks or pauses or peak >= _FULL_QUEUE * port["buffer_bytes"]):
        return
    deeds = [f"dropped {counted(drops, 'packet')}"] if drops else []
    deeds += [f"marked {counted(marks, 'packet')}"] if marks else []
    deeds += [f"sent {counted(pauses, 'pause')}"] if pauses else []
    limits = [
        qp["lowest_limit_bytes_per_s"]
        for qp in summary["qps"]
        if qp["held_by"] == port["name"] and qp["lowest_limit_bytes_per_s"]
    ]
    yield Incident(
        f"{'Incast' if senders[1:] else 'Congestion'} at {port['name']}",
        f"{listed(senders)} sent more to {port['name']} than its link of "
        f"{rate(port['link_bytes_per_s'])} carries. Its queue in the switch grew to {size(peak)} "
        f"of {size(port['buffer_bytes'])}{', and ' if deeds else ''}{listed(deeds)}."
        + (
            f" DCQCN slowed its senders down to as little as {rate(min(limits))}." if limits else ""
        ),
        "" if marks else f"With ecn=on for {port['name']}, its senders would slow down in time.",
    )


def _most(summary: Row, key: str, least: int) -> list[Row]:
    return sorted((qp for qp in summary["qps"] if qp[key] >= least), key=lambda qp: -qp[key])


def _victims(summary: Row) -> Iterator[Incident]:
    ports = {port["name"]: port for port in summary["ports"]}
    victims = [
        qp
        for qp in _most(summary, "paused_ns", _LONG_PAUSE_NS)
        if qp["held_by"] and qp["peer_port"] and qp["tx_useful_bytes"]
        if qp["peer_port"] not in ports[qp["port"]]["paused_ns_by"]
    ]
    for qp in victims[:_MOST_QPS]:
        by = qp["held_by"]
        yield Incident(
            f"A flow from {qp['port']} to {qp['peer_port']} was starved by the pauses of {by}",
            f"{qp['who']} was paused for {duration(qp['paused_ns'])}, although it sends nothing "
            f"to {by}. A pause stops all that {qp['port']} sends. The queue of {by} was filled by "
            f"{listed(_senders(ports[by]))}.",
            f"With ecn=on for {by}, only the QPs that send there would slow down.",
        )


def _receivers(summary: Row) -> Iterator[Incident]:
    for qp in _most(summary, "starved_ns", _LONG_STARVATION_NS)[:_MOST_QPS]:
        yield Incident(
            f"Slow receiver at {qp['port']}",
            f"{qp['who']} had no receive posted when a message came. It kept "
            f"{qp['peer'] or 'its peer'} waiting for {duration(qp['starved_ns'])} in all, and "
            f"turned a message away {times(qp['missing_receives'])}.",
            "Post more receives ahead, or post each one again sooner.",
        )
    lossy = [qp for qp in _most(summary, "missing_receives", 1) if qp["type"] in ("UC", "UD")]
    for qp in lossy[:_MOST_QPS]:
        yield Incident(
            f"Slow receiver at {qp['port']}",
            f"{qp['who']} had no receive posted for {counted(qp['missing_receives'], 'message')}, "
            f"and a {qp['type']} QP drops such messages.",
            "Post more receives ahead, or post each one again sooner.",
        )


def _resending(_: Row, port: Row) -> Iterator[Incident]:
    useful, again = total(port, "tx_useful_bytes"), total(port, "resent_bytes")
    packets = total(port, "resent_packets")
    if packets >= _FEWEST_RESENT and again > _SHARE_RESENT * (useful + again):
        yield Incident(
            f"{again / (useful + again):.0%} of what {port['name']} sent was sent again",
            f"It sent {size(useful)} of useful data, and {size(again)} again in "
            f"{counted(packets, 'packet')}. Its counters of packets and bytes include both.",
        )


def find(summary: Row) -> list[Incident]:
    """Causes come before their effects."""

    def at_ports(*finders: Any) -> list[Incident]:  # noqa: ANN401
        return [each for at in finders for port in summary["ports"] for each in at(summary, port)]

    return [
        *at_ports(_card, _link, _congestion),
        *_victims(summary),
        *_receivers(summary),
        *at_ports(_resending),
    ]
