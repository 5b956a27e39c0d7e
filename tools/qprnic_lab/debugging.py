# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Source lines for a kernel's stack traces, and gdb for a guest."""

import os
import re
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .artifacts import Artifacts
from .guest import Guest
from .paths import ALIASES, CHECKOUT, on_host
from .processes import query

_FRAME = re.compile(
    r"(?P<name>[\w.]+)\+0x(?P<offset>[0-9a-f]+)/0x(?P<size>[0-9a-f]+)(?: \[(?P<module>\w+)[^]]*\])?"
)
_FUNCTION = re.compile(r"^(\w+) .{6}F (\S+)\t(\w+) +(?:\.hidden )?(\S+)$", re.MULTILINE)


def _file_with_symbols(module: str | None, artifacts: Artifacts) -> Path | None:
    if module is None:
        return artifacts.kernel.vmlinux
    if module == "qprnic":
        return artifacts.module
    pattern = re.sub("[-_]", "[-_]", module) + ".ko"
    folders = (artifacts.kernel.modules, *(share.source for share in artifacts.config.folders()))
    places = (
        artifacts.kernel.modules.rglob(pattern),
        *(each.glob(pattern) for each in folders[1:]),
    )
    return next((path for place in places for path in place), None)


def _places(binary: Path, frames: dict[int, re.Match[str]]) -> Iterator[tuple[int, str]]:
    """addr2line's answer for each frame. It cannot take a name, as a module's sections overlap."""
    functions: dict[str, list[tuple[int, str, int]]] = {}
    for start, section, size, name in _FUNCTION.findall(query("objdump", "--syms", binary)):
        functions.setdefault(name, []).append((int(size, 16), section, int(start, 16)))
    by_section: dict[str, dict[int, str]] = {}
    for index, frame in frames.items():
        # Static functions may share a name. The kernel's sizes include some padding.
        size = int(frame["size"], 16)
        if fitting := [each for each in functions.get(frame["name"], []) if each[0] <= size]:
            _, section, start = max(fitting)
            # A frame holds where a call returns to, which may be the next line already.
            is_return = not re.search(r"RIP: |WARNING: |BUG: ", frame.string)
            address = start + max(0, int(frame["offset"], 16) - is_return)
            by_section.setdefault(section, {})[index] = f"{address:#x}"
    for section, addresses in by_section.items():
        relative = [f"--section={section}"] if binary.suffix == ".ko" else []
        answers = query("addr2line", "-e", binary, *relative, *addresses.values())
        yield from zip(addresses, answers.splitlines(), strict=False)


def decode(trace: str, artifacts: Artifacts) -> str:
    """The trace, with the file and line after each frame whose binary has them."""
    lines = trace.splitlines()
    wanted: dict[str | None, dict[int, re.Match[str]]] = {}
    for index, line in enumerate(lines):
        if frame := _FRAME.search(line):
            wanted.setdefault(frame["module"], {})[index] = frame
    for module, frames in wanted.items():
        binary = _file_with_symbols(module, artifacts)
        for index, place in _places(binary, frames) if binary else ():
            if found := re.match(r"([^?]+):([1-9]\d*)", place):
                lines[index] += f"  {os.path.realpath(found[1])}:{found[2]}"
    return "\n".join(lines)


@contextmanager
def gdb_listener(wanted: bool, logs: Path, name: str) -> Iterator[socket.socket | None]:
    """The socket for QEMU's gdb stub. It gives control of QEMU, so it is in the private logs."""
    if not wanted:
        yield None
        return
    (logs / f"{name}.socket").unlink(missing_ok=True)
    # By way of a descriptor, since the folder's path may be too long for a socket's.
    folder = os.open(logs, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"/proc/self/fd/{folder}/{name}.socket")
        os.close(folder)
        listener.listen()
        yield listener


def gdb_command(guest: Guest, artifacts: Artifacts, logs: Path) -> str:
    """Write gdb's script for this guest, and return the command that runs it."""

    def quoted(path: Path | None) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", on_host(str(path))) + '"'

    script = [f"set substitute-path {alias} {quoted(real)}" for real, alias in ALIASES.items()]
    script += [f"directory {quoted(CHECKOUT)}"]
    if artifacts.kernel.vmlinux and (
        not guest.is_peer or artifacts.peer_kernel == artifacts.kernel
    ):
        script += [f"file {quoted(artifacts.kernel.vmlinux)}"]
    listing = guest.system.run("cd /sys/module/qprnic/sections && grep -H . .[!.]*").stdout
    if sections := dict(line.split(":") for line in listing.split()):
        places = " ".join(f"-s {name} {at}" for name, at in sections.items() if "init" not in name)
        script += ["set confirm off", f"add-symbol-file {quoted(artifacts.module)} {places}"]
    script += ["set confirm on", f"target remote ./guest{guest.number}.socket", ""]
    (logs / f"guest{guest.number}.gdb").write_text("\n".join(script))
    return f"gdb -q -cd {shlex.quote(on_host(str(logs)))} -x guest{guest.number}.gdb"
