# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Each entry point as the first thing that a new checkout does, with a cache of its own."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.launcher import altered
from harness.programs import output
from install.helpers import first_run
from qprnic_dev import dependencies
from qprnic_lab import build_root, last_lines
from qprnic_lab.paths import ROOT

_SECONDS = 3600

pytestmark = pytest.mark.timeout(_SECONDS + 60)


@dataclass(frozen=True)
class Newcomer:
    checkout: Path
    changes: str

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*altered(self.changes), "sh", "-c", command],
            cwd=self.checkout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
            check=False,
        )
        assert done.returncode == 0, last_lines(done.stdout, 40) + "\n" + done.stderr
        return done


def _without_other_user_ids(folder: Path) -> str:
    """The build root of a user who is not root has one id, where mmdebstrap must pretend."""
    if Path("/proc/self/uid_map").read_text().split()[2] != "1":
        return ""
    wrapper = folder / "mmdebstrap"
    wrapper.write_text('#!/bin/sh\nexec /usr/bin/mmdebstrap --mode=fakechroot "$@"\n')
    wrapper.chmod(0o755)
    return f"PATH={folder}:$PATH"


@pytest.fixture
def newcomer(tmp_path):
    """Its host has no Debian keyring, and its paths have what make and QEMU trip over."""
    build_root.install(dependencies.BOOTSTRAP)
    checkout = first_run.copy_checkout(tmp_path / "Zoë's work, #1" / "qprnic")
    changes = f"""
        mount -t tmpfs none /usr/share/keyrings
        mount -t tmpfs none /etc/apt/trusted.gpg.d
        mkdir -p /etc/ssl/certs
        mount -t tmpfs none /etc/ssl/certs
        ! test -e {build_root.HOST_CERTIFICATES} ||
            cp {build_root.HOST_CERTIFICATES} /etc/ssl/certs/ca-certificates.crt
        export QPRNIC_CACHE={shlex.quote(os.fspath(tmp_path / "my cache: $1"))}
        export QPRNIC_MIRROR={shlex.quote(build_root.mirror_of(ROOT))}
        unset PYTEST_ADDOPTS PYTEST_XDIST_WORKER PYTEST_CURRENT_TEST
        {_without_other_user_ids(tmp_path)}
    """
    yield Newcomer(checkout, changes)
    shutil.rmtree(tmp_path)


# Not marked "boots", although it does. Downloads and builds take nearly all of its minutes, and
# the worker that runs the tests with guests has no time to spare for them.
@pytest.mark.slow
def test_make_run(newcomer):
    done = newcomer.run("make run")
    first_run.check_results(done.stdout)
    first_run.check_progress(done.stderr)
    (views,) = newcomer.checkout.glob("build/logs/*/views.txt")
    assert f" {views}\n" in done.stdout
    for shown in ("qprnic-nq1@pci", "rx_pkts", "cm_listens_created", "yes  packets received"):
        assert shown in views.read_text()
    assert newcomer.run("git status --porcelain").stdout == ""


@pytest.mark.long
def test_make(newcomer):
    built = [Path(line) for line in newcomer.run("make").stdout.splitlines()]
    assert [path.name for path in built[:2]] == ["qprnic.ko", "qprnicd"]
    assert all(path.is_relative_to(newcomer.checkout) and path.exists() for path in built)


@pytest.mark.long
def test_make_deb(newcomer):
    newcomer.run("make deb")
    names = {path.name.split("_")[0] for path in newcomer.checkout.glob("build/deb/*.deb")}
    assert names == {"qprnicd", "qprnic-dkms", "qprnic-provider", "qprnic-lab"}


@pytest.mark.long
def test_make_lint(newcomer):
    assert newcomer.run("make lint").stdout.endswith(" passed, 0 failed\n")


@pytest.mark.long
def test_make_bench(newcomer):
    assert "ib_write_bw, 1 MiB" in newcomer.run("make bench ARGS='--rounds 1'").stdout


@pytest.mark.long
def test_exec_has_a_compiler(newcomer):
    (newcomer.checkout / "mine.c").write_text(
        "#include <infiniband/verbs.h>\nint main(void) { return ibv_fork_init(); }\n"
    )
    newcomer.run("tools/qprnic-lab exec --share . -- sh -c 'cc -o mine mine.c -libverbs && ./mine'")


@pytest.mark.long
def test_the_latest_kernel(newcomer):
    command = "tools/qprnic-lab run --kernel latest -- sh -c 'uname -r; ibv_devinfo'"
    release, _, devices = newcomer.run(command).stdout.partition("\n")
    assert not release.startswith("6.12.")
    assert "PORT_ACTIVE" in devices


@pytest.mark.long
@pytest.mark.parametrize("peer", ["rxe", "siw"])
def test_a_peer(newcomer, peer):
    rping = "rping -V -v -C 1 $([ $QPRNIC_GUEST = 1 ] && echo -s || echo -c -a)"
    done = newcomer.run(f"tools/qprnic-lab run --peer {peer} -- sh -c 'qprnic-pair {rping}'")
    assert done.stdout.count("rdma-ping-0") == 2


@pytest.mark.long
def test_what_an_older_cache_lacks_is_made_again(newcomer):
    """Another release has other inputs, and so other digests in its names, and other packages."""
    newcomer.run("tools/qprnic-lab setup run")
    cache = Path(newcomer.run('printf %s "$QPRNIC_CACHE"').stdout)
    made = [marker.parent for marker in cache.glob("*/.complete")]
    stamps = list(cache.glob("root/var/lib/qprnic/*"))
    assert made
    assert stamps
    for path in [*made, *stamps]:
        path.rename(path.with_name(path.name[:-4] + "0ld0"))
    output("fakeroot", "dpkg", f"--root={cache}/root", "--log=/dev/null", "--remove", "libisal-dev")

    done = newcomer.run("make run")
    first_run.check_results(done.stdout)
    assert all((folder / ".complete").exists() for folder in made)
    assert "installing the compilers in the build root" in done.stderr
    assert "making a Debian 13 root" not in done.stderr
