# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""exec --package, while another lab installs into the same cache."""

import signal
import threading
from pathlib import Path

import pytest

from harness.launcher import qprnic_lab, verdict
from qprnic_lab import cli, sandbox, steps
from qprnic_lab.paths import INSIDE_VARIABLE
from qprnic_lab.prepare import host, layers, packages, versions


class Cache:
    """Real copies of an empty build root, and an apt that makes a file for each package."""

    def __init__(self, folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        self.installed = {"gcc": "14"}
        self.interruptions = 0
        self.seen_by_command: list[str] | None = None
        for name in ("usr", "boot", "etc"):
            (folder / "root" / name).mkdir(parents=True)
        for module in (layers, packages, steps):
            monkeypatch.setattr(module, "CACHE", folder)
        monkeypatch.setattr(layers, "ROOT", folder / "root")
        monkeypatch.setattr(layers, "entering", lambda copy: copy)
        monkeypatch.setattr(packages, "apt_install", self._install)
        monkeypatch.setattr(versions, "installed", lambda: dict(self.installed))
        monkeypatch.setattr(host, "prepare", lambda: None)
        monkeypatch.setattr(sandbox, "run", self._run)
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        monkeypatch.setattr(threading, "excepthook", threading.excepthook)
        monkeypatch.delenv(INSIDE_VARIABLE)

    def _install(self, _step, names, copy) -> None:
        for name in names:
            (copy / "usr" / name).touch()

    def _another_lab(self) -> None:
        self.installed[f"other{len(self.installed)}"] = "1"
        layers.get(["its-own"])

    def _run(self, arguments, config, in_place=None) -> int:
        if arguments[0] == "setup":
            layers.get(config.packages)
            if self.interruptions:
                self.interruptions -= 1
                self._another_lab()
        else:
            self._another_lab()
            self.seen_by_command = [path.name for path in in_place.glob("usr/*")]
        return 0


@pytest.mark.parametrize(
    ("interruptions", "status", "seen"), [(0, 0, ["hello"]), (2, 0, ["hello"]), (99, 125, None)]
)
def test_the_command_has_its_package_or_never_runs(
    tmp_path, monkeypatch, interruptions, status, seen
):
    cache = Cache(tmp_path, monkeypatch)
    cache.interruptions = interruptions
    assert cli.main(["exec", "--package", "hello", "--", "hello"]) == status
    assert cache.seen_by_command == seen


@pytest.mark.long
def test_an_exec_that_is_typed_in_the_build_root_has_its_package():
    done = qprnic_lab("exec", "--package", "hello", "--", "hello")
    assert (done.returncode, done.stdout) == (0, "Hello, world!\n"), verdict(done)
