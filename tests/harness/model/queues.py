# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""MRs, CQs, SRQs and QPs."""

import ctypes
from collections.abc import Sequence

from .function import Function
from .interface import hw
from .memory import PAGE, Pages, Ring
from .waiting import wait_for

Sges = Sequence[ctypes.Structure]

ALL_ACCESS = hw.MR_ACCESS
PD = 1


class Mr:
    """An MR that starts within a page, and whose `iova` is no bus address."""

    def __init__(
        self,
        function: Function,
        key: int,
        length: int,
        access: int = ALL_ACCESS,
        pd: int = PD,
        **more: object,
    ) -> None:
        self.key = key
        self.length = length
        self.iova = 0x7F0000000000 + (key << 24) + 3000
        self.pages = Pages(function.memory, self.iova % PAGE + length)
        self.request = hw.cmd_create_mr(self.pages.list, self.iova, length, pd, access, **more)
        function.command(hw.CMD_CREATE_MR, key, create_mr=self.request)

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        length = self.length - offset if length is None else length
        return self.pages.read(self.iova % PAGE + offset, length)

    def write(self, data: bytes, offset: int = 0) -> None:
        self.pages.write(self.iova % PAGE + offset, data)

    def sge(self, offset: int = 0, length: int | None = None) -> ctypes.Structure:
        length = self.length - offset if length is None else length
        return hw.sge(self.iova + offset, length, self.key)

    def at(self, offset: int = 0, **more: int) -> dict[str, int]:
        """The `rdma` operand of a peer's WQE."""
        return {"addr": self.iova + offset, "key": self.key, **more}


class Cq:
    def __init__(
        self, function: Function, number: int, depth: int = 256, nq: int = 1, flags: int = 0
    ) -> None:
        self.number = number
        self.ring = Ring(function.memory, depth, hw.CQE_SHIFT)
        request = {"ring": self.ring.desc, "nq": nq, "flags": flags}
        function.command(hw.CMD_CREATE_CQ, number, create_cq=request)

    def poll(self) -> list[ctypes.Structure]:
        return self.ring.take(hw.cqe)

    def wait(self, count: int = 1) -> list[ctypes.Structure]:
        wait_for(lambda: self.ring.ready() >= count, f"{count} completions on CQ {self.number}")
        return self.ring.take(hw.cqe, count)

    def statuses(self, count: int = 1) -> list[int]:
        return [cqe.status for cqe in self.wait(count)]


class ReceiveQueue:
    def __init__(self, function: Function, depth: int) -> None:
        self.ring = Ring(function.memory, depth, hw.MAX_WQE_STRIDE_SHIFT)

    def post(self, *sges: ctypes.Structure, wr_id: int = 0) -> None:
        """Posts a receive, whose tag is its index in the ring."""
        wqe = hw.recv_wqe(self.ring.index, len(sges), wr_id=wr_id)
        self.ring.add(b"".join(map(bytes, [wqe, *sges])))
        self.ring.publish()


class Srq(ReceiveQueue):
    def __init__(
        self, function: Function, number: int, depth: int = 128, pd: int = PD, **more: int
    ) -> None:
        super().__init__(function, depth)
        self.number = number
        request = {"ring": self.ring.desc, "pd": pd, **more}
        function.command(hw.CMD_CREATE_SRQ, number, create_srq=request)


class Qp:
    def __init__(
        self,
        function: Function,
        number: int,
        *,
        send_cq: Cq,
        recv_cq: Cq,
        kind: int = hw.QP_RC,
        srq: Srq | None = None,
        depth: int = 128,
        pd: int = PD,
        flags: int = 0,
        page: int = 1,
        **more: object,
    ) -> None:
        self.function, self.number, self.page = function, number, page
        self.send_cq, self.recv_cq = send_cq, recv_cq
        self.sq = Ring(function.memory, depth, hw.MAX_WQE_STRIDE_SHIFT)
        self.rq = srq or ReceiveQueue(function, depth)
        self.request = hw.cmd_create_qp(
            sq=self.sq.desc,
            rq=self.rq.ring.desc,
            pd=pd,
            send_cq=send_cq.number,
            recv_cq=recv_cq.number,
            srq=srq.number if srq else 0,
            doorbell_page=page,
            type=kind,
            flags=flags | (hw.QP_HAS_SRQ if srq else 0),
            **more,
        )
        function.command(hw.CMD_CREATE_QP, number, create_qp=self.request)

    @property
    def state(self) -> int:
        return self.sq.control.qp_state

    def wait_for_state(self, state: int) -> None:
        wait_for(lambda: self.state == state, f"QP {self.number} to reach state {state}")

    def modify(self, mask: int = 0, **attributes: object) -> None:
        """Each keyword is a field of struct qprnic_qp_attr, and sets its own bit of the mask."""
        mask |= sum(getattr(hw, f"QP_ATTR_{name.upper()}") for name in attributes)
        self.function.command(hw.CMD_MODIFY_QP, self.number, qp_attr={"mask": mask, **attributes})

    def query(self) -> ctypes.Structure:
        return self.function.command(hw.CMD_QUERY_QP, self.number).qp_attr

    def add(
        self,
        opcode: int,
        payload: Sges | bytes = (),
        flags: int = hw.WQE_SIGNALED,
        **fields: object,
    ) -> None:
        """Writes a WQE for a later submit(). A payload of bytes is inline."""
        if isinstance(payload, bytes):
            wqe = hw.send_wqe(opcode, flags | hw.WQE_INLINE, inline_length=len(payload))
        else:
            wqe = hw.send_wqe(opcode, flags, len(payload))
            payload = b"".join(map(bytes, payload))
        for name, value in fields.items():
            setattr(wqe, name, value)
        self.sq.add(bytes(wqe) + payload)

    def submit(self) -> None:
        self.sq.publish()
        self.function.doorbell(hw.DOORBELL_QP, self.number, self.page)

    def post(self, opcode: int, payload: Sges | bytes = (), **fields: object) -> None:
        self.add(opcode, payload, **fields)
        self.submit()

    def run(self, opcode: int, payload: Sges | bytes = (), **fields: object) -> int:
        """Posts a request, and returns the status of the next completion."""
        self.post(opcode, payload, **fields)
        return self.send_cq.wait()[0].status

    def settle(self) -> None:
        """Returns once the QP has had its turns and has nothing more to do for now."""
        self.function.doorbell(hw.DOORBELL_QP, self.number, self.page)
        wait_for(lambda: not self.sq.control.watching, f"QP {self.number} to rest")
        self.function.sync()
