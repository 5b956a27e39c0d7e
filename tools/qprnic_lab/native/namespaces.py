# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A lab's nodes as network namespaces of this machine, each with its cards."""

import os
import platform
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from .. import accounts, helpers, provider_store
from ..cards import Card
from ..config import Config
from ..guest import Guest
from ..in_guest import frames
from ..messages import LabError, error_line, last_lines, progress
from ..nodes import Nodes
from ..paths import CHECKOUT
from ..processes import query
from ..remote.providers import ProviderServer
from ..vm import adapter, daemons, priority
from ..vm.channel import Channel
from ..vm.console import LogFile
from ..vm.kernel_log import KernelLog
from . import changes, checks, devices, parts, providers, system
from .placement import Placement

# Not in the checkout, where root's files would be in its owner's way.
_LOGS = Path("/var/log/qprnic-lab")
_UNSHARE = "unshare --net --uts --ipc --mount --pid --fork --kill-child --mount-proc"


def _account(wanted: str) -> accounts.Account | None:
    """By getent, since the machine's users may come from a directory. None for root."""
    user = wanted.partition(":")[0]
    known = query("getent", "passwd", user), query("getent", "group")
    account = accounts.find(wanted, *known, may_be_new=False)
    return account if account.uid or account.gid else None


class Namespaces(Nodes):
    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        super().__init__(config, cleanup)
        self.kernel_release = platform.release()
        self._processes: dict[int, subprocess.Popen[bytes]] = {}  # by their nodes' numbers

    def prepare(self, cards: list[Card]) -> None:
        checks.require_root("--native")
        checks.require(parts.needed_checks())
        self._account = _account(self._config.user) if self._config.user else None
        self._parts = parts.get()
        self._make_logs(_LOGS)
        own = self._cleanup.enter_context(changes.of_a_lab())
        self.runtime, self.control = own.folder, adapter.control_path(own.folder)
        self.qprnicctl = self._parts.programs / "bin/qprnicctl"
        self.chart_library = self._parts.programs / "files" / self.chart_library.name
        self.providers = ProviderServer(providers.Supply(self._parts.can_build), [])
        command = [str(self.qprnicctl.with_name("qprnicd")), f"--control={self.control}"]
        for card in cards:
            command += adapter.option("slot=on", card, self._config.adapter_settings())
        with changes.exclusively():
            own.load(self._parts.modules)
            if self._config.explain != "never":
                own.let_driver_explain()
            devices.keep_managers_off(own, (card.mac for card in cards))
        with own.starting_daemon(command) as (words, lock):
            self.daemons.append(self._cleanup.enter_context(adapter.running(words, [lock])))
        priority.raise_adapter(self.daemons[0].pid)
        self._devices = devices.find(self.qprnicctl, self.control)
        self._write_files(cards)

    def launch(self, cards: list[list[Card]]) -> list[Guest]:
        nodes = f"{len(cards)} nodes" if len(cards) > 1 else "the node"
        progress.step(f"starting {nodes} on this machine's own kernel")
        # There is one kernel, so all nodes have the log that the first one's agent reads.
        kernel_log = KernelLog(self.logs / "guest1.log")
        guests = [self._start(number, own, kernel_log) for number, own in enumerate(cards, 1)]
        for guest in guests[1:]:
            guest.kernel_channel = guests[0].channel
            (self.logs / f"guest{guest.number}.log").symlink_to(kernel_log.file.path.name)
        return guests

    def await_start(self, guests: list[Guest]) -> None:
        for guest in guests:
            if not guest.channel.await_agent(system.SECONDS):
                what = "stopped as it started" if guest.stopped else "did not start"
                raise LabError(self.crash() or self.describe_stop(guest, what))
        # This takes the taint flags that the machine has had all along.
        guests[0].new_kernel_log()
        placement = Placement(
            {
                self._processes[guest.number].pid: [self._devices[c.adapter] for c in guest.cards]
                for guest in guests
            }
        )
        self._cleanup.enter_context(placement.kept())

    def kill(self) -> None:
        for process in self._processes.values():
            process.kill()

    def why_it_stopped(self, guest: Guest) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._processes[guest.number].wait(1)
        said = guest.console.text()
        return error_line(said) if said else "its agent has ended"

    def log_tail(self, guest: Guest) -> str:
        texts = (guest.kernel_log.file.text(), guest.console.text())
        return "\n".join([*(last_lines(t, 30) for t in texts if t), f"The logs are in {self.logs}"])

    def _write_files(self, cards: list[Card]) -> None:
        """What node-init makes each node's own files from."""
        folder = self.runtime / "qprnic"
        helpers.install(folder, None)
        for program in ("qprnicctl", "socat"):
            (folder / "programs" / program).symlink_to(f"../bundle/bin/{program}")
        (folder / "tools/socat").symlink_to("../bin/qprnic-in-base")
        (folder / "programs/python3").symlink_to(os.path.realpath(sys.executable))
        for file in self._parts.programs.glob("files/*"):
            (folder / file.name).symlink_to(f"bundle/files/{file.name}")
        without_socket = shutil.ignore_patterns("socket")
        shutil.copytree(self._parts.providers, folder / "providers", True, without_socket)
        for mount_point in ("stage", "sys"):
            (self.runtime / mount_point).mkdir()
        names = "".join(f"{c.addr} guest{c.guest_number}\n" for c in cards if not c.index)
        hosts = self.runtime / "hosts"
        hosts.write_bytes(names.encode() + Path("/etc/hosts").read_bytes())
        hosts.chmod(0o644)

    def _visible_folders(self) -> list[str]:
        """Those that commands need even if they are in /tmp, outer ones first."""
        shared = [name for share in self._config.folders() for name in share.names]
        needed = [Path.cwd(), CHECKOUT, Path(sys.prefix), Path(sys.base_prefix), *shared]
        return [str(each) for each in sorted(set(needed)) if each.is_dir()]

    def _start(self, number: int, cards: list[Card], kernel_log: KernelLog) -> Guest:
        name, programs = f"guest{number}", self._parts.programs
        console = LogFile(self.logs / f"{name}.console")
        script = [programs / "files/busybox", "sh", Path(__file__).with_name("node-init")]
        arguments = [self.runtime, programs, name, *self._visible_folders()]
        command = ["env", f"PATH={checks.SEARCH_PATH}", *_UNSHARE.split(), *script, *arguments]
        ours, theirs = socket.socketpair()
        with theirs, console.path.open("ab") as log:
            running = daemons.running(list(map(str, command)), log, log, stdin=theirs.fileno())
            self._processes[number] = self._cleanup.enter_context(running)
        asking = self.runtime / f"{name}-providers"
        services = self.services | {frames.PROVIDER_SERVICE: asking}
        channel = (
            Channel(ours, services, kernel_log.add) if number == 1 else Channel(ours, services)
        )
        guest = Guest(number, cards, channel, console, kernel_log)
        guest.is_native = True
        self._set_environment(guest, [self._devices[card.adapter].pci for card in cards])
        assert self.providers
        self._cleanup.enter_context(self.providers.serving(guest, asking))
        return guest

    def _set_environment(self, guest: Guest, addresses: Sequence[str]) -> None:
        guest.variables |= helpers.variables(self._config.guests, guest.cards) | {
            "PATH": checks.SEARCH_PATH,
            "QPRNIC_CONTROL": frames.CONTROL_SOCKET,
            "QPRNIC_SLOT_CARDS": " ".join(addresses),
            provider_store.VARIABLE: provider_store.LOADER,
        }
        if self._config.explain != "never":
            guest.variables["QPRNIC_EXPLAIN"] = "/run/qprnic/kmsg"
        if self._account:
            guest.set_account(self._account)
            guest.may_change_user = False
        guest.set_variables(self._config.env)
