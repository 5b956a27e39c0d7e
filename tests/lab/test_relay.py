# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A command's output on its way to whatever reads the lab's."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.model.checks import pattern
from qprnic_lab.commands.relay import LineRelay, Output


def test_a_pipe_that_does_not_block_loses_nothing() -> None:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    data = pattern(1 << 22)
    with open(reader, "rb") as pipe, ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read)
        with open(writer, "wb"):
            Output(writer, "stdout").write(data)
        assert received.result() == data


def test_a_reader_that_has_left_is_no_problem_but_a_full_disk_is() -> None:
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe, open("/dev/full", "wb") as disk:
        outputs = [Output(file.fileno(), "stdout") for file in (pipe, disk)]
        for output in outputs:
            output.write(b"results\n")
    assert [output.problem for output in outputs] == [
        None,
        "cannot write the command's stdout: No space left on device",
    ]


def test_guests_that_share_an_output_do_not_cut_each_others_lines(tmp_path: Path) -> None:
    with (tmp_path / "log").open("wb") as file:
        output = Output(file.fileno(), "stdout")
        first, second = LineRelay(output, 1), LineRelay(output, 2)
        first.write(b"one ")
        second.write(b"two\r\n\nthr")
        first.write(b"line\n")
        second.write(b"ee")
        first.finish()
        second.finish()
    assert (tmp_path / "log").read_bytes() == b"two\r\n\none line\nthree\n"
