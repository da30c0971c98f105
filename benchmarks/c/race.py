#!/usr/bin/env python3
"""Times the unrooted C workloads against Boehm's collector, or against the same source with precise roots.

Boehm starts with the workload's roomy heap, and may grow. Tenure gets a limit under which the unrooted program's peak
resident memory stays within Boehm's. Every checksum is checked, and the programs take turns so that noise falls on all
alike. It needs a C compiler, pkg-config and Boehm's collector (Debian's libgc-dev).
"""

import argparse
import csv
import json
import math
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
OUT = ROOT / "target" / "c-benchmarks"
COLLECTORS = {"G1": "-XX:+UseG1GC", "Parallel": "-XX:+UseParallelGC"}
CHECKSUM_COLUMNS = {1.0: "checksum", 0.1: "checksum_small"}
# A child's peak counts this script's memory from before the exec, so a heap must be well above that.
LEAST_HEAP_MIB = 32
MAXRSS_PER_MIB = 1 << (20 if sys.platform == "darwin" else 10)


@dataclass
class Workload:
    name: str
    scale: float
    roomy_mib: int
    # At a scale that the table lacks, the first program's answer binds the rest.
    checksum: str | None

    @staticmethod
    def source(name: str) -> Path:
        return HERE / f"{name.replace('-', '_')}.c"

    def program(self, build: str) -> str:
        return f"{OUT}/{self.name}-{build}"

    def run(self, command: list[str], heap: list[str]) -> tuple[float, float]:
        """The seconds that a program reports, and its peak resident memory in MiB."""
        command = [*command, *heap, "--scale", str(self.scale)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            assert child.stdout
            line = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            sys.exit(f"error: `{' '.join(command)}` ended with status {child.returncode}")
        figures = json.loads(line)
        self.checksum = self.checksum or figures["checksum"]
        if figures["checksum"] != self.checksum:
            sys.exit(f"error: `{' '.join(command)}` gave the checksum {figures['checksum']}, not {self.checksum}")
        return figures["seconds"], usage.ru_maxrss / MAXRSS_PER_MIB


@dataclass
class Entry:
    workload: Workload
    command: list[str]
    heap: list[str]
    times: list[float] = field(default_factory=list)
    peaks: list[float] = field(default_factory=list)

    def run(self) -> None:
        seconds, peak = self.workload.run(self.command, self.heap)
        self.times.append(seconds)
        self.peaks.append(peak)
        program = " ".join([Path(self.command[0]).name, *self.command[1:], *self.heap])
        print(f"{program}: {seconds:.3f} s, {peak:.0f} MiB", file=sys.stderr)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


# By workload, collector and build.
Entries = dict[tuple[str, str, str], Entry]


def output(*command: str | Path, cwd: Path = ROOT) -> str:
    result = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"error: `{' '.join(map(str, command))}` ended with status {result.returncode}")
    return result.stdout


def build_rust(directory: Path, package: str) -> str:
    """The path of the package's program."""
    messages = output("cargo", "build", "--release", "-p", package, "--message-format=json-render-diagnostics", cwd=directory)
    return str(next(path for line in messages.splitlines() if (path := json.loads(line).get("executable"))))


def build_c(workloads: list[Workload], prefix: Path, wide: bool) -> None:
    system = output("pkg-config", "--static", "--libs-only-l", prefix / "lib/pkgconfig/tenure.pc").split()
    tenure = [f"-I{prefix}/include", f"{prefix}/lib/libtenure.a", *(name for name in system if name != "-ltenure")]
    tenure += ["-DWIDE_SLOTS"] if wide else []
    # Both collectors are linked statically, so that neither pays for calls through a table.
    boehm_directory = output("pkg-config", "--variable=libdir", "bdw-gc").strip()
    boehm = ["-DUSE_BOEHM", *output("pkg-config", "--cflags", "bdw-gc").split(), f"{boehm_directory}/libgc.a", "-pthread"]
    OUT.mkdir(parents=True, exist_ok=True)
    for workload in workloads:
        source = Workload.source(workload.name)
        for build, flags in [("precise", tenure), ("unrooted", ["-DUNROOTED", *tenure]), ("boehm", boehm)]:
            output(os.environ.get("CC", "cc"), "-O2", "-DNDEBUG", source, *flags, "-lm", "-o", workload.program(build))


def fixed_heap(mib: int) -> list[str]:
    return [f"-Xms{mib}m", f"-Xmx{mib}m"]


def against_boehm(workloads: list[Workload]) -> Entries:
    entries: Entries = {}
    for workload in workloads:
        # With its own first size, Boehm would collect far more often.
        boehm = Entry(workload, [workload.program("boehm")], [f"-Xms{workload.roomy_mib}m"])
        boehm.run()
        entries[workload.name, "", "boehm"] = boehm
        for collector, flag in COLLECTORS.items():
            # The limit leaves out the side tables and the program itself, so it is lowered until the peak fits.
            allowed, limit = 0.99 * boehm.peaks[0], math.floor(0.93 * boehm.peaks[0]) - 4
            while True:
                unrooted = Entry(workload, [workload.program("unrooted"), flag], fixed_heap(limit))
                unrooted.run()
                if unrooted.peaks[0] <= allowed:
                    break
                limit -= math.ceil(unrooted.peaks[0] - allowed)
            entries[workload.name, collector, "unrooted"] = unrooted
    return entries


def report_against_boehm(workloads: list[Workload], entries: Entries) -> None:
    print("| Workload | Boehm, s | MiB |", *(f"{name}, s | MiB | Gain |" for name in COLLECTORS))
    print("|---|" + "--:|" * (2 + 3 * len(COLLECTORS)))
    gains: dict[str, list[float]] = {collector: [] for collector in COLLECTORS}
    for workload in workloads:
        boehm = entries[workload.name, "", "boehm"]
        row = f"| {workload.name} | {boehm.seconds:.2f} | {max(boehm.peaks):.0f} |"
        for collector in COLLECTORS:
            unrooted = entries[workload.name, collector, "unrooted"]
            gains[collector].append(boehm.seconds / unrooted.seconds)
            row += f" {unrooted.seconds:.2f} | {max(unrooted.peaks):.0f} | {gains[collector][-1]:.2f} |"
        print(row)
    print("| Geometric mean | | |", *(f"| | **{statistics.geometric_mean(of):.2f}** |" for of in gains.values()))


def against_precise(workloads: list[Workload]) -> Entries:
    return {
        (workload.name, collector, build): Entry(workload, [workload.program(build), flag], fixed_heap(workload.roomy_mib))
        for workload in workloads
        for collector, flag in COLLECTORS.items()
        for build in ["precise", "unrooted"]
    }


def report_against_precise(workloads: list[Workload], entries: Entries) -> None:
    """A machine's speed drifts by more than the difference, so each run is compared with the one next to it."""
    print("| Collector |", *(f"{workload.name} |" for workload in workloads), "Geometric mean |")
    print("|---|" + "--:|" * (len(workloads) + 1))
    for collector in COLLECTORS:
        costs = []
        for workload in workloads:
            precise, unrooted = (entries[workload.name, collector, build].times for build in ["precise", "unrooted"])
            costs.append(statistics.median(u / p for u, p in zip(unrooted, precise, strict=True)))
        print(f"| {collector} |", *(f"{cost:.2f} |" for cost in costs), f"**{statistics.geometric_mean(costs):.3f}** |")


def against_rust(workloads: list[Workload]) -> Entries:
    rust, jit = build_rust(ROOT, "tenure-cli"), build_rust(ROOT / "examples/jit", "tenure-jit-example")
    entries: Entries = {}
    for workload in workloads:
        commands = {"rust": [rust, "bench", workload.name, "--json"], "precise": [workload.program("precise")]}
        commands |= {"jit": [jit]} if workload.name == "binary-trees" else {}
        for collector, flag in COLLECTORS.items():
            for build, command in commands.items():
                entries[workload.name, collector, build] = Entry(workload, [*command, flag], fixed_heap(workload.roomy_mib))
    return entries


def report_against_rust(workloads: list[Workload], entries: Entries) -> None:
    print("| Workload | Collector | Rust, s | C, s | JIT, s |\n|---|---|--:|--:|--:|")
    for workload in workloads:
        for collector in COLLECTORS:
            row = [entries.get((workload.name, collector, build)) for build in ["rust", "precise", "jit"]]
            print(f"| {workload.name} | {collector} |", *(f"{entry.seconds:.3f} |" if entry else "|" for entry in row))


def main() -> None:
    with open(ROOT / "benchmarks/hotspot/workloads.tsv", encoding="utf-8-sig", newline="") as file:
        rows = {row["workload"]: row for row in csv.DictReader(file, delimiter="\t") if Workload.source(row["workload"]).exists()}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5, help="runs of each program; the median counts (default 5)")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the full work and heap (default 1)")
    parser.add_argument("--only", nargs="+", choices=list(rows), default=list(rows), help="the workloads to run")
    parser.add_argument("--wide", action="store_true", help="build Tenure's programs with plain pointers as slots")
    races = parser.add_mutually_exclusive_group()
    races.add_argument("--roots", action="store_true", help="race conservative roots against precise ones")
    races.add_argument("--rust", action="store_true", help="race precise C against `tenure bench` and the JIT example")
    parser.add_argument("--prefix", type=Path, help="an installed libtenure, instead of one built from this checkout")
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--build-only", action="store_true", help="build the C programs, and stop")
    steps.add_argument("--no-build", action="store_true", help="run the C programs that were built last")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not 0.01 <= arguments.scale <= 100:
        parser.error("--scale must be from 0.01 to 100")

    workloads = []
    for name in dict.fromkeys(arguments.only):
        heap = max(LEAST_HEAP_MIB, round(int(rows[name]["roomy_mib"]) * arguments.scale))
        column = CHECKSUM_COLUMNS.get(arguments.scale)
        workloads.append(Workload(name, arguments.scale, heap, rows[name][column] if column else None))
    if not arguments.no_build:
        if not arguments.prefix:
            output(ROOT / "crates/tenure-capi/install.sh", OUT)
        build_c(workloads, (arguments.prefix or OUT).resolve(), arguments.wide)
    if arguments.build_only:
        return

    if arguments.rust:
        entries, report = against_rust(workloads), report_against_rust
    elif arguments.roots:
        entries, report = against_precise(workloads), report_against_precise
    else:
        entries, report = against_boehm(workloads), report_against_boehm
    for run in range(arguments.runs):
        for entry in reversed(entries.values()) if run % 2 else entries.values():
            if len(entry.times) == run:
                entry.run()
    report(workloads, entries)


if __name__ == "__main__":
    main()
