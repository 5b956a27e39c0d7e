# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The control socket, and qprnicctl's list and stats."""

import contextlib
import json
import socket
import stat

import pytest

from harness.control import FLAGS, Cards, Control
from harness.model.checks import ORDINARY_TRAFFIC
from harness.model.driver import Driver
from harness.model.fixtures import Launcher
from harness.model.function import COUNTER_NAMES
from harness.model.interface import hw
from harness.model.waiting import SECONDS, wait_for
from harness.traffic import exercise

MAX_CLIENTS = 16


def connect(control: Control) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(SECONDS)
    client.connect(str(control.path))
    return client


def test_list_shows_each_port_by_number_and_name(qprnicd: Launcher) -> None:
    named = ["--adapter", "socket=s,name=spare,protocol=iwarp,mac=02:00:00:00:00:aa"]
    daemon = qprnicd("roce", flags=[*FLAGS, *named])
    control = Control(daemon)
    daemon.driver(0, mtu=4000)
    assert control.run("list").stdout.splitlines() == [
        "PORT  NAME   KIND   LINK  STATE    MAC                MTU   SOCKET",
        "1     spare  iwarp  down  idle     02:00:00:00:00:aa  1500  s",
        f"2     -      roce   up    running  02:00:00:00:00:01  4000  {daemon.sockets[0]}",
    ]
    assert (
        control.qprnicctl("list", "spare")
        == control.qprnicctl("list", 1)
        == control.qprnicctl("list")[:1]
    )


@pytest.mark.parametrize("name", ["help", "qp", "list", "count"])
def test_a_port_may_be_named_as_a_word_of_the_commands(qprnicd: Launcher, name: str) -> None:
    control = Control(qprnicd(flags=[*FLAGS, "--adapter", f"socket=s,name={name}"]))
    for words in (("list", name), ("stats", name), ("link", "set", name, "rate=1gbit")):
        assert [row["name"] for row in control.qprnicctl(*words)] == [name]
    for words in (("why", name), ("qps", name, "qp", 5), ("fault", "list", name)):
        assert control.qprnicctl(*words) == []
    for words in (["help"], ["link", "help"], ["fault", "help"]):
        assert control.run(*words).stdout.startswith("Usage:")


def test_commas_part_the_settings_of_every_command(roce_cards: Cards) -> None:
    control = roce_cards.control
    (spaced,) = control.qprnicctl("fault", "add", 1, "delay", "5ms", "1%", "seed=3")
    (joined,) = control.qprnicctl("fault", "add", 1, "delay", "5ms,1%,seed=3")
    assert joined | {"id": 0} == spaced | {"id": 0}
    assert control.qprnicctl("why", "qp=5,after=0") == []
    assert control.run("top", "interval=10ms,count=1").returncode == 0


def test_stats_say_the_same_as_text_and_as_json(roce_cards: Cards) -> None:
    client, _ = roce_cards.qps()
    assert client.run(hw.WQE_WRITE, b"12345", rdma=roce_cards.second.mr(5).at()) == hw.WC_SUCCESS
    headers, write, ack = 42, 12 + 16 + 8 + 4, 12 + 4 + 4
    values = {
        **{"kind": "roce", "link": "up", "state": "running", "log_lost": 0},
        **{"rx_frames": 1, "rx_frame_bytes": headers + ack},
        **{"tx_frames": 1, "tx_frame_bytes": headers + write},
        **{"qps": 1, "cqs": 2, "srqs": 0, "keys": 0},
        **{"eth_rx_dropped": 0, "rx_drops": 0, "rx_icrc_encapsulated": 0},
    }
    congestion = [
        *("buffer_bytes", "queue_bytes", "queue_peak_bytes", "queue_drops", "ecn_marks"),
        *("pauses_sent", "pauses_received", "paused_us", "np_ecn_marked_roce_packets"),
        *("np_cnp_sent", "rp_cnp_handled", "rp_cnp_ignored", "rx_cnp_no_qp"),
    ]
    roce_cards.first.counter_set().cq_overruns = 3
    stats = roce_cards.control.stats(1)
    lines = [
        " ".join(line.split()) for line in roce_cards.control.run("stats", 1).stdout.splitlines()
    ]
    assert stats.pop("clock_us") < int(lines.pop(5).removeprefix("clock_us "))
    # A QP's rate and latency depend on the clock.
    assert stats.pop("busiest_qps")[str(client.number)]["tx_useful_bytes"] == 5
    (busiest,) = (line for line in lines if line.startswith(f"busiest_qps {client.number} "))
    assert " tx_useful_bytes 5 " in busiest
    lines.remove(busiest)
    payload = {"rx_useful_bytes": 0, "tx_useful_bytes": 5, "resent_packets": 0}
    assert stats == {
        **{"port": 1, "name": None, **values, **payload, "paused_us_by": {}},
        "processes": {},
        "rx_opcodes": {"0x11": {"packets": 1, "bytes": ack, "name": "RC acknowledge"}},
        "tx_opcodes": {"0x0a": {"packets": 1, "bytes": write, "name": "RC write only"}},
        "errors": {"cq_overruns": 3},
        **{"link_downs": 0, "tx_discards": 0, "congestion": dict.fromkeys(congestion, 0)},
    }
    assert lines == [
        *("port 1", "name -", *(f"{name} {value}" for name, value in values.items())),
        f"rx_opcodes 0x11 packets 1 bytes {ack} name RC acknowledge",
        f"tx_opcodes 0x0a packets 1 bytes {write} name RC write only",
        "errors cq_overruns 3",
        *(f"{name} {value}" for name, value in payload.items()),
        *("link_downs 0", "tx_discards 0", *(f"congestion {name} 0" for name in congestion)),
    ]


def test_stats_have_every_error_counter_summed_over_the_sets(roce_cards: Cards) -> None:
    wanted = {}
    for value, name in enumerate(COUNTER_NAMES, 1):
        setattr(roce_cards.first.counter_set(), name, value)
        setattr(roce_cards.first.counter_set(hw.COUNTER_SETS - 1), name, 100)
        of_link = any(part in name for part in ("_ecn_", "_cnp_", "_phy", "_pause_"))
        no_errors = (*ORDINARY_TRAFFIC, "doorbells", "page_faults", "card_resets")
        if not of_link and not name.endswith(no_errors):
            wanted[name] = value + 100
    assert roce_cards.control.stats(1)["errors"] == wanted


def test_any_opcode_that_a_guest_writes_down_gets_a_name(cards: Cards) -> None:
    for row in cards.first.opcode_blocks[1].count[hw.RX]:
        row.packets = 1
    names = [row["name"] for row in cards.control.stats(1)["rx_opcodes"].values()]
    wanted = {0x07: "terminate", 0x08: "unknown"}
    if cards.first.roce:
        wanted = {0x14: "RC fetch and add", 0x15: "unknown", 0x26: "UC write first"}
        wanted |= {0x40: "unknown", 0x65: "UD send only with immediate"}
    assert {opcode: names[opcode] for opcode in wanted} == wanted
    assert names[0xFF] == "unknown"


def test_the_socket_is_private_and_goes_with_qprnicd(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", flags=FLAGS)
    control = Control(daemon)
    assert stat.S_IMODE(control.path.stat().st_mode) & 0o077 == 0
    daemon.process.terminate()
    daemon.process.wait(SECONDS)
    assert not control.path.exists()
    assert f"cannot reach qprnicd at {control.path}" in control.run("list").stderr


def test_mistakes_are_named(qprnicd: Launcher) -> None:
    control = Control(qprnicd("roce", flags=FLAGS))
    for words, status, cause in (
        ((), 2, "give a command"),
        (("--frob",), 2, "there is no option --frob"),
        (("list", "-x"), 2, "there is no option -x"),
        (("list", "--json=1"), 2, "there is no option --json=1"),
        (("list", "--socket="), 2, "--socket= needs a value"),
        (("lsit",), 2, "there is no command 'lsit'; use one of list"),
        (("list", 1, 2), 2, "unexpected word '2'"),
        (("list", "a\nb"), 2, "line break"),
        (("list", "x" * 2000), 2, "at most 1023 bytes"),
        (("list", "-w", "file"), 2, "only capture and trace take -w"),
        (("list", "--socket"), 2, "--socket needs a value"),
        (("capture", 1), 2, "needs -w FILE"),
        (("capture", 1, "-w", "file", "snaplen=0"), 2, "snaplen must be a whole number from 1"),
        (("fault", "add", 1, "drop", ""), 2, "an argument is empty"),
        (("fault", "add", 1, "drop", " \t"), 2, "an argument is empty"),
        (("fault", "clear", ""), 2, "an argument is empty"),
        (("fault", "add", 1, "drop,"), 2, "there is no fault 'drop,'"),
        (("capture", 1, "-w", "one", "-w", "other"), 2, "--write is given twice"),
        (("capture", 1, "-w", "file", "count=1", "count=2"), 2, "count is given twice"),
        (("top", "--count", 1, "--count", 2), 2, "count is given twice"),
        (("top", 1, 2), 2, "unexpected word '2'"),
        (("top", "--delay", 1), 2, "no setting 'delay'; use one of interval, count"),
        (("top", "--interval"), 2, "'interval' needs a value"),
        (("top", "--interval", "1m"), 2, "seconds from 0.01 to 3600, not '1m'"),
        (("top", "--interval", "9ms"), 2, "seconds from 0.01 to 3600, not '9ms'"),
        (("top", "--interval=nan"), 2, "seconds from 0.01 to 3600, not 'nan'"),
        (("top", "--count", 0), 2, "count must be a whole number from 1"),
        (("top", 9), 1, "there is no port '9'"),
        (("stats", 9), 1, "there is no port '9'"),
        (("capture", 1, "-w", "/no/such/folder"), 1, "cannot write to /no/such/folder"),
        (("capture", 1, "-w", "/dev/full"), 1, "No space left"),
    ):
        done = control.run(*words)
        assert (done.returncode, done.stdout) == (status, ""), words
        assert cause in done.stderr, words
    assert control.qprnicctl("fault", "list") == []


# Escapes of ASCII and of Latin-1, a byte that is no UTF-8, and a letter that is.
ODD_TEXT = "a\x1b[2J\u009b\udcff\u00e9"
SHOWN = "a\\x1b[2J\\xc2\\x9b\\xff\u00e9"


def test_an_odd_socket_path_stays_text(qprnicd: Launcher) -> None:
    daemon = qprnicd(flags=[*FLAGS, "--adapter", f"socket={ODD_TEXT}"])
    control = Control(daemon)
    assert control.run("list").stdout.endswith(f"  {SHOWN}\n")
    assert control.qprnicctl("list")[0]["socket"] == SHOWN.replace("\\x1b", "\x1b")
    driver = Driver(daemon.folder / ODD_TEXT, "10.71.0.1")
    with contextlib.closing(driver):
        assert driver.enable() == hw.FAULT_VERSION
    assert f"qprnicd: {SHOWN}: the driver has hardware interface 0.0" in daemon.log()


def test_odd_text_in_a_message_stays_text(qprnicd: Launcher) -> None:
    control = Control(qprnicd("roce", flags=FLAGS))
    for words in (
        (ODD_TEXT,),
        (f"-{ODD_TEXT}",),
        ("list", ODD_TEXT),
        ("list", "--socket", ODD_TEXT),
        ("top", "--count", ODD_TEXT),
        ("fault", "add", 1, "drop", f"count={ODD_TEXT}"),
        ("capture", 1, "-w", f"/no/{ODD_TEXT}"),
    ):
        assert SHOWN in control.run(*words).stderr, words


@pytest.mark.parametrize(
    ("parts", "key"),
    [([b"li", b"st", b"\r\n"], "ports"), ([b"\0\n"], "error"), ([b"x" * 1024], "error")],
)
def test_any_line_gets_one_answer(qprnicd: Launcher, parts: list[bytes], key: str) -> None:
    with connect(Control(qprnicd("roce", flags=FLAGS))) as client, client.makefile("rb") as answer:
        for part in parts:
            client.sendall(part)
        assert key in json.loads(answer.read())


def test_silent_clients_are_bounded_and_hold_nothing_up(roce_cards: Cards) -> None:
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_CLIENTS):
            stack.enter_context(connect(roce_cards.control)).sendall(b"sta")
        assert f"has {MAX_CLIENTS} clients" in roce_cards.control.run("list").stderr
        exercise(*roce_cards.qps(), 5000)
    wait_for(lambda: roce_cards.control.run("list").returncode == 0, "a free place")
