# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Set-up steps that run once for each set of inputs, one lab at a time, and survive Ctrl-C."""

import fcntl
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from . import storage
from .messages import LabError, error_line, last_lines, progress
from .paths import CACHE

JOBS = f"-j{len(os.sched_getaffinity(0))}"
PROGRESS_SECONDS = 30
# The longest step is the debug kernel's build, on one slow core.
STEP_SECONDS = 3 * 3600
_MIN_FREE_MIB = 64


def digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


def identity(file: Path) -> tuple[int, int, int]:
    """For a file that is only ever replaced. Its ctime would also change with each hard link."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def locked(path: Path, purpose: str) -> Iterator[None]:
    """Hold a lock that the kernel drops when its holder dies, however it dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + STEP_SECONDS
    with path.open("w") as file:
        announced = False
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise LabError(f"another lab still holds {path}; end that lab") from None
                if not announced:
                    progress.note(f"waiting for another lab, which is {purpose}")
                    announced = True
                time.sleep(0.2)
        yield


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Keep remove_unless_in_use() from removing the folder, until the block ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def remove_unless_in_use(folder: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
        finally:
            os.close(descriptor)


def use_record(folder: Path) -> Path:
    """The file that labs lock while they use a folder of the cache. Its time is the last use."""
    return folder.parent / "locks" / "uses" / folder.name


def _open_record(folder: Path) -> int:
    record = use_record(folder)
    record.parent.mkdir(parents=True, exist_ok=True)
    return os.open(record, os.O_RDONLY | os.O_CREAT, 0o666)


@functools.cache
def _hold_record(folder: Path) -> int:
    descriptor = _open_record(folder)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    # "qprnic-lab exec" becomes its command, which goes on using the folder.
    os.set_inheritable(descriptor, True)
    return descriptor


def keep(folder: Path) -> Path:
    """Keep a folder of the cache, made or not yet, from being pruned until this process ends."""
    os.utime(_hold_record(folder))
    return folder


@contextmanager
def unless_kept(folder: Path) -> Iterator[bool]:
    """Whether no process keeps the folder. If none does, keep() waits until the block ends."""
    is_new = not use_record(folder).exists()
    with open(_open_record(folder), "rb") as record:
        try:
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_free = False
        else:
            is_free = True
        if is_new and is_free:
            # Looking at a folder is no use of it.
            os.utime(record.fileno(), (folder.stat().st_mtime,) * 2)
        yield is_free


def remove_unless_kept(folder: Path) -> None:
    with suppress(OSError), unless_kept(folder) as is_free:
        if is_free:
            # The marker goes first, so that an interrupted removal leaves nothing that looks whole.
            (folder / ".complete").unlink(missing_ok=True)
            shutil.rmtree(folder)


class Step:
    """One piece of set-up. Its commands write to a log, and the user sees only progress."""

    def __init__(self, name: str, title: str) -> None:
        storage.require(CACHE, _MIN_FREE_MIB)
        self.title = title
        self.log = CACHE / "logs" / f"{name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_text("")
        self._started = time.monotonic()
        progress.step(title)

    def run(self, *command: str | Path, cwd: Path = Path("/")) -> None:
        words = [str(word) for word in command]
        # The kernel's makefiles put $PWD into commands unquoted, so it must not be the user's.
        variables = os.environ | {"PWD": str(cwd)}
        with self.log.open("a", errors="backslashreplace") as log:
            print("$", shlex.join(words), file=log, flush=True)
            start = log.tell()
            with subprocess.Popen(
                words, cwd=cwd, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            ) as process:
                try:
                    status = self._wait(process)
                finally:
                    # The lab may not signal sudo, which gets a Ctrl-C from the terminal anyway.
                    with suppress(PermissionError):
                        process.terminate()
        if status != 0:
            output = self.log.read_bytes()[start:].decode(errors="replace")
            raise LabError(
                f"{self.title} failed: {error_line(output)}\n"
                f"{last_lines(output)}\nThe whole log is {self.log}"
            )

    def _wait(self, process: subprocess.Popen[bytes]) -> int:
        while (elapsed := time.monotonic() - self._started) < STEP_SECONDS:
            try:
                return process.wait(PROGRESS_SECONDS - elapsed % PROGRESS_SECONDS)
            except subprocess.TimeoutExpired:
                progress.note(f"  still at it; the log is {self.log}")
        raise LabError(f"{self.title} took over {STEP_SECONDS} s; see {self.log}")


def cached(
    name: str, inputs: Sequence[object], title: str, make: Callable[[Step, Path], None]
) -> Path:
    """The folder that `make` fills for these inputs, made now unless it is complete already."""
    folder = keep(CACHE / f"{name}-{digest(*inputs)}")
    complete = folder / ".complete"
    if complete.exists():
        return folder
    with locked(CACHE / "locks" / name, title):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(Step(name, title), folder)
            complete.touch()
    return folder
