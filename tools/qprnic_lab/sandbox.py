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

from . import shares
from .paths import ALIASES, CACHE, CHECKOUT, INSIDE_VARIABLE, ROOT
from .prepare import host, root
from .report import PROGRESS_VARIABLE, LabError, progress
from .shares import Share

_KEPT_VARIABLES = ("TERM", "COLUMNS", "NO_COLOR", "CI", "http_proxy", "https_proxy", "no_proxy")
_KEPT_PREFIXES = ("QPRNIC_", "PYTEST_")
_PYTHON = "/usr/bin/python3"
_TIDY_UP_SECONDS = 3
_TEARDOWN_SECONDS = 30


def run(
    arguments: Sequence[str], for_guests: Sequence[Share] = (), in_place: Sequence[Share] = ()
) -> int:
    """Run qprnic-lab in the root, which must exist, and return its exit status."""
    entering = [*host.bubblewrap(), *_mounts(for_guests, in_place)]
    # bubblewrap's own failures would pass for the command's.
    if reason := host.refusal(*entering, _PYTHON, "--version"):
        raise LabError(f"cannot enter {ROOT} ({reason}); if it is damaged, remove the cache")
    info_reader, info_writer = os.pipe()
    # bubblewrap ignores Ctrl-C and the command does not, which gives it time to tidy up.
    command = [
        *("env", "--ignore-signal=INT", *entering, "--info-fd", str(info_writer)),
        *("/usr/bin/env", "--default-signal=INT", _PYTHON, str(CHECKOUT / "tools/qprnic-lab")),
        *arguments,
    ]
    bubblewrap = subprocess.Popen(command, env=_environment(for_guests), pass_fds=[info_writer])
    os.close(info_writer)
    with open(info_reader) as info:
        description = info.read()
    if not description:
        raise LabError(f"bubblewrap could not enter {ROOT}; its own message is above")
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


def _mounts(for_guests: Sequence[Share], in_place: Sequence[Share]) -> list[str]:
    own = [Share(folder, (folder,)) for folder in (Path("/tmp"), _temporary(), CACHE, CHECKOUT)]
    binds = [
        *((share.source, place) for place, share in shares.places([*own, *in_place])),
        *((a.source, b.source) for a, b in zip(for_guests, shares.moved(for_guests), strict=True)),
        *ALIASES.items(),
    ]
    return [
        *("--bind", str(ROOT), "/"),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run", "--ro-bind", "/sys", "/sys"),
        *("--dev-bind-try", "/dev/kvm", "/dev/kvm"),
        *("--dev-bind-try", "/dev/net/tun", "/dev/net/tun"),
        *("--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"),
        *("--ro-bind-try", "/etc/hosts", "/etc/hosts"),
        *("--ro-bind-try", "/etc/ssl/certs/ca-certificates.crt", root.HOST_CERTIFICATES),
        *(word for source, place in binds for word in ("--bind", str(source), str(place))),
        *(word for folder in _outside_repository() for word in ("--ro-bind", folder, folder)),
        # Even where the caller's folder is not visible, relative paths must keep their meaning.
        *("--dir", str(Path.cwd()), "--chdir", str(Path.cwd())),
    ]


def _temporary() -> Path:
    return Path(tempfile.gettempdir()).resolve()


def _outside_repository() -> list[str]:
    """Where git keeps the repository, if the checkout is a linked work tree."""
    link = CHECKOUT / ".git"
    if not link.is_file():
        return []
    folder = (CHECKOUT / link.read_text().removeprefix("gitdir:").strip()).resolve()
    return [str(folder.parent.parent if folder.parent.name == "worktrees" else folder)]


def _environment(for_guests: Sequence[Share]) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_VARIABLES or name.startswith(_KEPT_PREFIXES)
    }
    # A search path cannot hold a colon.
    checkout = ALIASES[CHECKOUT] if os.pathsep in str(CHECKOUT) else CHECKOUT
    return kept | {
        INSIDE_VARIABLE: "1",
        PROGRESS_VARIABLE: progress.state,
        shares.VARIABLE: shares.encode(shares.moved(for_guests)),
        "QPRNIC_CACHE": str(CACHE),
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PATH": root.SEARCH_PATH,
        "PYTHONPATH": str(checkout / "tools"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": str(_temporary()),
    }
