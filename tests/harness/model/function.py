# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The PCI function as a driver meets it: registers, interrupts, commands, events and counters."""

import ctypes
import os
from collections import Counter
from pathlib import Path

from . import vfio_user
from .interface import hw
from .memory import Memory, Ring
from .waiting import wait_for

_PCI_COMMAND = 4
_MEMORY_SPACE, _BUS_MASTER = 2, 4
_LEASE = 0x1EA5E

COUNTER_NAMES = [name for name, _ in hw.counter_set._fields_[0][1]._fields_]


class CommandError(Exception):
    def __init__(self, opcode: int, status: int) -> None:
        super().__init__(f"command {opcode:#x} ended with status {status}")
        self.status = status


class Function:
    def __init__(self, path: Path) -> None:
        self.client = vfio_user.Client(path)
        self.memory = Memory()
        self.client.map(Memory.start, Memory.size, self.memory.descriptor)
        self.set_bus_master(True)
        self.roce = bool(self.read(hw.REG_FEATURES) & hw.FEATURE_ROCE)
        mac = self.read(hw.REG_FACTORY_MAC_HI) << 32 | self.read(hw.REG_FACTORY_MAC_LO)
        self.mac = mac.to_bytes(6, "little")
        self.ignored_counters: set[str] = set()
        self._descriptors = [self.memory.descriptor]
        self._vectors: dict[int, int] = {}
        self._attach_vector(hw.CONTROL_VECTOR)

    def close(self) -> None:
        self.client.socket.close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def read(self, register: int) -> int:
        return self.client.read(hw.BAR_REGISTERS, register)

    def write(self, register: int, value: int) -> None:
        self.client.write(hw.BAR_REGISTERS, register, value)

    def write_address(self, low_register: int, addr: int) -> None:
        self.write(low_register, addr & 0xFFFFFFFF)
        self.write(low_register + 4, addr >> 32)

    def set_bus_master(self, enabled: bool) -> None:
        command = _MEMORY_SPACE | (_BUS_MASTER if enabled else 0)
        self.client.write(vfio_user.CONFIG_REGION, _PCI_COMMAND, command, 2)

    def doorbell(self, kind: int, number: int = 0, page: int = 0) -> None:
        value = kind << hw.DOORBELL_KIND_SHIFT | number
        self.client.write(hw.BAR_DOORBELLS, page * hw.DOORBELL_PAGE_SIZE, value)

    def sync(self) -> None:
        """Waits until the adapter has ended its current work: its one thread answers the read."""
        self.read(hw.REG_MAGIC)

    def _attach_vector(self, vector: int) -> None:
        self._vectors[vector] = os.eventfd(0, os.EFD_NONBLOCK)
        self._descriptors.append(self._vectors[vector])
        self.client.set_vector(vector, self._vectors[vector])

    def interrupts(self, vector: int) -> int:
        """How many interrupts this vector has had since the last call."""
        self.sync()
        try:
            return os.eventfd_read(self._vectors[vector])
        except BlockingIOError:
            return 0

    def prepare(self) -> None:
        """Does all that a driver must do before it sets the enable bit."""
        self.commands = Ring(self.memory, 1 << hw.CMD_DEPTH_SHIFT, hw.CMD_SHIFT, paged=False)
        sets = hw.counter_set * hw.COUNTER_SETS
        sets_addr = self.memory.allocate(ctypes.sizeof(sets))
        self._sets = self.memory.view(sets, sets_addr)
        self.nqs: dict[int, Ring] = {}
        self.opcode_blocks: dict[int, ctypes.Structure] = {}
        self._events: list[ctypes.Structure] = []
        self.commands.control.lease = _LEASE
        self.write(hw.REG_DRIVER_VERSION, hw.INTERFACE_VERSION)
        self.write_address(hw.REG_CMD_RING_LO, self.commands.desc.pages.addr)
        self.write_address(hw.REG_COUNTERS_LO, sets_addr)

    def enable(self) -> int:
        """Returns the fault, which is zero if the adapter has started."""
        self.write(hw.REG_CONTROL, hw.CONTROL_ENABLE)
        return self.read(hw.REG_FAULT)

    def command(self, opcode: int, number: int = 0, **operands: object) -> ctypes.Structure:
        """`operands` name a member of struct qprnic_cmd's union. A refusal raises CommandError."""
        self.commands.add(bytes(hw.cmd(opcode=opcode, id=number, **operands)))
        self.commands.publish()
        self.doorbell(hw.DOORBELL_CMD)
        wait_for(lambda: not self.commands.outstanding(), f"command {opcode:#x}")
        answer = self.commands.read(hw.cmd, self.commands.index - 1)
        if answer.status:
            raise CommandError(opcode, answer.status)
        return answer

    def create_eq(self, depth: int = 64) -> None:
        self.eq = Ring(self.memory, depth, hw.EVENT_SHIFT)
        self.command(hw.CMD_CREATE_EQ, create_eq={"ring": self.eq.desc})

    def create_nq(self, number: int, depth: int = 64) -> None:
        ring = Ring(self.memory, depth, hw.NQE_SHIFT)
        block = self.memory.allocate(ctypes.sizeof(hw.opcode_block))
        self.command(hw.CMD_CREATE_NQ, number, create_nq={"ring": ring.desc, "opcode_block": block})
        self.nqs[number] = ring
        self.opcode_blocks[number] = self.memory.view(hw.opcode_block, block)
        self._attach_vector(number)

    def notified(self, nq: int = 1) -> list[int]:
        """Takes the CQ numbers that are in an NQ now."""
        self.sync()
        numbers = [nqe.cqn for nqe in self.nqs[nq].take(hw.nqe)]
        self.doorbell(hw.DOORBELL_NQ, nq)
        return numbers

    def _collect_events(self) -> list[ctypes.Structure]:
        while events := self.eq.take(hw.event):
            self._events += events
            self.doorbell(hw.DOORBELL_EQ)
        return self._events

    def events(self) -> list[tuple[int, int]]:
        """Takes the type and id of every event so far."""
        self.sync()
        events, self._events = self._collect_events(), []
        return [(event.type, event.id) for event in events]

    def event(self, kind: int) -> ctypes.Structure:
        """Waits for the first event of a type, and leaves the others."""
        found = wait_for(
            lambda: [event for event in self._collect_events() if event.type == kind],
            f"an event of type {kind}",
        )
        self._events.remove(found[0])
        return found[0]

    def counter_set(self, number: int = hw.DEFAULT_COUNTER_SET) -> ctypes.Structure:
        """A live view of the counter set, in the memory that the adapter writes to."""
        return self._sets[number]

    def counters(self, number: int = hw.DEFAULT_COUNTER_SET) -> Counter[str]:
        """A set's counters that are not zero."""
        names = [name for name in COUNTER_NAMES if name not in self.ignored_counters]
        return +Counter({name: getattr(self._sets[number], name) for name in names})

    def opcodes(self, direction: int, nq: int | None = None) -> dict[int, tuple[int, int]]:
        """Packets and bytes for each opcode that has any, in one context or in all."""
        totals: dict[int, tuple[int, int]] = {}
        for number in self.opcode_blocks if nq is None else [nq]:
            words = memoryview(bytes(self.opcode_blocks[number].count[direction])).cast("Q")
            for opcode, (packets, length) in enumerate(zip(words[::2], words[1::2], strict=True)):
                if packets:
                    before = totals.get(opcode, (0, 0))
                    totals[opcode] = (before[0] + packets, before[1] + length)
        return totals
