# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The guest's agent: it runs the lab's commands, any number at once, and relays their streams.

It imports little, because under emulation each import delays every boot.
"""

import os
import select
import signal
import socket
import sys

from . import frames

_CHUNK = 65536
# More than a pipe or a terminal can hold. A terminal gives 4 KiB for each read.
_LAST_READS = 64
_RECORDS_AT_ONCE = 256


class Agent:
    def __init__(self, port: int, listeners: list[socket.socket]) -> None:
        self._port = port
        self._listeners = {listener.fileno(): listener for listener in listeners}
        self._next_connection = frames.FIRST_CONNECTION
        self._decoder = frames.Decoder()
        self._pids: dict[int, int] = {}  # command number: its process, which leads a group
        self._exits: dict[int, int] = {}  # pidfd: command number
        self._outputs: dict[int, tuple[int, int]] = {}  # descriptor: kind, command number
        self._stdins: dict[int, int] = {}  # command number: descriptor
        self._unwritten: dict[int, list[bytes]] = {}  # command number: input that must wait
        self._acknowledgers: dict[int, frames.Acknowledger] = {}  # command number: for its input
        self._under_way: dict[int, int] = {}  # command number: bytes of output not yet DRAINED
        self._kernel_log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        self._taint = os.open("/proc/sys/kernel/tainted", os.O_RDONLY)

    def skip_kernel_log(self) -> None:
        os.lseek(self._kernel_log, 0, os.SEEK_END)

    def serve(self) -> None:
        self._send(frames.READY, 0)
        while True:
            writers = {self._stdins[number]: number for number in self._unwritten}
            outputs = [
                descriptor
                for descriptor, (_, number) in self._outputs.items()
                if self._under_way.get(number, 0) < frames.WINDOW
            ]
            own = (self._port, self._kernel_log, *self._listeners)
            poller = select.poll()
            for descriptor in (*own, *outputs, *self._exits):
                poller.register(descriptor, select.POLLIN)
            for descriptor in writers:
                poller.register(descriptor, select.POLLOUT)
            ready = {descriptor for descriptor, _ in poller.poll()}
            if self._kernel_log in ready:
                self._relay_kernel_log()
            for descriptor in ready & writers.keys():
                self._write_input(writers[descriptor])
            for descriptor in ready & self._outputs.keys():
                self._relay(descriptor)
            for descriptor in ready & self._exits.keys():
                self._finish(descriptor)
            # Last, because a new command may reuse the descriptors that were just closed.
            for descriptor in ready & self._listeners.keys():
                self._accept(self._listeners[descriptor])
            if self._port in ready and not self._receive():
                return

    def _send(self, kind: int, number: int, payload: bytes = b"") -> None:
        message = frames.encode(kind, number, payload)
        while message:
            message = message[os.write(self._port, message) :]

    def _receive(self) -> bool:
        data = os.read(self._port, _CHUNK)
        for kind, number, payload in self._decoder.feed(data):
            if kind in (frames.START, frames.START_ON_TERMINAL):
                self._start(number, payload.split(b"\0"), kind == frames.START_ON_TERMINAL)
            elif kind == frames.INPUT and number in self._stdins:
                self._unwritten.setdefault(number, []).append(payload)
            elif kind == frames.SIGNAL and number in self._pids:
                os.killpg(self._pids[number], int(payload))
            elif kind == frames.DRAINED and number in self._under_way:
                self._under_way[number] -= int(payload)
            elif kind == frames.SYNC:
                # The taint flags first, so that the log then has the warning for each that is set.
                taint = os.pread(self._taint, 32, 0)
                while self._relay_kernel_log():
                    pass
                self._send(frames.EXIT, number, taint)
        return bool(data)

    def _relay_kernel_log(self) -> bool:
        """Send a batch of records, and return whether there may be more."""
        records: list[bytes] = []
        while len(records) < _RECORDS_AT_ONCE:
            try:
                records.append(os.read(self._kernel_log, 8192))
            except BlockingIOError:
                break
            except BrokenPipeError:
                self._send(frames.KERNEL_LOG, 0)
        if records:
            self._send(frames.KERNEL_LOG, 0, b"".join(records))
        return len(records) == _RECORDS_AT_ONCE

    def _open_streams(self, number: int, stdin: int) -> None:
        self._stdins[number] = stdin
        self._acknowledgers[number] = frames.Acknowledger()
        self._under_way[number] = 0

    def _end(self, number: int, status: int) -> None:
        """Any later output is from the background. Nobody reads it, so it must not wait."""
        del self._under_way[number], self._acknowledgers[number]
        self._send(frames.EXIT, number, b"%d" % status)

    def _start(self, number: int, words: list[bytes], on_terminal: bool) -> None:
        actions: list[tuple[object, ...]]
        if on_terminal:
            master, slave = os.openpty()
            stdin, outputs, theirs = os.dup(master), {master: frames.STDOUT}, [slave]
            # Opening it by name, in the new session, makes it the controlling terminal.
            actions = [(os.POSIX_SPAWN_OPEN, 0, os.ttyname(slave), os.O_RDWR, 0)]
            actions += [(os.POSIX_SPAWN_DUP2, 0, target) for target in (1, 2)]
        else:
            (their_in, stdin), (out, their_out), (err, their_err) = os.pipe(), os.pipe(), os.pipe()
            outputs = {out: frames.STDOUT, err: frames.STDERR}
            theirs = [their_in, their_out, their_err]
            actions = [(os.POSIX_SPAWN_DUP2, end, target) for target, end in enumerate(theirs)]
        for descriptor in (stdin, *outputs):
            os.set_blocking(descriptor, False)
        self._outputs |= {descriptor: (kind, number) for descriptor, kind in outputs.items()}
        try:
            pid = os.posix_spawn(
                words[0], words, {}, file_actions=actions, setsid=True, setsigdef=[signal.SIGPIPE]
            )
        except OSError as error:
            os.close(stdin)
            self._send(frames.STDERR, number, f"cannot start the command: {error}\n".encode())
            self._send(frames.EXIT, number, b"126")
        else:
            self._pids[number] = pid
            self._open_streams(number, stdin)
            self._exits[os.pidfd_open(pid)] = number
        for descriptor in theirs:
            os.close(descriptor)

    def _accept(self, listener: socket.socket) -> None:
        number = self._next_connection
        self._next_connection += 1
        descriptor = listener.accept()[0].detach()
        os.set_blocking(descriptor, False)
        self._outputs[descriptor] = frames.STDOUT, number
        self._open_streams(number, os.dup(descriptor))
        self._send(frames.CONNECTED, number, listener.getsockname().encode())

    def _write_input(self, number: int) -> None:
        queue = self._unwritten[number]
        try:
            written = os.write(self._stdins[number], queue[0]) if queue[0] else 0
        except BlockingIOError:
            return
        except OSError:
            written = 0
        queue[0] = queue[0][written:]
        self._acknowledgers[number].add(written, lambda kind, size: self._send(kind, number, size))
        if not written:
            self._close_input(number)
        elif not queue[0]:
            del queue[0]
            if not queue:
                del self._unwritten[number]

    def _close_input(self, number: int) -> None:
        self._unwritten.pop(number, None)
        if number not in self._stdins:
            return
        if number >= frames.FIRST_CONNECTION:
            with socket.socket(fileno=self._stdins.pop(number)) as connection:
                connection.shutdown(socket.SHUT_WR)
        else:
            os.close(self._stdins.pop(number))

    def _relay(self, descriptor: int) -> bool:
        """Pass on one read of a command's output, and return whether there may be more."""
        try:
            data = os.read(descriptor, _CHUNK)
        except BlockingIOError:
            return False
        except OSError:  # how a terminal reports its end
            data = b""
        kind, number = self._outputs[descriptor]
        if data:
            if number in self._under_way:
                self._under_way[number] += len(data)
                self._send(kind, number, data)
            return True
        del self._outputs[descriptor]
        os.close(descriptor)
        if number >= frames.FIRST_CONNECTION:
            self._close_input(number)
            self._end(number, 0)
        return False

    def _finish(self, pidfd: int) -> None:
        number = self._exits.pop(pidfd)
        os.close(pidfd)
        self._close_input(number)
        # The streams may never end: a process that is left in the background still holds them.
        for descriptor in [each for each, (_, owner) in self._outputs.items() if owner == number]:
            for _ in range(_LAST_READS):
                if not self._relay(descriptor):
                    break
        code = os.waitstatus_to_exitcode(os.waitpid(self._pids.pop(number), 0)[1])
        self._end(number, code if code >= 0 else 128 - code)


def _listen(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    name = path.removeprefix("/run/qprnic/")
    listener.bind(name)
    # The helpers work for every user.
    os.chmod(name, 0o666)
    listener.listen()
    return listener


if __name__ == "__main__":
    # Under its own name, it survives a "pkill python3" in a user's script.
    with open("/proc/self/comm", "w") as comm:
        comm.write("qprnic-agent")
    sockets = [_listen(path) for path in (frames.CONTROL_SOCKET, frames.LAB_SOCKET)]
    if os.path.isdir(frames.PROVIDERS):
        sockets.append(_listen(frames.PROVIDER_SERVICE))
    # In a native node the channel is the standard input, and the kernel's past is not the lab's.
    is_native = sys.argv[1] == "-"
    agent = Agent(0 if is_native else os.open(sys.argv[1], os.O_RDWR), sockets)
    if is_native:
        agent.skip_kernel_log()
    agent.serve()
