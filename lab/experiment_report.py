# SPDX-License-Identifier: LGPL-2.1-or-later
"""Turns what L0 noted during the experiments into figures and tables."""

import statistics
from collections import defaultdict
from typing import Any

# As a variant and as a mechanism: unencrypted nesting.
BASELINE = "none"

# By workload and then by "exits" or "seconds": a value for each run.
Figures = dict[str, dict[str, list[float]]]


def read_marks(text: str) -> dict[str, Figures]:
    """By guest. Each workload has a line for its beginning and one for its end."""
    figures: dict[str, Figures] = defaultdict(lambda: defaultdict(lambda: {"exits": [], "seconds": []}))
    lines = [line.split() for line in text.splitlines()]
    for (guest, workload, _, began, before), (*_, ended, after) in zip(lines[::2], lines[1::2], strict=True):
        figures[guest][workload]["exits"].append(int(after) - int(before))
        figures[guest][workload]["seconds"].append(round(float(ended) - float(began), 6))
    return figures


def table(configurations: list[Any], unit: str) -> str:
    baseline = next((item["workloads"] for item in configurations if item["variant"] == BASELINE), None)
    workloads = list(configurations[0]["workloads"])

    def cell(figures: Figures, workload: str) -> str:
        median = statistics.median(figures[workload][unit])
        text = f"{median:.0f}" if unit == "exits" else f"{median:.3f}"
        base = statistics.median(baseline[workload][unit]) if baseline and figures is not baseline else 0
        return f"{text} ({median / base:.2f}x)" if base else text

    rows = [["L0's exits" if unit == "exits" else "Seconds", *workloads], ["---", *("--:" for _ in workloads)]]
    for item in configurations:
        label = "unencrypted" if item["variant"] == BASELINE else f"{item['mechanism']} on {item['variant']}"
        rows.append([label, *(cell(item["workloads"], workload) for workload in workloads)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def tables(report: Any) -> str:
    """In Markdown, with each figure the median of its runs."""
    exits, seconds = (table(report["configurations"], unit) for unit in ("exits", "seconds"))
    emulated = "This is an emulated machine, whose seconds say nothing of hardware and are left out."
    return f"{exits}\n\n{emulated if report['emulated'] else seconds}"
