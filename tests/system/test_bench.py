# SPDX-License-Identifier: LGPL-2.1-or-later
"""The benchmark builds and judges rightly, and its one deterministic measure meets its target. Nothing is timed."""

import re

import pytest

from harness import TOP, run


def table(rows, **options):
    return run("awk", "-f", TOP / "tests/bench/table.awk", stdin=rows, **options).stdout


def test_fragmentation_refuses_under_one_arrival_in_a_thousand():
    _, _, row = run(TOP / "tools/bench", "fragmentation").stdout.splitlines()
    ours, first_fit, _ = map(float, re.findall(r"([\d.]+) %", row))
    assert ours < 0.1 and row.endswith("| met |")
    assert first_fit > 1, "the simulation is too easy to show anything"


def test_an_unknown_measure_lists_the_known_ones():
    assert "throughput" in run(TOP / "tools/bench", "speed", expect=2).stderr


@pytest.mark.parametrize("row, cells", [
    ("3\t2\t2x at most", "3.00 ms | 2.00 ms | 1.50x | 2x at most | met"),
    ("30\t2\t2x at most", "30.0 ms | 2.00 ms | 15.00x | 2x at most | missed"),
    ("0.5\t2\t1x at least", "0.500 ms | 2.00 ms | 0.25x | 1x at least | missed"),
    ("9\t-\tunder 40", "9.00 ms | - | - | under 40 ms | met"),
    ("100\t-\tunder 40", "100 ms | - | - | under 40 ms | missed"),
    ("1\t2\t-", "1.00 ms | 2.00 ms | 0.50x | - | -"),
])
def test_a_row_is_judged_by_its_target(row, cells):
    assert table(f"label\tms\t{row}\n") == f"| label | {cells} |\n"


def test_a_count_has_decimals_only_if_it_is_not_whole():
    assert table("label\texits\t1.99\t6\t-\n") == "| label | 1.99 exits | 6 exits | 0.33x | - | - |\n"


@pytest.mark.parametrize("rows", ["", "chatter\n", "label\tms\t1\t-\t2x at most\n"])
def test_a_measure_without_proper_rows_fails(rows):
    assert table(rows, expect=1) == ""
