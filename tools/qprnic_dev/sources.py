# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The checkout's files by language, for the formatters and the linters."""

import subprocess
from pathlib import Path

from qprnic_lab import product
from qprnic_lab.paths import CHECKOUT


def everything() -> list[Path]:
    """Every file that is in git or could be added to it."""
    git = ["git", "-c", "safe.directory=*", "-C", str(CHECKOUT)]
    listing = subprocess.run(
        [*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    ).stdout
    return sorted(path for name in listing.split("\0") if (path := CHECKOUT / name).is_file())


def first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(200)


def _in_language(suffix: str, interpreters: tuple[bytes, ...]) -> list[Path]:
    def matches(path: Path) -> bool:
        line = first_line(path).rstrip()
        return path.suffix == suffix or (line.startswith(b"#!") and line.endswith(interpreters))

    return [path for path in everything() if matches(path)]


def python() -> list[Path]:
    return _in_language(".py", (b"python3",))


def shell() -> list[Path]:
    return _in_language(".sh", (b"sh",))


def kernel_c() -> list[Path]:
    """The driver, its KUnit suites, the slot and the headers that they share with user space."""
    files = {*product.driver_sources(), *product.slot_sources()}
    return sorted(path for path in files if path.suffix in (".c", ".h"))


def user_c() -> list[Path]:
    kernel = set(kernel_c())
    return [path for path in everything() if path.suffix in (".c", ".h") and path not in kernel]
