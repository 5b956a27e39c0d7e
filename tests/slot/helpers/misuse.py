# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs in a guest, and misuses the slot's device. Prints "ATTEMPT: OUTCOME" for each attempt."""

import errno
import fcntl
import mmap
import os
import select
import struct
from collections.abc import Callable

_PLUG_FORMAT = "=II64s32sHHI6I4IQII"
_PLUG = 3 << 30 | struct.calcsize(_PLUG_FORMAT) << 16 | 0xB940
_UNPLUG, _RECONNECT = 0xB941, 0xB942
_KEEP = 1
_INTERRUPT, _PLUGGED, _UNPLUGGED = 2, 5, 6
_MEMORY_OFFSET = 1 << 60
# In the order of the structure. No driver takes this card.
_GOOD = {
    **{"version": 1, "flags": 0, "name": b"misused", "identity": b""},
    **{"vendor": 0x1AF4, "device": 0x10F5, "class_code": 0xFF0000},
    **{"bar0": 0x1000, "bar1": 0, "bar2": 0x1000, "bar3": 0, "bar4": 0, "bar5": 0},
    **{"memory_bar": 2, "vectors": 4, "msix_table": 0, "msix_pba": 0x800},
}
_BAD = {
    "version": [0, 2],
    "flags": [2],
    "name": [b"", b"a b", b"a\n", b"\xe9", b"a" * 64],
    "vendor": [0, 1, 0xFFFF],
    "class_code": [0x060400, 1 << 24],
    "bar0": [0, 0x800, 0x3000, 2 << 20],
    "bar1": [0x1000],
    "bar2": [0, 2 << 20],
    "memory_bar": [1, 4, 6, 2**32 - 1],
    "vectors": [0, 129, 2**28],
    "msix_table": [4, 0xFC8, 2**32 - 8],
    "msix_pba": [4, 0x1000, 2**32 - 8],
}


def attempt(name: str, action: Callable[..., object], *arguments: object) -> None:
    try:
        outcome = action(*arguments)
    except OSError as error:
        outcome = errno.errorcode[error.errno]
    print(f"{name}: {outcome}")


def new_slot() -> int:
    return os.open("/dev/qprnic_slot", os.O_RDWR)


def plug(slot: int, **changes: object) -> str:
    request = bytearray(struct.pack(_PLUG_FORMAT, *(_GOOD | changes).values(), 0, 0, 0))
    fcntl.ioctl(slot, _PLUG, request)
    return "taken over" if struct.unpack(_PLUG_FORMAT, request)[-1] else "new"


def await_request(slot: int, wanted: int) -> None:
    while True:
        assert select.select([slot], [], [], 60)[0]
        if os.read(slot, 16)[0] == wanted:
            return


def respond(slot: int, *responses: tuple[int, int]) -> int:
    return os.write(slot, b"".join(struct.pack("=IIQ", *each, 0) for each in responses))


def map_pages(slot: int, pages: int, offset: int, flags: int = mmap.MAP_SHARED) -> None:
    mmap.mmap(slot, pages * mmap.PAGESIZE, flags, offset=offset).close()


def without_a_card(slot: int) -> None:
    attempt("early read", os.read, slot, 16)
    attempt("early write", respond, slot, (_INTERRUPT, 0))
    attempt("early mmap", map_pages, slot, 1, 0)
    attempt("early unplug", fcntl.ioctl, slot, _UNPLUG)
    attempt("early reconnect", fcntl.ioctl, slot, _RECONNECT)
    attempt("unknown ioctl", fcntl.ioctl, slot, _RECONNECT + 1)
    attempt("plug from nowhere", fcntl.ioctl, slot, _PLUG, 0)
    for field, values in _BAD.items():
        for value in values:
            attempt(f"bad {field}", lambda change: plug(slot, **change), {field: value})


def with_a_card(slot: int) -> None:
    attempt("second plug", plug, slot)
    attempt("reconnect without a cut-off", fcntl.ioctl, slot, _RECONNECT)
    attempt("short read", os.read, slot, 15)
    attempt("short write", os.write, slot, bytes(17))
    attempt("unknown response", respond, slot, (3, 0))
    attempt("unknown vector", respond, slot, (_INTERRUPT, 4))
    attempt("good response and bad", respond, slot, (_INTERRUPT, 3), (0, 0), (_INTERRUPT, 3))
    attempt("private window", map_pages, slot, 1, 0, mmap.MAP_PRIVATE)
    attempt("beyond the window", map_pages, slot, 2, (1 << 40) - mmap.PAGESIZE)
    attempt("beyond the memory", map_pages, slot, 2, _MEMORY_OFFSET)
    attempt("after the memory", map_pages, slot, 1, _MEMORY_OFFSET + mmap.PAGESIZE)


def succeed(slot: int, name: str, identity: bytes) -> int:
    os.close(slot)
    slot = new_slot()
    attempt(name, lambda: plug(slot, flags=_KEEP, identity=identity))
    await_request(slot, _PLUGGED)
    return slot


def main() -> None:
    slot = new_slot()
    without_a_card(slot)
    slot = succeed(slot, "first daemon", b"")
    with_a_card(slot)
    attempt("rival daemon", lambda: plug(new_slot(), flags=_KEEP))
    slot = succeed(slot, "equal successor", b"")
    slot = succeed(slot, "other successor", b"other")
    attempt("unplug", fcntl.ioctl, slot, _UNPLUG)
    await_request(slot, _UNPLUGGED)
    attempt("second unplug", fcntl.ioctl, slot, _UNPLUG)
    attempt("late interrupt", respond, slot, (_INTERRUPT, 0))


if __name__ == "__main__":
    main()
