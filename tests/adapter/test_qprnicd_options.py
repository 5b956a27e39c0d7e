# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicd's command line."""

import shlex
import socket
import subprocess
from pathlib import Path

import pytest

from harness.model import vfio_user
from harness.model.daemon import program
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import SECONDS


def run(folder: Path, arguments: str) -> subprocess.CompletedProcess[str]:
    command = [program(), *shlex.split(arguments)]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=SECONDS, check=False
    )


MISTAKES = {
    "": "at least one --adapter",
    "--adapter": "--adapter needs a value",
    "--adaptor socket=a": "no option --adaptor",
    "-xv": "no option -x",
    "--verbose=1 -a socket=a": "--verbose",
    "-a socket=a extra": "unexpected argument 'extra'",
    "-a protocol=roce": "needs socket=PATH",
    "-a slot=off": "needs socket=PATH or slot=on",
    "-a slot=1st": "slot must be on, keep or off, and not '1st'",
    "-a slot=On,socket=a": "socket or slot, not both",
    "-a slot=KEEP": "slot=keep needs name=NAME",
    "-a socket=": "'socket' in --adapter needs a value",
    "-a socket=a,speed=1": "no setting 'speed'",
    "-a socket=a,protocol=ib": "no protocol 'ib'",
    "-a socket=a,socket=b": "socket is given twice",
    "-a socket=a,protocol=roce,Protocol=iwarp": "Protocol is given twice",
    "-a socket=a,name=one,name=two": "name is given twice",
    "-a socket=a,mac=02:00:00:00:00:01,mac=02:00:00:00:00:02": "mac is given twice",
    "-a 'socket=a,mac=2:0:0:0:0:1 spare'": "'2:0:0:0:0:1 spare' is not a MAC address",
    "-a socket=a,mac=2:0:0:0:0:01:0203": "'2:0:0:0:0:01:0203' is not a MAC address",
    "-a socket=a,protocol=\x1b[2J": "no protocol '\\x1b[2J'",
    "-a socket=a,mac=02:00": "not a MAC address",
    "-a socket=a,mac=01:00:00:00:00:01": "not a unicast MAC address",
    "-a socket=a -a socket=a": "two adapters have the socket a",
    "-a socket=a,mac=02:00:00:00:00:01 -a socket=b,mac=02:00:00:00:00:01": "same MAC address",
    "-a socket=a,name=7": "must start with a letter",
    "-a socket=a --tap tap%d": "letters, digits",
    "-a socket=a,name=up --tap up": "two ports have the name up",
    "-a socket=a --tap up,trains=many": "trains must be on or off",
    "-a socket=a --tap up,trains": "'trains' in --tap needs a value",
    "-a socket=a -c one -c two": "give --control once",
    " ".join(f"--tap tap{number}" for number in range(9)): "at most 8 taps",
    " ".join(f"-a socket={number}" for number in range(65)): "at most 64 adapters",
}


@pytest.mark.parametrize("arguments", MISTAKES, ids=MISTAKES.values())
def test_a_mistake_is_named(tmp_path: Path, arguments: str) -> None:
    done = run(tmp_path, arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert MISTAKES[arguments] in done.stderr
    assert not list(tmp_path.iterdir())


def test_settings_and_protocols_take_any_letter_case(qprnicd: Launcher) -> None:
    specs = ["socket=a,protocol=RoCE", "Socket=b,PROTOCOL=iWARP,MAC=02:00:00:00:00:AB"]
    folder = qprnicd(flags=[f"--adapter={spec}" for spec in specs]).folder
    for name, feature in (("a", hw.FEATURE_ROCE), ("b", hw.FEATURE_IWARP)):
        assert vfio_user.Client(folder / name).read(hw.BAR_REGISTERS, hw.REG_FEATURES) & feature


def test_help_and_version(tmp_path: Path) -> None:
    for flag, text in (
        ("--help", "--adapter SPEC"),
        ("--version", f"{hw.VERSION_MAJOR}.{hw.VERSION_MINOR}"),
    ):
        done = run(tmp_path, flag)
        assert done.returncode == 0
        assert text in done.stdout


@pytest.mark.parametrize(
    ("path", "cause"),
    [("file", "is not a socket"), ("no/folder", "No such file"), ("x" * 108, "is longer than")],
    ids=["file", "no-folder", "long"],
)
def test_an_unusable_path_leaves_no_socket_behind(tmp_path: Path, path: str, cause: str) -> None:
    (tmp_path / "file").write_text("kept")
    done = run(tmp_path, f"-a socket=first -a socket={path}")
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["kept"]


def test_a_live_socket_is_left_alone(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce")
    done = run(daemon.folder, f"-a socket={daemon.sockets[0]}")
    assert done.returncode == 1
    assert "is in use" in done.stderr
    assert daemon.attach(0).read(hw.REG_MAGIC) == hw.MAGIC


def test_a_dead_socket_is_replaced(qprnicd: Launcher) -> None:
    path = qprnicd("roce").folder / "dead"
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    qprnicd(flags=["--adapter", f"socket={path}"])
    assert vfio_user.Client(path).read(hw.BAR_REGISTERS, hw.REG_MAGIC) == hw.MAGIC
