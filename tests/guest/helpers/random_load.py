# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""random-load/ between two guests: seeded requests of every kind, with every byte checked."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from harness.model.waiting import wait_for
from qprnic_lab import Guest

from .peers import Dialogue

_HUGE_PAGES = "/proc/sys/vm/nr_overcommit_hugepages"
# Longer than the load itself waits before it says that it is stuck.
_SECONDS = 180
_BOTH = {
    *("pinned", "huge-pages", "dma-buf", "device-memory", "window-1", "window-2"),
    *("write", "send", "send-inv", "read", "inline", "scatter", "srq"),
}
_PAGED = {"on-demand", "implicit"}
_ROCE = {
    *(*_PAGED, "write-imm", "send-imm"),
    *("fetch-add", "compare-swap", "atomic-write", "flush"),
}
# The load uses every feature that the card advertises, and those must include these.
FEATURES = {"roce": _BOTH | _ROCE, "iwarp": _BOTH}


class RandomLoad:
    def __init__(self, server: Guest, client: Guest, seed: int, mistake: str = "") -> None:
        self.server = Dialogue(server, ["random-load"])
        self.client = Dialogue(client, ["random-load", server.addr, str(seed), *mistake.split()])
        self.ends = (self.server, self.client)

    def advance(self, rounds: int) -> dict[str, int]:
        """Waits until both ends have checked so many more rounds. Returns the client's counts."""
        for end in self.ends:
            end.tell(str(rounds))
        wait_for(
            lambda: all(end.has_answered for end in self.ends) or self.has_ended,
            f"{rounds} rounds of the random load",
            _SECONDS,
        )
        assert not self.has_ended, "".join(end.process.stderr for end in self.ends)
        _, words = (end.expect("done").split() for end in self.ends)
        return dict(zip(words[::2], map(int, words[1::2]), strict=True))

    def losses(self) -> Counter[str]:
        """How often each error has ended a connection, at either end."""
        lines = (line for end in self.ends for line in end.process.stderr.splitlines())
        return Counter(line.removeprefix("lost: ") for line in lines if line.startswith("lost: "))

    def finish(self) -> None:
        for end in self.ends:
            end.finish()

    @property
    def has_ended(self) -> bool:
        return not all(end.process.running for end in self.ends)


def unused(counts: dict[str, int], protocol: str, paging: bool = True) -> set[str]:
    return {name for name in FEATURES[protocol] if not counts[name]} - (set() if paging else _PAGED)


@contextmanager
def random_load(server: Guest, client: Guest, seed: int, mistake: str = "") -> Iterator[RandomLoad]:
    for guest in (server, client):
        guest.output(f"echo 8 >{_HUGE_PAGES}")
    load = RandomLoad(server, client, seed, mistake)
    try:
        yield load
    finally:
        for end in load.ends:
            end.process.kill()
    for guest in (server, client):
        guest.output(f"echo 0 >{_HUGE_PAGES}")
