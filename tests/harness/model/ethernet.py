# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The netdev's two rings."""

import itertools

from .function import Function
from .interface import hw
from .memory import Ring
from .waiting import wait_for

_BUFFER_SIZE = hw.MAX_MTU + hw.FRAME_OVERHEAD


class Ethernet:
    def __init__(
        self, function: Function, depth: int = 512, buffer_size: int = _BUFFER_SIZE
    ) -> None:
        self._function = function
        self.tx = Ring(function.memory, depth, hw.ETH_DESC_SHIFT)
        self.rx = Ring(function.memory, depth, hw.ETH_DESC_SHIFT)
        self._sent = function.memory.allocate(depth * _BUFFER_SIZE)
        self._taken = 0
        buffers = function.memory.allocate(depth * _BUFFER_SIZE)
        for slot in range(depth):
            self.rx.add(bytes(hw.eth_desc(buffers + slot * _BUFFER_SIZE, buffer_size)))
        self.rx.publish()
        function.command(hw.CMD_START_ETH, start_eth={"tx": self.tx.desc, "rx": self.rx.desc})

    def send(self, *frames: bytes) -> None:
        """Returns once the switch has delivered the frames."""
        for frame in frames:
            addr = self._sent + self.tx.index % self.tx.depth * _BUFFER_SIZE
            self._function.memory.write(addr, frame)
            self.tx.add(bytes(hw.eth_desc(addr, len(frame))))
        self._transmit()

    def send_parts(self, frame: bytes, cuts: list[int], flags: int, **offloads: int) -> None:
        """Sends one frame with a descriptor for each part, and a gap between the parts."""
        for number, (start, end) in enumerate(itertools.pairwise([0, *cuts, len(frame)])):
            self._function.memory.write(self._sent + start + number, frame[start:end])
            desc = hw.eth_desc(self._sent + start + number, end - start, **offloads)
            desc.flags = (hw.ETH_MORE if end < len(frame) else 0) | (0 if start else flags)
            self.tx.add(bytes(desc))
        self._transmit()

    def _transmit(self) -> None:
        self.tx.publish()
        self._function.doorbell(hw.DOORBELL_ETH_TX)
        wait_for(lambda: not self.tx.outstanding(), "frames to be sent")

    def poll(self) -> list[bytes]:
        """Takes the frames that have come, and posts their buffers again."""
        frames, parts = [], b""
        while self._taken != self.rx.control.adapter_index:
            desc = self.rx.read(hw.eth_desc, self._taken)
            parts += self._function.memory.read(desc.addr, desc.received)
            if not desc.flags & hw.ETH_MORE:
                frames.append(parts)
                parts = b""
            self._taken += 1
            self.rx.add(bytes(hw.eth_desc(desc.addr, desc.length)))
        self.rx.publish()
        return frames
