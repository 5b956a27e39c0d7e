# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""make install and make uninstall."""

import os
import re

import pytest

from harness.programs import assert_clean, complaints, output
from qprnic_lab import product
from qprnic_lab.paths import CHECKOUT

VERSION = (CHECKOUT / "debian/changelog").read_text().split()[1].strip("()")


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def staged(tmp_path):
    folder = tmp_path / "with space"
    # Another user must be able to read the result, whatever the umask was.
    umask = os.umask(0o077)
    try:
        output("make", "install", f"DESTDIR={folder}", "PREFIX=/opt/q")
    finally:
        os.umask(umask)
    return folder


def test_install_honours_prefix_and_destdir(staged):
    modules = [*product.driver_sources(), *product.slot_sources()]
    driver = [path.relative_to(CHECKOUT) for path in modules]
    under_prefix = [
        *("bin/qprnicd", "bin/qprnicctl", "share/doc/qprnicd/copyright"),
        *("share/man/man1/qprnicctl.1", "share/man/man8/qprnicd.8"),
        *("share/qprnicd/qprnic.rules.yml", "share/qprnicd/slot-up"),
        *("lib/systemd/system/qprnicd-slot.service", "lib/udev/rules.d/70-qprnic-slot.rules"),
        *("lib/systemd/system/qprnicd.service", "lib/sysusers.d/qprnicd.conf"),
        f"lib/libibverbs/{product.provider().name}",
        *(f"src/qprnic-{VERSION}/{path}" for path in driver if path.suffix != ".py"),
        *(f"src/qprnic-{VERSION}/{name}" for name in ("Kconfig", "dkms.conf")),
    ]
    listed = "etc/libibverbs.d/qprnic.driver"
    assert files(staged) == {listed, *(f"opt/q/{name}" for name in under_prefix)}
    assert {path.stat().st_mode & 0o777 for path in staged.rglob("*")} == {0o644, 0o755}

    prefix = staged / "opt/q"
    assert (staged / listed).read_text() == "driver /opt/q/lib/libibverbs/libqprnic\n"
    unit = (prefix / "lib/systemd/system/qprnicd.service").read_text()
    assert "\nExecStart=/opt/q/bin/qprnicd " in unit
    assert f'="{VERSION}"' in (prefix / f"src/qprnic-{VERSION}/dkms.conf").read_text()
    for program in ("qprnicd", "qprnicctl"):
        assert output(prefix / "bin" / program, "--version").startswith(f"{program} {VERSION}, ")
    page = (prefix / "share/man/man8/qprnicd.8").read_text()
    assert re.search(rf'^\.TH "?QPRNICD"? "?8.*"qprnic {VERSION}"', page, re.MULTILINE)


def test_uninstall_removes_only_ours(staged):
    (staged / "opt/q/bin/other").touch()
    output("make", "uninstall", f"DESTDIR={staged}", "PREFIX=/opt/q")
    assert files(staged) == {"opt/q/bin/other"}


def test_programs_that_cannot_run_here_are_not_installed(tmp_path):
    source = tmp_path / "main.c"
    source.write_text("int main(void) { return 0; }\n")
    # The loader does not look in this folder.
    assert_clean("cc", "-shared", "-o", tmp_path / "libabsent.so", source)
    linking = (f"-L{tmp_path}", "-Wl,--no-as-needed", "-labsent")
    assert_clean("cc", "-o", tmp_path / "qprnicd", source, *linking)
    said = complaints("make", "install-programs", f"PROGRAMS={tmp_path}", f"PREFIX={tmp_path}/to")
    assert "libabsent.so => not found" in said
    assert "set VFIO_USER" in said
    assert not (tmp_path / "to").exists()


def test_without_rst2man_no_program_is_installed(tmp_path):
    said = complaints("make", "install-programs", "RST2MAN=absent", f"DESTDIR={tmp_path}")
    assert "the man pages need absent; install python3-docutils" in said
    assert files(tmp_path) == set()


def test_the_provider_refuses_the_headers_of_another_rdma_core(tmp_path):
    (tmp_path / "config.h").write_text('#define PACKAGE_VERSION "44.0"\n')
    said = complaints("make", "provider", f"RDMA_CORE={tmp_path}")
    assert 'headers of rdma-core "44.0", but libibverbs is "1.' in said
