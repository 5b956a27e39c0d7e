# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Looks at a node's processes from outside, and prints what it sees as JSON.

Usage: python3 -c SOURCE SECONDS UNWINDER_OPTIONS [PID...]

The lab sends this file's text, so it imports nothing of the lab's.
"""

import ctypes
import json
import os
import select
import subprocess
import sys
import time
from contextlib import suppress

_MOST_PROCESSES = 32
_SAMPLE_SECONDS = 0.5
_UNWIND_SECONDS = 30
_LOOKS_AT_A_LOCK = 8
_KERNEL_THREAD = 0x200000
_PIDFD_GETFD = 438  # on every architecture
_EVENT_FILES = {"anon_inode:[infinibandevent]": "verbs", "/dev/infiniband/rdma_cm": "cm"}
# The node's own programs, and those that only start others.
_OF_THE_NODE = {"qprnic-agent", "qprnic-watch", "systemd-udevd", "(udev-worker)", "qprnicd"}
_WRAPPERS = {"sh", "bash", "dash", "busybox", "timeout", "make", "qprnic-pair", "shell"}


class Task:
    """One reading of a process's or a thread's stat file."""

    def __init__(self, folder: str) -> None:
        with open(f"{folder}/stat", errors="replace") as file:
            head, _, tail = file.read().rpartition(") ")
        fields = tail.split()
        self.name = head.partition(" (")[2]
        self.state, self.parent = fields[0], int(fields[1])
        self.is_kernel = bool(int(fields[6]) & _KERNEL_THREAD)
        self.ticks = int(fields[11]) + int(fields[12])


def _tasks(folder: str) -> dict[int, Task]:
    found = {}
    with suppress(OSError):
        for name in filter(str.isdigit, os.listdir(folder)):
            with suppress(OSError, IndexError):
                found[int(name)] = Task(f"{folder}/{name}")
    return found


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _files(pid: int) -> dict[int, str]:
    try:
        return {int(fd): _link(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")}
    except OSError:
        return {}


def _ancestors(pid: int, processes: dict[int, Task]) -> list[int]:
    line: list[int] = []
    while pid in processes and pid not in line:
        line.append(pid)
        pid = processes[pid].parent
    return line


def _of_commands(processes: dict[int, Task]) -> list[int]:
    """A node may share /proc with others, and a daemon has left its command's family."""
    ours, network = _ancestors(os.getpid(), processes), _link("/proc/self/ns/net")
    parents = {task.parent for task in processes.values()}
    return [
        pid
        for pid, task in processes.items()
        if not (task.is_kernel or task.state == "Z" or pid in ours or task.name in _OF_THE_NODE)
        and not (task.name in _WRAPPERS and pid in parents)
        and (_link(f"/proc/{pid}/ns/net") == network or ours[1] in _ancestors(pid, processes))
    ]


def _unread_events(pid: int, files: dict[int, str]) -> dict[int, str]:
    """The kind of each event file that is readable. Polling a copy takes no event from it."""
    unread = {}
    with suppress(OSError):
        pidfd = os.pidfd_open(pid)
        for fd, path in files.items():
            kind = next((kind for end, kind in _EVENT_FILES.items() if path.endswith(end)), None)
            if kind and (copy := ctypes.CDLL(None).syscall(_PIDFD_GETFD, pidfd, fd, 0)) >= 0:
                if select.select([copy], [], [], 0)[0]:
                    unread[fd] = kind
                os.close(copy)
        os.close(pidfd)
    return unread


def _output(command: list[str], deadline: float) -> str:
    """A thread that sleeps in the kernel without end cannot be attached to."""
    seconds = min(_UNWIND_SECONDS, deadline - time.monotonic())
    try:
        printed = subprocess.run(command, capture_output=True, timeout=seconds, check=False).stdout
    except subprocess.TimeoutExpired as late:
        printed = late.stdout or b""
    except OSError:
        printed = b""
    return printed.decode(errors="replace")


def _uses_rdma(files: dict[int, str]) -> bool:
    return any("/dev/infiniband/" in path for path in files.values())


def _has_channel(files: dict[int, str]) -> bool:
    """Each open device has one event file of its own, and any other is a completion channel."""
    events = sum(_EVENT_FILES.get(path) == "verbs" for path in files.values())
    return events > sum("/dev/infiniband/uverbs" in path for path in files.values())


def _is_removed_device(path: str) -> bool:
    return "/dev/infiniband/uverbs" in path and path.endswith(" (deleted)")


def _kernel_stack(pid: int, tid: int) -> str:
    with suppress(OSError), open(f"/proc/{pid}/task/{tid}/stack") as file:
        return file.read()
    return ""


def _threads(pid: int, before: dict[int, Task]) -> list[dict[str, object]]:
    """A thread spins or is stuck only if it was so at the earlier look too."""
    threads: list[dict[str, object]] = []
    for tid, task in _tasks(f"/proc/{pid}/task").items():
        stays = tid in before and before[tid].state == task.state
        is_stuck = stays and task.state == "D" and task.ticks == before[tid].ticks
        threads.append(
            {
                "tid": tid,
                "name": task.name,
                "state": "S" if task.state == "D" and not is_stuck else task.state,
                "spins": stays and task.state == "R" and task.ticks > before[tid].ticks,
                "kernel_stack": _kernel_stack(pid, tid) if is_stuck else "",
            }
        )
    return threads


def _stacks(pid: int, spinners: int, options: list[str], deadline: float) -> str:
    """A loop that polls is caught at its queue's lock now and then, but never each time."""
    for _ in range(_LOOKS_AT_A_LOCK):
        stacks = _output(["eu-stack", *options, f"--pid={pid}"], deadline)
        if not spinners or stacks.count("pthread_spin_lock") < spinners:
            break
    return stacks


def look(seconds: float, options: list[str], wanted: list[int]) -> dict[str, object]:
    deadline, processes = time.monotonic() + seconds, _tasks("/proc")
    files = {pid: _files(pid) for pid in wanted or _of_commands(processes) if pid in processes}
    pids = sorted(files, key=lambda pid: not _uses_rdma(files[pid]))[:_MOST_PROCESSES]
    before = {pid: _tasks(f"/proc/{pid}/task") for pid in pids}
    # A busy program has an unread event now and then, so only one that stays counts.
    unread = {pid: _unread_events(pid, files[pid]) for pid in pids}
    time.sleep(_SAMPLE_SECONDS if pids else 0)
    threads = {pid: _threads(pid, before[pid]) for pid in pids}
    programs = [
        {
            "pid": pid,
            "name": processes[pid].name,
            "uses_rdma": _uses_rdma(files[pid]),
            "has_channel": _has_channel(files[pid]),
            "lost_device": any(map(_is_removed_device, files[pid].values())),
            "threads": threads[pid],
            "unread": sorted(unread[pid].items() & _unread_events(pid, files[pid]).items()),
        }
        for pid in pids
    ]
    has_ids = any(path.endswith("/rdma_cm") for pid in pids for path in files[pid].values())
    ids = _output(["rdma", "-j", "resource", "show", "cm_id"], deadline) if has_ids else ""
    for pid, program in zip(pids, programs, strict=True):
        if any(thread["state"] != "D" for thread in threads[pid]):
            spinners = sum(bool(thread["spins"]) for thread in threads[pid])
            program["stacks"] = _stacks(pid, spinners, options, deadline)
    return {"programs": programs, "cm_ids": ids}


if __name__ == "__main__":
    print(json.dumps(look(float(sys.argv[1]), sys.argv[2].split(), [*map(int, sys.argv[3:])])))
