# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the lab has changed on this machine, written down first, so that any process can undo it.

plug and each native lab have a folder in /run/qprnic-lab. The modules belong to all of them, and
go with the last.
"""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..messages import LabError
from ..vm import daemons
from . import modules, system

_TOP = Path("/run/qprnic-lab")
_MODULES = _TOP / "modules"
_EXPLAIN = Path("/sys/module/qprnic/parameters/explain")
_EXPLAINING = _TOP / "explaining"  # a lab has switched that on, and the last one switches it off
_LAB_PREFIX = "lab-"
# qprnicd takes at most 30 s to unplug its cards.
_STOP_SECONDS = 35


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _is_free(path: Path) -> bool:
    with _opened(path) as descriptor:
        return _try_lock(descriptor)


def _remove_folder(path: str) -> None:
    """A process leaves its cgroup only after it has closed its files."""
    if (events := Path(path, "cgroup.events")).exists():
        with suppress(LabError):
            system.wait_for(lambda: "populated 0" in events.read_text(), path, _STOP_SECONDS)
    os.rmdir(path)


class Changes:
    """The changes of one plug or one lab. Make and undo them only within exclusively()."""

    def __init__(self, name: str) -> None:
        self.folder = _TOP / name
        self._undo = self.folder / "undo"
        # It holds the id of qprnicd's process group, whose members keep it locked.
        self._group = self.folder / "daemon"

    def _note(self, *step: str | Path) -> None:
        with self._undo.open("a") as file:
            print(json.dumps(list(map(str, step))), file=file)

    def load(self, files: Sequence[Path]) -> None:
        modules.load(files, _MODULES)

    def let_driver_explain(self) -> None:
        if _EXPLAIN.read_text().strip() == "N":
            _EXPLAINING.touch()
            _EXPLAIN.write_text("Y")

    def make_folder(self, folder: Path, mode: int = 0o755) -> None:
        if not folder.is_dir():
            self.make_folder(folder.parent)
            self._note("rmdir", folder)
            folder.mkdir()
            folder.chmod(mode)

    def will_create(self, path: Path) -> None:
        self.make_folder(path.parent)
        self._note("unlink", path)

    def will_overwrite(self, path: Path) -> None:
        self._note("write", path, path.read_text())

    @contextmanager
    def starting_daemon(self, command: Sequence[str]) -> Iterator[tuple[list[str], int]]:
        """What to start in a session of its own, and the descriptor that it must inherit."""
        self._group.touch()
        with _opened(self._group) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            noting = ["/bin/sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self._group)]
            yield [*noting, *command], descriptor

    def has_daemon(self) -> bool:
        return self._group.exists() and not _is_free(self._group)

    def _stop_daemon(self, *numbers: int) -> None:
        # While the file is locked the group has a member, so its id is nobody else's.
        if self.has_daemon():
            group = int(system.wait_for(self._group.read_text, "qprnicd's process id"))
            for number in numbers:
                with suppress(ProcessLookupError):
                    os.killpg(group, number)
            system.wait_for(lambda: not self.has_daemon(), "qprnicd to end", _STOP_SECONDS)

    def undo(self) -> None:
        """It may be interrupted, and run again."""
        try:
            self._stop_daemon(signal.SIGTERM, signal.SIGCONT)
        except LabError:
            self._stop_daemon(signal.SIGKILL)
        steps = self._undo.read_text().splitlines() if self._undo.exists() else []
        for action, path, *value in map(json.loads, reversed(steps)):
            # It may never have been made, or a folder may by now hold the files of others.
            with suppress(OSError):
                if action == "write":
                    Path(path).write_text(*value)
                elif action == "rmdir":
                    _remove_folder(path)
                else:
                    os.unlink(path)
        if self.folder.exists():
            shutil.rmtree(self.folder)


@contextmanager
def exclusively() -> Iterator[None]:
    """Afterwards, undo what killed labs have left, and unload the modules if nobody needs them."""
    with ExitStack() as stack:
        while True:
            _TOP.mkdir(0o700, exist_ok=True)
            with suppress(FileNotFoundError):
                _lock_top(top := stack.enter_context(_opened(_TOP)))
                # The last holder may have removed the folder meanwhile.
                if os.fstat(top).st_nlink:
                    break
        try:
            yield
        finally:
            _tidy()


def _lock_top(descriptor: int) -> None:
    system.wait_for(lambda: _try_lock(descriptor), f"another qprnic-lab to unlock {_TOP}", 600)


def _tidy() -> None:
    for folder in filter(_is_free, _TOP.glob(f"{_LAB_PREFIX}*")):
        Changes(folder.name).undo()
    if _EXPLAINING.exists() and not any(_TOP.glob(f"{_LAB_PREFIX}*")):
        if _EXPLAIN.exists():
            _EXPLAIN.write_text("N")
        _EXPLAINING.unlink()
    if not any(path.is_dir() for path in _TOP.iterdir()):
        modules.unload(_MODULES)
        _TOP.rmdir()


def tidy() -> None:
    with exclusively():
        pass


@contextmanager
def of_a_lab() -> Iterator[Changes]:
    """Changes that are undone when the block ends or, if this process is killed, soon after."""
    script = f"from {__name__} import tidy; tidy()"
    waiting = ["/bin/sh", "-c", 'read -r _ || exec "$@"', "qprnic-janitor"]
    searching = ["env", "--chdir=/", f"PYTHONPATH={Path(__file__).parents[2]}"]
    with ExitStack() as stack:
        janitor = subprocess.Popen(
            [*waiting, *searching, sys.executable, "-Bc", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            with exclusively():
                changes = Changes(Path(tempfile.mkdtemp(prefix=_LAB_PREFIX, dir=_TOP)).name)
                fcntl.flock(stack.enter_context(_opened(changes.folder)), fcntl.LOCK_EX)
            yield changes
        finally:
            stack.close()
            tidy()
            # Only now, so that the janitor finishes whatever a second Ctrl-C has interrupted.
            janitor.communicate(b"\n", daemons.STOP_SECONDS)
