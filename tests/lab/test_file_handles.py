# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The library that gives virtiofsd file handles, called as virtiofsd calls it."""

import ctypes
import errno
import os
import resource
import shutil
import struct
from contextlib import ExitStack
from pathlib import Path

import pytest

from qprnic_lab.vm import virtiofs

_OPENAT2, _RENAMEAT2 = 437, 316
_AT_EMPTY_PATH, _RENAME_EXCHANGE = 0x1000, 2
_HANDLE_BYTES = 128
_LIMIT = 1024


class Server:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._stack = folder / "share", stack
        self.folder.mkdir()
        # A copy has state of its own, and takes note of the limit as it is loaded.
        copy = shutil.copy(virtiofs.file_handles(), folder)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (_LIMIT, limits[1]))
        try:
            self._library = ctypes.CDLL(copy, use_errno=True)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        self._top = self._kept(os.open(self.folder, os.O_RDONLY))
        self.root = self._handle(self._top)

    def _kept(self, descriptor: int) -> int:
        self._stack.callback(os.close, descriptor)
        return descriptor

    def _call(self, function: str, *arguments) -> int:
        words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
        if (result := getattr(self._library, function)(*words)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    def _handle(self, descriptor: int) -> bytes:
        handle = ctypes.create_string_buffer(struct.pack("I", _HANDLE_BYTES), 8 + _HANDLE_BYTES)
        mount = ctypes.byref(ctypes.c_int())
        self._call("name_to_handle_at", descriptor, b"", handle, mount, _AT_EMPTY_PATH)
        return handle.raw

    def use_descriptors(self) -> None:
        while self._kept(os.dup(self._top)) < _LIMIT // 8:
            pass

    def look_up(self, folder: bytes, name: str) -> bytes:
        how = struct.pack("3Q", os.O_PATH | os.O_NOFOLLOW, 0, 0)
        with ExitStack() as stack:
            stack.callback(os.close, parent := self._open(folder, os.O_PATH))
            found = self._call("syscall", _OPENAT2, parent, name.encode(), how, len(how))
            stack.callback(os.close, found)
            return self._handle(found)

    def rename(self, old: str, new: str, flags: int = 0) -> None:
        self._call("syscall", _RENAMEAT2, self._top, old.encode(), self._top, new.encode(), flags)

    def _open(self, handle: bytes, flags: int) -> int:
        return self._call("open_by_handle_at", self._top, handle, flags)

    def open(self, handle: bytes, flags: int = os.O_RDONLY) -> int:
        return self._kept(self._open(handle, flags))

    def read(self, handle: bytes) -> str:
        with open(self._open(handle, os.O_RDONLY)) as file:
            return file.read()

    def new(self, path: str) -> bytes:
        """The handle of a new file that holds its own path."""
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(path)
        handle = self.root
        for name in path.split("/"):
            handle = self.look_up(handle, name)
        return handle


@pytest.fixture
def idle(tmp_path):
    with ExitStack() as stack:
        yield Server(tmp_path, stack)


@pytest.fixture
def server(idle):
    idle.use_descriptors()
    return idle


def assert_stale(server, handle, flags=os.O_RDONLY):
    with pytest.raises(OSError) as raised:
        server.open(handle, flags)
    assert raised.value.errno == errno.ESTALE


def test_no_handle_is_given_while_descriptors_are_plentiful(idle):
    with pytest.raises(OSError) as raised:
        idle.new("file")
    assert raised.value.errno == errno.EOPNOTSUPP


def test_handles_take_no_descriptors(server):
    before = len(os.listdir("/proc/self/fd"))
    paths = [f"{number % 7}/{number}" for number in range(2 * _LIMIT)]
    assert list(map(server.read, [server.new(path) for path in paths])) == paths
    assert len(os.listdir("/proc/self/fd")) == before


def test_a_handle_follows_the_guests_renames(server):
    deep, other = server.new("a/b/deep"), server.new("other")
    server.rename("a", "moved")
    assert server.read(deep) == "a/b/deep"
    server.rename("moved", "other", _RENAME_EXCHANGE)
    assert (server.read(deep), server.read(other)) == ("a/b/deep", "other")


def test_a_file_that_the_host_moves_is_stale_until_it_is_looked_up(server):
    handle = server.new("file")
    (server.folder / "file").rename(server.folder / "moved")
    assert_stale(server, handle)
    assert server.look_up(server.root, "moved") == handle
    assert server.read(handle) == "file"


def test_a_file_that_has_taken_anothers_name_is_not_harmed(server):
    handle = server.new("file")
    (server.folder / "file").rename(server.folder / "moved")
    (server.folder / "file").write_text("another")
    assert_stale(server, handle, os.O_WRONLY | os.O_TRUNC)
    assert (server.folder / "file").read_text() == "another"


def test_a_link_in_place_of_a_folder_is_not_followed(server, tmp_path):
    handle = server.new("folder/file")
    (server.folder / "folder").rename(tmp_path / "outside")
    (server.folder / "folder").symlink_to(tmp_path / "outside")
    assert_stale(server, handle)


def test_an_open_file_outlives_its_name(server):
    handle = server.new("file")
    server.open(handle)
    (server.folder / "file").unlink()
    assert server.read(handle) == "file"
