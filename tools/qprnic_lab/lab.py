# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A lab: one qprnicd and its guests, from the build to the last process's end."""

import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType

from . import product, storage
from .cards import PEERS, Card
from .config import Config
from .guest import Guest
from .in_guest import frames
from .paths import BUILD
from .prepare import kernels, packages, peers, root, versions
from .report import LabError, cause_in, last_lines, progress, say
from .vm import accelerator, adapter, daemons, initramfs, network, qemu, virtiofs
from .vm.channel import Channel
from .vm.console import Console, does_lasting_harm, find_warning, last_word

_BOOT_SECONDS = 240
_BOOT_SECONDS_PER_CPU = 10
_LOG_SECONDS = 24 * 3600
# A card that has failed is back within 10 s.
_RETURN_SECONDS = 15


class Lab:
    """Entering it builds the product, boots the guests and brings their cards up."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.guests: list[Guest] = []
        self.qprnicd: subprocess.Popen[bytes] | None = None
        self.emulators: list[subprocess.Popen[bytes]] = []
        self._outside: network.Namespace | None = None
        self._archives: dict[kernels.Kernel, Path] = {}
        self._machines: dict[int, ExitStack] = {}  # each guest's processes, by its number
        self._cut_off: set[Guest] = set()  # those whose QEMU is known to have lost a card
        self._cleanup = ExitStack()

    def __enter__(self) -> "Lab":
        root.require_inside()
        with self._cleanup:
            self._start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._cleanup.__exit__(kind, error, traceback)

    def problems(self) -> list[str]:
        """Each kernel warning since the last call, and each part of the lab that has stopped."""
        found = []
        for guest in self.guests:
            try:
                if warning := guest.new_warning():
                    found.append(
                        f"the kernel of {guest} logged a warning:\n{warning}\n"
                        f"The whole console is {guest.console.path}"
                    )
                elif guest.stopped:
                    found.append(self._obituary(guest, "stopped"))
                elif cause := self._new_disconnection(guest):
                    found.append(f"{guest} has lost its card for good: {cause}")
            except LabError as error:
                found.append(str(error))
        if self.qprnicd and (status := self.qprnicd.poll()) is not None:
            found.append(f"qprnicd {daemons.describe_exit(status)}")
        return found

    def lost_cards(self) -> list[str]:
        """Each card that has a driver and no fault, and yet does not come back to life."""
        deadline = time.monotonic() + _RETURN_SECONDS
        while (stopped := self._stopped_cards()) and time.monotonic() < deadline:
            time.sleep(0.5)
        return [
            f"{guest} has lost its card: {card.pci} was still down {_RETURN_SECONDS} s after the "
            f"command\n{self._last_words(guest)}"
            for guest, card in stopped
        ]

    def _stopped_cards(self) -> list[tuple[Guest, Card]]:
        if not self.qprnicd:
            return []
        ports = adapter.stopped_without_a_fault(self._qprnicctl, self.control)
        return [
            (guest, card)
            for guest in self.guests
            for card in guest.cards
            if card.adapter in ports
            and guest.run(f"test -d /sys/bus/pci/drivers/qprnic/{card.pci}").status == 0
        ]

    def _new_disconnection(self, guest: Guest) -> str | None:
        # The death of qprnicd is reported as such.
        if guest in self._cut_off or not self.qprnicd or self.qprnicd.poll() is not None:
            return None
        if cause := qemu.find_disconnection(self._qemu_output(guest)):
            self._cut_off.add(guest)
        return cause

    def check(self) -> None:
        if found := self.problems():
            raise LabError("\n".join(found))

    def restart(self, old: Guest) -> Guest:
        """End the guest's QEMU, if it still runs, and boot a new one on the same adapters."""
        self._machines[old.number].close()
        if warning := find_warning(old.console.take_new()):
            raise LabError(f"the kernel of {old} logged a warning:\n{warning}")
        old.console.path.replace(old.console.path.with_suffix(".earlier"))
        channel = self._launch(old.number, old.cards)
        new, emulator = self.guests.pop(), self.emulators.pop()
        self.guests[old.number - 1], self.emulators[old.number - 1] = new, emulator
        new.variables = old.variables
        self._join_peers()
        self._await_boot({new: channel})
        new.bring_up()
        return new

    def _join_peers(self) -> None:
        for guest in self.guests:
            guest.peer = self.guests[guest.number % len(self.guests)]

    def _start(self) -> None:
        config = self.config
        accelerator.check(config.accel)
        storage.require(BUILD, product.BUILD_MIB)
        packages.install(packages.COMPILERS, packages.EMULATOR, packages.GUEST)
        versions.check_qemu()
        packages.install(*(packages.Group(name, name) for name in config.packages))
        self.kernel = kernels.get(config.kernel)
        variables = {
            "HOME": "/root",
            "LANG": "C.UTF-8",
            "PATH": f"{root.SEARCH_PATH}:{product.GUEST_PROGRAMS}",
        }
        self.logs = _new_log_folder()
        # The root's /run is private and in memory, so even a killed lab leaves no socket behind.
        self._runtime = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(dir="/run")))
        self.control = adapter.control_path(self._runtime)
        cards = [config.cards_of(number) for number in range(1, config.guests + 1)]
        every_card = [card for own in cards for card in own]
        self._make_bridge(every_card)
        if any(card.driver == "siw" for card in every_card):
            variables["QPRNIC_SIW_MODULE"] = str(self._share_siw())
        if config.protocol:
            self.module = product.driver(self.kernel)
            program = product.adapter()
            self._qprnicctl = program.with_name("qprnicctl")
            variables["PATH"] += f":{program.parent}"
            variables["QPRNIC_CONTROL"] = frames.CONTROL_SOCKET
            variables["QPRNIC_MODULE"] = str(self.module)
            variables["QPRNIC_PROVIDER"] = str(product.provider())
            self._start_adapters(program, _emulated(every_card))

        if untested := versions.untested():
            say(f"note: Debian has moved on to {untested}")
        self.accelerator = accelerator.choose(config.accel, self.kernel.image)
        guests = f"{config.guests} guests" if config.guests > 1 else "the guest"
        progress.step(f"booting {guests} with {self.accelerator}")
        channels = [self._launch(number, own) for number, own in enumerate(cards, 1)]
        self._join_peers()
        for guest in self.guests:
            guest.variables |= variables | _card_variables(guest.cards)
        self._await_boot(dict(zip(self.guests, channels, strict=True)))
        if config.protocol:
            self._bring_up()

    def _make_bridge(self, cards: list[Card]) -> None:
        uplinks = {card.host.tap for card in _emulated(cards) if card.host.has_uplink}
        if taps := [*uplinks, *(card.tap for card in _virtio(cards))]:
            self._outside = self._cleanup.enter_context(network.namespace())
            self._outside.bridge_taps(*taps)

    def _start_adapters(self, program: Path, cards: list[Card]) -> None:
        for host in dict.fromkeys(card.host for card in cards):
            own = [card for card in cards if card.host == host]
            serving = adapter.serving(program, host, own, self._runtime, self._outside)
            process = self._cleanup.enter_context(serving)
            self.qprnicd = self.qprnicd or process

    def _share_siw(self) -> Path:
        """Guests see the checkout at its own path, but not the cache."""
        module = peers.siw(peers.kernel(self.config.kernel))
        return Path(shutil.copy(module, self.logs))

    def _launch(self, number: int, cards: list[Card]) -> Channel:
        virtio = _virtio(cards)
        kernel = peers.kernel(self.config.kernel) if virtio else self.kernel
        mounts = virtiofs.mounts(self.config.folders())
        exports = dict.fromkeys([virtiofs.CACHE_EXPORT, *(export for _, export in mounts)])
        if kernel not in self._archives:
            self._archives[kernel] = initramfs.build(self._runtime, kernel, mounts)
        name = f"guest{number}"
        running = self._machines[number] = self._cleanup.enter_context(ExitStack())
        log = running.enter_context(self._host_log(number).open("wb"))
        sockets = {export.tag: self._runtime / f"{name}-{export.tag}" for export in exports}
        for export in exports:
            running.callback(sockets[export.tag].unlink, missing_ok=True)
            running.enter_context(virtiofs.serving(export, sockets[export.tag], log))
        console = Console(self.logs / f"{name}.console")
        ours, theirs = socket.socketpair()
        with theirs:
            machine = qemu.Machine(
                name=name,
                config=self.config,
                kvm=self.accelerator.is_kvm,
                image=kernel.image,
                initramfs=self._archives[kernel],
                console=console.path,
                agent_descriptor=theirs.fileno(),
                export_sockets=sockets,
                card_sockets=[adapter.socket_path(self._runtime, c) for c in _emulated(cards)],
                virtio_cards=virtio,
            )
            prefix = self._outside.prefix if self._outside and virtio else []
            emulator = daemons.running([*prefix, *machine.command()], log, log, [theirs.fileno()])
            self.emulators.append(running.enter_context(emulator))
        channel = Channel(ours, self.control)
        self.guests.append(Guest(number, cards, channel, console))
        return channel

    def _await_boot(self, channels: dict[Guest, Channel]) -> None:
        seconds = _BOOT_SECONDS + _BOOT_SECONDS_PER_CPU * self.config.guests * self.config.cpus
        deadline = time.monotonic() + seconds
        for guest, channel in channels.items():
            if not channel.await_agent(deadline - time.monotonic()):
                if guest.stopped:
                    raise LabError(self._obituary(guest, "stopped while booting"))
                raise LabError(f"{guest} took over {seconds} s to boot\n{self._last_words(guest)}")
            _excuse_boot_trace(guest)

    def _bring_up(self) -> None:
        pool = ThreadPoolExecutor(len(self.guests))
        try:
            list(pool.map(Guest.bring_up, self.guests))
        except LabError as error:
            consoles = [
                f"The console of {guest}:\n"
                + (find_warning(guest.console.text()) or self._last_words(guest))
                for guest in self.guests
            ]
            raise LabError("\n".join([str(error), *consoles])) from None
        finally:
            pool.shutdown(wait=False)

    def _host_log(self, number: int) -> Path:
        return self.logs / f"guest{number}.qemu"

    def _qemu_output(self, guest: Guest) -> str:
        return self._host_log(guest.number).read_text(errors="replace")

    def _last_words(self, guest: Guest) -> str:
        texts = (guest.console.text(), self._qemu_output(guest))
        quoted = [last_lines(text, 30) for text in texts if text]
        return "\n".join([*quoted, f"The logs are in {self.logs}"])

    def _obituary(self, guest: Guest, what: str) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.emulators[guest.number - 1].wait(1)
        status = self.emulators[guest.number - 1].returncode
        if status and status < 0:
            cause = f"QEMU {daemons.describe_exit(status)}"
        elif status:
            cause = cause_in(self._qemu_output(guest))
        else:
            cause = last_word(guest.console.text())
        return f"{guest} {what}: {cause}\n{self._last_words(guest)}"


def _excuse_boot_trace(guest: Guest) -> None:
    """Nothing of the product or the user's has run yet, so a trace is about the virtual machine."""
    text = guest.new_kernel_log()
    if not (warning := find_warning(text)):
        return
    if does_lasting_harm(text):
        raise LabError(
            f"the kernel of {guest} was damaged at boot; see {guest.console.path}\n{warning}"
        )
    say(f"note: {guest} logged a trace at boot, which does not count; see {guest.console.path}")


def _emulated(cards: list[Card]) -> list[Card]:
    return [card for card in cards if card.driver not in PEERS]


def _virtio(cards: list[Card]) -> list[Card]:
    return [card for card in cards if card.driver in PEERS]


def _card_variables(cards: list[Card]) -> dict[str, str]:
    """What qprnic-up needs to know."""
    if not cards:
        return {}
    return {
        "QPRNIC_DRIVER": cards[0].driver,
        "QPRNIC_CARD_ADDRESSES": " ".join(f"{c.addr},{c.addr6}" for c in _emulated(cards)),
        "QPRNIC_VIRTIO_CARDS": " ".join(
            f"{c.driver},{c.mac},{c.addr},{c.addr6}" for c in _virtio(cards)
        ),
    }


def _new_log_folder() -> Path:
    logs = BUILD / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    oldest_kept = _stamp(time.time() - _LOG_SECONDS)
    for folder in logs.iterdir():
        if folder.name < oldest_kept:
            shutil.rmtree(folder, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=_stamp(time.time()), dir=logs))


def _stamp(seconds: float) -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.localtime(seconds))
