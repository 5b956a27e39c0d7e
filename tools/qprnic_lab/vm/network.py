# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Network namespaces for taps and bridges, so that the host's own network is never touched."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..messages import LabError
from . import daemons

MTU = 9000
UPLINK = "uplink"
_TUN = "/dev/net/tun"
_COMMAND_SECONDS = 60
# An emulated guest falls far behind a burst, and a tap's default queue would then lose frames.
_QUEUE_FRAMES = 20000
# The namespace only carries frames, and must add none of its own.
_SILENCE = "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6"


@dataclass(frozen=True)
class Namespace:
    path: str

    @property
    def prefix(self) -> list[str]:
        """The words that run a command in here."""
        return ["nsenter", f"--net={self.path}"]

    def run(self, *command: str, feed: str = "") -> str:
        done = subprocess.run(
            [*self.prefix, *command],
            input=feed,
            capture_output=True,
            text=True,
            timeout=_COMMAND_SECONDS,
            check=False,
        )
        if done.returncode != 0:
            raise LabError(f"{command[0]} failed in the lab's network:\n{feed}\n{done.stderr}")
        return done.stdout

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", feed="\n".join(commands))

    def bridge_taps(self, *taps: str) -> None:
        """Make the bridge br0, and these taps on it."""
        commands = ["link add br0 up type bridge mcast_snooping 0"]
        for tap in taps:
            commands += [
                f"tuntap add {tap} mode tap",
                f"link set {tap} mtu {MTU} txqueuelen {_QUEUE_FRAMES} master br0 up",
            ]
        self.ip(*commands)


@contextmanager
def namespace() -> Iterator[Namespace]:
    """A new network namespace. Only a descriptor holds it, so it cannot outlive the lab."""
    if not os.access(_TUN, os.R_OK | os.W_OK):
        raise LabError(f"taps need {_TUN}; load the module tun, and give the file mode 0666")
    command = ["unshare", "--net", "sh", "-c", f"{_SILENCE}; echo; exec sleep {_COMMAND_SECONDS}"]
    with daemons.running(command, subprocess.PIPE, None) as maker:
        assert maker.stdout
        with maker.stdout:
            if not maker.stdout.readline():
                raise LabError("cannot make a network namespace; the cause is above")
        descriptor = os.open(f"/proc/{maker.pid}/ns/net", os.O_RDONLY)
    try:
        yield Namespace(f"/proc/{os.getpid()}/fd/{descriptor}")
    finally:
        os.close(descriptor)
