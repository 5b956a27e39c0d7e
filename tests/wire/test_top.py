# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicctl top: its numbers, and its manners on a terminal."""

import json
import re
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.control import FLAGS, Cards, Control
from harness.incidents import Network
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import SECONDS, wait_for
from harness.terminal import Terminal, on_terminal

ERASE_BELOW, LEAVE_ALTERNATE_SCREEN = "\033[J", "\033[?1049l"
# Only a key or a signal changes its picture.
RESTING = ("top", "--interval", 3600)
RATES = ("rx_pkt/s", "rx_byte/s", "tx_pkt/s", "tx_byte/s")


def adapter(second: int, written: int, errors: int = 0, **changes: object) -> dict:
    """A row of "stats", of an adapter that has received this many writes of 1500 bytes."""
    writes = {"0x0a": {"packets": written, "bytes": 1500 * written, "name": "RC write only"}}
    return {
        **{"port": 1, "name": "card", "kind": "roce", "link": "up", "state": "running", "qps": 2},
        "clock_us": second * 1_000_000,
        "rx_opcodes": {"0x04": {"packets": 7, "bytes": 70, "name": "RC send only"}}
        | (writes if written else {}),
        "tx_opcodes": {},
        "errors": {"rx_drops": errors} if errors else {},
        **changes,
    }


def top_of(samples: list[dict], *options: str) -> str:
    """What top prints when a stand-in for qprnicd answers with these rows, one after another."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        control = Control(Path(folder, "control"))
        listener.settimeout(SECONDS)
        listener.bind(str(control.path))
        listener.listen()
        command = control.command("top", "--interval", 0.01, "--count", len(samples) - 1, *options)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as top:
            for sample in samples:
                with listener.accept()[0] as client:
                    assert client.recv(100).split() == [b"stats"]
                    client.sendall(json.dumps({"ports": [sample]}).encode() + b"\n")
            printed, _ = top.communicate(timeout=SECONDS)
    assert top.returncode == 0
    return printed


def rates_of(*samples: dict) -> list[list[float | None]]:
    reports = map(json.loads, top_of(list(samples), "--json").splitlines())
    return [[report["ports"][0][name] for name in RATES] for report in reports]


def picture(terminal: Terminal, ports: int = 2) -> list[str]:
    """The screen, once the rows of the ports are whole."""
    return terminal.wait_for_picture(
        lambda lines: [len(line.split()) for line in lines[1:]] == [0] + [8] * (1 + ports)
    )


def test_a_pipe_gets_plain_tables_with_what_moves_first() -> None:
    title, *lines = top_of([adapter(10, 1000, 4), adapter(12, 25_600, 5)]).splitlines()
    assert re.fullmatch(r"qprnicctl top at \d\d:\d\d:\d\d, every 0.01 s", title)
    assert lines == [
        "",
        "PORT  KIND  STATE  QPS  RX_PKT/S  RX_BYTE/S  TX_PKT/S  TX_BYTE/S",
        "card  roce  up     2    12.3k     18.4M      0         0",
        "",
        "PORT  ERROR     PER_S  TOTAL",
        "card  rx_drops  0.50   5",
        "",
        "PORT  WAY  OPCODE         PKT/S  BYTE/S  PACKETS",
        "card  rx   RC write only  12.3k  18.4M   25600",
        "card  rx   RC send only   0      0       7",
        "",
    ]


def test_a_congested_port_shows_its_queue_marks_and_pauses() -> None:
    def link(times: int) -> dict[str, int]:
        counts = {"queue_drops": 2, "ecn_marks": 600, "rp_cnp_handled": 40, "pauses_sent": 8}
        counts |= {"pauses_received": 6, "paused_us": 500_000}
        return {"queue_bytes": 9000, "buffer_bytes": 65536} | {
            name: times * count for name, count in counts.items()
        }

    lines = top_of([adapter(0, 0, congestion=link(1)), adapter(2, 0, congestion=link(2))])
    assert lines.splitlines()[5:7] == [
        "PORT  QUEUE  BUFFER  DROPS/S  MARKS/S  RX_CNP/S  TX_PAUSE/S  RX_PAUSE/S  PAUSED%",
        "card  9000   65536   1.00     300      20.0      4.00        3.00        25.0",
    ]


def test_a_rate_has_three_digits_at_every_size() -> None:
    shown = {9: "9.00", 99: "99.0", 999: "999", 9_996: "10.0k", 999_600: "1.00M", 10**15: "1.00P"}
    for packets, text in shown.items():
        assert top_of([adapter(0, 0), adapter(1, packets)]).splitlines()[3].split()[4] == text


def test_counters_that_begin_again_give_no_rate_for_that_interval() -> None:
    rates = rates_of(adapter(0, 900), adapter(1, 10), adapter(2, 30))
    assert rates == [[None, None, 0, 0], [20, 30_000, 0, 0]]


def test_totals_that_come_back_after_a_recovery_are_no_burst() -> None:
    failed = {"port": 1, "kind": "roce", "link": "down", "state": "failed", "clock_us": 10**6}
    starting = adapter(2, 0, link="down")
    rates = rates_of(adapter(0, 900), failed, starting, adapter(3, 900), adapter(4, 901))
    assert rates == [[None] * 4] * 3 + [[1, 1500, 0, 0]]


def test_a_tap_shows_its_frames() -> None:
    def tap(second: int) -> dict:
        steps = {"rx_frames": 1, "rx_frame_bytes": 60, "tx_frames": 2, "tx_frame_bytes": 3000}
        counts = {name: second * step for name, step in steps.items()}
        return {"port": 1, "kind": "tap", "link": "up", "clock_us": second * 10**6, **counts}

    assert rates_of(tap(1), tap(5)) == [[1, 60, 2, 3000]]


def test_real_traffic_and_errors_appear_by_name(cards: Cards) -> None:
    client, _ = cards.qps()
    target = cards.second.mr(5)
    assert client.run(hw.WQE_WRITE, b"12345", rdma=target.at()) == hw.WC_SUCCESS
    assert client.run(hw.WQE_WRITE, b"123456", rdma=target.at()) == hw.WC_REMOTE_ACCESS
    report = json.loads(
        cards.control.run("--json", "top", 1, "--count=1", "--interval=0.01").stdout
    )

    assert [(row["port"], row["state"], row["qps"]) for row in report["ports"]] == [("1", "up", 1)]
    assert {row["error"]: row["total"] for row in report["errors"]} == {
        "req_cqe_error": 1,
        "req_remote_access_errors": 1,
    }
    sent = {row["opcode"]: row["packets"] for row in report["opcodes"] if row["way"] == "tx"}
    assert sent == {"RC write only" if cards.first.roce else "write": 2}


@pytest.mark.parametrize(
    ("ending", "status"),
    [(b"q", 0), (b"\x03", 0), (signal.SIGTERM, 0), (signal.SIGHUP, -signal.SIGHUP)],
    ids=["q", "Ctrl-C", "SIGTERM", "SIGHUP"],
)
def test_every_ending_restores_the_terminal(
    roce_cards: Cards, ending: bytes | int, status: int
) -> None:
    with on_terminal(roce_cards.control.command(*RESTING)) as (terminal, top):
        assert picture(terminal)[3].split() == ["1", "roce", "up", "0", *"----"]
        assert not terminal.is_as_it_was
        (terminal.press if isinstance(ending, bytes) else top.send_signal)(ending)
        assert top.wait(SECONDS) == status
        assert terminal.is_as_it_was


def test_ctrl_z_lends_the_terminal_back(roce_cards: Cards) -> None:
    shell = ["dash", "-mc", '"$@"; echo "top has stopped"; read -r line; fg >/dev/null', "shell"]
    with on_terminal([*shell, *roce_cards.control.command(*RESTING)]) as (terminal, job):
        first = picture(terminal)
        terminal.press(b"\x1a")
        terminal.printed("top has stopped\r\n")
        assert terminal.is_as_it_was
        terminal.clear()
        terminal.press(b"\n")
        assert picture(terminal) == first
        assert not terminal.is_as_it_was
        terminal.press(b"q")
        assert job.wait(SECONDS) == 0


def test_a_background_job_prints_tables_and_is_not_stopped(roce_cards: Cards) -> None:
    command = roce_cards.control.command("top", "--interval", 0.01, "--count", 1)
    with on_terminal(["dash", "-mc", '"$@" & wait $!', "shell", *command]) as (terminal, job):
        assert job.wait(SECONDS) == 0
        assert "\033" not in terminal.printed("TX_BYTE/S")


def test_the_last_tables_stay(roce_cards: Cards) -> None:
    command = roce_cards.control.command("top", "--interval", 0.01, "--count", 1)
    with on_terminal(command, kind="xterm") as (terminal, top):
        assert top.wait(SECONDS) == 0
        end = LEAVE_ALTERNATE_SCREEN
        wait_for(lambda: "TX_BYTE/S" in terminal.printed(end).partition(end)[2], "the tables")


def test_a_terminal_of_an_unknown_kind_is_redrawn_too(roce_cards: Cards) -> None:
    with on_terminal(roce_cards.control.command(*RESTING), kind="unheard-of") as (terminal, top):
        assert picture(terminal)[0].endswith("q quits")
        terminal.press(b"q")
        assert top.wait(SECONDS) == 0


def test_it_fits_the_terminal_as_that_is_resized(roce_cards: Cards) -> None:
    with on_terminal(roce_cards.control.command(*RESTING), rows=5, columns=30) as (terminal, _):
        title, *rest = terminal.wait_for_picture(lambda lines: "(1 more rows)" in lines)
        assert len(title) == 30
        assert rest == [
            "",
            "PORT KIND STATE QPS RX_PKT/S",
            "1    roce up    0   -",
            "(1 more rows)",
        ]
        terminal.clear()
        terminal.resize(1, 1)
        terminal.printed(ERASE_BELOW)
        terminal.wait_for_picture(lambda lines: lines == [])
        terminal.resize(6, 80)
        assert picture(terminal)[0].endswith("q quits")


def test_80_by_24_has_every_heading_and_old_errors_push_nothing_off(network: Network) -> None:
    for source, target in ((1, 2), (2, 3), (3, 1)):
        failing, _ = network.join(source, target)
        room = network.cards[target - 1].mr(1)
        assert failing.run(hw.WQE_WRITE, b"12", rdma=room.at()) == hw.WC_REMOTE_ACCESS
        assert failing.run(hw.WQE_WRITE) == hw.WC_FLUSHED
    network.control.link(3, "rate=100mbit buffer=128kib pfc=on")
    network.control.link(1, "rate=200mbit")
    (sender,) = network.flood(1)

    def is_whole(lines: list[str]) -> bool:
        rows = [line.replace("port ", "").split() for line in lines]
        held = [row[1:3] + row[-2:-1] for row in rows if len(row) == 9]
        # The first picture has no rates yet, and so no process that moves.
        processes = [row[1] for row in rows if row[1:2] in (["client"], ["server"])]
        is_held = [str(sender.number), "client", "3"] in held
        return is_held and processes[:2] == ["client", "server"] and "more rows)" in lines[-1]

    with on_terminal(network.control.command("top", "--interval", 0.2)) as (terminal, _):
        lines = terminal.wait_for_picture(is_whole)
    tables = [table.splitlines() for table in "\n".join(lines[2:-1]).split("\n\n")]
    tables = [table for table in tables if "ERROR" not in table[0]]
    assert len(tables[0]) == 1 + 3
    assert [table[0].split()[-1] for table in tables] == [
        *("TX_BYTE/S", "PAUSED%", "TX_BYTE/S", "LAT_US", "PACKETS")
    ]


def test_no_resize_is_missed_just_after_a_picture(roce_cards: Cards) -> None:
    with on_terminal(roce_cards.control.command(*RESTING), rows=9, columns=30) as (terminal, _):
        for columns in [30, 31] * 200:
            terminal.wait_for_picture(
                lambda lines, width=columns: len(lines) == 5 and len(lines[0]) == width
            )
            terminal.clear()
            terminal.resize(9, 61 - columns)


def test_a_dumb_terminal_gets_no_escapes(roce_cards: Cards) -> None:
    command = roce_cards.control.command("top", "--interval", 0.01, "--count", 1)
    with on_terminal(command, kind="dumb") as (terminal, top):
        assert "\033" not in terminal.printed("TX_BYTE/S")
        assert top.wait(SECONDS) == 0


def test_it_ends_with_the_cause_when_qprnicd_has_gone(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", flags=FLAGS)
    with on_terminal(Control(daemon).command("top", "--interval", 0.2)) as (terminal, top):
        assert picture(terminal, ports=1)[3].split()[:3] == ["1", "roce", "idle"]
        daemon.process.terminate()
        daemon.process.wait(SECONDS)
        assert top.wait(SECONDS) == 1
        cause = re.compile("qprnicctl: (cannot reach qprnicd|the connection ended)")
        terminal.wait_for_picture(lambda lines: any(map(cause.match, lines)))
        assert terminal.is_as_it_was
