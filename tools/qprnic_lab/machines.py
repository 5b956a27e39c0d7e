# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A lab's nodes as virtual machines: a QEMU for each, and the qprnicd that serves them."""

import dataclasses
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from . import artifacts, debugging, storage
from .cards import Card
from .config import Config
from .guest import Guest
from .in_guest import frames
from .messages import LabError, progress, say
from .nodes import Nodes
from .paths import BUILD
from .prepare import kernels, root, versions
from .product import BUILD_MIB
from .remote.providers import ProviderServer
from .vm import accelerator, adapter, initramfs, network, priority, qemu, saved
from .vm.channel import Channel
from .vm.console import find_warning, shows_damaged_kernel
from .vm.instance import Instance

_BOOT_SECONDS = 240
_BOOT_SECONDS_PER_CPU = 10


class VirtualMachines(Nodes):
    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        super().__init__(config, cleanup)
        self._lowers_guests = False
        self._outside: network.Namespace | None = None
        self._initramfs: dict[kernels.Kernel, initramfs.Initramfs] = {}
        self._saved_states: dict[kernels.Kernel, Path | None] = {}
        self._instances: dict[int, Instance] = {}  # by their guests' numbers

    @property
    def emulators(self) -> list[subprocess.Popen[bytes]]:
        return [instance.emulator for instance in self._instances.values()]

    def prepare(self, cards: list[Card]) -> None:
        root.require_inside()
        accelerator.check(self._config.accel)
        storage.require(BUILD, BUILD_MIB)
        self.artifacts = artifacts.gather(self._config, cards)
        self.kernel_release = self.artifacts.kernel.release
        self._make_logs(BUILD / "logs")
        (self.logs / "cores").mkdir()
        # The root's /run is private and in memory, so even a killed lab leaves no socket behind.
        self.runtime = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(dir="/run")))
        self.control = adapter.control_path(self.runtime)
        if stock := self.artifacts.providers:
            self.providers = ProviderServer(stock.supply, self._config.folders())
        self._make_bridge(cards)
        if qprnicd := self.artifacts.qprnicd:
            self.qprnicctl = qprnicd.with_name("qprnicctl")
            self._start_adapters(qprnicd, _emulated(cards))

    def launch(self, cards: list[list[Card]]) -> list[Guest]:
        if untested := versions.untested():
            say(f"note: Debian has moved on to {untested}")
        self.accelerator = accelerator.choose(self._config.accel, self.artifacts.kernel.image)
        guests = f"{len(cards)} guests" if len(cards) > 1 else "the guest"
        self._layout = self.artifacts.layout(self.logs)
        for own in cards:
            self._prepare_start(own)
        progress.step(f"booting {guests} with {self.accelerator}")
        return [self.boot(number, own) for number, own in enumerate(cards, 1)]

    def await_start(self, guests: list[Guest]) -> None:
        config, seconds = self._config, self._boot_seconds()
        deadline = time.monotonic() + seconds
        for guest in guests:
            if guest.channel.await_agent(deadline - time.monotonic()):
                _ignore_boot_trace(guest)
                if qemu.boots_on_one_cpu(config, self.accelerator.is_kvm):
                    guest.system.output("echo 1 | tee /sys/devices/system/cpu/cpu[1-9]*/online")
            elif guest.stopped:
                raise LabError(self.crash() or self.describe_stop(guest, "stopped while booting"))
            else:
                raise LabError(f"{guest} took over {seconds} s to boot\n{self.log_tail(guest)}")

    def note_ready(self, guests: list[Guest]) -> None:
        for guest in guests if self._config.gdb else ():
            say(f"for {guest}: {debugging.gdb_command(guest, self.artifacts, self.logs)}")

    def kill(self) -> None:
        for emulator in self.emulators:
            emulator.kill()

    def power_off(self, guest: Guest) -> None:
        self._instances[guest.number].close()

    def why_it_stopped(self, guest: Guest) -> str:
        return self._instances[guest.number].why_it_stopped()

    def log_tail(self, guest: Guest) -> str:
        return self._instances[guest.number].log_tail()

    def new_disconnection(self, guest: Guest) -> str | None:
        return self._instances[guest.number].new_disconnection()

    def decode(self, trace: str) -> str:
        return debugging.decode(trace, self.artifacts)

    def _make_bridge(self, cards: list[Card]) -> None:
        uplinks = {card.host.tap for card in _emulated(cards) if card.host.has_uplink}
        if taps := [*uplinks, *(card.tap for card in _virtio(cards))]:
            self._outside = self._cleanup.enter_context(network.namespace())
            self._outside.bridge_taps(*taps)

    def _start_adapters(self, program: Path, cards: list[Card]) -> None:
        for host in dict.fromkeys(card.host for card in cards):
            own = [card for card in cards if card.host == host]
            serving = adapter.serving(
                program, host, own, self.runtime, self._outside, self._config.adapter_settings()
            )
            process = self._cleanup.enter_context(serving)
            self.daemons.append(process)
            self._lowers_guests = not priority.raise_adapter(process.pid)

    def _boot_seconds(self) -> float:
        return _BOOT_SECONDS + _BOOT_SECONDS_PER_CPU * self._config.guests * self._config.cpus

    def _machine(self, name: str, cards: list[Card]) -> qemu.Machine:
        return qemu.Machine(
            name=name,
            config=self._config,
            kvm=self.accelerator.is_kvm,
            image=self.artifacts.kernel_for(cards).image,
            card_sockets=[adapter.socket_path(self.runtime, card) for card in _emulated(cards)],
            virtio_cards=_virtio(cards),
        )

    def _prepare_start(self, cards: list[Card]) -> None:
        """Make what a guest with these cards starts from."""
        if (kernel := self.artifacts.kernel_for(cards)) in self._initramfs:
            return
        files = initramfs.Initramfs(self.runtime, kernel, self._layout, with_rdma=bool(cards))
        self._initramfs[kernel] = files
        if saved.suits(self._config, self.accelerator.is_kvm):
            bare = self._machine("saved", cards)
            self._saved_states[kernel] = saved.get(bare, files, self.logs, self._boot_seconds())

    def _start(self, number: int, cards: list[Card], providers: Path) -> Channel:
        kernel = self.artifacts.kernel_for(cards)
        self._instances[number] = instance = Instance(f"guest{number}", self.logs, self.runtime)
        self._cleanup.callback(instance.close)
        state = self._saved_states.get(kernel)
        settings = initramfs.settings(instance.name, kernel, self._layout)
        files = self._initramfs[kernel]
        machine = dataclasses.replace(
            self._machine(instance.name, cards),
            saved_state=state,
            initramfs=None if state else files.for_booting(instance.name, settings),
        )
        prefix = self._outside.prefix if self._outside and machine.virtio_cards else []
        with debugging.gdb_listener(self._config.gdb, self.logs, instance.name) as gdb:
            channel = instance.start(
                lambda connections: [*prefix, *machine.command(connections)],
                self._layout.exports(kernel),
                self._config.disks,
                self.services | {frames.PROVIDER_SERVICE: providers},
                gdb,
            )
        if self._lowers_guests:
            priority.lower_guest(instance.emulator.pid)
        if not state:
            return channel
        channel.greet(settings)
        if channel.await_boot(seconds := self._boot_seconds()):
            return channel
        cause = instance.why_it_stopped() if channel.closed else f"it took over {seconds} s"
        say(f"note: guest {number} boots afresh, since it could not be restored: {cause}")
        # If the saved guest is not to blame, the real boot fails too, and gives the cause.
        instance.close()
        saved.discard(state)
        self._saved_states[kernel] = None
        return self._start(number, cards, providers)

    def boot(self, number: int, cards: list[Card]) -> Guest:
        providers = self.runtime / f"guest{number}-providers"
        channel = self._start(number, cards, providers)
        instance = self._instances[number]
        guest = Guest(number, cards, channel, instance.console, instance.kernel_log)
        self.artifacts.set_environment(guest)
        if self.providers:
            self._cleanup.enter_context(self.providers.serving(guest, providers))
        return guest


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
