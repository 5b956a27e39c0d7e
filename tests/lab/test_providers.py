# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The provider for another root's libibverbs."""

import functools
import http.server
import re
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from harness import roots
from harness.programs import output
from qprnic_lab import product, steps
from qprnic_lab.paths import CACHE, CHECKOUT
from qprnic_lab.prepare import libraries, providers, rdma_core, versions
from qprnic_lab.prepare.user_root import UserRoot, unpack
from qprnic_lab.report import LabError

DEBIAN = "/usr/lib/x86_64-linux-gnu"
INSTALLED = Path(DEBIAN, "libibverbs.so.1").resolve()
VERSION = INSTALLED.name.split(".", 4)[4]
_ABI_HEADER = (CHECKOUT / "include/uapi/qprnic-abi.h").read_text()
ABI = int(re.search(r"#define QPRNIC_ABI_VERSION\s+(\d+)", _ABI_HEADER)[1])
ELF_HEADER = INSTALLED.read_bytes()[:64]


def put(root, path, content):
    """Bytes make a file, and a string a link."""
    file = root / path.lstrip("/")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content) if isinstance(content, bytes) else file.symlink_to(content)


@functools.cache
def library_with(strings=(), symbol_versions=()):
    """A shared object that has these string constants, and defines these symbol versions."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.s").write_text("".join(f'.section .rodata\n.string "{s}"\n' for s in strings))
        (folder / "map").write_text("".join(f"{each} {{}};" for each in ("BASE", *symbol_versions)))
        output("as", "-o", folder / "a.o", folder / "a.s")
        output(
            "ld", "-shared", "--version-script", folder / "map", "-o", folder / "a", folder / "a.o"
        )
        return (folder / "a").read_bytes()


def put_libc(root, version="2.36"):
    put(
        root,
        "/usr/lib64/libc.so.6",
        library_with(symbol_versions=("GLIBC_2.4", f"GLIBC_{version}")),
    )


def put_libibverbs(root, folder, version, built_in=True):
    strings = ["lib%s-rdmav34.so", f"{folder}/etc/libibverbs.d"]
    strings += [f"{folder}/libibverbs/lib%s-rdmav34.so"] * built_in
    name = f"{folder}/libibverbs.so.1.14.{version}"
    put(root, name, library_with(strings=tuple(strings)))
    put(root, f"{folder}/libibverbs.so.1", name)


@pytest.fixture
def search(tmp_path, monkeypatch):
    """for_root for tmp_path, which stops short of the build."""
    monkeypatch.setattr(rdma_core, "headers", lambda version, source: None)
    monkeypatch.setattr(providers, "_build", lambda libibverbs, version, headers: libibverbs)
    return lambda **variables: providers.for_root(UserRoot(tmp_path, variables), None)


def devices(
    tmp_path, library, root=Path("/"), *, folder=None, config_folder=None, variables=(), abi=ABI
):
    """All that a root's ibv_devices says, with this provider and a made-up card."""
    sysfs = tmp_path / "sys"
    for name, text in {
        "infiniband_verbs/abi_version": "6",
        "infiniband_verbs/uverbs0/ibdev": "made_up0",
        "infiniband_verbs/uverbs0/abi_version": abi,
        "infiniband_verbs/uverbs0/dev": "1:3",
        "infiniband_verbs/uverbs0/device/modalias": "pci:v00001AF4d000010F4sv0sd0bc02sc00i00",
        "infiniband/made_up0/device/modalias": "pci:v00001AF4d000010F4sv0sd0bc02sc00i00",
        "infiniband/made_up0/node_type": "1: CA",
        "infiniband/made_up0/node_guid": "0000:0000:0000:0001",
    }.items():
        put(sysfs, f"class/{name}", f"{text}\n".encode())
    put(tmp_path, "qprnic.driver", b"driver qprnic\n")
    folder, config_folder = folder or f"{DEBIAN}/libibverbs", config_folder or "/etc/libibverbs.d"
    return output(
        *("bwrap", "--ro-bind", root, "/", "--unshare-net", "--dev", "/dev", "--tmpfs", "/tmp"),
        *("--dev-bind", "/dev/null", "/dev/infiniband/uverbs0"),
        *("--ro-bind", tmp_path, "/tmp/test", "--setenv", "SYSFS_PATH", "/tmp/test/sys"),
        *("--tmpfs", folder, "--ro-bind", library, f"{folder}/{library.name}"),
        *("--tmpfs", config_folder),
        *("--ro-bind", tmp_path / "qprnic.driver", f"{config_folder}/qprnic.driver"),
        *("--chdir", "/", "env", *variables, "ibv_devices"),
        stderr=subprocess.STDOUT,
    )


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
def test_libibverbs_is_found_with_the_folders_that_it_was_built_for(tmp_path, search, folder):
    put_libc(tmp_path)
    put_libibverbs(tmp_path, folder, "44.2")
    library = tmp_path / f"{folder[1:]}/libibverbs.so.1.14.44.2"
    places = (f"{folder}/libibverbs", f"{folder}/etc/libibverbs.d")
    assert search() == providers.Provider(library, "44.2", *places)


def test_the_images_choice_goes_before_the_loaders(tmp_path, search, capsys):
    put_libc(tmp_path)
    for folder, version in {"/usr/lib64": "39.0", "/a": "50.0", "/b/lib": "60.0"}.items():
        put_libibverbs(tmp_path, folder, version)
    assert search(PATH="/usr/bin:/bin").version == "39.0"
    put(tmp_path, "/etc/ld.so.conf.d/a.conf", b"# ours\n/a\n")
    assert search().version == "50.0"
    assert "not for its /usr/lib64/libibverbs.so.1.14.39.0" in capsys.readouterr().err
    assert search(PATH="/b/bin:/usr/bin").version == search(CONDA_PREFIX="/b").version == "60.0"
    assert search(PATH="/b/bin", LD_LIBRARY_PATH="/none:/usr/lib64").version == "39.0"


def test_without_a_folder_for_providers_glibcs_own_serves(tmp_path, search):
    put_libc(tmp_path)
    put_libibverbs(tmp_path, "/usr/local/lib", "65.0", built_in=False)
    assert search().folder == "/usr/lib64"


def test_neither_a_link_out_of_the_root_nor_a_32_bit_library_counts(tmp_path, search):
    put(tmp_path, "/usr/lib64/libibverbs.so.1", str(INSTALLED))
    put(tmp_path, "/usr/lib/libibverbs.so.1", b"\x7fELF\x01" + ELF_HEADER[5:])
    assert search() is None


@pytest.mark.parametrize(
    ("libc", "version", "message"),
    [
        ("2.31", "44.0", r"has glibc 2\.31, and the provider needs glibc 2\.34"),
        (None, "44.0", "has musl, and"),
        ("2.34", "38.14", r"has rdma-core 38\.14 .* builds for 39 to 65"),
        ("2.34", "66.0", r"has rdma-core 66\.0 "),
        ("2.34", "copy", "does not tell its version"),
    ],
)
def test_a_root_that_cannot_have_the_provider_is_named(tmp_path, search, libc, version, message):
    put_libc(tmp_path, libc) if libc else put(tmp_path, "/lib/ld-musl-x86_64.so.1", ELF_HEADER)
    put_libibverbs(tmp_path, "/usr/lib", version)
    with pytest.raises(LabError, match=message):
        search()


def test_a_source_folder_is_checked(tmp_path):
    with pytest.raises(LabError, match="not the top of rdma-core's source"):
        rdma_core.headers("44.0", tmp_path)
    with pytest.raises(LabError, match=f"holds rdma-core {VERSION}, but the root has 44.0"):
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
    provider = providers.for_root(root, None)
    assert provider.library.is_relative_to(CACHE)
    places = {"folder": provider.folder, "config_folder": provider.config_folder}
    said = devices(tmp_path, provider.library, root.folder, **places)
    assert "made_up0" in said
    assert "qprnic" not in said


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
        library = providers.for_root(UserRoot(Path("/"), {}), source).library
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
    assert f'PACKAGE_VERSION "{VERSION}"' in config
