# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab exec: a command in the build root or in the user's root, with no guest."""

import os
from collections.abc import Sequence
from pathlib import Path

from .. import sandbox, shares
from ..config import Config
from ..messages import LabError
from ..paths import on_host, visible
from ..prepare import host, kernel_trees, layers, packages, user_root
from ..prepare.user_root import UserRoot
from ..vm import virtiofs

_SETUP_ATTEMPTS = 5
# Python ignores SIGPIPE, and the command must not inherit that.
_ENV = ("env", "--default-signal=PIPE")


def enter(arguments: Sequence[str], config: Config, with_kernel: bool) -> int:
    """Set-up runs apart from the command, so that apt cannot write to a share."""
    if config.root:
        return sandbox.run(arguments, config)
    setup = ["setup", "build", *(["--kernel", config.kernel] if with_kernel else [])]
    needs_setup = with_kernel or not packages.COMPILERS.is_installed()
    # Whatever another lab installs in the build root puts each copy with more packages out of date.
    for _ in range(_SETUP_ATTEMPTS):
        if needs_setup and (status := sandbox.run(setup, config)):
            return status
        if folder := layers.find(config.packages):
            return sandbox.run(arguments, config, in_place=folder)
        needs_setup = True
    raise LabError(
        f"other labs kept changing the build root while this one added {', '.join(config.packages)}"
        "; try again when they have finished their set-up"
    )


def main(command: Sequence[str], config: Config, with_kernel: bool) -> int:
    if config.root:
        return _in_users_root(command, config, config.root)
    settings = list(config.env)
    if with_kernel:
        kernel = kernel_trees.get(config.kernel, config.kconfig)
        settings.append(f"QPRNIC_KERNEL_BUILD={kernel.headers}")
    return os.execvp("env", [*_ENV, *settings, *command])


def _in_users_root(command: Sequence[str], config: Config, source: Path) -> int:
    packages.install(packages.COMPILERS)
    root = user_root.unpack(visible(source), str(source))
    entering = ["bwrap", "--die-with-parent", *_mounts(root, config), *_variables(root, config)]
    # bubblewrap's own failures would pass for the command's. A static program runs in any root.
    static = ("--ro-bind", "/usr/sbin/ldconfig", "/run/probe", "/run/probe", "--version")
    if reason := host.failure_of(*entering, *static):
        raise LabError(f"cannot enter {source} ({reason})")
    # env gives a shell's statuses for a command that cannot be run.
    starter = ["/usr/bin/env"] if root.resolve("/usr/bin/env") else []
    return os.execvp("env", [*_ENV, *entering, "--", *starter, *command])


def _mounts(root: UserRoot, config: Config) -> list[str]:
    """As in a guest, the root is never written to, and only the shares lead out of it."""
    if config.root == Path("/"):
        # An overlay cannot span the mounts of a whole machine, which has every mount point anyway.
        words = ["--ro-bind", str(root.folder), "/"]
        for part in virtiofs.private_folders(Path(on_host(str(root.folder)))):
            words += ["--tmpfs", f"/{part}"] if (root.folder / part).is_dir() else []
    else:
        words = ["--overlay-src", str(root.folder), "--tmp-overlay", "/", "--dir", "/root"]
    words += ["--bind", "/proc", "/proc", "--dev-bind", "/dev", "/dev", "--ro-bind", "/sys", "/sys"]
    words += ["--tmpfs", "/run", "--perms", "1777", "--tmpfs", "/tmp"]
    for name in ("/etc/resolv.conf", "/etc/hosts"):
        words += ["--ro-bind-try", name, _link_target(root, name)]
    places = shares.places(config.folders())
    for place, share in places:
        words += ["--bind" if share.writable else "--ro-bind", str(share.source), str(place)]
    here = Path.cwd()
    is_shared = any(here.is_relative_to(place) for place, _ in places)
    return [*words, "--chdir", str(here) if is_shared else "/"]


def _link_target(root: UserRoot, name: str) -> str:
    """/etc/resolv.conf is often a link to a file in /run, which does not exist yet."""
    file = root.folder / name.lstrip("/")
    return os.path.normpath(Path(name).parent / file.readlink()) if file.is_symlink() else name


def _variables(root: UserRoot, config: Config) -> list[str]:
    variables = {name: os.environ[name] for name in sandbox.KEPT_VARIABLES if name in os.environ}
    variables |= {"HOME": "/root", "LANG": "C.UTF-8", "PATH": user_root.USUAL_PATH}
    variables |= root.variables | dict(each.split("=", 1) for each in config.env)
    return ["--clearenv", *(word for pair in variables.items() for word in ("--setenv", *pair))]
