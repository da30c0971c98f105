#!/usr/bin/env python3
"""Times the C programs, the JIT example and Boehm's collector against `tenure bench`, in one run.

It builds everything first, checks every checksum, and takes the programs in turn so that noise falls on all alike.
It needs a C compiler, pkg-config and Boehm's collector (Debian's libgc-dev).
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
OUT = ROOT / "target" / "c-benchmarks"
WORKLOADS = ["binary-trees", "splay"]
COLLECTORS = {"g1": "-XX:+UseG1GC", "parallel": "-XX:+UseParallelGC"}


@dataclass
class Entry:
    command: list[str]
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def output(*command: str | Path, cwd: Path = ROOT) -> str:
    result = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"error: `{' '.join(map(str, command))}` ended with status {result.returncode}")
    return result.stdout


def build_rust(directory: Path, package: str) -> str:
    """The path of the package's program."""
    messages = output("cargo", "build", "--release", "-p", package, "--message-format=json-render-diagnostics", cwd=directory)
    return str(next(path for line in messages.splitlines() if (path := json.loads(line).get("executable"))))


def build_c() -> None:
    output(ROOT / "crates/tenure-capi/install.sh", OUT)
    system = output("pkg-config", "--static", "--libs-only-l", OUT / "lib/pkgconfig/tenure.pc").split()
    tenure = [f"-I{OUT}/include", f"{OUT}/lib/libtenure.a", *(name for name in system if name != "-ltenure")]
    # Both collectors are linked statically, so that neither pays for calls through a table.
    boehm_directory = output("pkg-config", "--variable=libdir", "bdw-gc").strip()
    boehm = ["-DUSE_BOEHM", *output("pkg-config", "--cflags", "bdw-gc").split(), f"{boehm_directory}/libgc.a", "-pthread"]
    for workload in WORKLOADS:
        source = HERE / f"{workload.replace('-', '_')}.c"
        for name, flags in [("tenure", tenure), ("boehm", boehm)]:
            output(os.environ.get("CC", "cc"), "-O2", "-DNDEBUG", source, *flags, "-lm", "-o", OUT / f"{workload}-{name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5, help="runs of each program; the median counts (default 5)")
    parser.add_argument("--small", action="store_true", help="a tenth of the work, to try the script")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    scale, checksum = ("0.1", "checksum_small") if arguments.small else ("1", "checksum")
    with open(ROOT / "benchmarks/hotspot/workloads.tsv", encoding="utf-8-sig", newline="") as file:
        rows = {row["workload"]: row for row in csv.DictReader(file, delimiter="\t")}

    build_c()
    rust, jit = build_rust(ROOT, "tenure-cli"), build_rust(ROOT / "examples/jit", "tenure-jit-example")
    entries: dict[tuple[str, str, str], Entry] = {}
    for workload in WORKLOADS:
        # Everyone starts with the whole heap; Boehm would otherwise collect far more often than its limit asks.
        heap = [f"-Xm{which}{rows[workload]['roomy_mib']}m" for which in "sx"]
        entries[workload, "", "boehm"] = Entry([f"{OUT}/{workload}-boehm", *heap])
        for collector, flag in COLLECTORS.items():
            entries[workload, collector, "rust"] = Entry([rust, "bench", workload, "--json", flag, *heap])
            entries[workload, collector, "c"] = Entry([f"{OUT}/{workload}-tenure", flag, *heap])
            if workload == "binary-trees":
                entries[workload, collector, "jit"] = Entry([jit, flag, *heap])

    for run in range(arguments.runs):
        print(f"run {run + 1} of {arguments.runs}", file=sys.stderr)
        for (workload, _, _), entry in entries.items():
            figures = json.loads(output(*entry.command, "--scale", scale))
            if figures["checksum"] != rows[workload][checksum]:
                sys.exit(f"error: `{' '.join(entry.command)}` gave the wrong checksum, {figures['checksum']}")
            entry.seconds.append(figures["seconds"])
    report(entries)


def report(entries: dict[tuple[str, str, str], Entry]) -> None:
    print("| Workload | Collector | Rust, s | C, s | C / Rust | JIT, s | JIT / Rust | Boehm, s | Boehm / C |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    gains: dict[str, list[float]] = {collector: [] for collector in COLLECTORS}
    for workload in WORKLOADS:
        boehm = entries[workload, "", "boehm"].median
        for collector in COLLECTORS:
            rust, c = entries[workload, collector, "rust"].median, entries[workload, collector, "c"].median
            jit = entries.get((workload, collector, "jit"))
            jit_cells = f"{jit.median:.3f} | {jit.median / rust:.2f}" if jit else " | "
            gains[collector].append(boehm / c)
            print(
                f"| {workload} | {collector} | {rust:.3f} | {c:.3f} | {c / rust:.2f} | {jit_cells} "
                f"| {boehm:.3f} | {boehm / c:.2f} |"
            )
    print()
    for collector, ratios in gains.items():
        print(f"Boehm / C, geometric mean, {collector}: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
