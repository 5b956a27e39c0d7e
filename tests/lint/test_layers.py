# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Includes and calls go down the tables of Documentation/architecture.md, and never up."""

import graphlib
import re
from pathlib import Path

from qprnic_lab.paths import CHECKOUT

_ADAPTER = CHECKOUT / "adapter"
# Neither protocol may build on the other, though the table has to put one first.
_PEERS = {"roce", "iwarp"}


def layers(heading: str) -> list[list[str]]:
    """The names in the first column of the table with that heading, row by row."""
    manual = (CHECKOUT / "Documentation/architecture.md").read_text()
    table = re.search(rf"^\| {heading} \| Job \|\n.*\n((?:\|.*\n)+)", manual, re.M)[1]
    return [re.findall(r"`([^`]+?)/?`", row.split("|")[1]) for row in table.splitlines()]


def code(path: Path) -> str:
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.S)


def includes(path: Path) -> list[str]:
    return re.findall(r'^#include [<"](.+)[>"]', code(path), re.M)


def test_the_adapters_folders_include_only_those_below() -> None:
    depth = {name: index for index, row in enumerate(layers("Folder")) for name in row}
    # qprnicctl is a program of its own, above all the rest.
    depth["cli"] = -1
    assert {path.parent.name for path in _ADAPTER.glob("*/*.c")} == set(depth)
    upward = [
        f"{path.relative_to(CHECKOUT)} includes {header}"
        for path in sorted(_ADAPTER.glob("*/*.[ch]"))
        for header in includes(path)
        if (_ADAPTER / header).exists()
        and (ours := path.parent.name) != (theirs := Path(header).parent.name)
        and (depth.get(theirs, -1) < depth[ours] or {ours, theirs} == _PEERS)
    ]
    assert upward == []


def adapter_files(*folders: str) -> list[Path]:
    return sorted(path for folder in folders for path in (_ADAPTER / folder).glob("*.[ch]"))


def protocol_files() -> list[Path]:
    folders = [name for row in layers("Folder") for name in row]
    return adapter_files(*folders[folders.index("observers") + 1 :])


def exported(path: Path) -> set[str]:
    """The functions that a source gives to other files."""
    return set(re.findall(r"^(?!static)\w[\w *]*?\b(\w+)\(", code(path), re.M))


def called(path: Path) -> set[str]:
    return set(re.findall(r"(?<![.>])\b(\w+)\(", code(path)))


def test_protocol_code_calls_no_observer_and_no_fault() -> None:
    sources = [path for path in adapter_files("observers", "faults") if path.suffix == ".c"]
    theirs = set().union(*map(exported, sources))
    assert {"reason_new", "journal_add", "faults_add"} <= theirs
    assert [(path.name, name) for path in protocol_files() for name in called(path) & theirs] == []


def test_protocol_code_never_looks_into_a_reason() -> None:
    text = {path: code(path) for path in protocol_files()}
    reasons = set(re.findall(r"struct reason \*?(\w+)[;,)]", "".join(text.values())))
    assert {"reason", "failure", "far_failure"} <= reasons
    # A completion carries vendor_err, so that one field may be read.
    looks = (
        rf"QPRNIC_REASON_\w+|->records\b|\b(?:{'|'.join(reasons)})(?:\.|->)(?:number|serial|topic)"
    )
    assert [(path.name, look) for path in text for look in re.findall(looks, text[path])] == []


def test_the_transports_hold_no_sentence_but_for_the_log() -> None:
    sentences = [
        sentence
        for path in adapter_files("core", "roce", "iwarp")
        for sentence in re.findall(
            r'"[^"\n]* [^"\n]*"', re.sub(r"log_error\([^;]*;", "", code(path))
        )
    ]
    # These two are bytes of the wire.
    assert sentences == ['"MPA ID Req Frame"', '"MPA ID Rep Frame"']


def test_each_kind_of_fact_is_stated_and_has_one_wording() -> None:
    kind = r"\b(?:WHY|NOTE)_\w+"
    listing = _ADAPTER / "base/facts.h"
    kinds = sorted(re.findall(kind, code(listing)))
    stated = "".join(code(path) for path in protocol_files() if path != listing)
    worded = "".join(map(code, adapter_files("observers")))
    assert kinds and kinds == sorted(set(re.findall(kind, stated)))
    assert kinds == sorted(re.findall(rf"\[({kind})\] =", worded))


def test_the_files_of_core_call_each_other_in_no_loop() -> None:
    sources = [path for path in adapter_files("core") if path.suffix == ".c"]
    callees = {
        path.name: {
            other.name for other in sources if other != path and called(path) & exported(other)
        }
        for path in sources
    }
    order = list(graphlib.TopologicalSorter(callees).static_order())
    assert order.index("dma.c") < order.index("mr.c") < order.index("sq.c") < order.index("qp.c")


def driver_depths() -> dict[Path, int]:
    return {
        path: index
        for index, row in enumerate(layers("Files"))
        for pattern in row
        for path in CHECKOUT.glob(pattern)
    }


def test_the_table_has_every_file_of_the_driver_but_the_tracepoints() -> None:
    assert set(CHECKOUT.glob("*.[ch]")) - set(driver_depths()) == set(CHECKOUT.glob("trace.[ch]"))


def test_the_drivers_files_include_only_those_beside_and_below() -> None:
    depth = driver_depths()
    upward = [
        f"{path.name} includes {header}"
        for path in sorted(depth)
        for header in includes(path)
        if depth.get(CHECKOUT / header, len(depth)) < depth[path]
    ]
    assert upward == []


def test_the_drivers_files_call_and_declare_only_what_is_beside_and_below() -> None:
    depth = driver_depths()
    # A source defines what is not static, and a header what is.
    definitions = {".c": r"(?!static)\w", ".h": r"static "}
    owners = {
        name: path
        for path in depth
        for name in re.findall(
            rf"^{definitions[path.suffix]}[\w *]*?\b((?:qplib|qprnic)_\w+)\(", code(path), re.M
        )
    }
    assert (owners["qplib_cmd"].name, owners["qplib_read"].name) == ("qplib_cmd.c", "qplib_cmd.h")
    upward = [
        f"{path.name} names {name}() of {owners[name].name}"
        for path in sorted(depth)
        for name in sorted(set(re.findall(r"(?<!struct )\b\w+", code(path))) & set(owners))
        if depth[owners[name]] < depth[path]
    ]
    assert upward == []


def test_the_shared_headers_include_nothing_of_the_three_programs() -> None:
    shared = sorted((CHECKOUT / "include").rglob("*.h"))
    quoted = {name for path in shared for name in re.findall(r'#include "(.+)"', code(path))}
    assert quoted and quoted <= {path.name for path in shared}


def test_qplib_knows_nothing_of_the_rdma_core() -> None:
    waiting, seen = sorted(CHECKOUT.glob("qplib_*.[ch]")), set()
    assert waiting
    while waiting:
        path = waiting.pop()
        seen.add(path)
        assert not re.findall(r"\b(?:ib|iw|rdma)_\w+|<rdma/.*>", code(path), re.I), path.name
        headers = {path.parent / header for header in includes(path)}
        waiting += [header for header in headers - seen if header.exists()]
