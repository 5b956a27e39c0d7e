# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicctl metrics: its text, its counters that never fall, its server and its alert rules."""

import contextlib
import ctypes
import http.client
import json
import re
import select
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness.control import FLAGS, Cards, Control
from harness.metrics import RULES, Metrics, serving
from harness.model.driver import join
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import SECONDS, wait_for
from harness.programs import complaints, output
from harness.traffic import Incast, exercise
from qprnic_dev import dependencies
from qprnic_lab import build_root

USAGE = 2
MAX_SCRAPES = 32


def scrape(control: Control, *words: object) -> Metrics:
    done = control.run("metrics", *words)
    assert done.returncode == 0, done.stderr
    return Metrics(done.stdout)


def request(port: int, method: str = "GET", path: str = "/metrics") -> tuple[int, str]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=SECONDS)
    connection.request(method, path)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_promtool_accepts_the_metrics_and_the_rules_name_only_those(qprnicd: Launcher) -> None:
    build_root.install(dependencies.PROMTOOL)
    daemon = qprnicd(
        "roce", "roce", "iwarp", flags=[*FLAGS, "--adapter", "socket=x,name=a.b-c,pfc=on"]
    )
    exercise(*join(daemon.driver(0).qp(), daemon.driver(1).qp()), 5000)
    text = Control(daemon).run("metrics").stdout
    checked = subprocess.run(
        ["promtool", "check", "metrics"],
        input=text,
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert "SUCCESS" in output("promtool", "check", "rules", RULES)
    rules = RULES.read_text()
    assert set(re.findall(r"qprnic_\w+", rules)) <= set(re.findall(r"^\w+", text, re.MULTILINE))
    named = "|".join(re.findall(r'error=~?"(.*?)"', rules)).split("|")
    assert [name for name in named if f'error="{name}"' not in text] == []


def check_alerts(folder: Path, series: dict[str, str], expected: dict[str, list[str]]) -> None:
    """The summaries of all that fires after five minutes, of series with a value each minute."""
    build_root.install(dependencies.PROMTOOL)
    names = re.findall(r"alert: (\w+)", RULES.read_text())
    assert set(expected) <= set(names)
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [{"eval_time": "5m", "alertname": name} for name in names],
    }
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    # The case expects silence, so promtool prints each alert that fires.
    said = complaints("promtool", "test", "rules", folder / "test.yml")
    fired = re.findall(r'alertname="(\w+)".*\n.*summary="(.*)"', said)
    assert sorted(fired) == sorted((name, text) for name in expected for text in expected[name]), (
        said
    )


def test_an_alert_names_its_port(tmp_path: Path) -> None:
    series = {
        f'qprnic_adapter_failed{{instance="host:9477",port="{port}",name="{name}"}}': "1x5"
        for port, name in ((1, "storage"), (2, ""))
    }
    text = "The adapter of {} at host:9477 has failed, and no driver has reset it"
    expected = [text.format("storage"), text.format("port 2")]
    check_alerts(tmp_path, series, {"QprnicAdapterFailed": expected})
    assert all("$labels.name" in line for line in RULES.read_text().splitlines() if ".port" in line)


def test_an_alert_fires_when_qprnicd_is_gone_or_has_started_again(tmp_path: Path) -> None:
    series = {
        'up{job="any",instance="dead"}': "1 1 0 0 0 0",
        'qprnic_start_time_seconds{job="any",instance="dead"}': "7 7 stale",
        'up{job="qprnic",instance="never"}': "0x5",
        'up{job="any",instance="again"}': "1x5",
        'qprnic_start_time_seconds{job="any",instance="again"}': "7 7 7 9 9 9",
        'up{job="any",instance="sound"}': "1x5",
        'qprnic_start_time_seconds{job="any",instance="sound"}': "7x5",
        'up{job="another",instance="dead"}': "0x5",
    }
    expected = {
        "QprnicDown": [f"qprnicd at {at} or its exporter is down" for at in ("dead", "never")],
        "QprnicRestarted": ["qprnicd at again has started again, so its guests lost their cards"],
    }
    check_alerts(tmp_path, series, expected)


def test_the_alerts_for_pauses_and_a_stalled_receiver(tmp_path: Path) -> None:
    def port(name: str, more: str = "") -> str:
        return f'{{instance="host",name="{name}"{more}}}'

    # Each series gains that many seconds, or messages, in a minute.
    starved = ',error="out_of_buffer"'
    series = {
        "qprnic_paused_seconds_total" + port("victim"): "0+9x5",
        "qprnic_paused_by_seconds_total" + port("victim", ',by="disk"'): "0+5x5",
        "qprnic_paused_by_seconds_total" + port("victim", ',by="cache"'): "0+4x5",
        "qprnic_paused_seconds_total" + port("brief"): "0+1x5",
        "qprnic_paused_by_seconds_total" + port("brief", ',by="disk"'): "0+1x5",
        "qprnic_errors_total" + port("stalled", starved): "0+90x5",
        "qprnic_errors_total" + port("once", starved): "0 0 0 0 0 90",
    }
    paused = "victim at host was paused for more than a tenth of the last minute, mostly by disk"
    expected = {
        "QprnicPauseStorm": [paused],
        "QprnicReceiverStalled": ["A receiver of stalled at host keeps having no receive posted"],
    }
    check_alerts(tmp_path, series, expected)


def test_a_reset_has_its_own_alert_and_is_no_flap(tmp_path: Path) -> None:
    downs_and_resets = {
        "crashed": ("3 3 4 4 4 4", "0 0 0 1 1 1"),
        "often": ("50 53 56 59 62 65", "0 3 6 9 12 15"),
        "flapped": ("3 3 4 4 4 4", "2x5"),
        "both": ("3 3 4 4 5 5", "0 0 1 1 1 1"),
        "tap": ("0 0 1 1 1 1", None),
        "sound": ("3x5", "2x5"),
    }
    series = {
        f'qprnic_{metric}{{instance="host",name="{name}"}}': values
        for name, (downs, resets) in downs_and_resets.items()
        for metric, values in (
            ("link_up", "1x5"),
            ("link_downed_total", downs),
            ("card_resets_total", resets),
        )
        if values
    }
    reset = "The card of {} at host was reset, and has lost its RDMA connections"
    flap = "The link of {} at host went down and came back"
    expected = {
        "QprnicCardReset": [reset.format(name) for name in ("crashed", "often", "both")],
        "QprnicLinkFlapped": [flap.format(name) for name in ("flapped", "both", "tap")],
    }
    check_alerts(tmp_path, series, expected)


def test_only_a_start_that_the_driver_calls_a_restart_counts_as_a_reset(cards: Cards) -> None:
    driver = cards.first
    for flag, counted, total in ((0, 0, 0), (hw.CONTROL_RESTART, 1, 1), (0, 0, 1)):
        driver.write(hw.REG_CONTROL, 0)
        driver.prepare()
        # The second write finds the adapter running, and must count nothing.
        for _ in range(2):
            driver.write(hw.REG_CONTROL, hw.CONTROL_ENABLE | flag)
        assert driver.read(hw.REG_STATUS) == hw.STATUS_RUNNING
        assert driver.counter_set().card_resets == counted
        assert scrape(cards.control).value("card_resets_total", port=1) == total


def test_the_start_time_is_that_of_qprnicd(qprnicd: Launcher) -> None:
    before = time.time()
    control = Control(qprnicd("roce", flags=FLAGS))
    after = time.time()
    (started,) = {
        re.search(r"^qprnic_start_time_seconds (.*)", control.run("metrics").stdout, re.M)[1]
        for _ in range(2)
    }
    assert before <= float(started) <= after


def test_they_are_the_counters_of_the_card(cards: Cards) -> None:
    sender, receiver = cards.qps()
    exercise(sender, receiver, 5000)
    sender.run(hw.WQE_WRITE, b"x", rdma={"addr": 0, "key": 0x7700})
    metrics, counters = scrape(cards.control), cards.first.counters()
    for name in ("tx_pkts", "rx_bytes", "tx_send_requests"):
        assert metrics.value(f"{name}_total", port=1) == counters[name] > 0
    assert metrics.value("errors_total", port=1, error="req_remote_access_errors") == 1
    assert metrics.value("reasons_total", port=1, reason="bad-rkey") == 1
    assert metrics.value("objects", port=2, type="qp") == 1
    for opcode, counts in cards.second.opcodes(hw.RX).items():
        labels = {"port": 2, "direction": "rx", "opcode": f"{opcode:#04x}"}
        units = ("packets", "bytes")
        assert tuple(metrics.value(f"opcode_{unit}_total", **labels) for unit in units) == counts
    assert {labels["port"] for _, labels, _ in scrape(cards.control, 2).series} == {"2"}


def test_congestion_adds_up_in_the_metrics_and_shows_in_top(qprnicd: Launcher) -> None:
    incast = Incast(qprnicd, "roce", "rate=100mbit delay=1ms buffer=64kib ecn=on pfc=on")
    incast.write(300_000)
    metrics = scrape(incast.control)
    for made, seen in [
        ("ecn_marks", "np_ecn_marked_roce_packets"),
        ("np_cnp_sent", "rp_cnp_handled"),
        ("pauses_sent", "pauses_received"),
    ]:
        assert metrics.value(f"{made}_total") == metrics.value(f"{seen}_total") > 0
    paused = incast.sent("rx_global_pause_duration") / 1e6
    assert metrics.value("paused_seconds_total") == pytest.approx(paused, abs=3e-6)
    assert metrics.value("link_rate_bytes_per_second") == 12_500_000
    assert metrics.value("link_delay_seconds") == 0.001
    top = incast.control.run("top", "--json", "--interval", 0.01, "--count", 1)
    assert [row["buffer"] for row in json.loads(top.stdout)["congestion"]] == [0, 0, 0, 64 << 10]


def test_no_counter_falls_when_a_set_is_released_or_the_driver_begins_again(
    roce_cards: Cards,
) -> None:
    """Nothing scrapes in between, so what was cleared must have been collected in time."""
    driver = roce_cards.first
    for leave in ("unbind", "destroy", "unbind"):
        qp, _ = roce_cards.qps()
        qp.modify(counter_set=5)
        assert qp.run(hw.WQE_WRITE) == hw.WC_SUCCESS
        if leave == "unbind":
            qp.modify(counter_set=hw.DEFAULT_COUNTER_SET)
        else:
            driver.command(hw.CMD_DESTROY_QP, qp.number)
        ctypes.memset(ctypes.byref(driver.counter_set(5)), 0, ctypes.sizeof(hw.counter_set))
    assert qp.run(hw.WQE_WRITE) == hw.WC_SUCCESS
    driver.write(hw.REG_CONTROL, 0)
    driver.start()
    assert roce_cards.qps()[0].run(hw.WQE_WRITE) == hw.WC_SUCCESS
    for _ in ("running", "stopped"):
        metrics = scrape(roce_cards.control, 1)
        assert metrics.value("tx_write_requests_total") == 5
        assert metrics.value("opcode_packets_total", direction="tx") == 5
        driver.write(hw.REG_CONTROL, 0)
        driver.read(hw.REG_STATUS)


def test_stats_keep_the_errors_of_a_released_set(roce_cards: Cards) -> None:
    driver = roce_cards.first
    qp, _ = roce_cards.qps()
    qp.modify(counter_set=5)
    roce_cards.control.fault(1, "fail-wr status=loc-prot-err count=1")
    assert qp.run(hw.WQE_WRITE) == hw.WC_LOCAL_PROTECTION
    driver.command(hw.CMD_DESTROY_QP, qp.number)
    ctypes.memset(ctypes.byref(driver.counter_set(5)), 0, ctypes.sizeof(hw.counter_set))
    assert roce_cards.control.stats(1)["errors"] == {"req_cqe_error": 1}


def test_totals_that_a_driver_hands_back_are_not_counted_twice(roce_cards: Cards) -> None:
    driver = roce_cards.first
    assert roce_cards.qps()[0].run(hw.WQE_WRITE) == hw.WC_SUCCESS
    driver.write(hw.REG_CONTROL, 0)
    driver.prepare()
    driver.counter_set().tx_pkts = 1
    assert driver.enable() == hw.FAULT_NONE
    assert scrape(roce_cards.control, 1).value("tx_pkts_total") == 1


def test_it_serves_on_loopback_past_a_silent_client_and_a_lost_qprnicd(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", flags=FLAGS)
    control = Control(daemon)
    with serving(control) as port, socket.create_connection(("127.0.0.1", port)):
        assert request(port) == (200, control.run("metrics").stdout)
        assert request(port, "HEAD", "/metrics?x=1") == (200, "")
        assert request(port, path="/")[0] == 404
        assert request(port, "POST")[0] == 405
        assert request(port, path="/" + "x" * 40_000)[0] == 414
        taken = control.run("metrics", "--listen", port)
        assert (taken.returncode, "Address already in use" in taken.stderr) == (1, True)
        control.path.rename(daemon.folder / "away")
        assert request(port)[0] == 503
        (daemon.folder / "away").rename(control.path)
        assert request(port)[0] == 200


@pytest.mark.slow
def test_slow_clients_are_cut_off_and_one_that_waited_is_served(qprnicd: Launcher) -> None:
    with serving(Control(qprnicd("roce", flags=FLAGS))) as port, contextlib.ExitStack() as stack:
        *slow, last = (
            stack.enter_context(socket.create_connection(("127.0.0.1", port), SECONDS))
            for _ in range(MAX_SCRAPES + 1)
        )
        last.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")

        def all_are_cut_off() -> bool:
            for client in slow:
                with contextlib.suppress(ConnectionError):
                    client.send(b"G")
            return len(select.select(slow, [], [], 0)[0]) == len(slow)

        wait_for(all_are_cut_off, "the end of the slow clients")
        assert last.recv(100).split()[1] == b"200"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--listen :9477", "':9477' is ambiguous"),
        ("--listen 70000", "is not like 9477"),
        ("--listen ::1", "is not like 9477"),
        ("--listen 127.0.0.1", "is not like 9477"),
        ("--listen=0 --listen=0", "given twice"),
        ("--port 9477", "only --listen"),
        ("1 2", "unexpected word"),
        ("--json", "for JSON, use stats"),
    ],
)
def test_a_wrong_command_is_refused(qprnicd: Launcher, words: str, cause: str) -> None:
    done = Control(qprnicd("roce", flags=FLAGS)).run("metrics", *words.split())
    assert (done.returncode, cause in done.stderr) == (USAGE, True), done.stderr
