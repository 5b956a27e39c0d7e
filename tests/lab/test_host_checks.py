# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A host on which the lab cannot run is told why, and how to cure it, before any download."""

import http.server
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.launcher import AS_A_USER, altered, on_a_host, verdict
from harness.programs import output
from qprnic_dev import dependencies
from qprnic_lab.paths import BUILD, CACHE, CHECKOUT
from qprnic_lab.prepare import packages

_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"


class Host:
    """The build root, with its own /etc/passwd, subordinate ids and PATH, and no cache."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cache = folder / "cache"
        self.changes: list[str] = []
        (folder / "bin").mkdir()
        for name in ("python3", "env", "unshare", "true", "bwrap"):
            (folder / "bin" / name).symlink_to(shutil.which(name))
        for name in ("sudo", "mmdebstrap", "newuidmap"):
            self.program(name, f"echo {name} >>{folder}/downloads; exit 1")
        self.program("apt-get", f'[ "$1" = indextargets ] || echo apt-get >>{folder}/downloads')
        self.file("/etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n")
        for name in ("/etc/subuid", "/etc/subgid"):
            self.file(name, "ann:100000:65536\n")

    def program(self, name: str, script: str) -> None:
        path = self.folder / "bin" / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def lacks(self, *names: str) -> None:
        for name in names:
            (self.folder / "bin" / name).unlink()

    def file(self, path: str, text: str) -> None:
        own = self.folder / Path(path).name
        own.write_text(text)
        self.changes.append(f"mount --bind {own} {path}")

    def setting(self, name: str, value: int) -> None:
        """It hides the others of its folder."""
        path = Path("/proc/sys", *name.split("."))
        self.changes.append(f"mount -t tmpfs none {path.parent}; echo {value} >{path}")

    def script(self) -> str:
        variables = f"export PATH={self.folder}/bin QPRNIC_CACHE={self.cache}"
        return "\n".join([*self.changes, variables, AS_A_USER])

    def run(self, *arguments: str):
        return on_a_host(self.script(), *arguments)

    def refusal(self) -> str:
        done = self.run("demo")
        assert done.returncode == 125, done.stderr
        assert done.stderr.count("\n") == 1, done.stderr
        assert not (self.folder / "downloads").exists()
        return verdict(done)


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_a_fit_host_gets_as_far_as_the_first_download(host):
    assert host.run("doctor").returncode == 0
    assert not host.cache.exists()
    assert host.run("demo").returncode == 125
    assert (host.folder / "downloads").read_text() == "mmdebstrap\n"


def test_apparmor_restricts_user_namespaces(host):
    host.setting(_APPARMOR, 1)
    host.lacks("bwrap")
    assert host.refusal().endswith(f"; run: sudo sysctl -w {_APPARMOR}=0")


def test_apparmor_lets_true_run_but_grants_no_capability(host):
    profile = "/etc/apparmor.d/bwrap-userns-restrict"
    host.cache = CACHE
    host.changes = [
        f"cp -a /etc {host.folder}/etc; mount --bind {host.folder}/etc /etc",
        f"mkdir -p /etc/apparmor.d; touch {profile}",
    ]
    drop = 'for word; do shift; [ "$word" != --cap-add ] || word=--cap-drop; set -- "$@" "$word"'
    host.program("bwrap", f'{drop}; done; exec /usr/bin/bwrap "$@"')
    assert host.refusal().endswith(f"not permitted); run: sudo apparmor_parser -R {profile}")


def test_the_action_does_all_that_the_lab_asks_for(host):
    """On a runner with every problem, of which the profile shows only once bubblewrap is there."""
    folder, profile = host.folder, "/etc/apparmor.d/bwrap-userns-restrict"
    host.changes.insert(0, f"cp -a /etc {folder}/etc; mount --bind {folder}/etc /etc")
    host.changes.append(f"mkdir -p /etc/apparmor.d; touch {profile}; mount -t tmpfs none /dev")
    host.changes.append(f"touch /dev/null; export GITHUB_ACTION_PATH={CHECKOUT}")
    host.setting(_APPARMOR, 1)
    host.file("/etc/subuid", "")
    host.program("bwrap", f"test -e {folder}/unloaded")
    (folder / "bin/bwrap").rename(folder / "bwrap")
    host.program(
        "sudo",
        f"""PATH=/usr/bin; echo "$*" >>{folder}/sudo
        case $* in
        *apt-get*bubblewrap) mv {folder}/bwrap {folder}/bin;;
        sysctl*) echo 0 >/proc/sys/{_APPARMOR.replace(".", "/")};;
        apparmor_parser*) touch {folder}/unloaded;;
        usermod*) echo ann:100000:65536 >/etc/subuid;;
        esac""",
    )
    action = (CHECKOUT / "action.yml").read_text()
    script = re.search(r"fit for the lab\n.*?run: \|\n(.*?)    - ", action, re.DOTALL)[1]
    printed = output(*altered(host.script()), "/bin/bash", "-ec", script)
    assert "  ok   namespaces " in printed and "  NO " not in printed
    assert (folder / "sudo").read_text().splitlines()[1:] == [
        f"sysctl -w {_APPARMOR}=0",
        f"apparmor_parser -R {profile}",
        "usermod --add-subuids 100000-165535 ann",
    ]


def test_a_fix_that_fails_is_tried_once_and_the_problem_is_named(host):
    host.file("/etc/subuid", "")
    done = host.run("doctor", "--fix")
    assert done.returncode == 125
    assert verdict(done).endswith("see above: subuid, subgid")
    assert (host.folder / "downloads").read_text() == "sudo\n"


def test_user_namespaces_are_switched_off(host):
    host.setting("user.max_user_namespaces", 0)
    host.program("bwrap", "echo 'bwrap: Creating new namespace failed' >&2; exit 1")
    assert host.refusal().endswith("run: sudo sysctl -w user.max_user_namespaces=15000")


def test_a_missing_range_of_ids_gets_a_free_one(host):
    host.file("/etc/subuid", "bob:100000:65536\nann:165536:10\n")
    host.file("/etc/subgid", "")
    assert host.refusal().endswith(
        "run: sudo usermod --add-subuids 165546-231081 --add-subgids 100000-165535 ann"
    )


def test_a_host_without_apt_is_sent_to_a_container(host):
    host.lacks("apt-get", "mmdebstrap")
    assert "apt, which this host lacks; run it in a container: sudo podman run" in host.refusal()


def test_with_a_cache_a_host_without_apt_needs_only_bubblewrap(host):
    host.cache = CACHE
    host.lacks("apt-get", "mmdebstrap", "bwrap")
    host.program("dnf", "exit 1")
    assert host.refusal().endswith("lacks bubblewrap; as root, run: dnf install bubblewrap")


def test_without_sudo_the_command_for_root_is_given(host):
    host.lacks("sudo", "mmdebstrap", "newuidmap")
    assert host.refusal().endswith("as root, run: apt-get install mmdebstrap uidmap")


def test_a_sudo_that_refuses_is_quoted(host):
    host.lacks("mmdebstrap")
    host.program("sudo", "echo 'sudo: a password is required' >&2; exit 1")
    done = host.run("demo")
    assert done.returncode == 125
    assert verdict(done).endswith("password is required; as root, run: apt-get install mmdebstrap")


def test_two_labs_on_a_fresh_host_take_turns_with_apt(host):
    """The first apt goes on only when the other lab waits, and so the two labs surely overlap."""
    folder = host.folder
    host.lacks("mmdebstrap")
    host.program(
        "sudo",
        f"""PATH=/usr/bin; echo begins >>{folder}/apt
        timeout 60 sh -c 'until grep -q "waiting for another lab" {folder}/said; do sleep .1; done'
        echo ends >>{folder}/apt; exit 1""",
    )
    host.changes.append(f"exec 2>>{folder}/said")
    with ThreadPoolExecutor() as pool:
        pool.map(host.run, ["demo", "demo"])
    assert (folder / "apt").read_text().split() == ["begins", "ends"] * 2


def test_every_problem_is_named_at_once(host):
    host.file("/etc/subuid", "")
    host.cache.touch()
    refusal = host.refusal()
    assert "usermod" in refusal
    assert f"{host.cache} is not a folder; QPRNIC_CACHE moves it" in refusal
    done = host.run("doctor")
    assert done.returncode == 125
    unfit = [line[7:29].strip() for line in done.stdout.splitlines() if line.startswith("  NO")]
    assert unfit == ["subuid, subgid", "cache"]


@pytest.mark.parametrize(
    ("options", "cause"), [("size=8M", "is full: it has 8 MiB free"), ("ro", "is not writable")]
)
def test_a_cache_that_cannot_hold_the_root(host, options, cause):
    host.changes.append(f"mkdir {host.cache}; mount -t tmpfs -o {options} none {host.cache}")
    assert cause in host.refusal()


def test_a_damaged_root(host):
    (host.cache / "root").mkdir(parents=True)
    assert "is damaged" in host.refusal()
    (host.cache / "root/etc/apt").mkdir(parents=True)
    (host.cache / "root/etc/apt/sources.list").write_text("deb http://localhost trixie main\n")
    assert "No such file or directory); if it is damaged, remove the cache" in host.refusal()


def test_a_mirror_that_is_no_address(host):
    host.changes.append("export QPRNIC_MIRROR=my-mirror")
    assert "QPRNIC_MIRROR must be one http:// or https:// address" in host.refusal()


def test_a_mirror_without_debian(tmp_path):
    packages.install(dependencies.BOOTSTRAP)

    def serve_nothing(*arguments):
        return http.server.SimpleHTTPRequestHandler(*arguments, directory=tmp_path / "empty")

    with http.server.HTTPServer(("127.0.0.1", 0), serve_nothing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/debian"
        variables = f"QPRNIC_CACHE={tmp_path}/cache QPRNIC_MIRROR={address} no_proxy=127.0.0.1"
        done = on_a_host(f"export {variables}", "demo")
        server.shutdown()
    assert done.returncode == 125
    assert f"'{address} trixie Release' does not have a Release file" in verdict(done)


@pytest.mark.parametrize("options", ["size=4k", "nr_inodes=1"])
def test_a_full_disk_under_the_checkout(options):
    done = on_a_host(f"mkdir -p {BUILD}; mount -t tmpfs -o {options} none {BUILD}", "demo")
    assert done.returncode == 125
    assert "/build is full" in verdict(done)


def test_kvm_is_asked_for_and_missing():
    done = on_a_host("mount -t tmpfs none /dev; export QPRNIC_ACCEL=KVM", "run", "--", "true")
    assert done.returncode == 125
    assert "KVM was asked for, but there is no /dev/kvm" in verdict(done)


def test_the_doctor_shows_the_host_the_accelerator_and_the_cache():
    done = on_a_host("", "doctor", "--accel", "tcg")
    assert done.returncode == 0, done.stderr
    assert "  ok   namespaces " in done.stdout
    assert "Accelerator: emulation, because " in done.stdout
    assert f" {packages.source_version('libibverbs1').split('-')[0]}\n" in done.stdout
