# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A lab that runs on the packages of a clean root, and on no part that the lab has built.

The root's qprnicd serves the cards. Each guest unloads the modules that the lab has loaded, and
starts the root's systemd, which has PID and mount namespaces of its own and all of the devices.
"""

import dataclasses
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.model.waiting import wait_for
from qprnic_lab import Card, Config, Guest, Host, Lab, Process, Result

from .clean_root import CleanRoot

# On a slow and busy host, an emulated guest has taken over 400 s to boot systemd.
_SECONDS = 1200
_ENTER = Path(__file__).parents[2] / "hosts/enter"
# The start of a guest's command that is to run under systemd, without the lab's variables.
ENTERING = "nsenter --target $(cat /run/systemd.pid) --mount --pid env -i PATH=/usr/sbin:/usr/bin"

_QPRNICD = """#!/bin/sh
exec unshare --mount sh -ec '
    for folder in proc dev run; do mount --rbind /$folder "$0/$folder"; done
    exec chroot "$0" /usr/bin/qprnicd "$@"' {root} "$@"
"""
# Writes go to memory, so that both guests can use one root.
_START_SYSTEMD = """
    set -e
    rmmod qprnic rdma_ucm ib_uverbs
    mkdir /run/clean
    cd /run/clean
    mkdir upper work root
    mount -t overlay -o lowerdir={root},upperdir=upper,workdir=work root root
    exec unshare --mount --pid --fork sh -ec '
        read -r pid _ </proc/self/stat
        echo $pid >/run/systemd.pid
        exec {enter} root env -i /usr/lib/systemd/systemd'
"""


@dataclasses.dataclass(frozen=True)
class _WithQprnicd(Config):
    qprnicd: Path | None = None

    def cards_of(self, guest_number: int) -> list[Card]:
        host = Host(program=self.qprnicd)
        return [dataclasses.replace(card, host=host) for card in super().cards_of(guest_number)]


class System:
    """Runs shell commands under the systemd of one guest."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self.cards = guest.cards

    def run(self, command: str) -> Result:
        return self._guest.run(_entered(command), _SECONDS)

    def output(self, command: str) -> str:
        return self.run(command).check().stdout

    def wait_until(self, command: str) -> None:
        self._guest.wait_until(_entered(command), _SECONDS)


def _entered(command: str) -> str:
    variables = "LANG=C.UTF-8 QPRNIC_CONTROL=/run/qprnicd/control"
    return f"{ENTERING} {variables} bash -c {shlex.quote(command)}"


def _await_boot(guest: Guest, systemd: Process) -> None:
    def has_booted_or_ended() -> bool:
        time.sleep(1)
        return not systemd.running or system.run(has_booted).status == 0

    system = System(guest)
    has_booted = "systemctl is-active multi-user.target && test -c /dev/infiniband/rdma_cm"
    wait_for(has_booted_or_ended, f"systemd in {guest}", _SECONDS)
    assert systemd.running, systemd.stderr
    # If udev had not loaded the driver, bring_up() would load the lab's own.
    system.output("udevadm settle && test -d /sys/module/qprnic")
    guest.bring_up()


@contextmanager
def running(root: CleanRoot, scratch: Path) -> Iterator[Lab]:
    """Two guests, each with a card of each protocol."""
    folder, qprnicd = shlex.quote(str(root.folder)), scratch / "qprnicd"
    qprnicd.write_text(_QPRNICD.format(root=folder))
    qprnicd.chmod(0o755)
    with Lab(_WithQprnicd(guests=2, protocol="both", shares=[root.folder], qprnicd=qprnicd)) as lab:
        started = [
            guest.start(_START_SYSTEMD.format(root=folder, enter=_ENTER)) for guest in lab.guests
        ]
        for guest, systemd in zip(lab.guests, started, strict=True):
            _await_boot(guest, systemd)
        yield lab
