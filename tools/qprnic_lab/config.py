# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a lab consists of, checked before anything starts."""

import dataclasses
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from . import accounts, units
from . import cards as card_plans
from . import disks as images
from . import shares as sharing
from .cards import DRIVERS, MAX_ADAPTERS, MAX_CARDS, OUR_DRIVER, PEERS, PROTOCOLS, Card, Host
from .messages import LabError
from .paths import visible
from .prepare import kernel_trees, kernels
from .shares import Share
from .vm import accelerator

MAX_CPUS = 64
MIN_MEMORY_MIB = 256
MAX_DISKS = 4
MAX_DISK_MIB = 1 << 20
# What is left of the kernel's 2048 bytes after the lab's own options.
MAX_APPEND = 1500
EXPLAIN_CHOICES = ("always", "failure", "never")
# The default of Config.protocol, which stands for what the --driver or the --peer speaks.
_DRIVERS_PROTOCOL = "that of the driver"
# The fields that only our card can honour.
_NEED_THE_CARD = ("peer", "links", "strict", "adapters", "rdma_core")
# The fields that a lab without virtual machines can honour.
_NATIVE = (
    *("native", "guests", "protocol", "cards", "links", "strict", "adapters", "explain"),
    *("shares", "env", "user", "forwards"),
)


class Forward(NamedTuple):
    host_port: int
    guest: int
    port: int


class Link(NamedTuple):
    guest: int | None  # None for every guest
    settings: str  # as for "qprnicctl link set", which checks them


@dataclass(frozen=True)
class Config:
    """Each field is the option of qprnic-lab that has its name, and takes the same text."""

    guests: int = 1
    cpus: int = 2
    memory: int = 2048  # MiB for each guest; the host gives only what the guest touches
    kernel: str = "lts"  # one of kernels.NAMES, or the path of a tree
    protocol: str | None = _DRIVERS_PROTOCOL  # None: no card, and none is built
    peer: str | None = None  # the last guest has this driver instead of the card
    shares: tuple[Path | Share, ...] = ()
    packages: tuple[str, ...] = ()  # Debian's, beyond what every guest has
    accel: str = field(default_factory=accelerator.requested)
    emulation: str = field(default_factory=accelerator.requested_emulation)
    cards: int = 1  # of each protocol; with none, a guest can plug its own in
    cpu_model: str | None = None
    disks: tuple[int | Path, ...] = ()  # MiB of zeros, or an image
    env: tuple[str, ...] = ()  # NAME=VALUE
    forwards: tuple[Forward, ...] = ()
    links: tuple[Link, ...] = ()
    udev: bool = False
    kconfig: Path | None = None
    append: str = ""
    qemu_options: tuple[str, ...] = ()  # each is split into words as by a shell
    gdb: bool = False
    root: Path | None = None
    rdma_core: Path | None = None  # the source of a libibverbs that guests use
    explain: str = "failure"
    strict: bool = False
    adapters: tuple[str, ...] = ()  # KEY=VALUE, for each --adapter of qprnicd
    driver: str = OUR_DRIVER  # of every guest
    native: bool = False  # the nodes are network namespaces of this machine
    user: str | None = None  # USER[:GROUP], as whom commands run instead of root

    def __post_init__(self) -> None:
        if self.protocol == _DRIVERS_PROTOCOL:
            named = (units.name(str(each)) for each in (self.driver, self.peer))
            spoken = next((PEERS[name] for name in named if name in PEERS), None)
            object.__setattr__(self, "protocol", spoken or card_plans.DEFAULT_PROTOCOL)
        for name, read in _READERS.items():
            if (given := getattr(self, name)) is None:
                continue
            if name == "env" and isinstance(given, Mapping):
                given = [f"{key}={text}" for key, text in given.items()]
            option = _option(name)
            try:
                value = tuple(map(read, _listed(given))) if name in LISTS else read(given)
            except LabError as error:
                raise LabError(f"{option} {error}") from None
            except (TypeError, AttributeError, KeyError) as error:
                # A Python caller can pass a value of any type.
                raise LabError(f"{option} takes text, as typed, not {given!r}") from error
            object.__setattr__(self, name, value)
        if self.native:
            self._check_native()
        self._check_driver()
        self._check_cards()
        self._check_machine()
        if self.kconfig and self.kernel in kernels.SUITES:
            raise LabError(
                f"--kconfig needs a kernel that the lab builds, and {self.kernel} is not"
            )
        if self.root and self.packages:
            raise LabError(
                "--package is for the build root, which --root replaces; "
                f"install {self.packages[0]} in your own root"
            )

    def encode(self) -> str:
        return json.dumps(dataclasses.asdict(self), default=str)

    @classmethod
    def decode(cls, text: str) -> "Config":
        return cls(**json.loads(text))

    @property
    def has_card(self) -> bool:
        return bool(self.protocol) and self.driver == OUR_DRIVER

    def require_card(self, what: str) -> None:
        card_plans.require_card(self.driver, what)

    def adapter_settings(self) -> list[str]:
        return [*(["strict=on"] if self.strict else []), *self.adapters]

    def folders(self) -> list[Share]:
        return [_share(each) for each in self.shares]

    def inputs(self) -> list[Path]:
        """The host's files and folders that the lab only reads."""
        named = [path for path in (self.kconfig, self.root, self.rdma_core) if path]
        chains = (images.chain(disk) for disk in self.disks if isinstance(disk, Path))
        return [*named, *(image.path for chain in chains for image in chain)]

    def cards_of(self, guest_number: int) -> list[Card]:
        if self.driver in PEERS:
            indexes = range(self.cards)
            return [Card(PEERS[self.driver], guest_number, n, self.driver) for n in indexes]
        if self.peer and guest_number == self.guests:
            return [Card(PEERS[self.peer], guest_number, 0, self.peer)]
        host = Host(has_uplink=bool(self.peer))
        return card_plans.cards_of(guest_number, self.protocol, self.cards, host)

    def _check_native(self) -> None:
        usual = vars(Config())
        refuse_natively(name for name in usual if getattr(self, name) != usual[name])
        if not self.cards or not self.protocol:
            raise LabError("--native needs a card, so --cards must be at least 1")

    def _check_driver(self) -> None:
        for name in _NEED_THE_CARD:
            if getattr(self, name):
                self.require_card(_option(name))
        if self.explain == "always":
            self.require_card("--explain always")
        if self.driver in PEERS and self.protocol != PEERS[self.driver]:
            raise LabError(f"--driver {self.driver} needs --protocol {PEERS[self.driver]}")

    def _check_cards(self) -> None:
        kinds = max(1, len(PROTOCOLS.get(self.protocol or "", ())))
        _check_range("--cards", self.cards, MAX_CARDS // kinds, least=0)
        _check_range("--guests", self.guests, MAX_ADAPTERS // max(1, kinds * self.cards))
        if not self.cards and (given := [name for name in _NEED_THE_CARD if getattr(self, name)]):
            raise LabError(f"{_option(given[0])} needs a card, and --cards is 0")
        if not self.cards:
            self.require_card("--cards 0")
        if self.peer is None:
            return
        if self.protocol != PEERS[self.peer]:
            raise LabError(f"--peer {self.peer} needs --protocol {PEERS[self.peer]}")
        if self.guests < 2:
            raise LabError("--peer takes the last guest, so --guests must be at least 2")
        if self.cards > 1:
            raise LabError("a --peer has one card, so --cards must be 1")

    def _check_machine(self) -> None:
        _check_range("--cpus", self.cpus, MAX_CPUS)
        if self.memory < MIN_MEMORY_MIB:
            raise LabError(f"--memory is in MiB, at least {MIN_MEMORY_MIB}, not {self.memory}")
        if len(self.disks) > MAX_DISKS:
            raise LabError(f"--disk may be given {MAX_DISKS} times, not {len(self.disks)}")
        if len(self.append.encode()) > MAX_APPEND or not self.append.isprintable():
            raise LabError(f"--append takes one line of at most {MAX_APPEND} bytes")
        for forward in self.forwards:
            _check_range("the guest of --forward", forward.guest, self.guests)
        for link in self.links:
            if link.guest is not None:
                _check_range("the guest of --link", link.guest, self.guests)


def refuse_natively(field_names: Iterable[str]) -> None:
    for name in field_names:
        if name not in _NATIVE:
            raise LabError(
                f"{_option(name)} needs a virtual machine, so it cannot go with --native"
            )


def _option(field_name: str) -> str:
    name = field_name.removesuffix("s") if field_name in LISTS else field_name
    return "--" + name.replace("_", "-")


def _check_range(what: str, value: int, most: int, least: int = 1) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise LabError(f"{what} must be from {least} to {most}, not {value!r}")


def _listed(given: object) -> Sequence[object]:
    return given if isinstance(given, list | tuple) else [given]


def _one_of(names: Sequence[str]) -> Callable[[str], str]:
    def read(text: str) -> str:
        if (name := units.name(text).replace("rocev2", "roce")) not in names:
            raise LabError(f"must be one of {', '.join(names)}, not {text}")
        return name

    return read


def _existing(given: str | Path) -> Path:
    """Where the build root cannot see the file at its own path, the host has resolved it."""
    path = Path(os.path.expanduser(given))
    if not given or not visible(path).exists():
        raise LabError(f"{str(given)!r}: no such file or folder")
    return path.resolve() if visible(path) == path else path


def _kernel(given: str | Path) -> str:
    if isinstance(given, str) and units.name(given) in kernels.NAMES:
        return units.name(given)
    if not given or not (folder := Path(os.path.expanduser(given))).is_dir():
        raise LabError(f"must be one of {', '.join(kernels.NAMES)} or a folder, not {given}")
    return str(kernel_trees.check(folder.resolve()))


def _share(given: str | Path | Share | dict[str, Any]) -> Share:
    if isinstance(given, dict):
        return Share(Path(given["source"]), tuple(map(Path, given["names"])), given["writable"])
    if not given:
        raise LabError("needs a folder, not an empty word")
    return given if isinstance(given, Share) else sharing.find(Path(os.path.expanduser(given)))


def _package(name: str) -> str:
    # apt takes a hyphen at the end for an order to remove the package.
    if not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*[a-z0-9+]", units.name(name)):
        raise LabError(f"{name!r} is no Debian package's name; give one each")
    return units.name(name)


def _cpu_model(text: str) -> str:
    if not re.fullmatch(r"\w[\w.,+=-]*", text):
        raise LabError(f"takes a model as QEMU's -cpu does, such as max or Haswell, not {text!r}")
    return text


def _qemu_option(text: str) -> str:
    try:
        words = shlex.split(text.strip())
    except ValueError as error:
        raise LabError(f"{text!r}: {str(error).lower()}") from None
    if not words or "\0" in text:
        raise LabError(f"takes options of QEMU, as in '-device virtio-rng-pci', not {text!r}")
    return text


def _disk(given: str | int | Path) -> int | Path:
    text = str(given)
    if units.looks_like_size(text) and not isinstance(given, Path):
        if isinstance(given, str) and os.path.isfile(text):
            raise LabError(f"{text} is both a size and a file here; for the file, give ./{text}")
        _check_range("in MiB", size := units.mebibytes(text), MAX_DISK_MIB)
        return size
    if visible(image := _existing(text)).is_dir():
        raise LabError(f"{given} is a folder; give a size or an image, or use --share")
    images.chain(image)
    return image


def variable(text: str) -> str:
    """NAME=VALUE, or NAME for the value that it has here."""
    name, equals, _ = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in text:
        raise LabError(f"takes NAME=VALUE or NAME, not {text!r}")
    if not equals and name not in os.environ:
        raise LabError(f"{name}: that variable is not set here; give {name}=VALUE")
    return text if equals else f"{name}={os.environ[name]}"


def _forward(given: str | int | Sequence[int]) -> Forward:
    if not isinstance(given, str | int):
        return Forward(*given)
    if not (found := re.fullmatch(r"(?:(\d+):)?(?:guest(\d+):)?(\d+)", units.name(str(given)))):
        raise LabError(f"takes [HOST_PORT:][guestN:]PORT, not {given!r}")
    forward = Forward(int(found[1] or found[3]), int(found[2] or 1), int(found[3]))
    for port in (forward.host_port, forward.port):
        _check_range("ports", port, 65535)
    return forward


def _adapter_setting(text: str) -> str:
    """Checks only the form. qprnicd checks the keys and the values."""
    if not re.fullmatch(r"\w+=[^\s,]+(,\w+=[^\s,]+)*", text := text.strip()):
        raise LabError(f"takes KEY=VALUE, as in seed=7, not {text!r}")
    if own := re.search(r"\b(socket|slot|protocol|mac|name)=", text, re.IGNORECASE):
        raise LabError(f"cannot give {own[1]}, which the lab sets itself")
    return text


def _link(given: str | Sequence[Any]) -> Link:
    if not isinstance(given, str):
        return Link(*given)
    found = re.fullmatch(r"\s*(?:guest(\d+):)?([^:]*[^:\s])\s*", given, re.IGNORECASE)
    if not found:
        raise LabError(f"takes [guestN:]SETTINGS, as in guest2:rate=1gbit,delay=1ms, not {given!r}")
    return Link(int(found[1]) if found[1] else None, found[2])


LISTS = ("shares", "packages", "disks", "env", "forwards", "links", "adapters", "qemu_options")
_READERS: dict[str, Callable[[Any], object]] = {
    "memory": lambda given: given if isinstance(given, int) else units.mebibytes(given),
    "kernel": _kernel,
    "protocol": _one_of(list(PROTOCOLS)),
    "driver": _one_of(DRIVERS),
    "peer": _one_of(list(PEERS)),
    "shares": _share,
    "packages": _package,
    "accel": _one_of(accelerator.CHOICES),
    "emulation": _one_of(accelerator.EMULATIONS),
    "adapters": _adapter_setting,
    "explain": _one_of(EXPLAIN_CHOICES),
    "cpu_model": _cpu_model,
    "qemu_options": _qemu_option,
    "disks": _disk,
    "env": variable,
    "user": accounts.read,
    "forwards": _forward,
    "links": _link,
    "kconfig": _existing,
    "root": _existing,
    "rdma_core": _existing,
}
