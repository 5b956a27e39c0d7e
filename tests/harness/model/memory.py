# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The guest's RAM, and the rings and page lists in it."""

import ctypes
import mmap
import os
import struct

from .interface import hw
from .waiting import wait_for

PAGE = 4096
INDEX_MASK = 0xFFFFFFFF


class Memory:
    """Shared RAM above 4 GiB, so that the upper half of every address matters."""

    start = 1 << 32
    size = 1 << 28

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("guest")
        os.ftruncate(self.descriptor, self.size)
        self._bytes = mmap.mmap(self.descriptor, self.size)
        self._used = 0

    def allocate(self, length: int) -> int:
        """Returns the address of whole zeroed pages. Nothing is ever freed or reused."""
        addr = self.start + self._used
        self._used += -(-length // PAGE) * PAGE
        assert self._used <= self.size, "the model guest is out of memory"
        return addr

    def store(self, data: bytes) -> int:
        addr = self.allocate(len(data))
        self.write(addr, data)
        return addr

    def store_table(self, addresses: list[int]) -> int:
        return self.store(struct.pack(f"<{len(addresses)}Q", *addresses))

    def read(self, addr: int, length: int) -> bytes:
        return self._bytes[addr - self.start : addr - self.start + length]

    def write(self, addr: int, data: bytes) -> None:
        self._bytes[addr - self.start : addr - self.start + len(data)] = data

    def view(self, kind: type, addr: int) -> ctypes.Structure:
        return kind.from_buffer(self._bytes, addr - self.start)


class Pages:
    """Memory whose pages lie in reverse order, so that the adapter must follow the page list."""

    def __init__(self, memory: Memory, length: int) -> None:
        count = max(1, -(-length // PAGE))
        first = memory.allocate(count * PAGE)
        self.addresses = [first + PAGE * page for page in reversed(range(count))]
        self._memory = memory
        self.list = hw.page_list(memory.store_table(self.addresses), 1, hw.MIN_PAGE_SHIFT)
        if count > 1 << hw.LEAF_SHIFT:
            leaves = [self.list.addr + at for at in range(0, count * 8, PAGE)]
            self.list = hw.page_list(memory.store_table(leaves), 2, hw.MIN_PAGE_SHIFT)

    def address(self, offset: int) -> int:
        return self.addresses[offset // PAGE] + offset % PAGE

    def _runs(self, offset: int, length: int) -> list[tuple[int, int]]:
        cuts = [offset, *range(offset - offset % PAGE + PAGE, offset + length, PAGE)]
        ends = [*cuts[1:], offset + length]
        return [(cut, end) for cut, end in zip(cuts, ends, strict=True) if end > cut]

    def read(self, offset: int, length: int) -> bytes:
        runs = self._runs(offset, length)
        return b"".join(self._memory.read(self.address(cut), end - cut) for cut, end in runs)

    def write(self, offset: int, data: bytes) -> None:
        for cut, end in self._runs(offset, len(data)):
            self._memory.write(self.address(cut), data[cut - offset : end - offset])


class Ring:
    """The host's half of a ring. `index` is the next entry that it fills or takes."""

    def __init__(self, memory: Memory, depth: int, stride_shift: int, paged: bool = True) -> None:
        self.depth = depth
        self.stride = 1 << stride_shift
        self.index = 0
        self._memory = memory
        control_size = ctypes.sizeof(hw.ring_control)
        control_offset = max(depth * self.stride, control_size)
        if paged:
            pages = Pages(memory, control_offset + control_size)
            page_list, self._address = pages.list, pages.address
        else:
            start = memory.allocate(control_offset + control_size)
            page_list, self._address = hw.page_list(start, 0, hw.MIN_PAGE_SHIFT), start.__add__
        self.desc = hw.ring_desc(page_list, depth.bit_length() - 1, stride_shift)
        self.control = memory.view(hw.ring_control, self._address(control_offset))

    def entry(self, index: int) -> int:
        return self._address(index % self.depth * self.stride)

    def read(self, kind: type, index: int) -> ctypes.Structure:
        return kind.from_buffer_copy(self._memory.read(self.entry(index), ctypes.sizeof(kind)))

    def write(self, index: int, data: bytes) -> None:
        assert len(data) <= self.stride
        self._memory.write(self.entry(index), data)

    def add(self, data: bytes) -> None:
        """Fill the next entry. The adapter sees it after publish()."""
        wait_for(lambda: self.outstanding() < self.depth, "room in a ring")
        self.write(self.index, data)
        self.index = (self.index + 1) & INDEX_MASK

    def publish(self) -> None:
        self.control.host_index = self.index

    def outstanding(self) -> int:
        return (self.index - self.control.adapter_index) & INDEX_MASK

    def ready(self) -> int:
        return (self.control.adapter_index - self.index) & INDEX_MASK

    def take(self, kind: type, limit: int | None = None) -> list[ctypes.Structure]:
        """The entries that the adapter has filled, without waiting."""
        count = self.ready() if limit is None else min(limit, self.ready())
        entries = [self.read(kind, self.index + at) for at in range(count)]
        self.index = (self.index + count) & INDEX_MASK
        self.publish()
        return entries

    def arm(self) -> None:
        self.control.arm += 1
