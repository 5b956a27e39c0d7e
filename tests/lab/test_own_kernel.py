# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--kernel PATH, --kconfig and --gdb, and reports with source lines."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from guest.helpers.recipes import RECIPES
from harness.kernel_warnings import warn_command
from harness.launcher import SECONDS, as_on_the_host, on_a_host, qprnic_lab, verdict
from harness.setups import IWARP
from qprnic_dev import builds
from qprnic_lab import steps
from qprnic_lab.config import Config
from qprnic_lab.lab import Lab
from qprnic_lab.paths import CHECKOUT
from qprnic_lab.prepare import kconfig, kernel_trees, kernels, packages
from qprnic_lab.report import LabError
from qprnic_lab.steps import cached

_BUILD_SECONDS = 3600
_BANNER = 'pr_notice("%s", linux_banner);'
_SMALL_KCONFIG = """
config LOCKDEP
\tbool
config PROVE_LOCKING
\tbool "prove"
\tdefault y
\tselect LOCKDEP
menuconfig KASAN
\tbool "kasan"
config KASAN_INLINE
\tbool "inline"
\tdepends on KASAN
config LOG_BITS
\tint "bits"
\trange 12 25
\tdefault 17
"""
_SMALL_RULES = """
O ?= .
tinyconfig:
\tcp {tree}/Makefile $(O); : >$(O)/.config
olddefconfig:
\tcd $(O); {conf} --olddefconfig {tree}/Kconfig
bzImage modules:
\tmkdir -p include/config; echo 6.12.1 >include/config/kernel.release
\ttouch modules.order modules.builtin
"""


def pretend_tree(folder: Path, version: str = "6.12.1") -> Path:
    (folder / "arch/x86").mkdir(parents=True)
    (folder / "Kconfig").touch()
    names = zip(("VERSION", "PATCHLEVEL", "SUBLEVEL"), version.split("."), strict=True)
    (folder / "Makefile").write_text("".join(f"{name} = {value}\n" for name, value in names))
    return folder


def refusal(tree: Path) -> str:
    done = qprnic_lab("run", "--kernel", tree, "--", "true")
    assert done.returncode == 2, done.stderr
    return verdict(done)


def test_a_kernel_that_is_too_old_is_named(tmp_path):
    assert "is Linux 6.6.70, and the driver needs 6.12" in refusal(pretend_tree(tmp_path, "6.6.70"))


def test_missing_options_and_a_missing_image_are_named(tmp_path):
    config = (kernels.get("lts").headers / ".config").read_text()
    lacking = re.sub(r"(CONFIG_(VIRTIO_FS|INFINIBAND_USER_ACCESS))=.", r"# \1 is not set", config)
    (pretend_tree(tmp_path) / ".config").write_text(lacking)
    assert "lacks CONFIG_INFINIBAND_USER_ACCESS CONFIG_VIRTIO_FS; set them" in refusal(tmp_path)
    (tmp_path / ".config").write_text(config)
    assert "is configured but lacks arch/x86/boot/bzImage" in refusal(tmp_path)


def test_a_kconfig_is_read_as_people_write_it(tmp_path):
    path = tmp_path / "more"
    path.write_text(
        "\ufeff# mine\r\nCONFIG_A=y\r\n  b = M  # why\r\n\r\n"
        '# CONFIG_C is not set\r\nCONFIG_D="x #y"\r#config_e  is not set # why'
    )
    assert kconfig.read_fragment(path) == {
        "CONFIG_A": "y",
        "CONFIG_B": "m",
        "CONFIG_C": "n",
        "CONFIG_D": '"x #y"',
        "CONFIG_E": "n",
    }
    path.write_text("CONFIG_A=y\nCONFIG_B\n")
    with pytest.raises(LabError, match="line 2: expected CONFIG_NAME=VALUE, not 'CONFIG_B'"):
        kconfig.read_fragment(path)


@pytest.mark.lab(IWARP)
def test_frames_of_the_driver_get_their_file_and_line(lab):
    """One is in .text, and the other in .exit.text."""
    frames = [f"RIP: 0010:{name}+0x0/0x1000 [qprnic]" for name in ("qprnic_probe", "qprnic_exit")]
    lab.guests[0].output(warn_command(lab, *frames))
    (problem,) = lab.problems()
    places = re.findall(r"(\w+)\+\S+ \[qprnic\]  (\S+):(\d+)", problem)
    assert [Path(file) for _, file, _ in places] == [CHECKOUT / "main.c"] * 2
    for name, file, line in places:
        assert f" {name}(" in Path(file).read_text().splitlines()[int(line) - 2]


@pytest.mark.long
def test_the_recipe_for_ones_own_module(tmp_path):
    done = subprocess.run(
        [RECIPES / "module.sh", "lts"],
        cwd=tmp_path,
        env=as_on_the_host(),
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )
    assert "mine: qprnic0 has " in done.stdout, done.stderr


@pytest.fixture(scope="module")
def tree():
    """It stays in the cache, so that its build does too."""

    def link(step, folder):
        step.run("cp", "--archive", "--link", kernels.source(), folder / "linux")

    return cached("test-tree", [kernels.source().name], "linking a kernel's source", link) / "linux"


def change_one_line(tree: Path, text: str) -> None:
    original = (kernels.source() / "init/main.c").read_text()
    # Writing through the link would change the original too.
    (tree / "init/main.c").unlink()
    (tree / "init/main.c").write_text(original.replace(_BANNER, f'{_BANNER} pr_notice("{text}");'))


def check_breakpoints_are_hit(lab, said):
    (guest,) = lab.guests
    command = shlex.split(re.search("for guest 1: (.*)", said)[1])
    steps = ("tbreak __x64_sys_sync", "continue", "tbreak qprnic_query_port", "continue")
    busy = guest.start("while :; do sync; ibv_devinfo; done")
    printed = subprocess.check_output(
        [*command, "--batch", *(f"-ex={step}" for step in steps)], text=True, timeout=300
    )
    busy.kill()
    assert re.search(r"breakpoint 1, .* at \S*fs/sync.c:\d+", printed), printed
    assert re.search(r"breakpoint 2, qprnic_query_port .*port=1.* at \S+:\d+", printed), printed
    assert lab.problems() == lab.lost_cards() == []


@pytest.mark.long
@pytest.mark.timeout(_BUILD_SECONDS)
def test_breakpoints_are_hit_in_debians_kernel(capsys):
    packages.install(packages.Group("gdb", "gdb"))
    with Lab(Config(gdb=True)) as lab:
        check_breakpoints_are_hit(lab, capsys.readouterr().err)


@pytest.mark.long
@pytest.mark.timeout(_BUILD_SECONDS)
def test_a_change_to_a_tree_shows_and_its_breakpoints_are_hit(tree, tmp_path, capsys):
    packages.install(packages.Group("gdb", "gdb"))
    change_one_line(tree, tmp_path.name + tmp_path.parent.name)
    with Lab(Config(kernel=str(tree), gdb=True, disks=("8M",))) as lab:
        (guest,) = lab.guests
        assert tmp_path.name + tmp_path.parent.name in guest.output("test -b /dev/vda && dmesg")
        check_breakpoints_are_hit(lab, capsys.readouterr().err)
    assert not (tree / ".config").exists()

    # The lab's own build is a build folder like any other.
    built = kernel_trees.get(str(tree)).headers
    done = on_a_host("", "run", "--kernel", built, "--", "sh", "-c", "echo c >/proc/sysrq-trigger")
    assert done.returncode == 125
    assert re.search(r"sysrq_handle_crash\S*  \S*/drivers/tty/sysrq.c:\d+", done.stderr), (
        done.stderr
    )


@pytest.mark.long
def test_an_option_that_the_tree_refuses_is_named(tree, tmp_path):
    (tmp_path / "more").write_text("CONFIG_NO_SUCH_THING=y\n")
    done = on_a_host("", "run", "--kernel", tree, "--kconfig", tmp_path / "more", "--", "true")
    assert done.returncode == 125
    assert "refused CONFIG_NO_SUCH_THING=y" in verdict(done)


@pytest.fixture
def small_tree(tmp_path, monkeypatch):
    """Linux's own Kconfig program, with a few options, and a build that makes only the modules."""
    tree = pretend_tree(tmp_path / "linux")
    needed = "".join(f"config {name}\n\tdef_bool y\n" for name in kernels.NEEDED)
    (tree / "Kconfig").write_text(_SMALL_KCONFIG + needed)
    (tree / "scripts").symlink_to(kernels.source() / "scripts")
    program = builds.headers_without_debugfs() / "scripts/kconfig/conf"
    with (tree / "Makefile").open("a") as makefile:
        makefile.write(_SMALL_RULES.format(tree=tree, conf=program))
    for module in (steps, kernel_trees):
        monkeypatch.setattr(module, "CACHE", tmp_path / "cache")

    def build(text: str) -> dict[str, str]:
        (tmp_path / "more").write_text(text)
        return kconfig.read(kernel_trees.get(str(tree), tmp_path / "more").headers / ".config")

    return build


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CONFIG_LOCKDEP=n", "CONFIG_LOCKDEP=n: it is y, since CONFIG_PROVE_LOCKING selects it"),
        ("# CONFIG_LOCKDEP is not set", "CONFIG_LOCKDEP=n: it is y"),
        ("CONFIG_KASSAN=n", "CONFIG_KASSAN=n: there is no such option; is it CONFIG_KASAN"),
        ("CONFIG_KASSAN=y", "CONFIG_KASSAN=y: there is no such option"),
        ("CONFIG_KASAN_INLINE=y", "CONFIG_KASAN_INLINE=y: it is n"),
        ("CONFIG_LOG_BITS=99", "CONFIG_LOG_BITS=99: it is "),
    ],
)
def test_an_option_that_takes_no_effect_is_an_error_each_time(small_tree, text, message):
    for _ in range(2):
        with pytest.raises(LabError, match=f"refused {message}"):
            small_tree(text)


def test_an_option_that_is_off_for_want_of_another_has_taken_effect(small_tree):
    options = small_tree("CONFIG_PROVE_LOCKING=n\nCONFIG_LOCKDEP=n\nCONFIG_KASAN_INLINE=n\n")
    assert "CONFIG_LOG_BITS" in options and "CONFIG_LOCKDEP" not in options


def test_an_option_that_a_change_to_the_tree_defeats_is_an_error(small_tree, tmp_path):
    assert "CONFIG_KASAN" not in small_tree("CONFIG_KASAN=n")
    with (tmp_path / "linux/Kconfig").open("a") as file:
        file.write("config NEW\n\tdef_bool y\n\tselect KASAN\n")
    with pytest.raises(LabError, match="since CONFIG_NEW selects it"):
        small_tree("CONFIG_KASAN=n")
