# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Stock images, and running them with a card."""

import functools
import shutil
from pathlib import Path

from harness import roots
from qprnic_lab import Guest
from qprnic_lab.paths import BUILD

ENGINES = ("podman", "docker")
WITH_CARD = "--device qprnic.local/card=all"
PINGS = 20
SECONDS = 600

_LISTENING = "rdma resource show cm_id | grep LISTEN"


@functools.cache
def archives() -> Path:
    """A folder that guests see, with rdma-bookworm.tar and rdma-testing.tar."""
    folder = BUILD / "images"
    folder.mkdir(exist_ok=True)
    for suite in ("bookworm", "testing"):
        root = roots.debian(suite, "ibverbs-utils", "rdmacm-utils")
        archive = roots.image(root, "old-docker", f"rdma-{suite}")
        shutil.copyfile(archive, folder / f"rdma-{suite}.tar")
    return folder


def load(guest: Guest, engine: str, image: str) -> None:
    loading = f"{engine} load --input {archives()}/{image}.tar"
    guest.output(f"{engine} image inspect {image} || {loading}", SECONDS)


def ping(guest: Guest, options: tuple[str, str], address: str, *images: str) -> None:
    """rping between two of podman's containers. The server's options and image come first."""
    run, checking = f"podman run --rm {WITH_CARD}", f"rping -V -C {PINGS} -S 65000 -a {address}"
    server = guest.start(f"{run} {options[0]} --user 1001 {images[0]} {checking} -s")
    guest.system.wait_until(_LISTENING, SECONDS)
    guest.output(f"{run} {options[1]} --user 1002 {images[-1]} {checking} -c", SECONDS)
    server.wait(SECONDS).check()
