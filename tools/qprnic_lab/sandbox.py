# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running a command inside the build root, such that no process outlives the caller."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .paths import CACHE, CHECKOUT, ROOT
from .prepare import host, root
from .report import LabError

_KEPT_VARIABLES = ("TERM", "COLUMNS", "NO_COLOR", "CI", "http_proxy", "https_proxy", "no_proxy")
_KEPT_PREFIXES = ("QPRNIC_", "PYTEST_")
_TIDY_UP_SECONDS = 3
_TEARDOWN_SECONDS = 30


def run(command: Sequence[str], shares: Sequence[Path] = ()) -> int:
    """Run `command` in the root, which is made first if need be, and return its exit status."""
    host.require({"bwrap": "bubblewrap"})
    _check_namespaces()
    root.create()
    info_reader, info_writer = os.pipe()
    # bubblewrap ignores Ctrl-C and the command does not, which gives it time to tidy up.
    arguments = [
        *("env", "--ignore-signal=INT", *_bubblewrap(), *_mounts(shares)),
        *("--info-fd", str(info_writer), "env", "--default-signal=INT", *command),
    ]
    bubblewrap = subprocess.Popen(arguments, env=_environment(), pass_fds=[info_writer])
    os.close(info_writer)
    with open(info_reader) as info:
        description = info.read()
    if not description:
        raise LabError(f"bubblewrap could not enter {ROOT}; remove that folder and try again")
    return _supervise(bubblewrap, json.loads(description)["child-pid"])


def _supervise(bubblewrap: subprocess.Popen[bytes], first_pid: int) -> int:
    try:
        first_process = os.pidfd_open(first_pid)
    except ProcessLookupError:
        return bubblewrap.wait(_TEARDOWN_SECONDS)
    try:
        return bubblewrap.wait()
    except KeyboardInterrupt:
        with contextlib.suppress(subprocess.TimeoutExpired):
            bubblewrap.wait(_TIDY_UP_SECONDS)
        raise
    finally:
        # The first process of a PID namespace finishes dying only after all the others.
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(first_process, signal.SIGKILL)
        select.select([first_process], [], [], _TEARDOWN_SECONDS)


def _bubblewrap() -> list[str]:
    # Together these two make the kernel end every process, even after a kill -9 of the caller.
    command = ["bwrap", "--unshare-pid", "--die-with-parent"]
    if os.geteuid() != 0:
        command += ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
    return command


def _check_namespaces() -> None:
    command = [*_bubblewrap(), "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    if done.returncode != 0:
        raise LabError(
            f"cannot create namespaces ({done.stderr.strip()}); allow unprivileged user "
            "namespaces or, in a container, make it privileged"
        )


def _mounts(shares: Sequence[Path]) -> list[str]:
    # Sorted, because a folder must be bound before any that lies within it.
    visible = sorted({Path("/tmp"), Path(tempfile.gettempdir()), CACHE, CHECKOUT, *shares})
    return [
        *("--bind", str(ROOT), "/"),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run", "--ro-bind", "/sys", "/sys"),
        *("--dev-bind-try", "/dev/kvm", "/dev/kvm"),
        *("--dev-bind-try", "/dev/net/tun", "/dev/net/tun"),
        *("--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"),
        *("--ro-bind-try", "/etc/hosts", "/etc/hosts"),
        *("--ro-bind-try", "/etc/ssl/certs/ca-certificates.crt", root.HOST_CERTIFICATES),
        *(word for folder in visible for word in ("--bind", str(folder), str(folder))),
        *(word for folder in _outside_repository() for word in ("--ro-bind", folder, folder)),
        # Even where the caller's folder is not visible, relative paths must keep their meaning.
        *("--dir", str(Path.cwd()), "--chdir", str(Path.cwd())),
    ]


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
        if name in _KEPT_VARIABLES or name.startswith(_KEPT_PREFIXES)
    }
    return kept | {
        root.INSIDE_VARIABLE: "1",
        "QPRNIC_CACHE": str(CACHE),
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PATH": root.SEARCH_PATH,
        "PYTHONPATH": str(CHECKOUT / "tools"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": tempfile.gettempdir(),
    }
