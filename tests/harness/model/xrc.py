# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The two halves of an XRC connection, and the SRQs of a domain."""

from .driver import Driver, join
from .interface import hw
from .queues import Qp, Srq

DOMAIN = 7


def xrc_pair(client: Driver, server: Driver, **attributes: object) -> tuple[Qp, Qp]:
    """Connects an XRC_SEND QP to an XRC_RECV QP, which ignores the rings that it is given."""
    target = server.qp(kind=hw.QP_XRC_RECV, xrcd=DOMAIN, nq=1)
    return join(client.qp(kind=hw.QP_XRC_SEND), target, **attributes)


def xrc_srq(driver: Driver, xrcd: int = DOMAIN, **options: int) -> Srq:
    """An XRC SRQ whose attribute `cq` is a CQ of its own."""
    cq = driver.cq()
    srq = driver.srq(flags=hw.SRQ_XRC, xrcd=xrcd, cq=cq.number, **options)
    srq.cq = cq
    return srq
