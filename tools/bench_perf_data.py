"""What it costs to read perf.data: tgprof to folded stacks, against perf script to text."""

from __future__ import annotations

import functools
import os
from typing import Iterator
from unittest import mock

from harness import TGPROF, build, mariadb, output_of
from measure import Cost, alternate, median, ratio, run, warm_memory

TITLE = "perf.data to folded stacks, in CPU time"
HEADINGS = "|Samples|tgprof|perf script --no-inline|Ratio|Peak memory"


def record(stacks: str, rate: int, *target: object) -> None:
    options = ["--no-bpf-event", "-m", "4M", "-e", "cpu-clock", "-F", rate, "--call-graph", stacks]
    output_of("perf", "record", "-o", "perf.data", *options, *target, input="\n")


def run_warm(command: list[object]) -> Cost:
    warm_memory()
    return run(command)


def compare(label: str) -> list[object]:
    commands: dict[str, list[object]] = {
        "tgprof": [TGPROF, "report", "perf.data", "--format", "folded"],
        "perf": ["perf", "script", "-i", "perf.data", "--no-inline"],
    }
    samples = output_of(*commands["perf"], "-G", "-F", "tid").count("\n")
    costs = alternate({name: functools.partial(run_warm, each) for name, each in commands.items()})
    ours, theirs = costs["tgprof"], costs["perf"]
    return [
        label,
        f"{samples:,}",
        f"{median(ours, 'cpu') * 1e3:,.0f} ms",
        f"{median(theirs, 'cpu') * 1e3:,.0f} ms",
        f"{ratio(theirs, ours):.1f}x",
        f"{median(ours, 'peak_mb'):.0f} MB",
    ]


def comparisons() -> Iterator[list[object]]:
    program = build("stacks", "-fno-omit-frame-pointer")
    for stacks, rate, seconds in [
        ("fp", 999, 1),
        ("fp", 25_000, 8),
        ("dwarf", 999, 1),
        ("dwarf", 10_000, 4),
    ]:
        record(stacks, rate, "--", program, "paths", seconds)
        yield compare(f"A small program, {stacks}")
    with mariadb() as server:
        for stacks, seconds in [("fp", 1), ("fp", 10), ("dwarf", 1), ("dwarf", 10)]:
            with server.under_load():
                record(stacks, 1999, "-p", server.pid, "--", "sleep", seconds)
            yield compare(f"MariaDB, {stacks}")


def lines() -> list[list[object]]:
    # perf keeps its build-id cache in the home directory.
    with mock.patch.dict(os.environ, HOME=os.getcwd()):
        return list(comparisons())
