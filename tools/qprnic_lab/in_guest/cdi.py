# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The CDI specification that gives containers the cards, and the hook that it names.

The container's runtime starts this file by its path, so it imports nothing of the lab's.

    cdi.py install STORE              in a guest: describe every RDMA device
    cdi.py hook [STORE LAUNCHER...]   the hook, which has that qprnic-lab fill the store
"""

import json
import os
import resource
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

KIND = "qprnic.local/card"
# Not /etc/cdi, since the cards do not outlast a reboot.
SPECIFICATION = Path("/run/cdi/qprnic.json")

_VERBS_CLASS = Path("/sys/class/infiniband_verbs")
_STORE_IN_CONTAINER = "/run/qprnic/providers"
# podman gives up on a container whose creation has taken 240 s.
_BUILD_SECONDS, _HOOK_SECONDS = 180, 200

_Json = dict[str, object]


def _verbs_nodes() -> dict[str, str]:
    """The name of each RDMA device's node, by the device's name."""
    return {file.read_text().strip(): file.parent.name for file in _VERBS_CLASS.glob("*/ibdev")}


def _nodes(*names: str) -> _Json:
    """The runtime looks up the numbers when a container starts. Any user may open the nodes."""
    return {"deviceNodes": [{"path": f"/dev/infiniband/{n}", "fileMode": 0o666} for n in names]}


def _provider_edits(store: Path) -> _Json:
    """The variable reaches every libibverbs, and the file reaches programs that have lost it."""
    places = {
        store: _STORE_IN_CONTAINER,
        store / "qprnic.driver": "/etc/libibverbs.d/qprnic.driver",
    }
    options = ["bind", "ro", "nosuid", "nodev"]
    return {
        "env": [f"RDMAV_DRIVERS={_STORE_IN_CONTAINER}/libqprnic"],
        "mounts": [
            {"hostPath": str(ours), "containerPath": theirs, "type": "bind", "options": options}
            for ours, theirs in places.items()
        ],
    }


def specification(nodes: Mapping[str, str], store: Path | None, launcher: Sequence[str]) -> _Json:
    filling = [str(store), *launcher] if launcher else []
    hook = {
        "hookName": "createRuntime",
        "path": sys.executable,
        "args": [sys.executable, "-IS", os.path.abspath(__file__), "hook", *filling],
        "env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
        "timeout": _HOOK_SECONDS,
    }
    choices = {"all": _nodes(*nodes.values())} | {name: _nodes(nodes[name]) for name in nodes}
    common = _nodes("rdma_cm") | (_provider_edits(store) if store else {}) | {"hooks": [hook]}
    return {
        "cdiVersion": "0.5.0",
        "kind": KIND,
        "devices": [{"name": name, "containerEdits": edits} for name, edits in choices.items()],
        "containerEdits": common,
    }


def install(devices: Sequence[str], store: Path | None, launcher: Sequence[str] = ()) -> None:
    """Offer these RDMA devices to containers, with the providers in `store`.

    `launcher` is the command that starts qprnic-lab, with which the hook adds each image's provider
    to the store. A guest needs none, because its lab fills the store when a program asks.
    """
    nodes = {name: node for name, node in sorted(_verbs_nodes().items()) if name in devices}
    SPECIFICATION.parent.mkdir(exist_ok=True)
    # By a rename, because dockerd reads the folder again at each change.
    new = SPECIFICATION.with_suffix(".new")
    new.write_text(json.dumps(specification(nodes, store, launcher), indent=2) + "\n")
    new.chmod(0o644)
    new.replace(SPECIFICATION)


def remove() -> None:
    SPECIFICATION.unlink(missing_ok=True)


def _lift_memlock(pid: int) -> None:
    """Registered memory counts as locked, and systemd gives its services only 8 MiB of that."""
    try:
        resource.prlimit(pid, resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
    except PermissionError:
        # A runtime without root can go as far as its user could.
        most = resource.prlimit(pid, resource.RLIMIT_MEMLOCK)[1]
        resource.prlimit(pid, resource.RLIMIT_MEMLOCK, (most, most))


def _add_provider(store: str, launcher: Sequence[str], root: Path) -> None:
    """A failure stops nothing, because podman would not show its message.

    The program that then misses the provider prints the cure itself, where its user sees it.
    """
    import subprocess

    command = [*launcher, "provider", f"--store={store}", f"--for={root}"]
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(command, cwd="/", timeout=_BUILD_SECONDS, check=False)


def _hook(filling: Sequence[str]) -> None:
    state = json.load(sys.stdin.buffer)
    bundle = Path(state["bundle"])
    container = json.loads((bundle / "config.json").read_bytes())
    asked = [limit["type"] for limit in container["process"].get("rlimits") or ()]
    if "RLIMIT_MEMLOCK" not in asked:
        _lift_memlock(state["pid"])
    # A runtime without root may use the store, and not add to it.
    if filling and os.access(filling[0], os.W_OK):
        _add_provider(filling[0], filling[1:], bundle / container["root"]["path"])


if __name__ == "__main__":
    if sys.argv[1] == "hook":
        _hook(sys.argv[2:])
    else:
        # A lab whose guests have rxe or siw has no store.
        folder = Path(sys.argv[2])
        install(list(_verbs_nodes()), folder if folder.exists() else None)
