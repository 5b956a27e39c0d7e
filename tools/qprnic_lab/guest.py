# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One running guest, as commands and tests see it."""

import copy
import dataclasses
import shlex
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import accounts, helpers, provider_store, storage
from .accounts import Account
from .cards import Card, require_card
from .messages import LabError, last_lines
from .vm.channel import (
    DEFAULT_SECONDS,
    Channel,
    CommandTimeoutError,
    GuestStoppedError,
    Process,
    Receiver,
    Result,
)
from .vm.console import LogFile, find_warning
from .vm.kernel_log import KernelLog

_BRING_UP_SECONDS = 180
_KERNEL_LOG_SECONDS = 60
_POLL_SECONDS = 0.1

Command = str | Sequence[str]  # a line for the shell, or a program and its arguments


@dataclass(frozen=True)
class UserSpace:
    """Where in a guest the user's commands run, and as whom."""

    root: str | None = None
    shell: str = "/bin/bash"
    variables: dict[str, str] = field(default_factory=dict)
    account: Account | None = None  # None for root
    wrapper: list[str] = field(default_factory=list)  # a program that is given each command to run

    def entering(self, labs_variables: dict[str, str], cwd: Path) -> list[str]:
        """What the agent must put before a command."""
        variables = provider_store.with_loader(labs_variables, self.variables)
        variables["PATH"] = helpers.search_path(variables.get("PATH", ""))
        settings = [f"{name}={value}" for name, value in variables.items()]
        folders = [*([f"--root={self.root}"] if self.root else []), f"--wd={cwd}"]
        if self.account:
            return self.account.command(settings, folders)
        if self.root:
            return ["/usr/bin/env", *settings, "/usr/bin/unshare", *folders, "--"]
        return ["/usr/bin/env", f"--chdir={cwd}", *settings]


class Counters(dict[str, int]):
    """Counters by name. One reading minus an earlier one gives what happened between them."""

    def __sub__(self, earlier: "Counters") -> "Counters":
        return Counters({name: value - earlier[name] for name, value in self.items()})

    @classmethod
    def parse(cls, text: str) -> "Counters":
        """Read what "rdma statistic show" prints: "link DEVICE/PORT name value name value ..."."""
        words = text.split()[2:]
        return cls(zip(words[::2], map(int, words[1::2]), strict=True))


class Guest:
    def __init__(
        self,
        number: int,
        cards: list[Card],
        channel: Channel,
        console: LogFile,
        kernel_log: KernelLog,
    ) -> None:
        self.number = number
        self.cards = cards
        self.console = console
        self.kernel_log = kernel_log
        self.channel = channel
        self.is_native = False  # a network namespace, which shares the machine's kernel
        self.kernel_channel = channel  # the one that brings the kernel's log
        self.peer = self
        self.variables: dict[str, str] = {"QPRNIC_GUEST": str(number)}
        self.user_space = UserSpace()
        self.on_timeout: Callable[[], None] = lambda: None  # before such a command is killed
        self.folder = Path("/root")  # where commands start
        self.may_change_user = True

    def __repr__(self) -> str:
        return f"guest {self.number}"

    @property
    def dev(self) -> str:
        return self.cards[0].dev

    @property
    def netdev(self) -> str:
        return self.cards[0].netdev

    @property
    def pci(self) -> str:
        return self.cards[0].pci

    @property
    def adapter(self) -> str:
        return self.cards[0].adapter

    @property
    def addr(self) -> str:
        return self.cards[0].addr

    @property
    def addr6(self) -> str:
        return self.cards[0].addr6

    @property
    def stopped(self) -> bool:
        return self.channel.closed

    @property
    def is_peer(self) -> bool:
        return any(card.is_peer for card in self.cards)

    @property
    def host_names(self) -> list[str]:
        addresses = (address for card in self.cards for address in (card.addr, card.addr6))
        return [f"guest{self.number}", *addresses]

    @property
    def system(self) -> "Guest":
        """This guest, for commands that need the lab's own root and variables, not the user's."""
        plain = copy.copy(self)
        plain.user_space, plain.folder = UserSpace(), Path("/root")
        return plain

    @property
    def home(self) -> Path:
        return Path(account.home if (account := self.user_space.account) else "/root")

    def set_account(self, account: Account) -> None:
        """Run the user's commands as this account, and start them in its home."""
        variables = self.user_space.variables | account.variables()
        self.user_space = dataclasses.replace(self.user_space, account=account, variables=variables)
        self.folder = self.home

    def as_user(self, user: str) -> "Guest":
        """This guest, for the commands of a USER[:GROUP] that it has, as ssh needs."""
        own = self.user_space.account or accounts.ROOT
        if user in (own.name, f"{own.uid}:{own.gid}"):
            return self
        if not self.may_change_user:
            raise LabError(f"commands may run only as {own.name}")
        root = self.user_space.root or ""
        files = (self.system.run(["cat", f"{root}/etc/{name}"]) for name in ("passwd", "group"))
        account = accounts.find(user, *(each.stdout for each in files), may_be_new=False)
        other = copy.copy(self)
        other.set_account(account)
        if self.folder != self.home:
            other.folder = self.folder
        elif self.system.run(["test", "-d", root + account.home]).status:
            other.folder = Path("/")
        return other

    def local_pid(self, pid: int) -> int:
        """The id by which this node knows a process that the card names. 0 if that has ended."""
        if not self.is_native:
            return pid
        try:
            status = Path(f"/proc/{pid}/status").read_text(errors="replace")
        except OSError:
            return 0
        # Its id in the machine, in the node, and in any namespaces within the node.
        ids = status.partition("\nNSpid:")[2].partition("\n")[0].split()
        return int(ids[1]) if len(ids) > 1 else 0

    def set_variables(self, settings: Iterable[str]) -> None:
        """Set each NAME=VALUE for the user's commands."""
        variables = self.user_space.variables | dict(each.split("=", 1) for each in settings)
        self.user_space = dataclasses.replace(self.user_space, variables=variables)

    def describe(self) -> dict[str, Any]:
        """Its state as JSON data, from which adopt() restores it in another process."""
        return {
            "number": self.number,
            "cards": [{k: v for k, v in vars(card).items() if k != "host"} for card in self.cards],
            "variables": self.variables,
            "is_native": self.is_native,
            "user_space": dataclasses.asdict(self.user_space),
        }

    def adopt(self, description: dict[str, Any]) -> None:
        self.cards = [Card(**card) for card in description["cards"]]
        self.variables, self.is_native = description["variables"], description["is_native"]
        space = description["user_space"]
        account = space["account"] and Account(**space["account"])
        self.user_space = UserSpace(**space | {"account": account})
        self.folder = self.home

    def start(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        keep_input: bool = False,
        terminal: bool = False,
        receiver: Receiver = None,
    ) -> Process:
        """Start a command. Its input is empty unless `keep_input` is set."""
        space, cwd = self.user_space, cwd or self.folder
        words = [space.shell, "-c", command] if isinstance(command, str) else [*map(str, command)]
        shown = command if isinstance(command, str) else shlex.join(words)
        variables = dict(self.variables)
        for card, peer in zip(self.cards, self.peer.cards, strict=True):
            variables |= card.variables(peer)
        process = self.channel.start(
            [*space.entering(variables, cwd), *space.wrapper, *words],
            f"`{shown}` in {self}",
            receiver,
            terminal,
        )
        process.on_timeout = self.on_timeout
        if not keep_input:
            process.write(b"")
        return process

    def run(self, command: Command, timeout: float = DEFAULT_SECONDS) -> Result:
        return self.start(command).wait(timeout)

    def output(self, command: Command, timeout: float = DEFAULT_SECONDS) -> str:
        """The stdout of a command that must succeed."""
        return self.run(command, timeout).check().stdout

    def wait_until(self, command: Command, timeout: float = DEFAULT_SECONDS) -> None:
        """Repeat a command until it succeeds."""
        deadline = time.monotonic() + timeout
        while (result := self.run(command, timeout)).status != 0:
            if time.monotonic() > deadline:
                raise LabError(f"{result.command} still failed after {timeout:g} s")
            time.sleep(_POLL_SECONDS)

    def counters(self, card: Card | None = None) -> Counters:
        """What "rdma statistic show" gives for its first card, or for this one."""
        card = card or self.cards[0]
        # rxe has a few counters of its own, and siw has none.
        if card.driver == "siw":
            require_card(card.driver, "guest.counters()")
        link = f"{card.dev}/1"
        return Counters.parse(self.system.output(["rdma", "statistic", "show", "link", link]))

    def kill_commands(self) -> None:
        """Kill every command that still runs, and wait until each has gone."""
        processes = self.channel.processes()
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()

    def bring_up(self, *module_parameters: str) -> None:
        """Load the driver unless it is loaded, set the addresses, and learn the cards' names."""
        lines = self.system.output(
            ["qprnic-up", *module_parameters], _BRING_UP_SECONDS
        ).splitlines()
        for card, line in zip(self.cards, lines, strict=True):
            card.pci, card.dev, card.netdev = line.split()

    def new_kernel_log(self) -> str:
        """All that the kernel has logged since the last call."""
        # QEMU drops what it cannot write to the console, and says nothing.
        storage.require(self.console.path.parent, 1)
        try:
            taint = self.kernel_channel.sync_kernel_log(_KERNEL_LOG_SECONDS)
        except GuestStoppedError:
            taint = None
        except CommandTimeoutError:
            console = self.console.text()
            raise LabError(
                f"{self} has not answered for {_KERNEL_LOG_SECONDS} s; its console:\n"
                + (find_warning(console) or last_lines(console))
            ) from None
        return self.kernel_log.take_new(taint)

    def new_warning(self) -> str | None:
        """The first kernel warning since the log was last taken, with its stack trace."""
        return find_warning(self.new_kernel_log())
