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


def stock_root(suite: str) -> Path:
    """With rdma-core's own providers, which apt installs as a recommendation."""
    return roots.debian(suite, "ibverbs-providers", "ibverbs-utils", "rdmacm-utils")


@functools.cache
def archives() -> Path:
    """A folder that guests see, with rdma-bookworm.tar and rdma-testing.tar."""
    folder = BUILD / "images"
    folder.mkdir(exist_ok=True)
    for suite in ("bookworm", "testing"):
        archive = roots.image(stock_root(suite), "old-docker", f"rdma-{suite}")
        shutil.copyfile(archive, folder / f"rdma-{suite}.tar")
    return folder


def load(guest: Guest, engine: str, image: str) -> None:
    loading = f"{engine} load --input {archives()}/{image}.tar"
    guest.output(f"{engine} image inspect {image} || {loading}", SECONDS)


def ping(guest: Guest, server: str, client: str, address: str) -> None:
    """rping, which checks its data, between the containers that these two commands run."""
    checking = f"rping -V -C {PINGS} -S 65000 -a {address}"
    serving = guest.start(f"{server} {checking} -s")
    guest.system.wait_until(_LISTENING, SECONDS)
    guest.output(f"{client} {checking} -c", SECONDS)
    serving.wait(SECONDS).check()
