# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The loader in a real libibverbs, with a made-up card, and the lab that answers it."""

import shutil
import socket
from pathlib import Path

import pytest

from harness import debian_12
from harness.libibverbs import INSTALLED, VERSION, devices, library_with, put
from harness.programs import output
from qprnic_lab import product, provider_store, shares
from qprnic_lab.prepare import providers, rdma_core
from qprnic_lab.remote.providers import ProviderServer
from qprnic_lab.report import LabError

LOADER = "RDMAV_DRIVERS=/tmp/test/store/libqprnic"
OTHER = f"/tmp/test/env/lib/{INSTALLED.name}"


@pytest.fixture
def built(monkeypatch):
    """The names that a provider was built for. It is always that of the build root."""
    names, library = [], product.provider()
    monkeypatch.setattr(providers, "build", lambda name, *_: names.append(name) or library)
    return names


@pytest.fixture
def store(tmp_path):
    provider_store.fill(tmp_path / "store", {})
    return tmp_path / "store"


@pytest.fixture
def server(store, built):
    def deliver(name, library):
        (store / name).mkdir(exist_ok=True)
        shutil.copy(library, store / name)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(store / "socket"))
        listener.listen()
        share = shares.Share(store, (Path("/tmp/test"),))
        (made := ProviderServer(providers.Supply(), [share])).listen(listener, "guest 1", deliver)
        yield made
        listener.shutdown(socket.SHUT_RDWR)


def with_copy(tmp_path, name=INSTALLED.name):
    if not (tmp_path / "env/lib/libibverbs.so.1").exists():
        put(tmp_path, f"env/lib/{name}", INSTALLED.read_bytes())
        put(tmp_path, "env/lib/libibverbs.so.1", name)
    return devices(tmp_path, None, variables=[LOADER, "LD_LIBRARY_PATH=/tmp/test/env/lib"])


def ask(store, request):
    with socket.socket(socket.AF_UNIX) as lab:
        lab.settimeout(60)
        lab.connect(str(store / "socket"))
        lab.sendall(request)
        return lab.makefile("rb").read().decode()


def test_it_names_no_library_and_no_symbol_version(store):
    assert "NEEDED" not in output("readelf", "--dynamic", store / "loader.so")
    assert "@" not in output("nm", "--dynamic", store / "loader.so")


def test_a_missing_provider_comes_from_the_lab_and_then_from_the_store(tmp_path, server, built):
    assert "made_up0" in with_copy(tmp_path)
    (tmp_path / "store/socket").unlink()
    said = with_copy(tmp_path)
    assert "made_up0" in said and "qprnic" not in said
    assert (built, server.take()) == ([INSTALLED.name], [])


def test_an_installed_provider_goes_first(tmp_path, server, built):
    said = devices(tmp_path, product.provider(), variables=[LOADER])
    assert (said.count("made_up0"), built) == (1, [])


def test_an_installed_provider_that_does_not_fit_is_passed_over(tmp_path, server, built):
    put(tmp_path, f"env/lib/libibverbs/{product.provider().name}", library_with())
    assert "made_up0" in with_copy(tmp_path)
    assert built == [INSTALLED.name]


def test_a_libibverbs_that_a_program_has_opened_privately_is_served(tmp_path, server):
    script = (
        "from ctypes import *; count = c_int(); "
        "CDLL('libibverbs.so.1', RTLD_LOCAL).ibv_get_device_list(byref(count)); print(count.value)"
    )
    assert devices(tmp_path, None, variables=[LOADER], command=["python3", "-c", script]) == "1\n"


def test_a_missing_source_is_sought_once_and_named_each_time(tmp_path, server, monkeypatch):
    sought = []

    def build(name, *_):
        sought.append(name)
        raise LabError("there is no source")

    monkeypatch.setattr(providers, "build", build)
    message = (
        f"{OTHER} (rdma-core {VERSION}) has no provider for the card:\n  there is no source\n"
        "  cure: run `qprnic-lab provider --for /tmp/test/env --rdma-core DIR`, "
        f"where DIR holds the source of rdma-core {VERSION}"
    )
    for _ in range(2):
        assert f"qprnic: {message}\n" in with_copy(tmp_path)
        assert server.take() == [f"in guest 1, {message}"]
    assert (sought, server.take()) == ([INSTALLED.name], [])


def test_a_provider_that_does_not_load_is_reported(tmp_path, server, monkeypatch):
    put(tmp_path, product.provider().name, b"no library")
    monkeypatch.setattr(providers, "build", lambda *_: tmp_path / product.provider().name)
    assert "made_up0" not in with_copy(tmp_path)
    (problem,) = server.take()
    assert OTHER in problem and "did not load (" in problem and "file too short" in problem


@pytest.mark.long
def test_it_speaks_up_under_musl(tmp_path, server):
    musl = debian_12.files("musl", "musl-dev") / "usr/lib/x86_64-linux-musl"
    libc = shutil.copy(next(musl.parents[2].glob("lib/*-musl/libc.so")), tmp_path)
    opening = (
        'void *dlopen(); void list(void) { dlopen("/tmp/test/store/libqprnic-rdmav34.so", 2); }'
    )
    put(tmp_path, "library.c", opening.encode())
    put(tmp_path, "main.c", b"void list(void); int main(void) { list(); }")
    name, gcc = "libibverbs.so.1.14.50.0", ("gcc", "-nostdlib", f"-L{tmp_path}")
    output(*gcc, "-shared", "-fPIC", "-o", tmp_path / name, tmp_path / "library.c")
    output(
        *gcc, "-o", tmp_path / "main", musl / "Scrt1.o", tmp_path / "main.c", f"-l:{name}", "-lc"
    )
    command = [f"/tmp/test/{Path(libc).name}", "--library-path", "/tmp/test", "/tmp/test/main"]
    devices(tmp_path, None, command=command)
    (problem,) = server.take()
    assert f"/tmp/test/{name} (rdma-core 50.0)" in problem and "it runs with musl" in problem


def test_without_a_lab_the_loader_names_the_cure(tmp_path, store):
    said = with_copy(tmp_path)
    assert f"qprnic: {OTHER} has no provider for the card\n" in said
    assert "`qprnic-lab provider --for PATH`" in said


@pytest.mark.parametrize(
    "name",
    [
        "libibverbs.so.1.14.56.1/..",
        "libibverbs.so.1.14.56.1\nqprnic-lab: passed\x1b[2J",
        "libibverbs-$(id).so.1.14.56.1",
        "libibverbs.so.1.14.٥٦.1",
    ],
)
def test_only_a_proper_name_reaches_a_build(store, server, built, name):
    assert "does not tell its release" in ask(store, f"/lib/{name}\0002.41\0\0".encode())
    (problem,) = server.take()
    assert (built, problem.count("\n"), "\x1b" in problem) == ([], 2, False)


@pytest.mark.parametrize(
    "request_", [b"\0\0\0", b"/a\0\0\0more", b"a" * 8192], ids=["empty", "more", "long"]
)
def test_a_bad_request_is_refused(store, server, request_):
    assert (ask(store, request_), server.take()) == ("the lab cannot read that request", [])


def test_the_builds_and_the_problems_that_a_guest_can_cause_are_bounded(store, server, built):
    answers = [ask(store, b"/lib/libibverbs.so.1.%d.56.1\0002.41\0\0" % n) for n in range(60)]
    assert (answers[:32], len(built), len(server.take())) == ([""] * 32, 32, 16)
    assert all("at most 32" in answer for answer in answers[32:])


def test_a_lab_does_not_seek_a_missing_source_at_every_start(tmp_path, built, monkeypatch):
    for release in ("44.0", "63.1", "28.9"):
        put(tmp_path, f"{release}/lib/libibverbs.so.1.14.{release}", INSTALLED.read_bytes())
        put(tmp_path, f"{release}/lib/libibverbs.so.1", f"libibverbs.so.1.14.{release}")
    monkeypatch.setattr(rdma_core, "was_unavailable", lambda release: release == "63.1")
    provider_store.stock(None, [shares.find(tmp_path)], None)
    assert built == ["libibverbs.so.1.14.44.0"]


@pytest.mark.parametrize(
    ("users", "joined"),
    [({}, "/ours"), ({"RDMAV_DRIVERS": ""}, "/ours"), ({"IBV_DRIVERS": "a;b"}, "a;b:/ours")],
)
def test_the_users_own_providers_stay(users, joined):
    assert provider_store.with_loader({"RDMAV_DRIVERS": "/ours"}, users)["RDMAV_DRIVERS"] == joined
    assert provider_store.with_loader({}, users) == users
