# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab cache, on a cache of the test's own."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.launcher import qprnic_lab
from qprnic_lab import Config, Lab, options, steps
from qprnic_lab.commands import cache as command
from qprnic_lab.messages import LabError
from qprnic_lab.paths import CACHE
from qprnic_lab.processes import query

_DAY = 24 * 3600


@pytest.fixture
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("QPRNIC_CACHE", str(tmp_path))
    monkeypatch.setattr(command, "CACHE", tmp_path)
    monkeypatch.setattr(command, "ROOT", tmp_path / "root")
    return tmp_path


def entry(cache: Path, name: str, days: int, mib: int = 0) -> Path:
    folder = cache / f"{name}-{steps.digest()}"
    folder.mkdir()
    (folder / ".complete").touch()
    (folder / "data").write_bytes(os.urandom(mib << 20))
    return aged(folder, days)


def aged(path: Path, days: int) -> Path:
    os.utime(path, (time.time() - days * _DAY,) * 2)
    return path


def names(cache: Path) -> set[str]:
    found = {path.name.removesuffix(f"-{steps.digest()}") for path in cache.iterdir()}
    return found - {"locks", "logs"}


@contextmanager
def another_lab(name: str) -> Iterator[None]:
    """It gets the entry, or is in the middle of making it, and then becomes another program."""
    script = (
        "import os; from qprnic_lab import steps\n"
        "def wait(*_): os.execvp('sh', ['sh', '-c', 'echo; read line'])\n"
        f"wait(steps.cached({name!r}, [], 'making', wait))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.stdout.readline()
        yield


def test_pruning_drops_the_bytecode_of_checkouts_that_are_gone(cache):
    compiled = [cache / "bytecode" / place / "gone" for place in ("host", "root")]
    for folder in compiled:
        folder.mkdir(parents=True)
    assert qprnic_lab("cache", "prune", "--dry-run").returncode == 0
    assert all(folder.exists() for folder in compiled)
    assert qprnic_lab("cache", "prune").returncode == 0
    assert not any(folder.exists() for folder in compiled)


def test_the_list_has_sizes_and_last_uses_and_counts_a_shared_file_once(cache):
    (cache / "root/etc/apt/apt.conf.d").mkdir(parents=True)
    (cache / "root/etc/apt/apt.conf.d/90qprnic").write_bytes(os.urandom(3 << 20))
    layer = entry(cache, "layer", 0, mib=2)
    os.link(cache / "root/etc/apt/apt.conf.d/90qprnic", layer / "shared")
    old = entry(cache, "old", 40)
    with another_lab("layer"):
        printed = qprnic_lab("cache", "list").stdout
    _, *rows, total = (re.split("  +", line) for line in printed.splitlines())
    day = time.strftime("%Y-%m-%d %H:%M", time.localtime(old.stat().st_mtime))
    assert rows[0][:2] == ["root", "3.0 MiB"]
    assert rows[1:] == [[layer.name, "2.0 MiB", "in use"], [old.name, "0.0 MiB", day]]
    assert total == [f"5.0 MiB in {cache}"]


def test_a_use_makes_an_entry_young_and_a_listing_does_not(cache, capsys):
    for name, days in {"young": 29, "old": 31, "used": 31}.items():
        entry(cache, name, days, mib=1)
    with another_lab("used"):
        command.show()
    assert command.prune([], 30, dry_run=True) == 0
    assert capsys.readouterr().out.endswith("(1.0 MiB)\n1.0 MiB would be freed\n")
    assert names(cache) == {"young", "old", "used"}
    assert qprnic_lab("cache", "prune").stdout.endswith("(1.0 MiB)\n1.0 MiB freed\n")
    assert names(cache) == {"young", "used"}
    assert list(cache.glob("locks/**/data")) == []


def test_what_a_lab_uses_or_is_making_stays_until_that_lab_ends(cache, capsys):
    held = entry(cache, "held", 99)
    entry(cache, "idle", 0)
    with another_lab("held"), another_lab("unfinished"):
        assert command.prune([], 0, dry_run=False) == 0
        assert command.prune([held.name], 0, dry_run=False) == 1
    assert capsys.readouterr().out.count(f"kept {held.name}, which is in use\n") == 2
    assert names(cache) == {"held", "unfinished"}
    command.prune([], 0, dry_run=False)
    assert names(cache) == set()


def test_a_source_stays_as_long_as_the_kernel_that_was_built_from_it(cache):
    source, kernel = entry(cache, "a-source", 99), entry(cache, "kernel", 0)
    (kernel / "source").symlink_to(source)
    assert command.prune([source.name], 30, dry_run=False) == 1
    assert command.prune([source.name, f"{kernel}/"], 30, dry_run=False) == 0
    assert names(cache) == set()


def test_what_the_lab_has_not_made_is_never_removed(cache):
    foreign = {"root", "photos", "backup-202701031200"}
    for name in foreign:
        (cache / name).mkdir()
    (cache / "photos/.complete").touch()
    (cache / "link-0123456789ab").symlink_to("photos")
    mine = entry(cache, "mine", 0)
    for name in (*foreign, "..", "", "link-0123456789ab", "/"):
        with pytest.raises(LabError, match="the cache has no"):
            command.prune([mine.name, name], 0, dry_run=False)
    assert mine.exists()
    command.prune([], 0, dry_run=False)
    assert names(cache) == {*foreign, "link-0123456789ab"}


@pytest.mark.parametrize("words", ["--days -1", "--days 2h", "--days 3 root"])
def test_an_unclear_order_is_refused(words, capsys):
    with pytest.raises(SystemExit):
        options.parse(["cache", "prune", *words.split()])
    assert "--days" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.long
@pytest.mark.boots
def test_a_running_lab_holds_every_entry_that_its_processes_name():
    """This one looks at the real cache, and so asks only what prune would ask."""
    with Lab(Config(cpus=1, protocol=None, packages=("hello",))):
        files = [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/maps")]
        text = "\n".join(query("cat", file) for file in files)
        named = set(re.findall(rf"{re.escape(str(CACHE))}/([\w-]+)", text))
        assert {"layer", "file"} <= {name.partition("-")[0] for name in named}
        for name in ("root", *named):
            with steps.unless_kept(CACHE / name) as is_free:
                assert not is_free, name
