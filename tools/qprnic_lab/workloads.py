# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running a server and its client, when the server listens on TCP or through the RDMA CM."""

import time

from .guest import Guest
from .messages import LabError
from .vm.channel import DEFAULT_SECONDS, Process, Result

_HOOKS = "export LD_PRELOAD=/run/qprnic/perftest-hooks.so"
_LISTENING = "qprnic-lab: the server listens for the data"
_AWAIT_INPUT = "'read -r _'"
_POLL_SECONDS = 0.02


def start_server(
    guest: Guest, command: str, timeout: float = DEFAULT_SECONDS, *, keep_input: bool = False
) -> Process:
    """Start a command, and return once it listens."""
    deadline = time.monotonic() + timeout
    before = guest.system.output(["qprnic-new-listeners"])
    server = guest.start(command, keep_input=keep_input)
    while not guest.system.output(["qprnic-new-listeners", before]):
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


def _printed_by_server(serving: Process) -> str:
    return f"\nThe server printed:\n{serving.stdout}{serving.stderr}"


def _finish_pair(serving: Process, calling: Process, timeout: float) -> tuple[Result, Result]:
    try:
        client_result = calling.wait(timeout).check()
    except LabError as error:
        serving.kill()
        serving.wait(timeout)
        raise LabError(f"{error}{_printed_by_server(serving)}") from None
    serving.write(b"")
    return serving.wait(timeout).check(), client_result


def start_perftest(
    server: Guest,
    server_command: str,
    client: Guest,
    client_command: str,
    timeout: float = DEFAULT_SECONDS,
) -> tuple[Process, Process]:
    """Start perftest's server and client, and keep them from racing each other under -R.

    The client connects only once the server listens. The server does not close before its input
    has ended, so that a client on siw can finish its last send.
    """
    hooks = f"QPRNIC_AFTER_LISTEN='echo {_LISTENING} >&2' QPRNIC_BEFORE_CLOSE={_AWAIT_INPUT}"
    serving = start_server(server, f"{_HOOKS} {hooks}; {server_command}", timeout, keep_input=True)
    hooks = f"QPRNIC_BEFORE_CONNECT={_AWAIT_INPUT}"
    calling = client.start(f"{_HOOKS} {hooks}; {client_command}", keep_input=True)
    deadline = time.monotonic() + timeout
    # Without -R the hook never prints its line, and this loop lasts until either end has exited.
    while serving.running and calling.running and _LISTENING not in serving.stderr:
        if time.monotonic() > deadline:
            serving.kill()
            calling.kill()
            raise LabError(
                f"`{client_command}` in {client} still ran after {timeout:g} s:\n"
                f"{calling.stdout}{calling.stderr}{_printed_by_server(serving)}"
            )
        time.sleep(_POLL_SECONDS)
    calling.write(b"")
    return serving, calling


def run_perftest(
    server: Guest,
    client: Guest,
    command: str,
    address: str,
    timeout: float = DEFAULT_SECONDS,
    server_options: str = "",
) -> Result:
    """The client's result. Both ends must succeed."""
    serving, calling = start_perftest(
        server, f"{command} {server_options}", client, f"{command} {address}", timeout
    )
    return _finish_pair(serving, calling, timeout)[1]
