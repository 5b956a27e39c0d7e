# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Copies of the build root with more packages, so that --package changes no other lab."""

from collections.abc import Sequence
from pathlib import Path

from ..paths import CACHE, ROOT
from ..steps import Step, cached, digest, keep, locked, remove_unless_kept
from . import engines, packages, root, versions


def _plan(names: Sequence[str]) -> tuple[str, list[str]]:
    """The name of the copies of the root as it is today, and the packages that it lacks."""
    installed = versions.installed()
    return f"layer-{digest(installed)}", sorted({*engines.with_companions(names)} - {*installed})


def find(names: Sequence[str]) -> Path | None:
    """The root that has these packages, if there is one. No other lab removes it from now on."""
    name, missing = _plan(names) if names else ("", [])
    if not missing:
        return ROOT
    folder = keep(CACHE / f"{name}-{digest(missing)}")
    return folder / "root" if (folder / ".complete").exists() else None


def get(names: Sequence[str]) -> Path:
    if found := find(names):
        return found
    # Without the lock, this lab could remove as stale the copy that another is still making.
    with locked(CACHE / "locks" / "layers", "installing packages for itself"):
        return find(names) or _make(names)


def _make(names: Sequence[str]) -> Path:
    name, missing = _plan(names)

    def make(step: Step, folder: Path) -> None:
        copy = folder / "root"
        copy.mkdir()
        # dpkg replaces a file and never writes into it, so most can be shared by hard links.
        linked = [ROOT / "usr", ROOT / "boot"]
        with packages.apt_lock():
            step.run("cp", "--archive", "--link", *linked, copy)
            step.run("cp", "--archive", *(set(ROOT.iterdir()) - set(linked)), copy)
        packages.apt_install(step, missing, entering(copy))

    for stale in set(CACHE.glob("layer-*")) - set(CACHE.glob(f"{name}-*")):
        remove_unless_kept(stale)
    return cached(name, [missing], f"installing {', '.join(missing)} for this lab", make) / "root"


def entering(folder: Path, *visible: Path) -> list[str]:
    """The start of a command that runs in another root, and sees only these folders of ours."""
    ours = [*visible, "/etc/resolv.conf", "/etc/hosts", root.HOST_CERTIFICATES]
    return [
        *("bwrap", "--die-with-parent", "--bind", str(folder), "/", "--chdir", "/"),
        *("--bind", "/proc", "/proc", "--dev-bind", "/dev", "/dev", "--tmpfs", "/run"),
        *(word for path in ours for word in ("--bind-try", str(path), str(path))),
        *("--unsetenv", "TMPDIR"),
    ]
