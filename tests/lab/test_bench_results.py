# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The benchmark's arithmetic, on samples whose results are known."""

import json
import math

import pytest

from qprnic_dev.bench.results import (
    IWARP,
    MEMCPY,
    ROCE,
    RXE,
    SIW,
    Measure,
    Results,
    Target,
    better_peer,
    memcpy,
    one,
    own,
    show,
)

WRITES = Measure("Writes", "MiB/s")
OVER_TAPS = Measure("Writes over taps", "MiB/s")
LATENCY = Measure("Latency", "µs")
# In each row of three, the mean is not the median.
SAMPLES = {
    WRITES: {
        MEMCPY: [1000],
        ROCE: [900, 100, 800],
        IWARP: [400, 600],
        RXE: [10, 11, 3],
        SIW: [20],
    },
    OVER_TAPS: {ROCE: [200], IWARP: [250]},
    LATENCY: {ROCE: [2], IWARP: [5], RXE: [400, 100, 900], SIW: [300]},
}
SHARE = Target(WRITES, "share of memcpy", memcpy, least=0.6)


@pytest.fixture
def results() -> Results:
    filled = Results()
    for measure, subjects in SAMPLES.items():
        for subject, values in subjects.items():
            for value in values:
                filled.add(measure, subject, value)
    return filled


def test_a_figure_is_the_median_of_its_samples(results: Results) -> None:
    assert [results.median(WRITES, subject) for subject in (ROCE, IWARP, RXE)] == [800, 500, 10]


def test_a_sample_that_could_not_be_taken_is_left_out(results: Results) -> None:
    results.add(WRITES, ROCE, math.nan)
    results.samples[WRITES][IWARP].clear()
    results.targets.append(SHARE)
    assert results.ratios(SHARE) == {ROCE: 0.8}
    assert "iWARP no sample" in " ".join(results.table().split())
    assert "NaN" not in json.dumps(results.as_json())


@pytest.mark.parametrize(
    ("target", "roce", "iwarp"),
    [
        (Target(LATENCY, "itself", one), 2, 5),
        (SHARE, 0.8, 0.5),
        (Target(OVER_TAPS, "share of its own", own(WRITES)), 0.25, 0.5),
        (Target(WRITES, "the faster peer", better_peer()), 40, 25),
        (Target(OVER_TAPS, "the faster peer elsewhere", better_peer(WRITES)), 10, 12.5),
        (Target(LATENCY, "below the quicker peer", better_peer(), inverted=True), 50, 20),
    ],
)
def test_only_the_card_is_held_against_a_yardstick(
    results: Results, target: Target, roce: float, iwarp: float
) -> None:
    assert results.ratios(target) == {ROCE: roce, IWARP: iwarp}


@pytest.mark.parametrize(
    ("bounds", "met"), [({"least": 2}, [False, True, True]), ({"most": 2}, [True, True, False])]
)
def test_a_target_is_met_up_to_its_bound(bounds: dict, met: list[bool]) -> None:
    target = Target(LATENCY, "itself", one, **bounds)
    assert [target.met_by(ratio) for ratio in (1.99, 2, 2.01)] == met


def test_the_table_gives_the_range_and_each_verdict_under_its_measure(results: Results) -> None:
    results.targets += [Target(LATENCY, "itself", one, most=4), SHARE]
    lines = [" ".join(line.split()) for line in results.table().splitlines()]
    assert lines[:4] == [
        "median least most",
        "Writes (MiB/s)",
        "memcpy 1,000 1,000 1,000",
        "RoCE 800 100 900",
    ]
    assert lines[7] == "share of memcpy ≥ 0.6: RoCE 0.8 met, iWARP 0.5 MISSED"
    assert lines[-1] == "itself ≤ 4: RoCE 2 met, iWARP 5 MISSED"


def test_the_json_has_every_sample_median_and_ratio(results: Results) -> None:
    results.targets.append(SHARE)
    writes, *others = json.loads(json.dumps(results.as_json()))
    ratios = {ROCE: 0.8, IWARP: 0.5}
    assert writes == {
        "measure": "Writes",
        "unit": "MiB/s",
        "samples": SAMPLES[WRITES],
        "medians": {MEMCPY: 1000, ROCE: 800, IWARP: 500, RXE: 10, SIW: 20},
        "targets": [{"ratio": "share of memcpy", "least": 0.6, "most": None, "values": ratios}],
    }
    assert [other["targets"] for other in others] == [[], []]


def test_a_figure_keeps_three_digits_and_all_before_the_point() -> None:
    figures = (0.012345, 12.345, 99.96, 22393.4)
    assert [show(figure) for figure in figures] == ["0.0123", "12.3", "100", "22,393"]
