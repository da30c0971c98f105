#!/usr/bin/env python3
"""Measures how the workloads behave as the heap or the work grows, with the flags of `compare.py`.

Most figures are from one run, so look at the trends rather than at the last digit.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from compare import COLLECTORS, HERE, Row, heap_flags, java_command, read_workloads

SIDES = ("Tenure", "HotSpot")
BOTH_COLLECTORS = ("parallel", "g1")
# As multiples of the live data. The tight heap is 1.6, and the roomy one 3.
HEAP_FACTORS = (1.3, 1.6, 2, 3, 5)
LARGE_SCALE = 10
# A run at scale 1 is short enough for one burst of noise to spoil it.
SMALL_RUNS = 3

Figures = dict[str, Any]
# By workload, side and collector: the seconds at each heap factor.
Curves = dict[str, dict[tuple[str, str], list[float]]]


@dataclass(frozen=True)
class Runner:
    tenure: str
    java: list[str]

    def run(self, side: str, row: Row, collector: str, mib: int, scale: int = 1) -> Figures:
        """A workload's figures. A JVM that fails, as in too small a heap, takes NaN seconds."""
        flags = [*heap_flags(mib), *COLLECTORS[collector]]
        work = [row["workload"], "--scale", str(scale)]
        program = [self.tenure, "bench", "--json", *flags] if side == "Tenure" else [*self.java, *flags, "Main"]
        try:
            done = subprocess.run([*program, *work], capture_output=True, text=True, check=True, timeout=60 * scale)
        except subprocess.SubprocessError as error:
            if side == "Tenure":
                sys.exit(str(error))
            return {"seconds": math.nan}
        figures: Figures = json.loads(done.stdout.splitlines()[-1])
        if scale == 1 and figures["checksum"] != row["checksum"]:
            sys.exit(f"wrong checksum from {side} for {row['workload']}")
        return figures


def memory(runner: Runner, rows: list[Row]) -> Iterator[str]:
    yield "| Workload | Heap | -Xmx, MiB | Parallel, MiB | G1, MiB | 1.08 × -Xmx + 8 |\n|---|---|--:|--:|--:|--:|"
    for row in rows:
        for heap in ("tight", "roomy"):
            mib = int(row[f"{heap}_mib"])
            parallel, g1 = (runner.run("Tenure", row, name, mib)["peak_rss_mib"] for name in BOTH_COLLECTORS)
            yield f"| {row['workload']} | {heap} | {mib} | {parallel:.0f} | {g1:.0f} | {1.08 * mib + 8:.0f} |"


def scale(runner: Runner, rows: list[Row]) -> Iterator[str]:
    yield "| Workload | Tenure, s | HotSpot, s | Growth against HotSpot's |\n|---|--:|--:|--:|"
    for row in rows:
        mib = int(row["roomy_mib"])
        turns = [[runner.run(side, row, "parallel", mib)["seconds"] for side in SIDES] for _ in range(SMALL_RUNS)]
        large = [runner.run(side, row, "parallel", mib * LARGE_SCALE, LARGE_SCALE) for side in SIDES]
        if len({figures["checksum"] for figures in large if "checksum" in figures}) > 1:
            sys.exit(f"the checksums of {row['workload']} differ at scale {LARGE_SCALE}")
        times = [(statistics.median(small), after["seconds"]) for small, after in zip(zip(*turns), large)]
        ours, theirs = (after / before for before, after in times)
        cells = " | ".join(f"{before:.2f} → {after:.1f}" for before, after in times)
        yield f"| {row['workload']} | {cells} | {ours / theirs:.2f} |"


def goal(runner: Runner, rows: list[Row]) -> Iterator[str]:
    yield "| Workload | Scale | 99th percentile, ms | Longest pause, ms | Full pauses |\n|---|--:|--:|--:|--:|"
    for row in rows:
        for k in (1, LARGE_SCALE) if row["latency"] == "yes" else ():
            got = runner.run("Tenure", row, "g1-10ms", int(row["roomy_mib"]) * k, k)
            yield f"| {row['workload']} | {k} | {got['pause_p99_ms']:.1f} | {got['pause_max_ms']:.1f} | {got['full_pauses']} |"


def heap(runner: Runner, rows: list[Row]) -> Iterator[str]:
    curves: Curves = {}
    # A workload with next to no live data has no heap that is a multiple of it.
    for row in (row for row in rows if int(row["live_mib"]) > 1):
        lines = curves[row["workload"]] = {(side, name): [] for side in SIDES for name in BOTH_COLLECTORS}
        for factor in HEAP_FACTORS:
            mib = 4 * round(int(row["live_mib"]) * factor / 4)
            for (side, name), seconds in lines.items():
                seconds.append(runner.run(side, row, name, mib)["seconds"])
        for (side, name), seconds in lines.items():
            yield f"{row['workload']} {side} {name}: " + " ".join(f"{value:.2f}" for value in seconds)
    draw(curves, "heap-size.svg")
    yield "The chart is in heap-size.svg."


def draw(curves: Curves, path: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams["svg.fonttype"] = "none"
    columns = min(len(curves), 4)
    rows = math.ceil(len(curves) / columns)
    figure = Figure(figsize=(2.6 * columns, 2.5 * rows + 0.6), layout="constrained")
    for index, (workload, lines) in enumerate(curves.items()):
        axes = figure.add_subplot(rows, columns, index + 1, title=workload)
        for (side, name), seconds in lines.items():
            colour, style = "tab:blue" if side == "Tenure" else "tab:orange", "o-" if name == "parallel" else "s--"
            axes.plot(HEAP_FACTORS, seconds, style, color=colour, markersize=3, label=f"{side}, {name}")
        axes.set_ylim(bottom=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel("heap, as a multiple of the live data")
    figure.supylabel("seconds")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    measures = {"memory": memory, "scale": scale, "goal": goal, "heap": heap}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "measure",
        choices=measures,
        help="peak resident memory; the Parallel collectors at ten times the work; G1's pauses with a goal of 10 ms; "
        "or a chart of time against heap size, which needs matplotlib",
    )
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument("--tenure", default="target/release/tenure", help="the tenure program")
    parser.add_argument("--jdk", help="home of a JDK 25 or later; default: one under /usr/lib/jvm")
    args = parser.parse_intermixed_args()
    rows = {row["workload"]: row for row in read_workloads(HERE)}
    if unknown := set(args.workloads) - set(rows):
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as classes:
        runner = Runner(args.tenure, java_command(args.jdk, HERE, classes) if args.measure in ("scale", "heap") else [])
        for line in measures[args.measure](runner, [rows[name] for name in args.workloads or rows]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
