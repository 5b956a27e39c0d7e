# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running a command inside the build root, such that no process outlives the caller."""

import contextlib
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import handover, processes, shares
from .config import Config
from .messages import LabError
from .paths import ALIASES, CACHE, CHECKOUT, HOST_FILES, INSIDE_VARIABLE, INSTALLED, LAUNCHER, ROOT
from .prepare import host, kernel_trees, root
from .shares import Share
from .steps import keep, locked

KEPT_VARIABLES = ("TERM", "COLUMNS", "NO_COLOR", "CI", "http_proxy", "https_proxy", "no_proxy")
_KEPT_PREFIXES = ("QPRNIC_", "PYTEST_")
_LIVE_FOLDERS = ("proc", "sys", "dev", "run")
_PYTHON = "/usr/bin/python3"
_CLEANUP_SECONDS = 3
_TEARDOWN_SECONDS = 30


def unpack_installed() -> None:
    """Give an installed lab the layout of a checkout."""
    if CHECKOUT.parent == CACHE:
        keep(CHECKOUT)
    if CHECKOUT.exists():
        return
    with locked(CACHE / "locks" / "installed", "copying the product's source"):
        if CHECKOUT.exists():
            return
        partial = CACHE / "installed.partial"
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(INSTALLED, partial, ignore=shutil.ignore_patterns("__pycache__"))
        ignored = shutil.ignore_patterns(INSTALLED.name, "__pycache__")
        shutil.copytree(INSTALLED.parent, partial / "tools/qprnic_lab", ignore=ignored)
        partial.rename(CHECKOUT)


def run(
    arguments: Sequence[str],
    config: Config,
    in_place: Path | None = None,
    listener: int | None = None,
    staged: handover.Staged | None = None,
) -> int:
    """Run qprnic-lab in the root, which must exist, and return its exit status.

    With `in_place`, it runs in that copy of the root, and the shares are for the program itself
    and not for guests.
    """
    keep(ROOT)
    unpack_installed()
    folders = config.folders() if in_place else shares.moved(config.folders())
    entering = [*host.bubblewrap(), *_mounts(config, folders, in_place)]
    # bubblewrap's own failures would pass for the command's.
    if reason := host.failure_of(*entering, _PYTHON, "--version"):
        raise LabError(f"cannot enter {ROOT} ({reason}); if it is damaged, remove the cache")
    info_reader, info_writer = os.pipe()
    # bubblewrap ignores Ctrl-C and the command does not, which gives it time to clean up.
    command = [
        *("env", "--ignore-signal=INT", *entering, "--info-fd", str(info_writer)),
        *("/usr/bin/env", "--default-signal=INT", _PYTHON, str(LAUNCHER), *arguments),
    ]
    inside = dataclasses.replace(config, shares=tuple(folders), env=(*_home(config), *config.env))
    staged = staged or {}
    variables = _environment() | handover.variables(inside, listener, staged)
    descriptors = [info_writer, *staged.values(), *([] if listener is None else [listener])]
    bubblewrap = subprocess.Popen(command, env=variables, pass_fds=descriptors)
    os.close(info_writer)
    with open(info_reader) as info:
        description = info.read()
    if not description:
        raise LabError(f"bubblewrap could not enter {ROOT}; its own message is above")
    return _supervise(bubblewrap, json.loads(description)["child-pid"])


def _supervise(bubblewrap: subprocess.Popen[bytes], first_pid: int) -> int:
    # The first process of a PID namespace finishes dying only after all the others.
    with processes.ending(first_pid, signal.SIGKILL, _TEARDOWN_SECONDS):
        try:
            return bubblewrap.wait()
        except KeyboardInterrupt:
            with contextlib.suppress(subprocess.TimeoutExpired):
                bubblewrap.wait(_CLEANUP_SECONDS)
            raise


def _mounts(config: Config, folders: Sequence[Share], in_place: Path | None) -> list[str]:
    own = [Share(folder, (folder,)) for folder in (Path("/tmp"), _temporary(), CACHE, CHECKOUT)]
    own += [Share(tree, (tree,), writable=False) for tree in kernel_trees.folders(config.kernel)]
    binds = [
        ("--bind" if share.writable else "--ro-bind", share.source, place)
        for place, share in shares.places([*own, *folders] if in_place else own)
    ]
    if not in_place:
        binds += [("--bind", share.names[0], share.source) for share in folders]
    binds += [("--bind", folder, alias) for folder, alias in ALIASES.items()]
    binds += [("--ro-bind", path, Path(f"{HOST_FILES}{path}")) for path in sorted(config.inputs())]
    # A whole machine as a root must not show guests its processes, devices and sockets.
    hidden = [Path(config.root, name) for name in _LIVE_FOLDERS if config.root]
    return [
        *("--bind", str(in_place or ROOT), "/"),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run", "--ro-bind", "/sys", "/sys"),
        *("--dev-bind-try", "/dev/kvm", "/dev/kvm"),
        *("--dev-bind-try", "/dev/net/tun", "/dev/net/tun"),
        *("--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"),
        *("--ro-bind-try", "/etc/hosts", "/etc/hosts"),
        *("--ro-bind-try", "/etc/ssl/certs/ca-certificates.crt", root.HOST_CERTIFICATES),
        *(str(word) for bind in binds for word in bind),
        *(
            word
            for path in hidden
            if path.is_mount()
            for word in ("--tmpfs", f"{HOST_FILES}{path}")
        ),
        *(word for folder in _outside_repository() for word in ("--ro-bind-try", folder, folder)),
        # Even where the caller's folder is not visible, relative paths must keep their meaning.
        *("--dir", _current_folder(), "--chdir", _current_folder()),
    ]


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise LabError("the current folder has been removed") from None


def _home(config: Config) -> list[str]:
    """With --root /, HOME is the user's own home, provided that guests can see it."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    is_covered = any(home.is_relative_to(f"/{name}") for name in ("tmp", *_LIVE_FOLDERS))
    is_usable = os.access(home, os.R_OK | os.X_OK) and not is_covered
    return [f"HOME={home}"] if config.root == Path("/") and is_usable and not config.user else []


def _temporary() -> Path:
    return Path(tempfile.gettempdir()).resolve()


def _outside_repository() -> list[str]:
    """Where git keeps the repository, if the checkout is a linked work tree."""
    link = CHECKOUT / ".git"
    if not link.is_file():
        return []
    folder = (CHECKOUT / link.read_text().removeprefix("gitdir:").strip()).resolve()
    return [str(folder.parent.parent if folder.parent.name == "worktrees" else folder)]


def _environment() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in KEPT_VARIABLES or name.startswith(_KEPT_PREFIXES)
    }
    # A search path cannot hold a colon.
    checkout = ALIASES[CHECKOUT] if os.pathsep in str(CHECKOUT) else CHECKOUT
    return kept | {
        INSIDE_VARIABLE: "1",
        "QPRNIC_CACHE": str(CACHE),
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PATH": root.SEARCH_PATH,
        "PYTHONPATH": str(checkout / "tools"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": str(_temporary()),
    }
