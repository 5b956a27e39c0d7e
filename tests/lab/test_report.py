# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--report: the page alone shows the cause of an incident, and users' text stays text."""

import argparse
import html
import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import pytest

from harness.incidents import Network
from harness.launcher import qprnic_lab, verdict
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import wait_for
from qprnic_dev import dependencies
from qprnic_lab import build_root, tracing
from qprnic_lab.commands import files
from qprnic_lab.page import figures
from qprnic_lab.page.document import Page, render
from qprnic_lab.paths import CHECKOUT

HOSTILE = '</script></pre><img src=x onerror="document.title=1">&amp;\x1b\udcff'
SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\udcff", "\\udcff")


def page_of(network: Network, folder: Path, stage: Callable[[], object], **more: object) -> str:
    command = network.control.command()
    with tracing.recording(command, folder, tracing.CHART_LIBRARY, with_timeline=False) as trace:
        stage()
        trace.stop()
        page = Page("run", "./test", "passed", summary=trace.summary())
        page.chart_library = trace.chart_library()
    page.reasons = network.control.qprnicctl("why")
    vars(page).update(more)
    return render(page).decode()


def texts(page: str, tag: str, section: str = "") -> list[str]:
    page = re.search(f'<section id="{section}">.*?</section>', page, re.S)[0] if section else page
    found = re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", page, re.S)
    return [html.unescape(re.sub("<[^>]*>", " ", each)).strip() for each in found]


def incidents(page: str) -> dict[str, str]:
    return dict(zip(*(texts(page, tag, "incidents") for tag in ("h3", "article")), strict=True))


def charts(page: str) -> dict[str, list[str]]:
    data = json.loads(re.search('id="chart-data">(.*?)</script>', page)[1])
    return {each["title"]: [line["label"] for line in each["lines"]] for each in data["charts"]}


@pytest.fixture(params=["roce", "iwarp"])
def any_network(qprnicd: Launcher, request: pytest.FixtureRequest) -> Network:
    return Network.start(qprnicd, request.param)


@pytest.mark.parametrize(("remedy", "deed"), [("", "dropped"), ("ecn=on", "marked")])
def test_an_incast(network: Network, tmp_path: Path, remedy: str, deed: str) -> None:
    page = page_of(network, tmp_path, lambda: network.incast(remedy))
    title, text = next(iter(incidents(page).items()))
    assert title == "Incast at port 3"
    assert re.search(r"port [12] \(\d+%\) and port [12] \(\d+%\) sent more to port 3 than", text)
    assert re.search(
        rf"its link of 100 Mbit/s carries.* of 65.5 kB, and .*{deed} [\d,]+ pack", text
    )
    assert charts(page)["Queue in the switch"] == ["port 3"]


def test_a_flow_starved_by_pauses(network: Network, tmp_path: Path) -> None:
    page = page_of(network, tmp_path, network.starved_flow)
    title = "A flow from port 1 to port 2 was starved by the pauses of port 3"
    assert list(incidents(page)) == ["Congestion at port 3", title]
    assert "The queue of port 3 was filled by port 1." in incidents(page)[title]
    assert charts(page)["Time paused"] == ["port 1"]


def test_a_slow_receiver(any_network: Network, tmp_path: Path) -> None:
    page = page_of(any_network, tmp_path, any_network.slow_receiver)
    text = incidents(page)["Slow receiver at port 2"]
    assert re.search(
        r"port 2 QP \d+ \(server, pid 388\) had no .* kept port 1 QP \d+ \(client", text
    )
    assert charts(page)["Messages that found no receive"] == ["port 2"]


def test_a_flapping_link_is_no_crash(any_network: Network, tmp_path: Path) -> None:
    page = page_of(any_network, tmp_path, any_network.flapping_link)
    ((title, text),) = incidents(page).items()
    assert title == "The link of port 2 flapped"
    assert "went down 3 times" in text and "struck: link-down time=20ms" in text
    changes = [line for line in texts(page, "strong", "reasons") if "link" in line]
    assert changes == ["port 2: link down", "port 2: link up"] * 3


def test_a_crash_is_no_flapping_link(any_network: Network, tmp_path: Path) -> None:
    ((title, text),) = incidents(page_of(any_network, tmp_path, any_network.crash)).items()
    assert title == "The card of port 2 crashed"
    assert "The cause is that fault 1 of port 2 struck: fatal. It stayed down." in text


def test_traffic_that_is_mostly_sent_again(network: Network, tmp_path: Path) -> None:
    def stage() -> None:
        sender = network.writer(1, 2, 100_000)
        network.control.fault(2, "drop direction=rx nth=2 count=1")
        sender.submit()
        assert sender.send_cq.statuses() == [hw.WC_SUCCESS]

    page = page_of(network, tmp_path, stage)
    (title,) = incidents(page)
    assert re.fullmatch(r"\d+% of what port 1 sent was sent again", title)
    assert charts(page)["Useful data sent"] == ["port 1", "port 1 again"]


def test_a_quiet_run_has_its_figures_and_no_incident(any_network: Network, tmp_path: Path) -> None:
    def stage() -> None:
        sender = any_network.writer(1, 2, 50_000, times=3)
        sender.submit()
        assert sender.send_cq.statuses(3) == [hw.WC_SUCCESS] * 3

    page = page_of(any_network, tmp_path, stage)
    assert incidents(page) == {}
    cells = texts(page, "td", "latency")
    assert cells[:2] + cells[5:] == ["write", "3", "150 kB", "0"]
    assert texts(page, "td", "busiest")[2:5] == ["150 kB", "0 B", "0"]
    assert len(texts(page, "tr", "slowest")) == 2
    rows = [row.split() for row in texts(page, "tr", "counters")]
    assert ["tx_write_requests", "3", "0"] in rows and ["rx_write_requests", "0", "3"] in rows


def test_figures_are_rounded_to_three_digits() -> None:
    assert [figures.duration(n) for n in (0, 999, 999.6, 12_345_678, 4e12)] == [
        *("0 ns", "999 ns", "1 µs", "12.3 ms", "4,000 s")
    ]
    assert [figures.listed("abcdefg"[:n]) for n in (1, 2, 3, 7)] == [
        *("a", "a and b", "a, b and c", "a, b, c, d and 3 more")
    ]


def hostile_page(network: Network, folder: Path) -> str:
    def stage() -> None:
        named = network.cards[0].ud_qp(owner=hw.owner(7, name=b"</script><img src=x>"))
        datagram = {"address": network.cards[1].address(), "qpn": 9}
        assert named.run(hw.WQE_SEND, b"12", datagram=datagram) == hw.WC_SUCCESS
        network.starved_flow()
        network.flapping_link()
        wait_for(lambda: network.control.qprnicctl("why"), "a reason")

    texts = {"command": HOSTILE, "verdict": f"FAILED: {HOSTILE}", "hang": HOSTILE}
    return page_of(network, folder, stage, problems=[HOSTILE], **texts)


def test_users_text_stays_text(network: Network, tmp_path: Path) -> None:
    page = hostile_page(network, tmp_path)
    assert "<img" not in page and page.count("</script>") == 3
    assert texts(page, "pre") == [SHOWN] * 3
    assert "(</script><img src=x>, pid 7)" in "".join(texts(page, "td", "busiest"))


# A window cannot be as narrow as a phone, but a frame can.
_FRAME = """<iframe src="report.html" width=%d height=2000 frameborder=0 onload="
const page = this.contentDocument, painted = canvas =>
  canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
document.title = JSON.stringify({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  charts: [...page.querySelectorAll('canvas')].map(painted),
  fetched: this.contentWindow.performance.getEntriesByType('resource').length,
  images: page.images.length,
  heading: page.querySelector('h1').textContent,
})"></iframe>"""


@pytest.mark.long
@pytest.mark.parametrize("width", [360, 1280])
def test_chromium_draws_it_at_any_width(network: Network, tmp_path: Path, width: int) -> None:
    build_root.install(dependencies.BROWSER)
    (tmp_path / "report.html").write_text(page := hostile_page(network, tmp_path))
    (tmp_path / "frame.html").write_text(_FRAME % width)
    options = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom "
        "--enable-logging=stderr" + " --no-sandbox" * (os.geteuid() == 0)
    )
    profile, frame = f"--user-data-dir={tmp_path}/profile", (tmp_path / "frame.html").as_uri()
    command = ["unshare", "--net", "chromium", *options.split(), profile, frame]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "CONSOLE" not in done.stderr
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", done.stdout)[1]))
    assert seen == {
        **{"overflow": 0, "fetched": 0, "images": 0, "heading": f"FAILED: {SHOWN}"},
        "charts": [True] * len(charts(page)),
    }


@pytest.mark.boots
def test_the_manuals_run_gives_a_page_and_a_timeline(tmp_path: Path) -> None:
    manual = (CHECKOUT / "Documentation/reports.md").read_text()
    _, run, *words = shlex.split(re.search("```sh\n(.*?)```", manual, re.S)[1])
    words[words.index("report.html")] = report = tmp_path / "report.html"
    done = qprnic_lab(run, "--trace", tmp_path / "trace.json", *words)
    assert done.returncode == 0, done.stderr
    text = incidents(report.read_text())["The link of guest2 went down"]
    assert "went down once" in text and "struck: link-down" in text
    assert texts(report.read_text(), "strong", "reasons").count("guest2: fault") == 0
    assert "guest2 again" in charts(report.read_text())["Useful data sent"]
    assert "(ib_write_bw, pid " in texts(report.read_text(), "td", "busiest")[0]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"write", "link down", "link up"} <= {event["name"] for event in events}


def test_a_lab_that_is_killed_has_no_temporary_file_to_leave(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    report = tmp_path / "report.html"
    with files.staging(argparse.Namespace(report=report)) as staged:
        files.paths(staged)["report"].write_text("the page")
        assert list(tmp_path.iterdir()) == [report]
    assert report.read_text() == "the page"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--trace {0}/a --driver rxe", "--trace needs the qprnic card"),
        ("--trace {0}/a --cards 0", "--trace needs a card"),
        ("--trace {0}/a --report {0}/./a", "--trace and --report must each name a file of its own"),
        ("--report {0}/no/folder", "No such file or directory"),
    ],
)
def test_what_cannot_work_is_refused_before_the_boot(
    tmp_path: Path, options: str, message: str
) -> None:
    done = qprnic_lab("run", *options.format(tmp_path).split(), "--", "true")
    assert (done.returncode, message in verdict(done)) == (2, True), done.stderr
