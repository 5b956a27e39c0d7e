# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""gdb, AddressSanitizer and valgrind on a user's program, and its core dump on the host."""

import re

import pytest

from harness.programs import output
from qprnic_lab import core_dumps, product
from qprnic_lab.paths import CHECKOUT

pytestmark = pytest.mark.lab({"guests": 1, "cpus": 1, "long": True})

_SECONDS = 600
_IN_THE_PROVIDER = r"#\d+ [^#]*\sat (\S*/)?(post|wqe)\.c:\d+"
_VALGRIND = "valgrind --quiet --error-exitcode=9"


def test_gdb_stops_in_the_provider_and_goes_on(lab):
    orders = ("set breakpoint pending on", "tbreak qprnic_ring_map", "run", "backtrace", "continue")
    command = ["gdb", "--batch", *(f"--eval-command={order}" for order in orders), "debuggee"]
    printed = lab.guests[0].output(command, _SECONDS)
    assert re.search(r"#0 .*qprnic_ring_map .* at \S*ring\.c:\d+", printed), printed
    assert "exited normally" in printed


def test_the_printed_command_shows_the_providers_frames_in_a_core_dump(lab):
    """The program exists only in the guest's memory, and is gone when gdb runs."""
    earlier = lab.core_dumps()
    script = "cp $(which debuggee) '/tmp/a b'; '/tmp/a b' wild-pointer; rm '/tmp/a b'"
    lab.guests[0].output(script)
    (dump,) = lab.core_dumps() - earlier
    printed = output("sh", "-c", core_dumps.describe(dump).partition("run: ")[2])
    assert re.search(_IN_THE_PROVIDER, printed), printed
    assert re.search(r"#\d+ .* main \(.*\)\s+at \S*debuggee\.c:\d+", printed), printed


@pytest.mark.parametrize(("limit", "is_kept"), [("0", False), ("unlimited", True), ("65536", True)])
def test_untouched_memory_does_not_count_against_the_limit_of_a_core_dump(lab, limit, is_kept):
    earlier = lab.core_dumps()
    crash = "import mmap, os; m = mmap.mmap(-1, 200 << 20, mmap.MAP_PRIVATE); m[0] = 1; os.abort()"
    lab.guests[0].run(f"ulimit -Sc {limit}; python3 -S -c '{crash}'", _SECONDS)
    sizes = [dump.stat().st_size > 200 << 20 for dump in lab.core_dumps() - earlier]
    assert sizes == [True] * is_kept


def test_address_sanitizer_reports_only_the_programs_own_bug(lab):
    sources = CHECKOUT / "tests/guest"
    output(
        *("cc", "-g", "-D_GNU_SOURCE", "-fsanitize=address", sources / "tools/debuggee.c"),
        *(*sources.glob("support/*.c"), "-lrdmacm", "-libverbs"),
        *("-o", product.GUEST_PROGRAMS / "debuggee-asan"),
    )
    correct = lab.guests[0].run("debuggee-asan", _SECONDS)
    assert (correct.status, correct.stderr) == (0, "")
    report = lab.guests[0].run("debuggee-asan use-after-free", _SECONDS).stderr
    assert "heap-use-after-free" in report and "send_inline" in report


def test_valgrind_reports_the_programs_own_bug(lab):
    result = lab.guests[0].run(f"{_VALGRIND} debuggee use-after-free", _SECONDS)
    assert result.status == 9
    assert "Invalid read" in result.stderr and "send_inline" in result.stderr
    assert "uninitialised" not in result.stderr


@pytest.mark.parametrize("program", ["debuggee", "check-extended", "check-srq", "check-windows"])
def test_valgrind_has_nothing_to_say_of_a_correct_program(lab, program):
    result = lab.guests[0].run(f"{_VALGRIND} {program}", _SECONDS)
    assert (result.status, result.stderr) == (0, "")
