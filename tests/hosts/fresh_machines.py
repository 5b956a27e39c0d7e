# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The first command, on machines with nothing but Debian, make and Python. Arguments name them.

QPRNIC_TEST_PYTHON may be the prefix of another Python, which the machine like Ubuntu then uses.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from install.helpers import first_run
from qprnic_lab import build_root
from qprnic_lab.paths import ROOT

_SECONDS = 1800
_ENTER = Path(__file__).with_name("enter")
_MIRROR = build_root.mirror_of(ROOT)


def _keys(folder: Path) -> Path:
    """The build root has every key of Debian's, whatever this host is."""
    return shutil.copytree(ROOT / "etc/apt/trusted.gpg.d", folder / "keys")


class Machine:
    """With one user, ann, who may use sudo."""

    def __init__(self, folder: Path, suite: str) -> None:
        self.folder = folder
        subprocess.run(
            [
                *("mmdebstrap", "--quiet", "--variant=minbase", "--include=make,python3,sudo"),
                *(f"--keyring={_keys(folder.parent)}", "--dpkgopt=force-unsafe-io"),
                *(f"--aptopt={line}" for line in build_root.apt_network_settings()),
                *(suite, folder, build_root.source_line("deb", _MIRROR, suite).strip()),
            ],
            check=True,
            timeout=_SECONDS,
        )
        for name in ("/etc/hosts", "/etc/resolv.conf"):
            shutil.copy(name, folder / "etc")
        first_run.copy_checkout(folder / "home/ann/qprnic")
        self.write("etc/sudoers.d/ann", "ann ALL=(ALL) NOPASSWD: ALL\n")
        self.run("useradd ann; chown -R ann: /home/ann; chmod 700 /home/ann")

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def run(self, script: str, user: str = "root", status: int = 0) -> subprocess.CompletedProcess:
        namespaces = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
        proxies = [
            f"{name}={value}" for name, value in os.environ.items() if name.endswith("_proxy")
        ]
        done = subprocess.run(
            [
                *(*namespaces, _ENTER, self.folder, "su", "--login", user),
                *("--command", " ".join(["set -e; export LANG=C.UTF-8", *proxies, ";", script])),
            ],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def make_run(self, user: str = "ann") -> str:
        started = time.monotonic()
        done = self.run("cd /home/ann/qprnic; make run", user)
        print(
            f"{done.stderr}{done.stdout}That took {time.monotonic() - started:.0f} s.", flush=True
        )
        first_run.check_results(done.stdout)
        first_run.check_progress(done.stderr)
        return done.stderr

    def doctor(self) -> str:
        return self.run("qprnic/tools/qprnic-lab doctor", "ann").stdout


def cloud(folder: Path) -> None:
    """Debian 12 with apt as on its cloud images, and a user who first lacks subordinate ids."""
    machine = Machine(folder, "bookworm")
    machine.write("etc/apt/mirrors/debian.list", f"{_MIRROR}\n")
    machine.write(
        "etc/apt/sources.list", "deb mirror+file:///etc/apt/mirrors/debian.list bookworm main\n"
    )
    machine.run("apt-get update; : >/etc/subuid; : >/etc/subgid")
    refusal = machine.run("qprnic/tools/qprnic-lab demo", "ann", 125).stderr
    machine.run(refusal.partition("; run: ")[2], "ann")
    assert f"{_MIRROR}, from this host's apt" in machine.doctor()
    assert "bubblewrap, mmdebstrap, uidmap on this host, with sudo" in machine.make_run()
    machine.run("rm -r .cache/qprnic", "ann")


def foreign(folder: Path) -> None:
    """As Ubuntu is: apt knows neither Debian's mirrors nor its keys of today."""
    machine = Machine(folder, "bookworm")
    machine.run(
        "apt-get update;"
        "apt-get install --yes --no-install-recommends bubblewrap mmdebstrap uidmap gpg"
    )
    machine.run(
        ": >/etc/apt/sources.list; rm -r /var/lib/apt/lists/* /etc/apt/trusted.gpg.d/*;"
        "cd /usr/share/keyrings; cp debian-archive-removed-keys.gpg debian-archive-keyring.gpg"
    )
    if prefix := os.environ.get("QPRNIC_TEST_PYTHON"):
        shutil.copytree(prefix, folder / "usr/local", symlinks=True, dirs_exist_ok=True)
        machine.run("/usr/sbin/ldconfig")
    report = machine.doctor()
    print(report)
    assert "Debian's default" in report
    machine.make_run()


def container(folder: Path) -> None:
    """Debian 13 as its container image is: root, and no package lists."""
    machine = Machine(folder, build_root.SUITE)
    machine.make_run("root")


MACHINES = {machine.__name__: machine for machine in (cloud, foreign, container)}


def main(names: list[str]) -> int:
    if os.geteuid() != 0 or not MACHINES.keys() >= set(names):
        sys.exit(f"usage, as root: make test-hosts [ARGS='{' '.join(MACHINES)}']")
    if not shutil.which("mmdebstrap"):
        build_root.install_on_host(["mmdebstrap"])
    failed = 0
    for name in names:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            os.chmod(folder, 0o755)
            try:
                MACHINES[name](Path(folder) / "root")
            except (AssertionError, subprocess.SubprocessError):
                traceback.print_exc()
                failed += 1
    print(f"{len(names) - failed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(MACHINES)))
