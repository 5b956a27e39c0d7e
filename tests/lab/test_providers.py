# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The provider for another root's libibverbs."""

import contextlib
import functools
import http.server
import itertools
import os
import re
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import roots
from harness.libibverbs import (
    ABI,
    DEBIAN,
    INSTALLED,
    VERSION,
    devices,
    put,
    put_libc,
    put_libibverbs,
)
from harness.programs import output
from qprnic_lab import product, steps
from qprnic_lab.paths import CACHE, CHECKOUT
from qprnic_lab.prepare import libibverbs, libraries, providers, rdma_core, versions
from qprnic_lab.prepare.user_root import UserRoot, unpack
from qprnic_lab.report import LabError

ELF_HEADER = INSTALLED.read_bytes()[:64]


def found_in(folder, **variables):
    return [str(copy.path) for copy in libibverbs.in_root(UserRoot(folder, variables))]


@pytest.mark.parametrize(
    "folder",
    [
        DEBIAN,
        "/usr/lib64",
        "/usr/local/lib",
        "/opt/conda/lib",
        "/opt/conda/envs/a b/lib",
        "/opt/Zoë/lib",
    ],
)
def test_libibverbs_is_found_with_the_folders_that_it_was_built_for(tmp_path, folder):
    put_libibverbs(tmp_path, folder, "44.2")
    (copy,) = libibverbs.in_root(UserRoot(tmp_path, {}))
    assert copy.path == Path(folder, "libibverbs.so.1.14.44.2")
    assert copy.provider_folder() == f"{folder}/libibverbs"
    assert copy.config_folder() == f"{folder}/etc/libibverbs.d"


def test_every_copy_that_an_image_leads_to_is_found(tmp_path):
    wheel = "/b/lib/python3.12/site-packages/ucx.libs/libibverbs-0a1b2c3d.so.1.14.48.0"
    put(tmp_path, wheel, ELF_HEADER)
    for folder in ("/usr/lib64", "/a", "/b/lib"):
        put_libibverbs(tmp_path, folder, "50.0")
    system, a, b = (f"{each}/libibverbs.so.1.14.50.0" for each in ("/usr/lib64", "/a", "/b/lib"))
    assert found_in(tmp_path, PATH="/usr/bin:/bin") == [system]
    assert found_in(tmp_path, LD_LIBRARY_PATH="/none:/a") == [a, system]
    assert found_in(tmp_path, PATH="/b/bin:/usr/bin") == [b, system, wheel]
    assert found_in(tmp_path, CONDA_PREFIX="/b") == [b, system, wheel]
    put(tmp_path, "/etc/ld.so.conf.d/a.conf", b"# ours\n/a\n")
    assert found_in(tmp_path) == [a, system]


def test_neither_a_link_out_of_the_root_nor_a_32_bit_library_counts(tmp_path):
    put(tmp_path, "/usr/lib64/libibverbs.so.1", str(INSTALLED))
    put(tmp_path, "/usr/lib/libibverbs.so.1", b"\x7fELF\x01" + ELF_HEADER[5:])
    assert found_in(tmp_path) == []


def test_a_share_is_searched_only_at_its_top_however_large_it_is(tmp_path, monkeypatch):
    for prefix in ("", "env/", "deep/env/"):
        put(tmp_path, f"{prefix}lib/libibverbs.so.1.18.65.0", ELF_HEADER)
        put(tmp_path, f"{prefix}lib/libibverbs.so.1", "libibverbs.so.1.18.65.0")
    found = libibverbs.at_top_of(tmp_path, Path("/share"))
    assert [str(copy.path.parent) for copy in found] == ["/share/lib", "/share/env/lib"]

    endless = (SimpleNamespace(name=str(number)) for number in itertools.count())
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda folder: contextlib.nullcontext(endless))
        assert len(libibverbs.at_top_of(tmp_path, Path("/share"))) == 1


def test_the_roots_c_library_is_known(tmp_path):
    put(tmp_path, "/lib/ld-musl-x86_64.so.1", ELF_HEADER)
    assert libibverbs.glibc_of(UserRoot(tmp_path, {})) == ""
    put_libc(tmp_path, "2.31")
    assert libibverbs.glibc_of(UserRoot(tmp_path, {})) == "2.31"


@pytest.mark.parametrize(
    ("glibc", "ending", "message"),
    [
        ("2.31", ".14.44.0", r"runs with glibc 2\.31, and the provider needs glibc 2\.34"),
        ("", ".14.44.0", "runs with musl"),
        ("2.34", ".14.38.14", r"\(rdma-core 38\.14\).*\n.* builds for rdma-core 39 to 65"),
        ("2.34", ".18.66.0", "`conda install --prefix '/a b' 'rdma-core>=39,<66'`"),
        ("2.34", "", "does not tell its release.*\n.*provider --for '/a b' --rdma-core DIR`"),
    ],
)
def test_a_libibverbs_that_can_have_no_provider_is_named(glibc, ending, message):
    path = Path(f"/a b/lib/libibverbs.so.1{ending}")
    with pytest.raises(LabError, match=f"(?s)^{path} .*{message}"):
        providers.Supply().get(path, glibc, Path("/a b"))


def test_a_source_folder_is_checked(tmp_path):
    with pytest.raises(LabError, match="not the top of rdma-core's source"):
        providers.Supply(tmp_path)
    with pytest.raises(LabError, match=f"holds rdma-core {VERSION}, and not 44.0"):
        rdma_core.headers("44.0", libraries.rdma_core_headers().parent / "source")


def test_the_provider_needs_no_newer_glibc_than_is_checked():
    needed = re.findall(r"GLIBC_([\w.]+)", output("readelf", "--version-info", product.provider()))
    assert all(name[0].isdigit() for name in needed)
    assert max(needed, key=versions.numbers) == providers.GLIBC


@pytest.mark.parametrize(
    ("ending", "loads", "message"),
    [
        (f".14.{VERSION}", True, None),
        (f".14.{VERSION.split('.')[0]}.99", True, None),
        (".14.45.0", False, "so it does not load into /tmp/test/libibverbs.so.1.14.45.0"),
        ("", True, "and cannot tell whether libibverbs.so.1 is of that release"),
    ],
)
def test_the_provider_loads_only_into_its_own_release(tmp_path, ending, loads, message):
    put(tmp_path, f"libibverbs.so.1{ending}", INSTALLED.read_bytes())
    if ending:
        put(tmp_path, "libibverbs.so.1", f"libibverbs.so.1{ending}")
    said = devices(tmp_path, product.provider(), variables=["LD_LIBRARY_PATH=/tmp/test"])
    assert ("made_up0" in said) == loads, said
    assert f"built for rdma-core {VERSION}, {message}" in said if message else "qprnic" not in said


@pytest.mark.parametrize(("abi", "outdated"), [(ABI - 1, "driver"), (ABI + 1, "provider")])
def test_the_provider_refuses_a_driver_of_another_release(tmp_path, abi, outdated):
    said = devices(tmp_path, product.provider(), abi=abi)
    assert [line for line in said.splitlines() if "made_up0" in line] == [
        f"qprnic: the driver of made_up0 has user ABI {abi}, and this provider has {ABI}: "
        f"upgrade the {outdated}"
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("suite", "kind"), [("trixie", "tar"), ("trixie", "oci"), ("testing", "docker")]
)
def test_a_root_loads_the_provider_that_was_built_for_it(tmp_path, suite, kind):
    root = unpack(roots.image(roots.debian(suite), kind), suite)
    (copy,) = libibverbs.in_root(root)
    library = providers.Supply().get(copy.path, libibverbs.glibc_of(root), None)
    assert library.is_relative_to(CACHE)
    said = devices(tmp_path, library, root.folder)
    assert "made_up0" in said
    assert "qprnic" not in said


@pytest.mark.long
def test_a_provider_that_is_built_by_name_takes_the_same_symbols_as_one_that_is_linked():
    def imports(library):
        return output("nm", "--dynamic", "--undefined-only", library)

    assert imports(providers.build(INSTALLED.name)) == imports(product.provider())


@pytest.mark.long
def test_debian_12_refuses_the_provider_of_debian_13(tmp_path):
    said = devices(tmp_path, product.provider(), roots.debian("bookworm"))
    assert f"does not load into {DEBIAN}/libibverbs.so.1.14.44." in said
    assert "made_up0" not in said


@pytest.mark.long
def test_a_build_from_a_named_source_is_kept_until_our_code_changes(tmp_path, monkeypatch):
    source = shutil.copytree(
        libraries.rdma_core_headers().parent / "source", tmp_path / "my source", symlinks=True
    )
    for name in ("provider", "include"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    monkeypatch.setattr(providers, "CHECKOUT", tmp_path)
    monkeypatch.setattr(steps, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(rdma_core, "_fetch", None)

    def build():
        library = providers.Supply(source).get(INSTALLED, providers.GLIBC, None)
        return library, library.stat().st_mtime_ns

    first = build()
    assert build() == first
    assert "warning" not in (tmp_path / "cache/logs/provider.log").read_text()
    with (tmp_path / "include/qprnic_queue.h").open("a") as header:
        header.write("#error changed\n")
    with pytest.raises(LabError, match="#error changed"):
        build()


@pytest.mark.long
def test_a_release_that_debian_lacks_comes_from_upstream(tmp_path, monkeypatch):
    tarball = next((libraries.rdma_core_headers().parent / "source").glob("*.orig.tar.gz"))
    put(tmp_path, f"v{VERSION}/rdma-core-{VERSION}.tar.gz", tarball.read_bytes())
    monkeypatch.setattr(steps, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(rdma_core, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(rdma_core, "_SUITES", ["no-such-suite"])
    # Only the checksum at its end shows the damage.
    damaged = bytearray(tarball.read_bytes())
    damaged[-8] ^= 1
    put(tmp_path, "v42.0/rdma-core-42.0.tar.gz", bytes(damaged))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(rdma_core.mirror, "of_root", lambda root: address)
        monkeypatch.setenv(rdma_core.RELEASES_VARIABLE, address)
        threading.Thread(target=server.serve_forever).start()
        try:
            config = (rdma_core.headers(VERSION, None) / "config.h").read_text()
            with pytest.raises(LabError, match=f"^neither the Debian mirror nor {address}v41.7/"):
                rdma_core.headers("41.7", None)
            with pytest.raises(LabError, match="crc error"):
                rdma_core.headers("42.0", None)
        finally:
            server.shutdown()
    assert [rdma_core.was_unavailable(each) for each in (VERSION, "41.7")] == [False, True]
    assert f'PACKAGE_VERSION "{VERSION}"' in config
