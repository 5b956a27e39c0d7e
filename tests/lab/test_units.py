# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab and qprnicd take the same spellings of times and sizes."""

import pytest

from harness.control import FLAGS, Control
from qprnic_lab import LabError, units

# By the setting of a link: the lab's reader, and the spellings of each value. A value is given as
# the lab reads it and as qprnicctl shows it.
ACCEPTED = {
    ("delay", units.seconds): {
        (0.0002, "200us"): "200us|200 US|200\u00b5s|200 \u03bcs|200usec|200usecs|2e2us|.2ms",
        (0.005, "5ms"): "5ms|5 ms|5\tMs|5\u00a0ms|5\u202fmsec|5msecs|+5ms|5.ms|5E-3s",
        (9, "9s"): "9s|9 S|9sec|9secs|9 second|9 Seconds|0.15min|0.15 MIN|0.0025h|0.0025 H",
    },
    ("buffer", units.mebibytes): {
        (2, "2mib"): "2m|2 M|2Mi|2MB|2MiB|2\u00a0mib|2mbyte|2 MiBytes|2048k|2048KiB|2048 kbytes",
        (1, "1mib"): "1048576b|1048576 B|1048576byte|1048576 Bytes",
        (64, "64mib"): "0.0625g|.0625Gi|0.0625 GB|625e-4GiB",
    },
}
REFUSED = {
    ("delay", units.seconds): "5m|5d|5mins|5 ms s|1,5s|-1s|s|.s|0x1s|nans|infs|1e999s|\u0665s|5mb",
    ("buffer", units.mebibytes): "2T|2mbit|2ib|2mm|2MB/s|1,5m|-2m|0m|m|0x2m|1e999m|2ms",
}


@pytest.fixture
def control(qprnicd):
    return Control(qprnicd("roce", flags=FLAGS))


def test_both_read_each_spelling_as_the_same_value(control):
    for (setting, read), values in ACCEPTED.items():
        for (number, shown), spellings in values.items():
            for typed in spellings.split("|"):
                assert read(typed) == pytest.approx(number), typed
                (row,) = control.qprnicctl("link", "set", 1, f"{setting}={typed}")
                assert row[setting] == shown, typed
                assert setting != "buffer" or units.looks_like_size(typed), typed


def test_both_refuse_the_same_spellings(control):
    for (setting, read), spellings in REFUSED.items():
        for typed in spellings.split("|"):
            with pytest.raises(LabError):
                read(typed)
            assert control.run("link", "set", 1, f"{setting}={typed}").returncode == 2, typed
