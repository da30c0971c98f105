"""Reads Tenure's counters with jstat, its log with jvmind's parser and its heap dump with VisualVM's library.

Usage: check.py BUILD_DIRECTORY HEAP_LIBRARY_JAR. The `run` script beside it installs the tools and calls it.
"""

import json
import os
import pwd
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from gc_analyzer import parse_gc_log  # type: ignore[import-not-found]

# With these both collectors run every kind of pause that they have, and the same ones each time.
WORKLOAD = ["lru", "--scale=0.02", "--warmup=0", "--json"]
HEAP = ["-XX:+UseModelledClock", "-XX:ParallelGCThreads=1", "-Xmx20m", "-Xmn1m", "-XX:G1HeapRegionSize=128k"]
PAUSE_LINE = re.compile(r"\[gc\] GC\(\d+\) Pause ")
JSTAT_VIEWS = ["-gcutil", "-gccause", "-gccapacity", "-gcnew", "-gcold"]
METASPACE_COLUMN = re.compile(r"M$|MC|MU|CCS")


def expect(what: str, found: Any, wanted: Any, tolerance: float = 0) -> None:
    if found != wanted and not (tolerance and abs(found - wanted) <= tolerance):
        sys.exit(f"FAILED {what}: found {found!r}, expected {wanted!r}")
    print(f"ok     {what}: {found}")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


def flags(collector: str, log: Path) -> list[str]:
    return [*HEAP, f"-XX:+Use{collector}GC", "-XX:+UsePerfData", f"-Xlog:gc*:file={log}"]


def jstat(view: str, target: str) -> dict[str, str]:
    headings, values = output_of("jstat", "-J-Duser.language=en", view, target).splitlines()
    return dict(zip(headings.split(), values.split(), strict=False))


def pause_count(columns: dict[str, str]) -> int:
    return sum(int(columns[name]) for name in ("YGC", "FGC", "CGC"))


def check_waiting_process(pid: int, log: Path) -> None:
    logged = len(PAUSE_LINE.findall(log.read_text()))
    expect("it has had several pauses", logged > 1, True)
    expect("jstat counts the pauses so far", pause_count(jstat("-gc", str(pid))), logged)
    for view in JSTAT_VIEWS:
        blank = [name for name, value in jstat(view, str(pid)).items() if value == "-"]
        # A survivor space of no capacity has no percentage.
        missing = [name for name in blank if not METASPACE_COLUMN.match(name) and name not in ("S0", "S1")]
        expect(f"columns that jstat {view} lacks", missing, [])
    snapshot = output_of("jstat", "-J-Djstat.showUnsupported=true", "-snap", str(pid))
    expect("TLAB counters in jstat -snap", snapshot.count("sun.gc.tlab."), 12)
    expect("jps lists it", f"{pid} tenure" in output_of("jps").splitlines(), True)


def check_live_process(tenure: Path, collector: str, directory: Path) -> None:
    """A pause is counted before it is logged, so the two are compared while the program waits between pauses."""
    log, program = directory / "live.log", Path(__file__).with_name("waits.scm")
    # With a delay, the heap would collect by itself once the program is idle.
    command = [str(tenure), "run", str(program), *flags(collector, log), "-XX:UncommitDelay=0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        expect("the program says", process.stdout and process.stdout.readline().strip(), "waiting")
        check_waiting_process(process.pid, log)
    expect("exit status", process.returncode, 0)


def run_workload(tenure: Path, collector: str, log: Path, counters_copy: Path) -> dict[str, Any]:
    """Keeps the workload's last counters, and returns what its listener measured."""
    # The process removes its file as it ends. So it starts only once we have the file open, which it then takes over.
    command = ["sh", "-c", 'read -r _ && exec "$@"', "sh", str(tenure), "bench", *WORKLOAD, *flags(collector, log)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        counters = Path(f"/tmp/hsperfdata_{pwd.getpwuid(os.geteuid()).pw_name}/{process.pid}")
        counters.parent.mkdir(mode=0o755, exist_ok=True)
        with counters.open("w+b") as still_open:
            figures = process.communicate(b"\n")[0]
            counters_copy.write_bytes(still_open.read())
    expect("exit status", process.returncode, 0)
    expect("the counters file is left behind", counters.exists(), False)
    return json.loads(figures)


def check_counters_and_log(tenure: Path, collector: str, directory: Path) -> None:
    log, counters = directory / "gc.log", directory / "counters"
    api = run_workload(tenure, collector, log, counters)
    columns, parsed = jstat("-gc", counters.as_uri()), parse_gc_log(log.read_text())
    # `tenure bench` leaves out of its figures the full collection with which it starts.
    first, *pauses = [event.duration_ms for event in parsed["events"] if not event.is_concurrent]
    rounding = 0.0005 * (len(pauses) + 3)

    expect("the run has old collections", api["mixed_pauses" if collector == "G1" else "full_pauses"] > 0, True)
    expect("jstat's young pauses", int(columns["YGC"]), api["young_pauses"] + api["mixed_pauses"])
    expect("jstat's full pauses", int(columns["FGC"]), api["full_pauses"] + 1)
    expect("jstat's total in ms", float(columns["GCT"]) * 1000, api["pause_total_ms"] + first, tolerance=0.51)
    expect("the parser's collector", parsed["collector"], collector)
    expect("the parser's pauses", len(pauses) + 1, pause_count(columns))
    expect("the parser's total in ms", round(sum(pauses), 3), api["pause_total_ms"], tolerance=rounding)
    expect("the parser's longest in ms", max(pauses), api["pause_max_ms"], tolerance=0.0011)


def without_lifetimes(text: str) -> str:
    """Compilers differ in whether a type's name shows them."""
    return text.replace("<'_>", "").replace("'_, ", "")


def check_dump(example: Path, heap_library: str, collector: str, directory: Path) -> None:
    dump, reader = directory / "heap.hprof", Path(__file__).with_name("ReadDump.java")
    histogram = without_lifetimes(output_of(example, dump, f"-XX:+Use{collector}GC"))
    counted = {name: int(count) for count, name in re.findall(r"\d+: +(\d+) +\d+  (.*)", histogram)}
    report = without_lifetimes(output_of("java", "-cp", heap_library, reader, dump))
    found = dict(line.split("\t") for line in report.splitlines())

    expect("books in the histogram", counted["heap_dump::Book"], 20_000)
    for name, count in counted.items():
        java_name = re.sub(r"^\[(.*)\]$", r"\1[]", name)
        expect(f"VisualVM's count of {java_name}", int(found[java_name]), count)
    expect("a book's fields", [found[key] for key in ("number", "rating", "title")], ["12345", "4.5", "Volume 12345"])
    # The shorter path is through a weak reference, and must not be taken.
    path = [re.sub(r"\w+::", "", step) for step in found["path"].split(" <- ")]
    expect("its path from a root", path, ["Book", "Field<Book>[]", "Shelf", "java.lang.Object[]", "Library"])
    # VisualVM takes an array's header for a word longer than it is.
    expect("the bytes of its shelf's 500 references", int(found["array"]), 24 + 500 * 8)
    expect("the bytes that the root retains", found["retained"], found["total"])


def main() -> None:
    build, heap_library = Path(sys.argv[1]), sys.argv[2]
    for collector in ("Parallel", "G1"):
        print(f"-- {collector}")
        with tempfile.TemporaryDirectory() as directory:
            check_live_process(build / "tenure", collector, Path(directory))
            check_counters_and_log(build / "tenure", collector, Path(directory))
            check_dump(build / "examples/heap_dump", heap_library, collector, Path(directory))


if __name__ == "__main__":
    main()
