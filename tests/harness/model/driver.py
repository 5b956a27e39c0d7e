# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A started adapter with an address, and the ways to connect two of them."""

import ctypes
import ipaddress
import itertools
import socket
from pathlib import Path

from .function import Function
from .interface import hw
from .memory import PAGE
from .queues import ALL_ACCESS, PD, Cq, Mr, Qp, Srq

# With no timeout, a slow machine cannot add a retransmission to the counters.
RC_DEFAULTS = {"ord": 16, "ird": 16, "timeout": 0, "retries": 7, "rnr_retries": 7, "rnr_timer": 1}
QKEY = 0x11111111


def gid_of(address: str) -> bytes:
    return ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}").packed


def endpoint(address: str, port: int) -> ctypes.Structure:
    return hw.endpoint(addr=gid_of(address), port=socket.htons(port))


def conn_param(private_data: bytes = b"", ord: int = 16, ird: int = 16) -> ctypes.Structure:
    return hw.conn_param(ord, ird, len(private_data), private_data=private_data)


class Driver(Function):
    def __init__(self, path: Path, addr: str) -> None:
        super().__init__(path)
        self.addr = addr
        self.more_addresses: list[str] = []
        self._numbers = itertools.count(hw.FIRST_QPN)

    def start(self, mtu: int = hw.MAX_MTU) -> None:
        """Sets up the EQ, NQ 1, the port and GID 0, as a probe and "ip link set up" do."""
        self.prepare()
        assert self.enable() == hw.FAULT_NONE
        self.create_eq()
        self.create_nq(1)
        self.write(hw.REG_PORT_MTU, mtu)
        self.write(hw.REG_PORT_CONTROL, hw.PORT_UP)
        self.event(hw.EVENT_LINK)
        if self.roce:
            self.add_gid(0, self.addr)

    def number(self) -> int:
        """A number that no object of any kind has yet."""
        return next(self._numbers)

    def new_key(self) -> int:
        return self.number() << hw.KEY_INDEX_SHIFT | 0x5A

    def mr(self, contents: bytes | int, **options: int) -> Mr:
        """Registers an MR that holds these bytes, or this many zeros."""
        data = bytes(contents)
        mr = Mr(self, self.new_key(), len(data), **options)
        mr.write(data)
        return mr

    def huge_mr(self) -> int:
        """The key of an MR as large as a message can be, at address zero, that maps one page."""
        entries = 1 << hw.LEAF_SHIFT
        leaf = self.memory.store_table([self.memory.allocate(PAGE)] * entries)
        pages = hw.page_list(self.memory.store_table([leaf] * entries), 2, hw.MIN_PAGE_SHIFT)
        key, request = self.new_key(), hw.cmd_create_mr(pages, 0, hw.MAX_MESSAGE, PD, ALL_ACCESS)
        self.command(hw.CMD_CREATE_MR, key, create_mr=request)
        return key

    def cq(self, **options: int) -> Cq:
        return Cq(self, self.number(), **options)

    def srq(self, **options: int) -> Srq:
        return Srq(self, self.number(), **options)

    def qp(self, number: int | None = None, **options: object) -> Qp:
        """Creates a QP, with two CQs of its own unless `options` name its CQs."""
        cqs = {name: self.cq() for name in ("send_cq", "recv_cq") if name not in options}
        return Qp(self, self.number() if number is None else number, **cqs, **options)

    def add_gid(self, index: int, address: str, vlan: int = hw.NO_VLAN, mac: bytes = b"") -> None:
        entry = {"gid": gid_of(address), "mac": mac or self.mac, "vlan": vlan}
        self.command(hw.CMD_ADD_GID, index, gid=entry)

    def address(self, **fields: object) -> ctypes.Structure:
        """RoCE: how a peer reaches this adapter."""
        return hw.address(**{"gid": gid_of(self.addr), "mac": self.mac, **fields})

    def ud_qp(self, number: int | None = None, **options: object) -> Qp:
        qp = self.qp(number, kind=hw.QP_UD, **options)
        qp.modify(state=hw.QP_INIT, qkey=QKEY)
        qp.modify(state=hw.QP_RTR)
        qp.modify(state=hw.QP_RTS)
        return qp

    def set_addresses(self, *addresses: str) -> None:
        request = {
            "addr": self.memory.store(b"".join(map(gid_of, addresses))),
            "count": len(addresses),
        }
        self.command(hw.CMD_SET_ADDRESSES, set_addresses=request)

    def listen(self, port: int, address: str = "::", flags: int = 0, tos: int = 0) -> int:
        self.set_addresses(self.addr, *self.more_addresses)
        number = self.number()
        request = {"local": endpoint(address, port), "flags": flags, "tos": tos}
        self.command(hw.CMD_CREATE_LISTENER, number, create_listener=request)
        return number

    def connect(
        self,
        qp: Qp,
        address: str,
        port: int,
        next_hop: bytes,
        vlan: int = 0,
        tos: int = 0,
        **param: object,
    ) -> int:
        """iWARP: returns the connection's number. `param` goes to conn_param()."""
        request = {
            "qpn": qp.number,
            "local": endpoint(self.addr, 40000 + qp.number),
            "remote": endpoint(address, port),
            "next_hop": next_hop,
            "vlan": vlan,
            "tos": tos,
            "conn_param": conn_param(**param),
        }
        return self.command(hw.CMD_CONNECT, connect=request).id

    def accept(self, connection: int, qp: Qp, **param: object) -> None:
        request = {"qpn": qp.number, "conn_param": conn_param(**param)}
        self.command(hw.CMD_ACCEPT, connection, connect=request)


def make_ready(qp: Qp, address: ctypes.Structure, peer_qpn: int, **attributes: object) -> None:
    """RoCE: takes an RC or UC QP to RTS."""
    attributes = {"access": hw.ACCESS_REMOTE, "mtu": 1024, **RC_DEFAULTS, **attributes}
    qp.modify(state=hw.QP_INIT)
    qp.modify(state=hw.QP_RTR, address=address, peer_qpn=peer_qpn, **attributes)
    qp.modify(state=hw.QP_RTS)


def join(active: Qp, passive: Qp, **attributes: object) -> tuple[Qp, Qp]:
    """Connects two QPs over either protocol. iWARP's only `attributes` are ord and ird."""
    client, server = active.function, passive.function
    if client.roce:
        make_ready(active, server.address(), passive.number, **attributes)
        make_ready(passive, client.address(), active.number, **attributes)
        return active, passive
    port = 10000 + passive.number
    listener = server.listen(port)
    client.connect(active, server.addr, port, server.mac, **attributes)
    server.accept(server.event(hw.EVENT_CONNECT_REQUEST).id, passive, **attributes)
    server.command(hw.CMD_DESTROY_LISTENER, listener)
    client.event(hw.EVENT_ESTABLISHED)
    server.event(hw.EVENT_ESTABLISHED)
    return active, passive
