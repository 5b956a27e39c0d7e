# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A short seeded run of each fuzzer, and the programs that drive the adapter's code directly."""

import subprocess
from pathlib import Path

import pytest

from harness.programs import output
from qprnic_dev import builds

TARGETS = sorted(source.stem for source in Path(__file__).with_name("targets").glob("*.c"))
RUNS = 3000


@pytest.fixture(scope="module")
def programs() -> Path:
    return builds.fuzzers()


def output_of(program: Path, *arguments: str) -> str:
    return output(program, *arguments, stderr=subprocess.STDOUT)


@pytest.mark.parametrize("target", TARGETS)
def test_fuzzer(programs: Path, target: str) -> None:
    program = programs / target
    limits = (f"-runs={RUNS}", "-max_len=256", "-len_control=0", "-timeout=60")
    assert f"Done {RUNS} runs" in output_of(
        program, "-seed=1", f"-artifact_prefix={program}-", *limits
    )


@pytest.mark.parametrize("seeds", [96, pytest.param(3200, marks=pytest.mark.long)])
def test_rc_does_each_request_once_and_in_order(programs: Path, seeds: int) -> None:
    assert output_of(programs / "rc_model", "0", str(seeds)).count("seed ") == seeds


def test_every_allocation_may_fail(programs: Path) -> None:
    assert output_of(programs / "out_of_memory").count("survived ") == 12


def test_the_last_word_of_a_message_lands_whole_and_last(programs: Path) -> None:
    printed = output_of(programs / "whole_words")
    assert (printed.count("whole: "), printed.count("relaxed: ")) == (3, 2)
