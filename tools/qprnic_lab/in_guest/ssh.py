# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""ssh between a lab's guests. The lab starts the command, so no key, server or link is needed."""

import getopt
import os
import select
import signal
import socket
import sys
import termios
import tty

from . import frames

_FAILED = 255
_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
# These ask for more than a command, or for a server that the user has started.
_FOR_OPENSSH = {"-D", "-G", "-J", "-L", "-N", "-O", "-Q", "-R", "-V", "-W", "-f", "-p", "-s", "-w"}
_OPENSSH = "/usr/bin/ssh"


def _fail(message: str) -> int:
    print(f"ssh: {message}", file=sys.stderr)
    return _FAILED


def _leave_to_openssh(reason: str) -> int:
    if os.path.exists(_OPENSSH):
        os.execv(_OPENSSH, ["ssh", *sys.argv[1:]])
    return _fail(f"{reason}, and there is no {_OPENSSH}")


def _write(descriptor: int, data: bytes) -> None:
    """rsync hands its ssh streams that do not block."""
    while data:
        select.select([], [descriptor], [])
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            continue


def _user(destination: str, options: list[tuple[str, str]]) -> str:
    """As for OpenSSH, the first that is named, or else the caller."""
    for flag, value in options:
        if flag == "-l":
            return value
        if flag == "-o" and value[:5].lower() in ("user=", "user "):
            return value[5:].strip()
    return destination.rpartition("@")[0] or f"{os.geteuid()}:{os.getegid()}"


def _is_plain(word: str) -> bool:
    """Whether it needs no quoting in JSON, whose module would double the time to start."""
    return word.isascii() and word.isprintable() and not {'"', "\\"} & set(word)


def _relay(lab: socket.socket, has_input: bool) -> int:
    def send(kind: int, payload: bytes) -> None:
        lab.sendall(frames.encode(kind, 1, payload))

    decoder, acknowledger, under_way = frames.Decoder(), frames.Acknowledger(), 0
    if not has_input:
        send(frames.INPUT, b"")
    while True:
        inputs = [0] if has_input and under_way < frames.WINDOW else []
        ready = select.select([lab.fileno(), *inputs], [], [])[0]
        if 0 in ready:
            send(frames.INPUT, typed := os.read(0, 32768))
            has_input, under_way = bool(typed), under_way + len(typed)
        if lab.fileno() not in ready:
            continue
        if not (data := lab.recv(65536)):
            return _fail("the other guest has stopped")
        for kind, _, payload in decoder.feed(data):
            if kind == frames.EXIT:
                return int(payload)
            if kind == frames.DRAINED:
                under_way -= int(payload)
                continue
            _write(2 if kind == frames.STDERR else 1, payload)
            acknowledger.add(len(payload), send)


def _watched(line: str) -> str:
    """Under a sweep, the other guest's watcher must see the command too."""
    if not line or not (watcher := os.environ.get("QPRNIC_WATCHER")):
        return line
    quoted = line.replace("'", "'\\''")
    return f"exec {watcher} join \"$0\" -c '{quoted}'"


def main() -> int:
    # Python would answer a reader that has seen enough, or Ctrl-C, with a traceback.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        early, (destination, *rest) = getopt.getopt(sys.argv[1:], _OPTIONS)
        late, command = getopt.getopt(rest, _OPTIONS)
    except (getopt.GetoptError, ValueError):
        return _leave_to_openssh("usage: ssh [OPTION]... guestN [COMMAND]...")
    flags = {flag for flag, value in early + late if (flag, value) != ("-p", "22")}
    if beyond := sorted(flags & _FOR_OPENSSH):
        return _leave_to_openssh(f"the lab's ssh only runs commands, and has no {beyond[0]}")
    host = destination.rpartition("@")[2]
    host = socket.gethostname() if host in ("localhost", "127.0.0.1") else host
    lab = socket.socket(socket.AF_UNIX)
    if error := lab.connect_ex(frames.LAB_SOCKET):
        return _fail(f"cannot reach the lab at {frames.LAB_SOCKET}: {os.strerror(error)}")
    answer = ""
    if _is_plain(host) and _is_plain(user := _user(destination, early + late)):
        lab.sendall(f'["ssh", "{host}", "{user}"]\n'.encode())
        answer = lab.makefile("rb", buffering=0).readline().decode()
    if answer.startswith('{"error"'):
        return _fail(answer.split('"')[3])
    if "true" not in answer:
        return _leave_to_openssh(f"{host!r} is no guest of this lab")

    on_terminal = os.isatty(0) and "-T" not in flags and ("-t" in flags or not command)
    start = frames.START_ON_TERMINAL if on_terminal else frames.START
    lab.sendall(frames.encode(start, 1, os.fsencode(_watched(" ".join(command)))))
    if not on_terminal:
        return _relay(lab, "-n" not in flags)
    saved = termios.tcgetattr(0)
    tty.setraw(0)
    try:
        return _relay(lab, True)
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)
