# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A real Prometheus scrapes a lab, with the rules that we ship."""

import json
import re
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pytest

from harness.control import Control
from harness.metrics import RULES, serving
from harness.model.waiting import SECONDS, wait_for
from harness.setups import IWARP, ROCE, slow
from qprnic_lab import Lab, build_root
from qprnic_lab.workloads import run_perftest

_SERVER = build_root.Group("Prometheus", "prometheus")


class Prometheus:
    def __init__(self, address: str) -> None:
        self._address = address

    def _ask(self, path: str) -> dict:
        url = f"http://{self._address}/api/v1/{path}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            url, timeout=SECONDS
        ) as answer:
            return json.load(answer)["data"]

    def _last_evaluation(self) -> float:
        """When the last one that has ended began, in the group of rules that is most behind."""
        began = (group["lastEvaluation"] for group in self._ask("rules")["groups"])
        return min(datetime.fromisoformat(each).timestamp() for each in began)

    def query(self, expression: str) -> list[dict]:
        return self._ask(f"query?query={urllib.parse.quote(expression)}")["result"]

    def alerts(self) -> set[tuple[str, str]]:
        """Those that fire, with their ports, once the rules have seen all that has happened."""
        later = f"timestamp(up == 1) > {time.time() + 2}"
        wait_for(lambda: self.query(later), "more scrapes")
        scraped = time.time()
        wait_for(lambda: self._last_evaluation() > scraped, "an evaluation of the rules")
        firing = self.query('ALERTS{alertstate="firing"}')
        return {(each["metric"]["alertname"], each["metric"]["name"]) for each in firing}


@contextmanager
def scraping(port: int, folder: Path) -> Iterator[Prometheus]:
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(RULES)],
        "scrape_configs": [
            {"job_name": "qprnic", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    log = folder / "log"
    command = [
        *("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        "--web.listen-address=127.0.0.1:0",
    ]
    with log.open("w") as errors, subprocess.Popen(command, cwd=folder, stderr=errors) as server:
        try:
            wait_for(lambda: "Server is ready" in log.read_text(), "Prometheus to start")
            yield Prometheus(re.search(r'"Listening on" address=(\S+)', log.read_text())[1])
        finally:
            server.terminate()


@pytest.mark.lab(slow(ROCE), slow(IWARP))
def test_the_rules_fire_on_a_flap_a_pause_storm_and_loss_but_not_before(
    lab: Lab, tmp_path: Path
) -> None:
    build_root.install(_SERVER)
    server, client = lab.guests

    def write(messages: int) -> None:
        run_perftest(server, client, f"ib_write_bw -R --CPU-freq -n {messages}", server.addr)

    with serving(Control(lab.control)) as port, scraping(port, tmp_path) as prometheus:
        assert prometheus.alerts() == set()
        write(5000)
        with lab.link(server, "rate=400mbit delay=1ms ecn=on pfc=on"):
            write(500)
        assert prometheus.alerts() == set()
        assert prometheus.query(
            'increase(qprnic_tx_write_requests_total{name="guest2"}[5m]) > 5000'
        )

        with lab.fault(client, "link-down"):
            client.wait_until(f"grep -q 0 /sys/class/net/{client.netdev}/carrier")
        expected = {("QprnicLinkFlapped", "guest2")}
        assert prometheus.alerts() == expected

        with lab.link(client, "rate=10gbit"), lab.link(server, "rate=100mbit buffer=64kib pfc=on"):
            write(1700)
        expected |= {("QprnicPauseStorm", "guest2")}
        assert prometheus.alerts() == expected

        # Enough to be well past iWARP's share of one in 1000, of the earlier packets too.
        with lab.fault(client, "drop 2% direction=tx"):
            write(2000)
        assert prometheus.alerts() >= expected | {("QprnicPacketLoss", "guest2")}
