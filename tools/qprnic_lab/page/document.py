# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The page itself. It is built as a tree, so that no text of a user's can become markup."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from ..messages import printable
from ..paths import release
from . import charts, incidents
from .figures import counted, duration, moment, rate, size
from .incidents import Row

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"
_MOST_EVENTS = 300
_MOST_QPS = 10
_SWITCH_COUNTERS = ("queue_drops", "ecn_marks", "pauses_sent", "resent_packets")


@dataclass
class Page:
    action: str
    command: str
    verdict: str = "FAILED: it was interrupted"
    problems: Sequence[str] = ()
    reasons: Sequence[Row] = ()
    hang: str = ""
    sweep: Row | None = None  # as --json has it
    summary: Row = field(default_factory=dict)  # of the trace
    chart_library: str = ""


def _add(parent: Element, tag: str, text: str = "", kind: str = "") -> Element:
    element = SubElement(parent, tag, {"class": kind} if kind else {})
    element.text = printable(text)
    return element


def _section(parent: Element, name: str, title: str) -> Element:
    section = SubElement(parent, "section", id=name)
    _add(section, "h2", title)
    return section


def _table(
    parent: Element, headings: Sequence[str], rows: Iterable[Sequence[str]], texts: int = 1
) -> None:
    """The first `texts` columns hold words, and the others numbers."""
    table = _add(_add(parent, "div", kind="table"), "table")
    for tag, cells in [("th", headings), *(("td", row) for row in rows)]:
        line = _add(table, "tr")
        for index, cell in enumerate(cells):
            _add(line, tag, cell, "" if index < texts else "number")


def _head(main: Element, page: Page) -> None:
    header = _add(main, "header", kind="failed" if page.verdict.startswith("FAILED") else "passed")
    _add(header, "h1", page.verdict[:1].upper() + page.verdict[1:])
    _add(header, "pre", page.command)
    facts = [f"qprnic-lab {release()} {page.action}"]
    if page.summary:
        start = datetime.fromtimestamp(page.summary["start_us"] / 1e6, timezone.utc)
        facts += [f"{start:%Y-%m-%d %H:%M:%S} UTC", duration(page.summary["duration_ns"])]
    _add(header, "p", " · ".join(facts))
    for problem in page.problems:
        _add(main, "pre", problem, "problem")


def _incidents(main: Element, summary: Row) -> None:
    section, found = _section(main, "incidents", "What happened"), incidents.find(summary)
    for incident in found:
        article = _add(section, "article")
        _add(article, "h3", incident.title)
        _add(article, "p", incident.text)
        if incident.advice:
            _add(article, "p", incident.advice, "advice")
    if not found:
        _add(section, "p", "No card, link, queue or receiver has held the traffic up.")


def _sweep(main: Element, sweep: Row) -> None:
    section = _section(main, "failures", "Failures") if sweep["failures"] else main
    for failure in sweep["failures"]:
        article = _add(section, "article")
        known = "Known " if failure["known"] else ""
        _add(article, "h3", f"{known}{failure['kind']}: {failure['summary']}")
        cases = failure["cases"]
        _add(article, "p", f"In {counted(len(cases), 'case')}. The first is: {cases[0]}")
        for key, title in (
            ("replay", "To replay it"),
            ("details", "What it was doing"),
            ("reasons", "The card's reasons"),
            ("output", "The end of its output"),
        ):
            if failure[key].strip():
                _add(article, "h4", title)
                _add(article, "pre", failure[key].rstrip())
    _table(
        _section(main, "cases", "Cases"),
        ("Case", "Outcome", "Note", "Hits", "Time"),
        (
            (c["case"], c["outcome"], c["note"], f"{c['hits']:,}", duration(c["seconds"] * 1e9))
            for c in sweep["cases"]
        ),
        texts=3,
    )


def _charts(main: Element, data: Row) -> None:
    section = _section(main, "charts", "Rates and queues")
    if not data["charts"]:
        _add(section, "p", "No RDMA data was sent.")
    elif data["marks"]:
        more = f" The last {data['unmarked']:,} have no line." if data["unmarked"] else ""
        _add(section, "p", f"A red line marks a fault, or a link or a card going down.{more}")
    for chart in data["charts"]:
        _add(section, "h3", chart["title"])
        canvas = _add(_add(section, "div", kind="chart"), "canvas")
        canvas.attrib |= {"role": "img", "aria-label": f"{chart['title']}, against time"}


def _events(main: Element, page: Page) -> None:
    first = min((row["first_us"] for row in page.reasons), default=0)
    start = page.summary.get("start_us", first)
    told = {line for row in page.reasons for line in map(str.strip, row["text"].splitlines())}
    events = [
        (mark["time_ns"], f"{mark['port']}: {mark['kind']}", mark["text"])
        for mark in page.summary.get("marks", ())
        if mark["kind"] != "fault" or f"injected: {mark['text']}" not in told
    ]
    for row in page.reasons:
        head, _, rest = row["text"].partition("\n")
        head += f" ({row['count']:,} times)" * (row["count"] > 1)
        lines = "\n".join(line.removeprefix("  ") for line in rest.splitlines())
        events.append((max(0, row["first_us"] - start) * 1000, head, lines))
    if not events:
        return
    section = _section(main, "reasons", "Reasons and faults, in order of time")
    if dropped := page.summary.get("dropped_marks"):
        _add(section, "p", f"The trace has dropped its first {dropped:,} faults and reasons.")
    items = _add(section, "ol")
    for time, head, rest in sorted(events, key=lambda event: event[0])[:_MOST_EVENTS]:
        item = _add(items, "li")
        _add(item, "time", moment(time))
        _add(body := _add(item, "div"), "strong", head)
        if rest:
            _add(body, "p", rest)
    if later := events[_MOST_EVENTS:]:
        _add(section, "p", f"{len(later):,} later ones are left out.")


def _latencies(main: Element, opcodes: list[Row]) -> None:
    section = _section(main, "latency", "Latency")
    _add(section, "p", "From the card's fetch of a request to its successful completion.")
    _table(
        section,
        ("Opcode", "Requests", "Median", "99%", "Longest", "Data", "Failed"),
        (
            (
                row["opcode"],
                f"{row['requests']:,}",
                *(
                    duration(row[key]) if row["requests"] else "-"
                    for key in ("median_ns", "p99_ns", "longest_ns")
                ),
                size(row["bytes"]),
                f"{row['failures']:,}",
            )
            for row in opcodes
        ),
    )


def _qps(main: Element, summary: Row) -> None:
    def moved(qp: Row) -> int:
        return int(qp["tx_useful_bytes"] + qp["rx_useful_bytes"])

    def limit(qp: Row) -> str:
        return rate(lowest) if (lowest := qp["lowest_limit_bytes_per_s"]) else "-"

    def paused(qp: Row) -> str:
        return duration(qp["paused_ns"]) if qp["paused_ns"] else "-"

    busiest = sorted(filter(moved, summary["qps"]), key=moved, reverse=True)
    slowest = sorted(
        (qp for qp in summary["qps"] if qp["longest_ns"]), key=lambda qp: -qp["longest_ns"]
    )
    if busiest:
        _table(
            _section(main, "busiest", "The busiest QPs"),
            ("QP", "Peer", "Sent", "Received", "Packets sent again", "Paused", "Throttled to"),
            (
                (
                    *(qp["who"], qp["peer"] or "-"),
                    *(size(qp["tx_useful_bytes"]), size(qp["rx_useful_bytes"])),
                    *(f"{qp['resent_packets']:,}", paused(qp), limit(qp)),
                )
                for qp in busiest[:_MOST_QPS]
            ),
            texts=2,
        )
    if slowest:
        _table(
            _section(main, "slowest", "The slowest QPs"),
            ("QP", "Held back by", "Longest request", "Mean", "Succeeded", "Failed", "Unfinished"),
            (
                (
                    *(qp["who"], qp["held_by"] or "-", duration(qp["longest_ns"])),
                    duration(qp["mean_ns"]) if qp["requests"] else "-",
                    *(f"{qp[key]:,}" for key in ("requests", "failures", "unfinished")),
                )
                for qp in slowest[:_MOST_QPS]
            ),
            texts=2,
        )


def _counters(main: Element, ports: list[Row]) -> None:
    gains = {
        port["name"]: gained
        for port in ports
        if (
            gained := port["counters"]
            | {key: n for key in _SWITCH_COUNTERS if (n := incidents.total(port, key))}
        )
    }
    names = sorted({name for gained in gains.values() for name in gained})
    if names:
        _table(
            _section(main, "counters", "Counters that moved"),
            ("Counter", *gains),
            ((name, *(f"{each.get(name, 0):,}" for each in gains.values())) for name in names),
        )


def _own_file(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _scripts(body: Element, data: Row, library: str) -> None:
    """A script is not escaped as other text is, so its data may hold no "<"."""
    holder = SubElement(body, "script", type="application/json", id="chart-data")
    holder.text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    SubElement(body, "script").text = library
    SubElement(body, "script").text = _own_file("charts.js")


def render(page: Page) -> bytes:
    html = Element("html", lang="en")
    head, body = _add(html, "head"), _add(html, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    SubElement(head, "link", rel="icon", href="data:,")
    _add(head, "title", f"{page.verdict} - qprnic-lab {page.action}")
    SubElement(head, "style").text = _own_file("page.css")

    main, summary = _add(body, "main"), page.summary
    _head(main, page)
    if page.sweep:
        _sweep(main, page.sweep)
    elif summary:
        _incidents(main, summary)
    if page.hang:
        _add(_section(main, "hang", "What it was waiting for"), "pre", page.hang)
    if summary:
        _charts(main, data := charts.data(summary))
        if data["charts"]:
            _scripts(body, data, page.chart_library)
    else:
        _add(main, "p", "There are no charts, since no qprnic card was traced.")
    _events(main, page)
    if summary.get("opcodes"):
        _latencies(main, summary["opcodes"])
    if summary:
        _qps(main, summary)
        _counters(main, summary["ports"])
    text = tostring(html, "unicode", method="html")
    return f"<!DOCTYPE html>\n{text}\n".encode(errors="backslashreplace")
