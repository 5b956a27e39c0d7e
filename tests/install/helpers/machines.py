# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A clean root as the host that runs qprnicd, and as guests that boot it with systemd."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from qprnic_lab import last_lines
from qprnic_lab.config import Config
from qprnic_lab.guest import Guest
from qprnic_lab.in_guest import frames
from qprnic_lab.prepare import packages
from qprnic_lab.prepare.kernels import Kernel
from qprnic_lab.vm import accelerator, adapter, daemons, initramfs, qemu, virtiofs
from qprnic_lab.vm.channel import Channel
from qprnic_lab.vm.console import LogFile
from qprnic_lab.vm.kernel_log import KernelLog

from .clean_root import CleanRoot

_CONFIG = Config(guests=2, protocol="both")
_READY_SECONDS = 30
_BOOT_SECONDS = 400


@contextmanager
def running(root: CleanRoot, folder: Path) -> Iterator[list[Guest]]:
    """Two guests with a card of each personality. Only QEMU and virtiofsd are the lab's."""
    packages.install(packages.EMULATOR, packages.GUEST)
    (modules,) = root.folder.glob("usr/lib/modules/*")
    image = root.folder / f"boot/vmlinuz-{modules.name}"
    archive = _initramfs(folder, Kernel("clean", image, modules / "build", modules))
    with ExitStack() as stack:
        _start_qprnicd(stack, root, folder)
        booting = [_launch(stack, root, folder, image, archive, number) for number in (1, 2)]
        for guest, channel in booting:
            assert channel.await_agent(_BOOT_SECONDS), last_lines(guest.console.text(), 60)
        yield [guest for guest, _ in booting]


def _initramfs(folder: Path, kernel: Kernel) -> Path:
    """The lab's, followed by a second archive whose init replaces the first."""
    archive = initramfs.build(folder, kernel, initramfs.Layout())
    shutil.copy(Path(__file__).with_name("init"), folder)
    (folder / "port-name").write_text(frames.PORT_NAME)
    cpio = ["busybox", "cpio", "-o", "-H", "newc", "-R", "0:0"]
    addition = subprocess.check_output(cpio, input=b"init\nport-name\n", cwd=folder, timeout=60)
    archive.write_bytes(archive.read_bytes() + addition)
    return archive


def _start_qprnicd(stack: ExitStack, root: CleanRoot, folder: Path) -> None:
    control = adapter.control_path(folder)
    command = [*root.entering(folder), "qprnicd", "--control", str(control)]
    for card in (*_CONFIG.cards_of(1), *_CONFIG.cards_of(2)):
        path = adapter.socket_path(folder, card)
        command += ["--adapter", f"socket={path},protocol={card.personality},name={card.adapter}"]
    qprnicd = stack.enter_context(daemons.running(command, subprocess.DEVNULL, None))
    deadline = time.monotonic() + _READY_SECONDS
    while not control.exists():
        assert qprnicd.poll() is None and time.monotonic() < deadline, "qprnicd did not start"
        time.sleep(0.1)


def _launch(
    stack: ExitStack, root: CleanRoot, folder: Path, image: Path, archive: Path, number: int
) -> tuple[Guest, Channel]:
    name, cards = f"guest{number}", _CONFIG.cards_of(number)
    log = stack.enter_context((folder / f"{name}.qemu").open("wb"))
    export = virtiofs.Export("root", root.folder, caching="always")
    export_socket = folder / f"{name}-root"
    stack.enter_context(virtiofs.serving(export, export_socket, log))
    console, kernel_log = LogFile(folder / f"{name}.console"), KernelLog(folder / f"{name}.log")
    ours, theirs = socket.socketpair()
    with theirs:
        machine = qemu.Machine(
            name=name,
            config=_CONFIG,
            kvm=accelerator.choose(_CONFIG.accel, image).is_kvm,
            image=image,
            initramfs=archive,
            card_sockets=[adapter.socket_path(folder, card) for card in cards],
            virtio_cards=[],
        )
        connections = qemu.Connections(console.path, theirs.fileno(), {export.tag: export_socket})
        stack.enter_context(
            daemons.running(machine.command(connections), log, log, [theirs.fileno()])
        )
    channel = Channel(ours, {}, kernel_log.add)
    guest = Guest(number, cards, channel, console, kernel_log)
    guest.variables |= {"PATH": "/usr/sbin:/usr/bin", "QPRNIC_CONTROL": "/run/qprnicd/control"}
    return guest, channel
