# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running a server and its client, when the server listens on TCP or through the RDMA CM."""

import re
import time

from .guest import Guest
from .report import LabError
from .vm.channel import DEFAULT_SECONDS, Process, Result

_PERFTEST_ATTEMPTS = 5
# From the connection for the data, not the first: "invalid service ID", or ECONNREFUSED on iWARP.
_NOBODY_LISTENED = re.compile(r"Event: RDMA_CM_EVENT_REJECTED; error: (8|-111)\.")
# An iWARP listener's refusals look the same to its caller, but are counted.
_REFUSALS = "cat /sys/class/infiniband/*/ports/1/hw_counters/cm_{rejects,backlog_drops}"


def _listeners(guest: Guest) -> set[str]:
    lines = guest.system.output(
        "rdma resource show cm_id; ss --listening --tcp --numeric"
    ).splitlines()
    return {" ".join(line.split()) for line in lines if "LISTEN" in line}


def start_server(guest: Guest, command: str, timeout: float = DEFAULT_SECONDS) -> Process:
    """Start a command, and return once it listens."""
    deadline = time.monotonic() + timeout
    before = _listeners(guest)
    server = guest.start(command)
    while not _listeners(guest) - before:
        if not server.running:
            raise LabError(f"{server.wait().check().command} ended before it listened")
        if time.monotonic() > deadline:
            server.kill()
            raise LabError(f"`{command}` in {guest} did not listen within {timeout:g} s")
        time.sleep(0.1)
    return server


def run_pair(
    server: Guest,
    server_command: str,
    client: Guest,
    client_command: str,
    timeout: float = DEFAULT_SECONDS,
) -> tuple[Result, Result]:
    """The results of the server and of the client, which must both succeed."""
    serving = start_server(server, server_command, timeout)
    return _finish_pair(serving, client.start(client_command), timeout)


def _finish_pair(serving: Process, calling: Process, timeout: float) -> tuple[Result, Result]:
    try:
        client_result = calling.wait(timeout).check()
    except LabError as error:
        serving.kill()
        serving.wait(timeout)
        raise LabError(f"{error}\nThe server printed:\n{serving.stdout}{serving.stderr}") from None
    return serving.wait(timeout).check(), client_result


def run_perftest(
    server: Guest,
    client: Guest,
    command: str,
    address: str,
    timeout: float = DEFAULT_SECONDS,
    server_options: str = "",
) -> Result:
    """The client's result, for a command with -R.

    perftest's server tells its client to connect just before it listens, and the client does not
    survive a refusal. An emulated server sometimes loses that race, before any data has moved.
    Only then is it tried again: nobody listened, and no listener has refused anyone.
    """
    attempts_left = _PERFTEST_ATTEMPTS
    while True:
        attempts_left -= 1
        refusals = server.run(_REFUSALS).stdout
        serving = start_server(server, f"{command} {server_options}", timeout)
        calling = client.start(f"{command} {address}")
        try:
            return _finish_pair(serving, calling, timeout)[1]
        except LabError:
            too_early = _NOBODY_LISTENED.search(calling.stdout + calling.stderr)
            if not attempts_left or not too_early or server.run(_REFUSALS).stdout != refusals:
                raise
