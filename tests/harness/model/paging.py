# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An on-demand MR, and the driver's part in its page faults."""

import ctypes
import struct

from .driver import Driver
from .interface import hw
from .memory import PAGE, Pages
from .queues import ALL_ACCESS, PD, Mr

_ENTRIES = 1 << hw.LEAF_SHIFT


class OnDemandMr(Mr):
    """The test can reach all of this MR, and the adapter only the pages that enter() has mapped."""

    def __init__(
        self, driver: Driver, contents: bytes | int, levels: int = 3, pd: int = PD
    ) -> None:
        data = bytes(contents)
        self.driver, self.key, self.length = driver, driver.new_key(), len(data)
        self.iova = 0x7F0000000000 + 3000
        self.pages = Pages(driver.memory, self.iova % PAGE + self.length)
        assert len(self.pages.addresses) <= _ENTRIES
        self.write(data)
        table = self._leaf = driver.memory.allocate(PAGE)
        for _ in range(levels - 1):
            table = driver.memory.store_table([table | hw.PAGE_PRESENT])
        pages = hw.page_list(table, levels, hw.MIN_PAGE_SHIFT)
        self.request = hw.cmd_create_mr(
            pages, self.iova, self.length, pd, ALL_ACCESS, type=hw.MR_ON_DEMAND
        )
        driver.command(hw.CMD_CREATE_MR, self.key, create_mr=self.request)

    def set_entry(self, page: int, entry: int) -> None:
        self.driver.memory.write(self._leaf + 8 * page, struct.pack("<Q", entry))

    def enter(self, *pages: int, writable: bool = True) -> None:
        """Maps these pages in the MR's page table, or every page if none is given."""
        flags = hw.PAGE_PRESENT | (hw.PAGE_WRITABLE if writable else 0)
        for page in pages or range(len(self.pages.addresses)):
            self.set_entry(page, self.pages.addresses[page] | flags)

    def invalidate(self) -> None:
        for page in range(len(self.pages.addresses)):
            self.set_entry(page, 0)
        assert self.driver.read(hw.REG_INVALIDATE) == 0

    def fault(self) -> ctypes.Structure:
        event = self.driver.event(hw.EVENT_PAGE_FAULT)
        assert event.page_fault.key == self.key
        return event

    def answer(self, event: ctypes.Structure, result: int = hw.PAGE_FAULT_SERVED) -> None:
        answer = {"token": event.page_fault.token, "result": result}
        self.driver.command(hw.CMD_RESUME_QP, event.id, resume_qp=answer)

    def serve(self) -> tuple[int, int, bool]:
        """Serves the next page fault. Returns its offset, its length and whether it wrote."""
        event = self.fault()
        offset, length = event.page_fault.offset, event.page_fault.length
        write = bool(event.page_fault.flags & hw.PAGE_FAULT_WRITE)
        self.enter(*range(offset // PAGE, (offset + length - 1) // PAGE + 1), writable=write)
        self.answer(event)
        return offset - self.iova % PAGE, length, write
