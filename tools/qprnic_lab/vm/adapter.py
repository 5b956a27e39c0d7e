# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab's qprnicd."""

import json
import os
import re
import select
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..cards import Card, Host
from ..messages import LabError
from . import daemons, network

_READY_LINE = b"qprnicd: ready\n"
_READY_SECONDS = 30
# qprnicctl would pass these requests and their answers on unchanged, and is slow to start.
_PASSED_ON = re.compile(r"(list|stats|qps|fault|link|expect)( \w[\w.,=%-]{,63}){,15}", re.ASCII)


def socket_path(folder: Path, card: Card) -> Path:
    return folder / f"card-{card.guest_number}-{card.index}"


def control_path(folder: Path, host_name: str = "") -> Path:
    return folder / f"control{host_name}"


def option(place: str, card: Card, settings: Sequence[str]) -> list[str]:
    """qprnicd's --adapter for the card. `place` is the setting that says where the card is."""
    identity = f"protocol={card.protocol},mac={card.mac},name={card.adapter}"
    return ["--adapter", ",".join([place, identity, *settings, *card.host.settings])]


def serving(
    program: Path,
    host: Host,
    cards: list[Card],
    folder: Path,
    outside: network.Namespace | None,
    settings: Sequence[str] = (),
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    """Run qprnicd with a socket for each card."""
    command = [str(host.program or program), "--control", str(control_path(folder, host.name))]
    if outside and host.has_uplink:
        # No card lies between a lab's taps, so only Linux cuts trains up.
        command = [*outside.prefix, *command, "--tap", f"{host.tap},trains=on"]
    for card in cards:
        command += option(f"socket={socket_path(folder, card)}", card, settings)
    return running(command)


@contextmanager
def running(
    command: Sequence[str], descriptors: Sequence[int] = ()
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a qprnicd, and wait until it is ready. Its stderr is the lab's."""
    with daemons.running(command, subprocess.PIPE, None, descriptors) as process:
        assert process.stdout
        with process.stdout:
            _await_ready(process.stdout.fileno())
            yield process
            if process.poll() is None:
                _stop(process)


def _ask_qprnicd(control: Path, request: str) -> dict[str, Any]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_READY_SECONDS)
        try:
            connection.connect(str(control))
            # If sending fails, qprnicd has turned us away, and its answer says why.
            with suppress(BrokenPipeError):
                connection.sendall(f"{request}\n".encode())
            with connection.makefile("rb") as lines:
                answer = dict(json.loads(lines.readline()))
        except ValueError:
            answer = {"error": "the connection ended with no answer"}
        except TimeoutError:
            raise
        except OSError as error:
            answer = {"error": f"cannot reach qprnicd at {control}: {error.strerror}"}
    if "error" in answer:
        raise LabError(f"qprnicctl: {answer['error']}")
    return answer


def _ask_qprnicctl(qprnicctl: Path, control: Path, words: Sequence[str]) -> dict[str, Any]:
    command = [str(qprnicctl), "--socket", str(control), "--json", *words]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=_READY_SECONDS, check=False
    )
    if done.returncode != 0:
        raise LabError(done.stderr.strip())
    return dict(json.loads(done.stdout))


def ask(qprnicctl: Path, control: Path, words: Sequence[str]) -> list[dict[str, Any]]:
    """The rows of qprnicctl's answer."""
    try:
        if _PASSED_ON.fullmatch(request := " ".join(words)) and "help" not in words:
            answer = _ask_qprnicd(control, request)
        else:
            answer = _ask_qprnicctl(qprnicctl, control, words)
    except (subprocess.TimeoutExpired, TimeoutError):
        raise LabError(f"qprnicd did not answer within {_READY_SECONDS} s") from None
    return list(next(iter(answer.values())))


def _await_ready(stdout: int) -> None:
    deadline = time.monotonic() + _READY_SECONDS
    printed = b""
    while _READY_LINE not in printed:
        if not select.select([stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            raise LabError(f"qprnicd was not ready within {_READY_SECONDS} s")
        if not (data := os.read(stdout, 4096)):
            raise LabError("qprnicd ended before it was ready; its own message is above")
        printed += data


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(daemons.STOP_SECONDS)
    except subprocess.TimeoutExpired:
        raise LabError(f"qprnicd ignored SIGTERM for {daemons.STOP_SECONDS} s") from None
