# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A lab: one qprnicd and its guests, from the build to the last process's end."""

import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from . import artifacts, debugging, storage
from .cards import Card
from .config import Config
from .explain import Findings
from .guest import Guest
from .messages import LabError, progress, say
from .paths import BUILD
from .prepare import kernels, root, versions
from .product import BUILD_MIB
from .remote.forward import forwarding
from .remote.server import GuestServer
from .running import Row, RunningLab
from .steps import in_use, remove_unless_in_use
from .vm import accelerator, adapter, daemons, initramfs, network, priority, qemu
from .vm.console import find_warning, shows_damaged_kernel
from .vm.instance import Instance

_BOOT_SECONDS = 240
_BOOT_SECONDS_PER_CPU = 10
_LOG_SECONDS = 24 * 3600
# How long to wait for a failed card to recover, which takes at most 10 s.
_RETURN_SECONDS = 15


class Lab(RunningLab):
    """Entering it builds the product, boots the guests and brings their cards up."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.shared = [name for each in config.folders() if each.writable for name in each.names]
        self.qprnicd: subprocess.Popen[bytes] | None = None
        self._daemons: list[subprocess.Popen[bytes]] = []
        self._lowers_guests = False
        self._outside: network.Namespace | None = None
        self._archives: dict[kernels.Kernel, Path] = {}
        self._instances: dict[int, Instance] = {}  # by their guests' numbers
        self._findings = Findings(self)
        self._cleanup = ExitStack()

    @property
    def emulators(self) -> list[subprocess.Popen[bytes]]:
        return [self._instances[guest.number].emulator for guest in self.guests]

    def close(self) -> None:
        had_ended = self._crash()
        self._cleanup.close()
        # qprnicd may crash when its guests disconnect, before it is told to end.
        if not had_ended and any(each.returncode for each in self._daemons):
            raise LabError(f"{self._crash()} when its guests had gone")

    def problems(self) -> list[str]:
        found = []
        for guest in self.guests:
            try:
                if warning := guest.new_warning():
                    found.append(self._describe_warning(guest, warning))
                elif self._crash():
                    continue
                elif guest.stopped:
                    found.append(self._describe_stop(guest, "stopped"))
                elif why := self._instances[guest.number].new_disconnection():
                    found.append(f"{guest} has lost its card for good: {why}")
            except LabError as error:
                found.append(str(error))
        if crash := self._crash():
            found.append(crash)
        elif self.qprnicd and self.config.adapter_settings():
            found += self._findings.take()
        return found

    def lost_cards(self) -> list[str]:
        deadline = time.monotonic() + _RETURN_SECONDS
        while (stopped := self._stopped_cards()) and time.monotonic() < deadline:
            time.sleep(0.5)
        return [
            f"{guest} has lost its card: {card.pci} was still down {_RETURN_SECONDS} s after the "
            f"command\n{self._instances[guest.number].log_tail()}"
            for guest, card in stopped
        ]

    def qprnicctl(self, *words: str) -> list[Row]:
        self.require_card("qprnicctl")
        if not self._artifacts.qprnicd:
            raise LabError("this lab has no card")
        return adapter.ask(self._artifacts.qprnicd.with_name("qprnicctl"), self.control, words)

    def restart(self, old: Guest) -> Guest:
        """End the guest's QEMU, if it still runs, and boot a new one on the same adapters."""
        self._instances[old.number].close()
        # Only the console has what a kernel said as it crashed.
        console = old.console.text()
        if warning := old.new_warning() or ("Kernel panic" in console and find_warning(console)):
            raise LabError(self._describe_warning(old, warning))
        old.console.path.replace(old.console.path.with_suffix(".earlier"))
        self.guests[old.number - 1] = new = self._launch(old.number, old.cards)
        new.variables = old.variables
        self._join_peers()
        self._await_boot([new])
        new.bring_up()
        return new

    def _crash(self) -> str | None:
        """How a qprnicd has ended, if one has. That explains any failure of its guests too."""
        status = next((s for each in self._daemons if (s := each.poll()) is not None), None)
        return None if status is None else f"qprnicd {daemons.describe_exit(status)}"

    def _stop_guests(self) -> None:
        """Without its adapter, a QEMU may abort, or wait an hour for an answer."""
        for emulator in self.emulators:
            emulator.kill()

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
            for card in _emulated(guest.cards)
            if card.adapter in ports
            and guest.system.run(f"test -d /sys/bus/pci/drivers/qprnic/{card.pci}").status == 0
        ]

    def _start(self) -> None:
        root.require_inside()
        config = self.config
        accelerator.check(config.accel)
        storage.require(BUILD, BUILD_MIB)
        # First, so that a port that is taken is named before a long build.
        for each in config.forwards:
            self._cleanup.enter_context(forwarding(each, partial(self.guest, each.guest)))
        cards = [config.cards_of(number) for number in range(1, config.guests + 1)]
        every_card = [card for own in cards for card in own]
        self._artifacts = artifacts.gather(config, every_card)
        self.kernel = self._artifacts.kernel
        self.logs = _new_log_folder()
        for folder in (self.logs, self._artifacts.base):
            self._cleanup.enter_context(in_use(folder))
        # The root's /run is private and in memory, so even a killed lab leaves no socket behind.
        self._runtime = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(dir="/run")))
        self.control = adapter.control_path(self._runtime)
        self._make_bridge(every_card)
        if self._artifacts.module and self._artifacts.qprnicd:
            self.module = self._artifacts.module
            self._start_adapters(self._artifacts.qprnicd, _emulated(every_card))
        self._set_links(every_card)
        self._serve_guests()

        if untested := versions.untested():
            say(f"note: Debian has moved on to {untested}")
        self.accelerator = accelerator.choose(config.accel, self.kernel.image)
        guests = f"{config.guests} guests" if config.guests > 1 else "the guest"
        progress.step(f"booting {guests} with {self.accelerator}")
        self.guests = [self._launch(number, own) for number, own in enumerate(cards, 1)]
        self._join_peers()
        for process in self._daemons:
            daemons.when_ended(process, self._stop_guests)
        self._await_boot(self.guests)
        if config.protocol:
            self._bring_up()
        if config.gdb:
            for guest in self.guests:
                say(f"for {guest}: {debugging.gdb_command(guest, self._artifacts, self.logs)}")

    def _make_bridge(self, cards: list[Card]) -> None:
        uplinks = {card.host.tap for card in _emulated(cards) if card.host.has_uplink}
        if taps := [*uplinks, *(card.tap for card in _virtio(cards))]:
            self._outside = self._cleanup.enter_context(network.namespace())
            self._outside.bridge_taps(*taps)

    def _start_adapters(self, program: Path, cards: list[Card]) -> None:
        for host in dict.fromkeys(card.host for card in cards):
            own = [card for card in cards if card.host == host]
            serving = adapter.serving(
                program, host, own, self._runtime, self._outside, self.config.adapter_settings()
            )
            process = self._cleanup.enter_context(serving)
            self.qprnicd = self.qprnicd or process
            self._daemons.append(process)
            self._lowers_guests = not priority.raise_adapter(process.pid)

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
        listener.bind(str(self._runtime / "lab"))
        listener.listen()
        self._cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
        GuestServer(self).listen(listener)

    def _launch(self, number: int, cards: list[Card]) -> Guest:
        virtio = _virtio(cards)
        kernel = self._artifacts.peer_kernel if virtio else self.kernel
        layout = self._artifacts.layout(self.logs)
        if kernel not in self._archives:
            self._archives[kernel] = initramfs.build(self._runtime, kernel, layout)
        self._instances[number] = instance = Instance(f"guest{number}", self.logs, self._runtime)
        self._cleanup.callback(instance.close)
        machine = qemu.Machine(
            name=instance.name,
            config=self.config,
            kvm=self.accelerator.is_kvm,
            image=kernel.image,
            initramfs=self._archives[kernel],
            card_sockets=[adapter.socket_path(self._runtime, card) for card in _emulated(cards)],
            virtio_cards=virtio,
        )
        prefix = self._outside.prefix if self._outside and virtio else []
        with debugging.gdb_listener(self.config.gdb, self.logs, instance.name) as gdb:
            channel = instance.start(
                lambda connections: [*prefix, *machine.command(connections)],
                layout.exports(kernel),
                self.config.disks,
                {"control": self.control, "lab": self._runtime / "lab"},
                gdb,
            )
        if self._lowers_guests:
            priority.lower_guest(instance.emulator.pid)
        guest = Guest(number, cards, channel, instance.console, instance.kernel_log)
        self._artifacts.set_environment(guest)
        return guest

    def _await_boot(self, guests: list[Guest]) -> None:
        seconds = _BOOT_SECONDS + _BOOT_SECONDS_PER_CPU * self.config.guests * self.config.cpus
        deadline = time.monotonic() + seconds
        for guest in guests:
            if guest.channel.await_agent(deadline - time.monotonic()):
                _ignore_boot_trace(guest)
                if qemu.boots_on_one_cpu(self.config, self.accelerator.is_kvm):
                    guest.system.output("echo 1 | tee /sys/devices/system/cpu/cpu[1-9]*/online")
            elif guest.stopped:
                raise LabError(self._crash() or self._describe_stop(guest, "stopped while booting"))
            else:
                log_tail = self._instances[guest.number].log_tail()
                raise LabError(f"{guest} took over {seconds} s to boot\n{log_tail}")

    def _bring_up(self) -> None:
        pool = ThreadPoolExecutor(len(self.guests))
        try:
            list(pool.map(Guest.bring_up, self.guests))
        except LabError as error:
            if crash := self._crash():
                raise LabError(crash) from None
            consoles = [
                f"The console of {guest}:\n"
                + (self._warning_of(guest) or self._instances[guest.number].log_tail())
                for guest in self.guests
            ]
            raise LabError("\n".join([str(error), *consoles])) from None
        finally:
            pool.shutdown(wait=False)

    def _warning_of(self, guest: Guest) -> str:
        return debugging.decode(find_warning(guest.console.text()) or "", self._artifacts)

    def _describe_warning(self, guest: Guest, warning: str) -> str:
        decoded = debugging.decode(warning, self._artifacts)
        return (
            f"the kernel of {guest} logged a warning:\n{decoded}\n"
            f"The whole log is {guest.kernel_log.file.path}"
        )

    def _describe_stop(self, guest: Guest, what: str) -> str:
        instance = self._instances[guest.number]
        details = self._warning_of(guest) + "\n" + instance.log_tail()
        return f"{guest} {what}: {instance.why_it_stopped()}\n{details.lstrip()}"


def _ignore_boot_trace(guest: Guest) -> None:
    """Nothing of the product or the user's has run yet, so a trace is about the virtual machine."""
    text = guest.new_kernel_log()
    if not (warning := find_warning(text)):
        return
    if shows_damaged_kernel(text):
        raise LabError(
            f"the kernel of {guest} was damaged at boot; see {guest.console.path}\n{warning}"
        )
    say(f"note: {guest} logged a trace at boot, which does not count; see {guest.console.path}")


def _emulated(cards: list[Card]) -> list[Card]:
    return [card for card in cards if not card.is_peer]


def _virtio(cards: list[Card]) -> list[Card]:
    return [card for card in cards if card.is_peer]


def _new_log_folder() -> Path:
    logs = BUILD / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    oldest_kept = _stamp(time.time() - _LOG_SECONDS)
    for folder in logs.iterdir():
        if folder.name < oldest_kept:
            remove_unless_in_use(folder)
    folder = Path(tempfile.mkdtemp(prefix=_stamp(time.time()), dir=logs))
    (folder / "cores").mkdir()
    return folder


def _stamp(seconds: float) -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.localtime(seconds))
