# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A lab: one qprnicd and its nodes, from the build to the last process's end."""

import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from . import tracing
from .cards import Card
from .config import Config
from .explain import Findings
from .guest import Guest
from .machines import VirtualMachines
from .messages import LabError
from .native.namespaces import Namespaces
from .nodes import Nodes
from .prepare.kernels import Kernel
from .remote.forward import forwarding
from .remote.server import GuestServer
from .running import Row, RunningLab
from .vm import adapter, daemons
from .vm.accelerator import Accelerator
from .vm.console import find_warning

# How long to wait for a failed card to recover, which takes at most 10 s.
_RETURN_SECONDS = 15


class Lab(RunningLab):
    """Entering it builds the product, starts the nodes and brings their cards up."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.shared = [name for each in config.folders() if each.writable for name in each.names]
        if config.native:
            self.shared = [Path("/")]
        self._findings = Findings(self)
        self._cleanup = ExitStack()
        self._nodes: Nodes = (Namespaces if config.native else VirtualMachines)(
            config, self._cleanup
        )

    @property
    def qprnicd(self) -> subprocess.Popen[bytes] | None:
        return next(iter(self._nodes.daemons), None)

    @property
    def control(self) -> Path:
        return self._nodes.control

    @property
    def kernel_release(self) -> str:
        return self._nodes.kernel_release

    @property
    def kernel(self) -> Kernel:
        return self._machines("kernel").artifacts.kernel

    @property
    def module(self) -> Path | None:
        return self._machines("module").artifacts.module

    @property
    def accelerator(self) -> Accelerator:
        return self._machines("accelerator").accelerator

    @property
    def emulators(self) -> list[subprocess.Popen[bytes]]:
        return self._machines("emulators").emulators

    def close(self) -> None:
        had_ended = self._nodes.crash()
        self._cleanup.close()
        # qprnicd may crash when its guests disconnect, before it is told to end.
        if not had_ended and any(each.returncode for each in self._nodes.daemons):
            raise LabError(f"{self._nodes.crash()} when its guests had gone")

    def problems(self) -> list[str]:
        found = []
        for guest in self.guests:
            try:
                if warning := guest.new_warning():
                    found.append(self._describe_warning(guest, warning))
                elif self._nodes.crash():
                    continue
                elif guest.stopped:
                    found.append(self._nodes.describe_stop(guest, "stopped"))
                elif why := self._nodes.new_disconnection(guest):
                    found.append(f"{guest} has lost its card for good: {why}")
            except LabError as error:
                found.append(str(error))
        if crash := self._nodes.crash():
            found.append(crash)
        elif self.qprnicd and self.config.adapter_settings():
            found += self._findings.take()
        return found + (self._nodes.providers.take() if self._nodes.providers else [])

    def lost_cards(self) -> list[str]:
        deadline = time.monotonic() + _RETURN_SECONDS
        while (stopped := self._stopped_cards()) and time.monotonic() < deadline:
            time.sleep(0.5)
        return [
            f"{guest} has lost its card: {card.pci} was still down {_RETURN_SECONDS} s after the "
            f"command\n{self._nodes.log_tail(guest)}"
            for guest, card in stopped
        ]

    def qprnicctl(self, *words: str) -> list[Row]:
        self.require_card("qprnicctl")
        if not self.qprnicd:
            raise LabError("this lab has no card")
        return adapter.ask(self._nodes.qprnicctl, self.control, words)

    def trace(self, with_timeline: bool) -> AbstractContextManager[tracing.Trace]:
        if not self.qprnicd:
            raise LabError("this lab has no card to trace")
        qprnicctl = [str(self._nodes.qprnicctl), "--socket", str(self.control)]
        return tracing.recording(qprnicctl, self.logs, self._nodes.chart_library, with_timeline)

    def restart(self, old: Guest) -> Guest:
        """End the guest's QEMU, if it still runs, and boot a new one on the same adapters."""
        machines = self._machines("restart()")
        machines.power_off(old)
        # Only the console has what a kernel said as it crashed.
        console = old.console.text()
        if warning := old.new_warning() or ("Kernel panic" in console and find_warning(console)):
            raise LabError(self._describe_warning(old, warning))
        old.console.path.replace(old.console.path.with_suffix(".earlier"))
        self.guests[old.number - 1] = new = machines.boot(old.number, old.cards)
        new.variables = old.variables
        self._join_peers()
        machines.await_start([new])
        if new.cards:
            new.bring_up()
        return new

    def _machines(self, wanted: str) -> VirtualMachines:
        if not isinstance(self._nodes, VirtualMachines):
            raise LabError(f"a native lab has no {wanted}, since its nodes are no virtual machines")
        return self._nodes

    def _stop_guests(self) -> None:
        """Without its adapter, a QEMU may abort, or wait an hour for an answer."""
        self._nodes.kill()

    def _stopped_cards(self) -> list[tuple[Guest, Card]]:
        if not self.qprnicd:
            return []
        ports = {row["name"] for row in self.qprnicctl("list") if row.get("state") != "running"}
        ports -= {
            row["name"] for row in self.qprnicctl("fault", "list") if row["state"] == "active"
        }
        return [
            (guest, card)
            for guest in self.guests
            for card in guest.cards
            if not card.is_peer
            and card.adapter in ports
            and guest.system.run(f"test -d /sys/bus/pci/drivers/qprnic/{card.pci}").status == 0
        ]

    def _start(self) -> None:
        config, nodes = self.config, self._nodes
        # First, so that a port that is taken is named before a long build.
        for each in config.forwards:
            self._cleanup.enter_context(forwarding(each, partial(self.guest, each.guest)))
        cards = [config.cards_of(number) for number in range(1, config.guests + 1)]
        every_card = [card for own in cards for card in own]
        nodes.prepare(every_card)
        self.logs = nodes.logs
        self._set_links(every_card)
        self._serve_guests()

        self.guests = nodes.launch(cards)
        self._join_peers()
        for process in nodes.daemons:
            daemons.when_ended(process, self._stop_guests)
        nodes.await_start(self.guests)
        self._bring_up()
        nodes.note_ready(self.guests)

    def _set_links(self, cards: list[Card]) -> None:
        for link in self.config.links:
            try:
                for card in cards:
                    if link.guest in (None, card.guest_number):
                        self.qprnicctl("link", "set", card.adapter, link.settings)
            except LabError as error:
                raise LabError(f"--link: {str(error).removeprefix('qprnicctl: ')}") from None

    def _serve_guests(self) -> None:
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(self._nodes.lab_socket))
        listener.listen()
        self._cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
        GuestServer(self).listen(listener)

    def _bring_up(self) -> None:
        nodes, pool = self._nodes, ThreadPoolExecutor(len(self.guests))
        try:
            list(pool.map(Guest.bring_up, self.guests))
        except LabError as error:
            if crash := nodes.crash():
                raise LabError(crash) from None
            consoles = [
                f"The console of {guest}:\n" + (nodes.warning_of(guest) or nodes.log_tail(guest))
                for guest in self.guests
            ]
            raise LabError("\n".join([str(error), *consoles])) from None
        finally:
            pool.shutdown(wait=False)

    def _describe_warning(self, guest: Guest, warning: str) -> str:
        kernel = "the machine's kernel" if guest.is_native else f"the kernel of {guest}"
        return (
            f"{kernel} logged a warning:\n{self._nodes.decode(warning)}\n"
            f"The whole log is {guest.kernel_log.file.path}"
        )
