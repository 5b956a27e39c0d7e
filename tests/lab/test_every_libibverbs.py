# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""In a guest, whichever libibverbs a program loads finds the card, or the lab names the cure."""

import os
import re
import shutil
import subprocess

import pytest

from guest.helpers import containers
from guest.helpers.recipes import RECIPES
from harness import conda, debian_12, roots
from harness.launcher import LAUNCHER, SECONDS, as_on_the_host, verdict
from harness.programs import output

pytestmark = [pytest.mark.long, pytest.mark.boots]

NAME = f"providers-{os.getpid()}"
DEBIAN = "usr/lib/x86_64-linux-gnu"
# Moves checked data between two QPs of one guest, with the ibv_rc_pingpong that "$@" runs.
PINGPONG = """
    pingpong() {
        "$@" --gid-idx 1 --iters 50 --chk >/dev/null &
        until ss --listening --tcp | grep -q :18515; do kill -0 $!; sleep 0.1; done
        "$@" --gid-idx 1 --iters 50 --chk 127.0.0.1 | grep -E -o '50 iters|invalid data'
        wait $!
    }
"""


def lab(*arguments, cwd):
    return subprocess.run(
        [LAUNCHER, *map(str, arguments)],
        env=as_on_the_host(),
        stdin=subprocess.DEVNULL,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


def make_wheel(folder, prefix):
    """A program whose libibverbs is renamed, as auditwheel does it."""
    folder.mkdir()
    library = (prefix / "lib/libibverbs.so.1").resolve()
    name = library.name.replace("libibverbs", "libibverbs-0a1b2c3d")
    patchelf = (prefix / "bin/patchelf", "--set-rpath", f"$ORIGIN:{prefix}/lib")
    output(*patchelf, "--set-soname", name, shutil.copy(library, folder / name))
    program = shutil.copy(prefix / "bin/ibv_rc_pingpong", folder)
    output(*patchelf, program)
    output(patchelf[0], "--replace-needed", "libibverbs.so.1", name, program)


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    """A lab is up with this share. Only the environment at its top is found ahead of time."""
    folder = tmp_path_factory.mktemp("share")
    make_wheel(folder / "wheel", conda.create(folder / "env", "rdma-core=65", "patchelf"))
    conda.create(folder / "deep/point release", "rdma-core=56.0")
    conda.create(folder / "deep/too-old", "rdma-core=28.9")
    shutil.copytree(debian_12.files("libibverbs1") / DEBIAN, folder / "deep/12", symlinks=True)
    shutil.copytree(debian_12.files("sudo"), folder / "deep/sudo", symlinks=True)
    done = lab("up", "--name", NAME, "--share", ".", cwd=folder)
    assert done.returncode == 0, done.stderr
    yield folder
    assert lab("down", NAME, cwd=folder).returncode == 0


def run(share, script, *options):
    return lab("run", "--in", NAME, *options, "--", "bash", "-ec", PINGPONG + script, cwd=share)


def printed(share, script, *options):
    done = run(share, script, *options)
    assert (done.returncode, verdict(done)) == (0, "passed"), done.stdout + done.stderr
    assert "qprnic: " not in done.stderr
    return done.stdout


def test_only_what_is_at_the_top_of_a_share_is_built_ahead(share):
    stored = printed(share, "cd /run/qprnic/providers; echo libibverbs*")
    assert stored == (share / "env/lib/libibverbs.so.1").resolve().name + "\n"


@pytest.mark.parametrize(
    "script",
    [
        "pingpong env/bin/ibv_rc_pingpong",
        "pingpong setpriv --reuid 65534 --regid 65534 --clear-groups env -C / "
        "LD_LIBRARY_PATH=/opt/other ibv_rc_pingpong",
        "pingpong 'deep/point release/bin/ibv_rc_pingpong'",
        "pingpong wheel/ibv_rc_pingpong",
    ],
    ids=["conda", "in /opt, and not as root", "a point release that Debian lacks", "a wheel"],
)
def test_several_releases_move_data_in_one_guest(share, script):
    in_opt = "cp -aT deep/12 /opt/other; chmod 666 /dev/infiniband/*\n"
    assert printed(share, in_opt + script) == "50 iters\n"


def test_the_systems_libibverbs_loads_one_provider(share):
    script = "LD_DEBUG=files ibv_devices 2>&1 | sed -n 's/.*calling init: \\(.*qprnic.*\\)/\\1/p'"
    assert printed(share, script).split() == [
        "/run/qprnic/providers/libqprnic-rdmav34.so",
        f"/{DEBIAN}/libibverbs/libqprnic-rdmav34.so",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "env -i LD_LIBRARY_PATH=$PWD/deep/12 ibv_devices",
        "su --login --command $PWD/env/bin/ibv_devices",
        "cp -a deep/sudo/etc deep/sudo/usr /; sudo $PWD/env/bin/ibv_devices",
        "ssh guest1 $PWD/env/bin/ibv_devices",
    ],
    ids=["env -i", "su", "sudo", "ssh"],
)
def test_a_new_environment_still_leads_to_the_loader(share, command):
    assert "qprnic0" in printed(share, command)


def test_a_users_own_providers_are_loaded_too(share):
    done = run(share, "env/bin/ibv_devices", "--env", "RDMAV_DRIVERS=/tmp/libmine")
    assert "qprnic0" in done.stdout
    assert "/tmp/libmine-rdmav65.so" in done.stderr


def test_a_libibverbs_without_a_provider_fails_the_run_and_the_cure_is_named(share):
    done = run(share, "deep/too-old/bin/ibv_devices 2>/dev/null")
    library = (share / "deep/too-old/lib/libibverbs.so.1").resolve()
    problem = f"in guest 1, {library} (rdma-core 28.9) has no provider for the card"
    assert (done.returncode, verdict(done)) == (125, f"FAILED: {problem}")
    assert f"`conda install --prefix {share}/deep/too-old 'rdma-core>=39,<66'`" in done.stderr
    assert printed(share, "env -u RDMAV_DRIVERS deep/too-old/bin/ibv_devices | wc -l") == "2\n"


def test_a_conda_environment_with_the_provider_installed_needs_no_variable(share):
    prefix = conda.create(share / "deep/installed", "rdma-core=65")
    done = lab("provider", "--for", "deep/installed", cwd=share)
    assert done.returncode == 0, done.stderr
    assert printed(share, f"pingpong env -i {prefix}/bin/ibv_rc_pingpong") == "50 iters\n"


@pytest.mark.parametrize("card", [[], ["--strict"]], ids=["ordinary", "strict"])
def test_condas_ucx_runs_between_two_guests(tmp_path, card):
    conda.create(tmp_path / "env", "ucx", "rdma-core=65")
    script = f"{RECIPES}/conda-ucx.sh; rdma statistic show | grep -o ' rx_bytes [0-9]*'"
    options = ("--guests", "2", "--share", ".", *card)
    done = lab("run", *options, "--", "sh", "-ec", script, cwd=tmp_path)
    assert (done.returncode, verdict(done)) == (0, "passed"), done.stdout + done.stderr
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["Final:", "200"] in [row[:2] for row in rows]
    assert max(int(row[1]) for row in rows if row[:1] == ["rx_bytes"]) > 200 * 65536
    assert "ERROR" not in done.stdout + done.stderr


def test_each_libibverbs_of_a_root_and_of_a_share_gets_its_own_provider(tmp_path):
    root = shutil.copytree(roots.debian("bookworm"), tmp_path / "root", symlinks=True)
    conda.create(root / "opt/conda", "rdma-core=65", used_at="/opt/conda")
    conda.create(tmp_path / "share/deep/env", "rdma-core=56.0")
    script = """
        pingpong env -i /usr/bin/ibv_rc_pingpong
        pingpong env -i /opt/conda/bin/ibv_rc_pingpong
        pingpong deep/env/bin/ibv_rc_pingpong
    """
    options = ("--root", root, "--share", ".")
    done = lab("run", *options, "--", "bash", "-ec", PINGPONG + script, cwd=tmp_path / "share")
    assert (verdict(done), done.stdout) == ("passed", "50 iters\n" * 3), done.stderr
    assert output("find", tmp_path, "-name", "*qprnic*") == ""


def test_a_dockerfile_adds_the_provider_to_an_image(tmp_path):
    shutil.copy(containers.archives() / "rdma-bookworm.tar", tmp_path / "my-image.tar")
    shutil.copy(RECIPES / "Dockerfile", tmp_path)
    done = lab("provider", "--for", "my-image.tar", "--output", "provider", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (packing,) = re.findall("^find provider .*", (RECIPES.parent / "recipes.md").read_text(), re.M)
    output("env", "-C", tmp_path, "sh", "-c", packing)
    # In many images with conda, the folders around libibverbs belong to the image's user.
    script = f"""
        for engine in podman docker; do
            $engine load --quiet --input my-image.tar >&2
            $engine run --name base --network none rdma-bookworm \\
                install --directory --owner 1234 --mode 775 /{DEBIAN}
            $engine commit base my-image >&2
            $engine build --tag my-image-with-qprnic . >&2
            run="$engine run --rm --network host --device /dev/infiniband --ulimit memlock=-1"
            $run my-image ibv_devices | wc -l
            $run my-image-with-qprnic stat --format '%u %a' /{DEBIAN}
            pingpong $run --user 1001 my-image-with-qprnic ibv_rc_pingpong
        done
    """
    options = ("--share", ".", "--package", "podman", "--package", "docker.io")
    done = lab("run", *options, "--", "bash", "-ec", PINGPONG + script, cwd=tmp_path)
    assert (verdict(done), done.stdout) == ("passed", "2\n1234 775\n50 iters\n" * 2), done.stderr
