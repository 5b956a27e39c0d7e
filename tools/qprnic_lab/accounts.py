# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The user as whom commands run, as a root's /etc/passwd and /etc/group describe them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .messages import LabError
from .prepare.user_root import UserRoot

# The next one means "no user" to the kernel.
_MAX_ID = (1 << 32) - 2
_FIRST_ORDINARY_ID = 1000
_NAME_OR_ID = r"(?:\d{1,10}|[A-Za-z_][\w.-]{0,31})"
# Without this, a command could not open its own streams by name, as in "echo >/dev/stderr".
_GIVE_STREAMS = 'chown "$0" /proc/self/fd/0 /proc/self/fd/1 /proc/self/fd/2 && exec "$@"'


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: str
    shell: str = "/bin/sh"
    groups: Sequence[int] = ()  # the supplementary ones

    def entry(self) -> str:
        """Its line in /etc/passwd."""
        return f"{self.name}:*:{self.uid}:{self.gid}::{self.home}:{self.shell}"

    def variables(self) -> dict[str, str]:
        return {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    def with_a_home(self) -> "Account":
        """A service's account may have a folder such as /usr/sbin or /nonexistent for its home."""
        is_real = self.shell.endswith("sh") and re.match(r"/(?!nonexistent).", self.home)
        return self if is_real else replace(self, home=f"/home/{self.name}")

    def command(self, settings: Sequence[str], entering: Sequence[str]) -> list[str]:
        """What root puts before a command. `entering` has unshare's options for its folders."""
        groups = ",".join(map(str, [self.gid, *self.groups]))
        return [
            *("/run/qprnic/busybox", "sh", "-c", _GIVE_STREAMS, str(self.uid)),
            *("/usr/bin/env", "--ignore-environment", *settings),
            *("/usr/bin/setpriv", f"--regid={self.gid}", f"--groups={groups}"),
            *("/usr/bin/unshare", *entering, f"--setuid={self.uid}", "--"),
        ]


ROOT = Account("root", 0, 0, "/root")


def read(given: str | int) -> str:
    """Check the form of a USER or USER:GROUP, each a name or a number."""
    text = str(given).strip()
    if not re.fullmatch(f"{_NAME_OR_ID}(:{_NAME_OR_ID})?", text, re.ASCII):
        raise LabError(f"takes a name or a number, as in ann, 1000 or 1000:100, not {given!r}")
    if any(part.isdigit() and int(part) > _MAX_ID for part in text.split(":")):
        raise LabError(f"takes numbers up to {_MAX_ID}, not {text}")
    return text


def _rows(text: str, width: int, numbers: slice) -> list[list[str]]:
    rows = (line.split(":") for line in text.splitlines())
    return [row for row in rows if len(row) == width and all(map(str.isdecimal, row[numbers]))]


def _row_of(rows: list[list[str]], wanted: str) -> list[str] | None:
    if wanted.isdigit():
        return next((row for row in rows if int(row[2]) == int(wanted)), None)
    return next((row for row in rows if row[0] == wanted), None)


def find(wanted: str, passwd: str, group: str, *, may_be_new: bool) -> Account:
    """The account for a USER[:GROUP]. Any number may be used without an entry."""
    user, _, chosen_group = read(wanted).partition(":")
    users, groups = _rows(passwd, 7, slice(2, 4)), _rows(group, 4, slice(2, 3))
    if row := _row_of(users, user):
        account = Account(row[0], int(row[2]), int(row[3]), row[5], row[6] or Account.shell)
    elif user in ("root", "0"):
        account = ROOT
    elif user.isdigit():
        account = _new(f"user{int(user)}", int(user))
    elif may_be_new:
        taken = {int(row[2]) for row in (*users, *groups)}
        account = _new(user, next(n for n in itertools.count(_FIRST_ORDINARY_ID) if n not in taken))
    else:
        raise LabError(f"there is no user {user} in /etc/passwd")
    if chosen_group.isdigit():
        account = replace(account, gid=int(chosen_group))
    elif row := _row_of(groups, chosen_group):
        account = replace(account, gid=int(row[2]))
    elif chosen_group:
        raise LabError(f"there is no group {chosen_group} in /etc/group; give its number")
    return replace(account, groups=[int(r[2]) for r in groups if account.name in r[3].split(",")])


def of_root(wanted: str, root: UserRoot) -> Account | None:
    """The account that guests will have for --user, unless that is root."""
    files = (root.resolve(f"/etc/{name}") for name in ("passwd", "group"))
    passwd, group = (file.read_text(errors="replace") if file else "" for file in files)
    account = find(wanted, passwd, group, may_be_new=True)
    return account.with_a_home() if account.uid or account.gid else None


def _new(name: str, uid: int) -> Account:
    return Account(name, uid, uid, f"/home/{name}")
