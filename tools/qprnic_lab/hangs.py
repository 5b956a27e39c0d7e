# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a program that hangs is waiting for, from its threads, its event files and its queues."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from . import stacks
from .guest import Guest
from .messages import LabError
from .running import Row, RunningLab
from .stacks import Program

_MOST_QPS = 20
_MOST_CAUSES = 20
_SAMPLE_SECONDS = 0.5

# The causes that show only in a process. The card's own reasons come with their cures.
CURES = {
    "unacknowledged-event": "acknowledge every event that was taken before the object is destroyed",
    "unfinished-batch": "end each ibv_wr_start(), and each ibv_start_poll() that has succeeded",
    "unread-event": "read every channel that the program has, and its async_fd",
    "not-armed": "arm a CQ before the first wait, and again after each event",
    "unpolled": "poll every CQ, and poll until the CQ is empty",
    "unsignalled": "give IBV_SEND_SIGNALED to a request whose completion is awaited",
    "not-finished": "give the program more time, or take the QP to RTS if it waits for that",
    "not-connected": "take the QP to RTR before its peer sends",
    "nobody-sends": "look at what the sender waits for; a message may have been dropped",
    "nothing-posted": "post a request before waiting for its completion, and check each post",
    "no-connection": "start the client, and check its address and port",
    "unanswered-request": "answer each connection request with rdma_accept() or rdma_reject()",
    "no-disconnect": "have one end call rdma_disconnect()",
    "nothing-pending": "wait for an event only after a call that brings one has succeeded",
    "no-async-event": "wait for asynchronous events in a thread of their own",
    "stuck-in-kernel": "see the thread's stack, and the kernel's log",
    "card-failed": "handle IBV_EVENT_DEVICE_FATAL, and open the device again",
}
# These wait, with no limit, until the events of their object have been acknowledged.
_DESTROYERS = {
    "ibv_cmd_destroy_cq": ("ibv_destroy_cq", "ibv_ack_cq_events() or ibv_ack_async_event()"),
    "ibv_cmd_destroy_qp": ("ibv_destroy_qp", "ibv_ack_async_event()"),
    "ibv_cmd_destroy_srq": ("ibv_destroy_srq", "ibv_ack_async_event()"),
    "rdma_destroy_id": ("rdma_destroy_id", "rdma_ack_cm_event()"),
    "rdma_migrate_id": ("rdma_migrate_id", "rdma_ack_cm_event()"),
}
# A program often keeps a QP whose connection has ended in good order.
_ORDERLY = ("moved-to-error", "disconnected")
_CQ_WAIT, _CM_WAIT, _ASYNC_WAIT = "ibv_get_cq_event", "rdma_get_cm_event", "ibv_get_async_event"
_FILE_WAITS = [
    prefix + name
    for name in ("poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait", "epoll_pwait2")
    for prefix in ("", "__")
]


@dataclass(frozen=True)
class Cause:
    name: str
    who: str
    facts: str
    cure: str

    def __str__(self) -> str:
        return _lines(f"{self.who} hangs", f"  {self.name}: {self.facts}", f"  cure: {self.cure}")


@dataclass(frozen=True)
class Hang:
    causes: list[Cause] = field(default_factory=list)
    qps: list[Row] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)

    def __str__(self) -> str:
        told = {cause.facts for cause in self.causes[:_MOST_CAUSES]}
        parts = _at_most(_MOST_CAUSES, [*map(str, self.causes)], "causes")
        parts += _at_most(_MOST_QPS, [_describe_qp(row, told) for row in self.qps], "QPs")
        return "\n".join([*parts, *map(str, self.programs)])


def _lines(*lines: str) -> str:
    """A process chooses its own name, and must not start a line with it."""
    return "\n".join(line.replace("\n", "\\n") for line in lines)


def _at_most(limit: int, parts: list[str], name: str) -> list[str]:
    return parts[:limit] + ([f"(and {len(parts) - limit} more {name})"] if parts[limit:] else [])


def _describe_qp(row: Row, told: set[str]) -> str:
    owner = f"pid {row['pid']}" if row["pid"] else "kernel"
    head = f"{row['name']} QP {row['qp']} ({row['process']}, {owner}) is in {row['state']}"
    peer = f", connected to {row['peer']}" if row["peer"] else ""
    counts = ", ".join(f"{key} {row[key]}" for key in ("sends", "receives", "unpolled"))
    oldest = f"; the oldest is {row['oldest']}" if row["oldest"] else ""
    lines = [head + peer, f"  outstanding: {counts}{oldest}"]
    if row["waits_for"]:
        lines += [f"  it waits for {row['waits_for']}"]
    if row["reason"] and row["facts"] not in told:
        lines += [f"  {row['reason']}: {row['facts']}"]
    return _lines(*lines)


class _Waiter:
    """One process, with the rows that its node's cards have about it."""

    def __init__(
        self, program: Program, qps: list[Row], objects: list[Row], why: list[Row]
    ) -> None:
        self._program = program
        self._qps, self._objects = (
            [row for row in rows if row["pid"] == program.pid] for rows in (qps, objects)
        )
        # The child of a fork reports the mistake, and its parent may be the one that waits.
        self._forks = [
            row
            for row in why
            if row["reason"] == "forked"
            and (row["pid"] == program.pid or row["facts"].startswith(f"process {program.pid} "))
        ]
        self._cqs = {(qp["port"], cq["cq"]): cq for qp in self._qps for cq in qp["cqs"]}.values()

    def causes(self, lost_card: str | None) -> list[Cause]:
        """What is certain, or else what the process is left to wait for."""
        found = [*self._in_threads()] or [*self._on_the_card(), *self._unread()]
        if lost_card:
            found += [self._cause("card-failed", lost_card)]
        if not found:
            found = [*self._idle_connections(), *self._idle_queues()]
        if not found and self._is_in(_ASYNC_WAIT):
            facts = f"it is in {_ASYNC_WAIT}(), and nothing has happened to the card or its queues"
            found = [self._cause("no-async-event", facts)]
        return list(dict.fromkeys(found))

    def causes_while_busy(self, packets: int) -> list[Cause]:
        """The queues of a process that is at work are in another state at each look."""
        facts = f"its QPs have moved {packets} packets while the lab looked at it"
        return [*self._in_threads()] or [self._cause("not-finished", facts)]

    def _cause(self, name: str, facts: str) -> Cause:
        return Cause(name, self._program.who, facts, CURES[name])

    def _is_in(self, *functions: str) -> bool:
        return any(thread.is_in(*functions) for thread in self._program.threads)

    def _waits_only_in(self, *functions: str) -> bool:
        return all(thread.is_in(*functions) for thread in self._program.threads)

    def _awaits_cq_event(self) -> bool:
        """An event loop waits for its completion channel among its other files."""
        in_loop = self._program.has_channel and self._is_in(*_FILE_WAITS) and not self._is_polling()
        return self._is_in(_CQ_WAIT) or (in_loop and any(cq["unpolled"] for cq in self._cqs))

    def _in_threads(self) -> Iterator[Cause]:
        for thread in self._program.threads:
            if thread.is_in("pthread_cond_wait") and (inner := thread.is_in(*_DESTROYERS)):
                verb, missing = _DESTROYERS[inner]
                facts = f"{verb}() waits for an event that was taken, and never given to {missing}"
                yield self._cause("unacknowledged-event", facts)
            elif thread.spins and self._all_spin_on_a_lock():
                facts = f"thread {thread.tid} spins on the lock of a queue, which a batch holds"
                yield self._cause("unfinished-batch", facts)
            elif thread.state == "D":
                facts = f"thread {thread.tid} is in a system call that cannot be interrupted"
                yield self._cause("stuck-in-kernel", facts)

    def _all_spin_on_a_lock(self) -> bool:
        """Threads that share a queue meet at its lock too, but then one of them gets on."""
        spinners = [each for each in self._program.threads if each.spins]
        return all(each.is_in("pthread_spin_lock") for each in spinners)

    def _on_the_card(self) -> Iterator[Cause]:
        # A CQ is not armed again until its event has been read, and a program may poll instead.
        is_moot = "verbs" in self._program.unread.values() or not self._awaits_cq_event()
        for row in self._forks + [qp for qp in self._qps if qp["reason"]]:
            if row["reason"] not in _ORDERLY and not (row["reason"] == "not-armed" and is_moot):
                yield Cause(row["reason"], self._program.who, row["facts"], row["cure"])

    def _unread(self) -> Iterator[Cause]:
        contexts = [n for row in self._objects if row["kind"] == "context" for n in row["numbers"]]
        has_failed = any(qp["state"] == "ERR" for qp in self._qps)
        for fd, kind in self._program.unread.items():
            if kind == "cm":
                yield self._cause("unread-event", f"the RDMA CM's channel, fd {fd}, has an event")
            elif fd not in contexts:
                yield self._cause("unread-event", f"the completion channel, fd {fd}, has an event")
            # Most programs rightly ignore such events as COMM_EST.
            elif has_failed:
                yield self._cause("unread-event", f"the context's async_fd, fd {fd}, has an event")

    def _idle_queues(self) -> Iterator[Cause]:
        # Without the card there are no rows, and nothing is known of the queues.
        has_cq = self._cqs or any(row["kind"] == "cq" for row in self._objects)
        if not has_cq or self._waits_only_in(_CM_WAIT, _ASYNC_WAIT):
            return
        if self._cqs and self._awaits_cq_event() and not any(cq["armed"] for cq in self._cqs):
            yield self._cause("not-armed", "it waits for an event, and none of its CQs is armed")
        elif held := [cq for cq in self._cqs if cq["unpolled"]]:
            facts = ", ".join(f"CQ {cq['cq']} holds {cq['unpolled']}" for cq in held[:4])
            yield self._cause("unpolled", f"completions wait to be polled: {facts}")
        elif busy := [qp for qp in self._qps if qp["sends"]]:
            facts = f"QP {busy[0]['qp']} has requests, which wait for {busy[0]['waits_for']}"
            yield self._cause("not-finished", facts)
        else:
            yield from self._no_work()

    def _no_work(self) -> Iterator[Cause]:
        silent = [qp for qp in self._qps if qp["unsignalled"]]
        receivers = [qp for qp in self._qps if qp["receives"]]
        for qp in silent[:1]:
            facts = f"the last {qp['unsignalled']} of QP {qp['qp']}'s requests will never be "
            yield self._cause("unsignalled", facts + "reported: they are done, and unsignalled")
        for qp in receivers[:1]:
            facts = f"QP {qp['qp']} waits for a message"
            if qp["state"] == "INIT":
                yield self._cause("not-connected", f"{facts}, and takes none while it is in INIT")
            else:
                sender = f"{qp['peer']} has sent no more" if qp["peer"] else "none has come"
                yield self._cause("nobody-sends", f"{facts}, and {sender}")
        for qp in [qp for qp in self._qps if qp["reason"] in _ORDERLY and not receivers][:1]:
            facts = f"QP {qp['qp']} has stopped, and has nothing left to flush: {qp['facts']}"
            yield self._cause("nothing-posted", facts)
            return
        if not silent and not receivers and (self._is_in(_CQ_WAIT) or self._is_polling()):
            facts = "its CQs are empty, and none of its QPs has a request outstanding"
            yield self._cause("nothing-posted", facts)

    def _is_polling(self) -> bool:
        """A program that sleeps between its polls is hardly ever seen in one."""
        threads = self._program.threads
        return any(each.spins or each.is_in("clock_nanosleep", "sched_yield") for each in threads)

    def _idle_connections(self) -> Iterator[Cause]:
        ids = self._program.cm_ids
        connected = [each for each in ids if (each["state"], each["ps"]) == ("CONNECT", "TCP")]
        listeners = [each for each in ids if each["state"] == "LISTEN"]
        ready = {qp["qp"] for qp in self._qps if qp["state"] not in ("RESET", "INIT")}
        is_waiting = self._is_in(_CM_WAIT)
        if open_requests := [each for each in connected if each.get("lqpn") not in ready]:
            ends = f"{open_requests[0].get('src-addr')} and {open_requests[0].get('dst-addr')}"
            if self._objects or self._qps:
                yield self._cause("unanswered-request", f"the connection of {ends} is not made yet")
        elif connected:
            if self._waits_only_in(_CM_WAIT, _ASYNC_WAIT) and is_waiting:
                facts = f"it is in {_CM_WAIT}(), and its connection to "
                yield self._cause("no-disconnect", f"{facts}{connected[0].get('dst-addr')} is up")
        elif listeners:
            facts = f"it listens on {listeners[0].get('src-addr')}, and has no connection"
            yield self._cause("no-connection", facts)
        elif is_waiting:
            states = ", ".join(sorted({each["state"] for each in ids}))
            having = f"its IDs are in {states}" if ids else "it has no ID on a device"
            yield self._cause("nothing-pending", f"it is in {_CM_WAIT}(), and {having}")


def ask(lab: RunningLab, command: str) -> list[Row]:
    """No rows if the lab has no qprnicd, or if that has gone, which is among its problems."""
    with suppress(LabError):
        return lab.qprnicctl(command)
    return []


def waiting_qps(lab: RunningLab) -> list[Row]:
    """The QPs of processes, and those of the kernel that have requests."""
    return [row for row in ask(lab, "qps") if row["pid"] or row["sends"]]


def _packets(lab: RunningLab) -> Counter[tuple[str, int]]:
    """What each process has sent and received so far, by its port and its pid."""
    return Counter(
        {
            (row["name"], each["pid"]): each["rx_packets"] + each["tx_packets"]
            for row in ask(lab, "stats")
            for each in row.get("processes", {}).values()
        }
    )


def _packets_moved(lab: RunningLab) -> Counter[tuple[str, int]]:
    if not any(qp["pid"] for qp in waiting_qps(lab)):
        return Counter()
    before = _packets(lab)
    time.sleep(_SAMPLE_SECONDS)
    return _packets(lab) - before


def _is_retrying(qp: Row, pid: int) -> bool:
    """A send that waits for a receive keeps packets moving at both ends, and gets nowhere."""
    is_party = qp["pid"] == pid or f", pid {pid})" in (qp["peer"] or "")
    return is_party and (qp["waits_for"] or "").startswith("a receive at the peer")


def _progress(
    guest: Guest, program: Program, moved: Counter[tuple[str, int]], qps: list[Row]
) -> int:
    """How many packets this program has moved, unless they were retries."""
    ports = {card.adapter for card in guest.cards}
    return sum(
        packets
        for (port, pid), packets in moved.items()
        if port in ports
        and guest.local_pid(pid) == program.pid
        and not any(_is_retrying(qp, pid) for qp in qps)
    )


def rows_of(guest: Guest, rows: list[Row]) -> list[Row]:
    """Those about this node's cards, with the ids that the processes have in the node."""
    ports = {card.adapter for card in guest.cards}
    own = [row for row in rows if row["name"] in ports]
    return [row | {"pid": guest.local_pid(row["pid"])} if row.get("pid") else row for row in own]


def _lost_card(program: Program, cards: list[Row]) -> str | None:
    stopped = [row["name"] for row in cards if row.get("state") != "running"]
    if stopped:
        return f"the card {stopped[0]} has stopped"
    return "the device that it has open was removed" if program.lost_device else None


def examine(lab: RunningLab) -> Hang:
    """Why the lab's commands hang. Call it before they are killed."""
    # The cards come first: reading a stack interrupts epoll_wait(), and a program may then exit.
    moved = _packets_moved(lab)
    answers = [waiting_qps(lab), *(ask(lab, command) for command in ("objects", "why", "list"))]
    with ThreadPoolExecutor(len(lab.guests)) as pool:
        programs = [each for found in pool.map(stacks.running, lab.guests) for each in found]
    causes = []
    for program in filter(lambda each: each.uses_rdma, programs):
        guest = lab.guest(program.guest)
        qps, objects, why, cards = (rows_of(guest, rows) for rows in answers)
        waiter = _Waiter(program, qps, objects, why)
        if packets := _progress(guest, program, moved, answers[0]):
            causes += waiter.causes_while_busy(packets)
        else:
            causes += waiter.causes(_lost_card(program, cards))
    return Hang(causes, answers[0], programs)
