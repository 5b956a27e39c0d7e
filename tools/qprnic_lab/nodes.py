# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a lab needs of its nodes, whether they are virtual machines or network namespaces."""

import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path

from .cards import Card
from .config import Config
from .guest import Guest
from .remote.providers import ProviderServer
from .steps import in_use, remove_unless_in_use
from .tracing import CHART_LIBRARY
from .vm import daemons
from .vm.console import find_warning

_LOG_SECONDS = 24 * 3600


class Nodes(ABC):
    """All that it starts is ended by `cleanup`."""

    # prepare() sets these.
    kernel_release: str
    logs: Path
    runtime: Path  # a private folder, for sockets
    control: Path
    qprnicctl: Path
    chart_library = CHART_LIBRARY

    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        self.daemons: list[subprocess.Popen[bytes]] = []  # each qprnicd
        self.providers: ProviderServer | None = None
        self._config = config
        self._cleanup = cleanup

    @abstractmethod
    def prepare(self, cards: list[Card]) -> None:
        """Build what is needed, and start the qprnicd of these cards."""

    @abstractmethod
    def launch(self, cards: list[list[Card]]) -> list[Guest]:
        """Start a node for each list of cards."""

    @abstractmethod
    def await_start(self, guests: list[Guest]) -> None:
        """Wait until these take commands."""

    @abstractmethod
    def kill(self) -> None:
        """Stop every node at once. Any thread may call this."""

    @abstractmethod
    def why_it_stopped(self, guest: Guest) -> str: ...

    @abstractmethod
    def log_tail(self, guest: Guest) -> str: ...

    def note_ready(self, guests: list[Guest]) -> None:  # noqa: B027
        """The lab calls this once the cards are up."""

    def new_disconnection(self, guest: Guest) -> str | None:
        """Why the node has lost its card for good. Only one call returns the answer."""
        return None

    def decode(self, trace: str) -> str:
        """A kernel's stack trace, with the source lines that are known."""
        return trace

    @property
    def lab_socket(self) -> Path:
        return self.runtime / "lab"

    @property
    def services(self) -> dict[str, Path]:
        """Where each socket of a node's agent leads."""
        return {"control": self.control, "lab": self.lab_socket}

    def crash(self) -> str | None:
        """How a qprnicd has ended, if one has. That explains any failure of its nodes too."""
        status = next((s for each in self.daemons if (s := each.poll()) is not None), None)
        return None if status is None else f"qprnicd {daemons.describe_exit(status)}"

    def warning_of(self, guest: Guest) -> str:
        return self.decode(find_warning(guest.console.text()) or "")

    def describe_stop(self, guest: Guest, what: str) -> str:
        details = self.warning_of(guest) + "\n" + self.log_tail(guest)
        return f"{guest} {what}: {self.why_it_stopped(guest)}\n{details.lstrip()}"

    def _make_logs(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        oldest_kept = _stamp(time.time() - _LOG_SECONDS)
        for folder in parent.iterdir():
            if folder.name < oldest_kept:
                remove_unless_in_use(folder)
        self.logs = Path(tempfile.mkdtemp(prefix=_stamp(time.time()), dir=parent))
        self._cleanup.enter_context(in_use(self.logs))


def _stamp(seconds: float) -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.localtime(seconds))
