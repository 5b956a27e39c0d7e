# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the lab needs of the host, and the commands that fix what is missing."""

import os
import platform
import pwd
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from .. import storage
from ..messages import LabError, error_line, say
from ..paths import CACHE, ROOT
from ..steps import Step, locked
from . import mirror

Checks = Mapping[str, Callable[[], str]]

# For all that "make run" fetches, and for the tree that mmdebstrap builds first.
_CACHE_MIB = 2048
_TEMPORARY_MIB = 512
_SUBORDINATE_IDS = 65536
_DPKG_SECONDS = 300
_APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns"
_APPARMOR_PROFILE = Path("/etc/apparmor.d/bwrap-userns-restrict")
# The settings that forbid user namespaces when 0, and a value that allows them.
_NAMESPACE_SETTINGS = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}
_OTHER_INSTALLERS = {
    "dnf": "dnf install",
    "zypper": "zypper install",
    "pacman": "pacman -S",
    "apk": "apk add",
}
_IN_A_CONTAINER = (
    'sudo podman run --rm -it --privileged -v "$PWD:/qprnic" -v qprnic:/root/.cache -w /qprnic '
    "debian:13 sh -c 'apt-get update && apt-get install --yes make python3 && make run'"
)


class FixableError(LabError):
    """A problem that these commands fix, if root runs them."""

    def __init__(self, problem: str, *commands: list[str]) -> None:
        typed = " && ".join(shlex.join(["sudo", *command]) for command in commands)
        super().__init__(f"{problem}; run: {typed}")
        self.commands = commands


def _is_root() -> bool:
    return os.geteuid() == 0


def _setting(name: str) -> str | None:
    path = Path("/proc/sys", *name.split("."))
    return path.read_text().strip() if os.access(path, os.R_OK) else None


def bubblewrap() -> list[str]:
    # With these two options, the kernel ends every process even after a kill -9 of the caller.
    command = [shutil.which("bwrap") or "bwrap", "--unshare-pid", "--die-with-parent"]
    if not _is_root():
        command += ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
    return command


def failure_of(*command: str) -> str | None:
    """Why a quick command fails, if it does."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    return error_line(done.stderr) if done.returncode else None


def missing_packages() -> list[str]:
    needed = {"bwrap": "bubblewrap"}
    if not ROOT.exists():
        needed["mmdebstrap"] = "mmdebstrap"
        if not _is_root():
            needed["newuidmap"] = "uidmap"
    return [package for program, package in needed.items() if not shutil.which(program)]


def _check_processor() -> str:
    if platform.machine() != "x86_64":
        raise LabError(f"the lab needs an x86-64 host, and this one is {platform.machine()}")
    return f"x86-64, {len(os.sched_getaffinity(0))} cores"


def _check_programs() -> str:
    has_apt = shutil.which("apt-get")
    if not has_apt and not ROOT.exists():
        raise LabError(
            "the lab makes its build root with apt, which this host lacks; "
            f"run it in a container: {_IN_A_CONTAINER}"
        )
    if not (names := " ".join(missing_packages())):
        return "all there"
    if has_apt and (_is_root() or shutil.which("sudo")):
        return f"the lab will install {names}"
    others = (command for name, command in _OTHER_INSTALLERS.items() if shutil.which(name))
    installer = "apt-get install" if has_apt else next(others, "your package manager, to install")
    raise LabError(f"this host lacks {names}; as root, run: {installer} {names}")


def _apparmor_fixes() -> list[list[str]]:
    commands = []
    if _setting(_APPARMOR_SETTING) == "1":
        commands.append(["sysctl", "-w", f"{_APPARMOR_SETTING}=0"])
    if _APPARMOR_PROFILE.exists():
        commands.append(["apparmor_parser", "-R", str(_APPARMOR_PROFILE)])
    return commands


def _namespace_failure() -> str | None:
    if not _is_root() and not ROOT.exists() and _setting(_APPARMOR_SETTING) == "1":
        return "mmdebstrap needs them"
    # AppArmor may allow a namespace but no capability in it, which virtiofsd needs for its own.
    probe = ("unshare", "--mount", "true")
    if shutil.which("bwrap"):
        return failure_of(*bubblewrap(), "--ro-bind", "/", "/", "--proc", "/proc", *probe)
    user = [] if _is_root() else ["--map-root-user"]
    return failure_of("unshare", *user, "--pid", "--fork", "--mount-proc", *probe)


def _check_namespaces() -> str:
    if not (reason := _namespace_failure()):
        return "allowed"
    if not _is_root():
        for name, value in _NAMESPACE_SETTINGS.items():
            if _setting(name) == "0":
                raise FixableError("user namespaces are off", ["sysctl", "-w", f"{name}={value}"])
        if commands := _apparmor_fixes():
            raise FixableError(f"AppArmor restricts user namespaces ({reason})", *commands)
    raise LabError(f"cannot create namespaces ({reason}); start a container with --privileged")


def _id_ranges(path: Path) -> list[tuple[str, int, int]]:
    """The owner, the first id and the count of each."""
    rows = [line.split(":") for line in path.read_text().split()] if path.exists() else []
    return [(row[0], int(row[1]), int(row[2])) for row in rows if "".join(row[1:]).isdigit()]


def _check_subordinate_ids() -> str:
    if _is_root() or ROOT.exists():
        return "not needed"
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise LabError(f"user {os.geteuid()} is not in /etc/passwd; run the lab as root") from None
    options = []
    for kind in ("uid", "gid"):
        ranges = _id_ranges(Path(f"/etc/sub{kind}"))
        if not any(owner == user and count >= _SUBORDINATE_IDS for owner, _, count in ranges):
            first = max([100000, *(start + count for _, start, count in ranges)])
            options += [f"--add-sub{kind}s", f"{first}-{first + _SUBORDINATE_IDS - 1}"]
    if options:
        problem = f"{user} has no range of subordinate ids, which mmdebstrap needs"
        raise FixableError(problem, ["usermod", *options, user])
    return f"{user} has a range"


def _check_cache() -> str:
    if not ROOT.exists():
        try:
            storage.require(CACHE, _CACHE_MIB)
        except LabError as error:
            raise LabError(f"cannot make the cache: {error}; QPRNIC_CACHE moves it") from None
        storage.require(Path(tempfile.gettempdir()), _TEMPORARY_MIB)
    return f"{CACHE}, {storage.free_mib(CACHE) / 1024:.1f} GiB free"


def _check_mirror() -> str:
    if chosen := mirror.chosen():
        return f"{chosen}, from {mirror.VARIABLE}"
    if ROOT.exists():
        return f"{mirror.of_root(ROOT)}, from the cache"
    own = mirror.of_host()
    return f"{own}, from this host's apt" if own else "Debian's default"


# Each check says what it found, or raises. None downloads or changes anything.
CHECKS: Checks = {
    "processor": _check_processor,
    "programs": _check_programs,
    "namespaces": _check_namespaces,
    "subuid, subgid": _check_subordinate_ids,
    "cache": _check_cache,
    "mirror": _check_mirror,
}


def require(checks: Checks) -> None:
    """Name every problem at once."""
    problems = []
    for check in checks.values():
        try:
            check()
        except LabError as error:
            problems.append(str(error))
    if problems:
        raise LabError(". Also, ".join(problems))


def prepare() -> None:
    """Name every problem, or else install what is missing."""
    require(CHECKS)
    if names := missing_packages():
        install(names)
        _check_namespaces()


def fix(more: Checks) -> None:
    """Install what is missing, and run each command that a check would ask the user to run."""
    _check_programs()
    # Packages come first, since some problems show only once bubblewrap is installed.
    if names := missing_packages():
        install(names)
    tried: list[list[str]] = []
    # One problem can hide another. What is left at the end is for the checks to report.
    while command := next((each for each in _fixes(more) if each not in tried), None):
        tried.append(command)
        try:
            Step("host", f"running sudo {shlex.join(command)}").run("sudo", *command)
        except LabError as error:
            say(str(error).partition("\n")[0])


def _fixes(more: Checks) -> Iterator[list[str]]:
    for check in (*CHECKS.values(), *more.values()):
        try:
            check()
        except FixableError as error:
            yield from error.commands
        except LabError:
            continue


def install(names: list[str]) -> None:
    sudo = [] if _is_root() else ["sudo"]
    how = " ".join([*sudo, "apt-get"])
    title = f"installing {', '.join(names)} on this host, with {how}"
    # One broken third-party source fails the update, and need not stop the installation. A machine
    # that has just booted is often busy with its own upgrades, for which apt must wait.
    options = f"--yes --no-install-recommends --option DPkg::Lock::Timeout={_DPKG_SECONDS}"
    script = f'apt-get update; exec apt-get install {options} "$@"'
    apt = (*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script, "sh")
    try:
        with locked(CACHE / "locks" / "host", title):
            Step("host", title).run(*apt, *names)
    except LabError as error:
        summary, _, details = str(error).partition("\n")
        command = f"as root, run: apt-get install {' '.join(names)}"
        raise LabError(f"{summary}; {command}\n{details}") from None
