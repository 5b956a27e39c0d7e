# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab's helpers, as a guest finds them in /run/qprnic. They work for any user in any root."""

import shutil
from pathlib import Path

from .cards import Card
from .paths import release

_IN_GUEST = Path(__file__).with_name("in_guest")
_HELPERS = ("qprnic-barrier", "qprnic-pair", "qprnicctl", "scp")
# Programs of the lab's own root, for a root or a PATH that lacks them.
_TOOLS = "rdma ip ss ethtool ping modprobe insmod rmmod lsmod dmesg lspci rsync"


def search_path(own: str) -> str:
    """A command's PATH. The helpers come first, since the lab's ssh must hide OpenSSH's."""
    return ":".join(filter(None, ["/run/qprnic/helpers", own, "/run/qprnic/tools"]))


def install(folder: Path, qprnicctl: Path | None) -> None:
    """Make the folder that will be /run/qprnic."""
    shutil.copytree(_IN_GUEST, folder / "in_guest")
    (folder / "in_guest/bin").rename(folder / "bin")
    for script in folder.glob("bin/*"):
        script.write_text(script.read_text().replace("@VERSION@", release()))
    for name in ("helpers", "tools", "programs"):
        (folder / name).mkdir()
    for name in _HELPERS:
        (folder / "helpers" / name).symlink_to(f"../bin/{name}")
    for link in ("helpers/qprnic-up", *(f"tools/{name}" for name in _TOOLS.split())):
        (folder / link).symlink_to("../bin/qprnic-in-base")
    # A copy, since the checkout may be in a folder that only its owner can enter.
    if qprnicctl:
        shutil.copy(qprnicctl, folder / "programs")
    # pip does not keep a file's mode, and the user's umask may keep other users out.
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    # The caller adds the compiled programs, of which this is one.
    (folder / "helpers/ssh").symlink_to("../ssh")


def variables(guests: int, cards: list[Card]) -> dict[str, str]:
    """Those that every node has, whatever it is made of."""
    return {
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "QPRNIC_GUESTS": str(guests),
        # Commands run as root, which Open MPI refuses without these.
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        **_for_bring_up(cards),
    }


def _for_bring_up(cards: list[Card]) -> dict[str, str]:
    """What qprnic-up needs to know."""
    if not cards:
        return {}
    emulated = (f"{c.addr},{c.addr6}" for c in cards if not c.is_peer)
    virtio = (f"{c.driver},{c.mac},{c.addr},{c.addr6}" for c in cards if c.is_peer)
    return {
        "QPRNIC_DRIVER": cards[0].driver,
        "QPRNIC_CARD_ADDRESSES": " ".join(emulated),
        "QPRNIC_VIRTIO_CARDS": " ".join(virtio),
    }
