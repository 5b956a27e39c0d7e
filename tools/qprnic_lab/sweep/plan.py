# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""From the events of a clean run to the cases of a sweep."""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from .. import units
from ..messages import LabError

KINDS = ("create", "register", "transition", "request", "connect", "link", "card")
CONNECTION = "connection"  # the opcode of an Event that is an incoming connection

# How many like events are picked by the seed, besides the first, the second and the last.
_MORE_COMMANDS, _MORE_REQUESTS = 5, 2
# Longer than the retries of a QP that the RDMA CM has connected, which take 4.3 s.
_LINK_DOWN = "link-down {} time=5s"

# Destroys are left out: a card that refuses one is reset, as under the kind "card".
_KIND_OF_COMMAND = {
    **dict.fromkeys(("create-pd", "create-cq", "resize-cq", "create-qp"), "create"),
    **dict.fromkeys(("create-srq", "resize-srq", "arm-srq", "join-group"), "create"),
    **dict.fromkeys(("create-mr", "modify-mr"), "register"),
    **dict.fromkeys(("create-listener", "connect", "accept"), "connect"),
}
# No card refuses to stop a QP.
_REFUSABLE_STATES = ("init", "rtr", "rts", "sqd", "same")
# A command that stands for each phase of a connection, besides the transfer.
_PHASES = (
    ("create-qp",),
    ("modify-qp state=rtr", "connect", "accept"),
    ("modify-qp state=rts",),
    ("modify-qp state=err", "destroy-qp"),
)

_LOCAL = ("loc-prot-err", "loc-len-err", "loc-qp-op-err")
_OF_KEYS = ("mw-bind-err", "loc-qp-op-err")
_REMOTE = ("rem-inv-req-err", "rem-op-err")
_RELIABLE = {
    "send": ("retry-exc-err", "rnr-retry-exc-err", *_REMOTE, *_LOCAL),
    "write": ("retry-exc-err", "rem-access-err", *_REMOTE, *_LOCAL),
    "read": ("retry-exc-err", "rem-access-err", "bad-resp-err", *_REMOTE, *_LOCAL),
    "atomic": ("retry-exc-err", "rem-access-err", "bad-resp-err", *_REMOTE, *_LOCAL),
    "flush": ("retry-exc-err", "rem-access-err", *_REMOTE),
}


@dataclass(frozen=True)
class Event:
    """Like events on one card, as "qprnicctl fault events" gives them."""

    port: str
    protocol: str
    opcode: str
    count: int
    type: str | None = None  # of the QP, for a work request
    state: str | None = None

    @property
    def name(self) -> str:
        detail = f" type={self.type}" if self.type else f" state={self.state}" if self.state else ""
        return self.opcode + detail

    def pick(self, nth: int) -> str:
        return f"opcode={self.name} nth={nth}"


@dataclass(frozen=True)
class Case:
    port: str
    fault: str  # in the words of "qprnicctl fault add"
    kind: str = "given"

    def __str__(self) -> str:
        return f"{self.port} {self.fault}"


def read_case(text: str) -> Case:
    port, *fault = text.split() or [""]
    if not fault:
        raise LabError(f"expected a port and a fault, as in 'guest1 fatal nth=3', not {text!r}")
    return Case(port.lower(), " ".join(fault))


def read_kinds(text: str) -> list[str]:
    kinds = [units.name(word) for word in text.replace(",", " ").split()]
    if unknown := [kind for kind in kinds or [text] if kind not in KINDS]:
        raise LabError(f"there is no kind {unknown[0]!r}; use one of {', '.join(KINDS)}")
    return kinds


def sample(count: int, more: int, seed: str) -> list[int]:
    """Which of `count` like events to fail, the most telling first."""
    ends = list(dict.fromkeys(nth for nth in (1, count, 2) if nth <= count))
    between = range(3, count)
    return ends + sorted(random.Random(seed).sample(between, min(more, len(between))))


def statuses(event: Event) -> Sequence[str]:
    """Those that a real card could give this work request."""
    is_reliable = event.type not in ("uc", "ud")
    if event.opcode in ("reg-mr", "local-inv", "bind-mw"):
        return _OF_KEYS
    if event.opcode == "receive":
        # An unreliable QP drops a message that is too long.
        return [status for status in _LOCAL if is_reliable or status != "loc-len-err"]
    if not is_reliable:
        return _LOCAL
    # iWARP leaves all resending to TCP.
    return [s for s in _RELIABLE[event.opcode] if event.protocol == "roce" or "retry" not in s]


def _request_faults(event: Event, seed: str) -> Iterator[str]:
    """Each status and each sampled request once, and not each with each."""
    faults = [f"fail-wr {{}} status={status}" for status in statuses(event)]
    if event.opcode != "receive":
        faults.insert(1, "qp-error {}")
    places = sample(event.count, _MORE_REQUESTS, seed)
    for index in range(max(len(faults), len(places))):
        yield faults[index % len(faults)].format(event.pick(places[index % len(places)]))


def _faults_of(event: Event, seed: str) -> tuple[str, list[str]]:
    """The kind of the cases that fail these events, and their faults."""
    if event.type:
        return "request", list(_request_faults(event, seed))
    places = sample(event.count, _MORE_COMMANDS, seed)
    if event.opcode == CONNECTION:
        refusals = [f"refuse-connection nth={nth}" for nth in places]
        return "connect", [*refusals, "stall-connection nth=1"]
    kind = "transition" if event.state in _REFUSABLE_STATES else _KIND_OF_COMMAND.get(event.opcode)
    return (kind, [f"fail-command {event.pick(nth)}" for nth in places]) if kind else ("", [])


def _phases(events: Sequence[Event]) -> list[str]:
    """The settings that wait for each phase of one card's run, those of the transfer first."""
    by_name = {event.name: event for event in events}
    requests = sorted((event for event in events if event.type), key=lambda event: -event.count)
    picks = [event.pick(nth) for event in requests[:1] for nth in ((event.count + 1) // 2, 1)]
    for names in _PHASES:
        picks += [by_name[name].pick(1) for name in names if name in by_name][:1]
    picks += [event.pick(event.count) for event in requests[:1]]
    picks += [event.pick(1) for event in requests[1:]]
    return list(dict.fromkeys(picks))


def _series(events: Sequence[Event], seed: int) -> Iterator[list[Case]]:
    """Each series has cases that are alike."""
    for event in events:
        kind, faults = _faults_of(event, f"{seed} {event.port} {event.name}")
        yield [Case(event.port, fault, kind) for fault in faults]
    for port in dict.fromkeys(event.port for event in events):
        own = [event for event in events if event.port == port]
        yield [Case(port, f"fatal {pick}", "card") for pick in _phases(own)]
        # A link cannot be cut while a frame is being taken off it.
        picks = _phases([event for event in own if event.opcode != "receive"])
        yield [Case(port, _LINK_DOWN.format(pick), "link") for pick in picks]


def cases(events: Sequence[Event], seed: int, kinds: Collection[str] = KINDS) -> list[Case]:
    """One case of each series comes before the second of any, so that a budget cuts off least."""
    ranked = [pair for series in _series(events, seed) for pair in enumerate(series)]
    # A stalled connection takes the RDMA CM over a minute to give up.
    ranked.sort(key=lambda pair: (pair[1].fault.startswith("stall"), pair[0]))
    return [case for _, case in ranked if case.kind in kinds]
