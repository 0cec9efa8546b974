"""Measures tgprof beside perf, and prints Markdown. `make bench ROWS="a b"` picks rows."""

from __future__ import annotations

import contextlib
import functools
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Callable, Sequence

import bench_calls
import bench_perf_data
import bench_types
import bench_waits
from bench_tables import added, compare, own_columns, slowdowns, started, starter, table
from harness import (
    ROOT,
    TGPROF,
    Process,
    Workload,
    build,
    cpu_seconds,
    in_cgroup,
    mariadb,
    read_line,
    running,
    scratch_cgroup,
)
from measure import (
    PERF_RECORD,
    ROUNDS,
    Cost,
    Tool,
    alternate,
    bpftrace,
    measure,
    median,
    on_one_cpu,
    perf,
    ratio,
    run,
    tgprof,
    time_work,
)

GETPPID = "syscalls:sys_enter_getppid"
READ_ONLY = "oltp_read_only"
COUNTED = ["-e", "task-clock,context-switches,page-faults"]
ROWS: dict[str, Callable[[], None]] = {}


def row(function: Callable[[], None]) -> Callable[[], None]:
    ROWS[function.__name__] = function
    return function


def let_kernel_settle() -> None:
    time.sleep(0.2)  # for it to finish clearing up after the one before


def first_line_ms(pid: int) -> float:
    let_kernel_settle()
    began = time.monotonic()
    process = Process(
        [TGPROF, "-p", pid, "-F", 999], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    read_line(process.stdout)
    elapsed = time.monotonic() - began
    process.end()
    return elapsed * 1e3


def after_a_pause(command: Sequence[object]) -> Cost:
    let_kernel_settle()
    return run(command)


def race(label: str, ours: Sequence[object], theirs: Sequence[object]) -> list[object]:
    costs = alternate(
        {"tgprof": lambda: after_a_pause(ours), "perf": lambda: after_a_pause(theirs)}
    )
    return [
        label,
        *(
            f"{median(each, 'wall') * 1e3:.0f} ms, {median(each, 'peak_mb'):.0f} MB"
            for each in costs.values()
        ),
        f"{ratio(costs['perf'], costs['tgprof'], 'wall'):.1f}",
    ]


@row
def attach() -> None:
    lines = []
    for threads in (10, 5000):
        with started("threads", "crowd", threads) as workload:
            workload.go()
            target, limited = ["-p", workload.pid], ["prlimit", "--nofile=256:256", TGPROF]
            lines.append(
                race(
                    f"Sampling, {threads} threads",
                    [*limited, *target, "-d", "1ms"],
                    [*PERF_RECORD, "-e", "cpu-clock", *target, "--", "true"],
                )
            )
            lines.append(
                race(
                    f"Counting, {threads} threads",
                    [*limited, "stat", *COUNTED, *target, "-d", "1ms"],
                    ["perf", "stat", *COUNTED, *target, "--", "true"],
                )
            )
            first = statistics.median(first_line_ms(workload.pid) for _ in range(ROUNDS))
            lines.append([f"First line at 999 Hz, {threads} threads", f"{first:.0f} ms", "", ""])
    with started("threads", "crowd", 10) as workload:
        for event in (GETPPID, "syscalls:*"):
            command = [TGPROF, "-p", workload.pid, "-e", event, "-d", "1ms"]
            wall = median([after_a_pause(command) for _ in range(ROUNDS)], "wall")
            lines.append([f"`{event}`", f"{wall * 1e3:.0f} ms", "", ""])
    table("Attaching and leaving", "|tgprof|perf|Ratio", lines)


def stack_tools(frequency: int, perf_stack_bytes: int, label: str = "") -> dict[str, Tool]:
    rate = ["-e", "cpu-clock", "-F", frequency]
    return {
        f"tgprof{label}, folded": tgprof(*rate, "--format", "folded"),
        f"tgprof{label}, JSON": tgprof(*rate, "-g"),
        f"perf{label}": perf(*rate, "--call-graph", f"dwarf,{perf_stack_bytes}"),
    }


DEEP_STACK_TOOLS = stack_tools(4999, 18432)
DATABASE_STACK_TOOLS = stack_tools(999, 65528, " at 999 Hz")


@row
def stacks() -> None:
    compare(
        "Whole stacks of 45 frames and 17 KB, at 4,999 Hz",
        starter("stacks", "timed", 9e9),
        DEEP_STACK_TOOLS,
    )


def with_bpftrace(tools: dict[str, Tool], *script: str) -> dict[str, Tool]:
    usable = shutil.which("bpftrace") and os.path.exists("/sys/kernel/tracing/events")
    return {**tools, "bpftrace": bpftrace(*script)} if usable else tools


@row
def where() -> None:
    lines = []
    for name, event, expression in (
        ("calls", "syscalls:sys_exit_getppid", "ret<0"),
        ("calls", "raw_syscalls:sys_enter", "id<0 || id>1000"),
        ("faults", "page-faults", "period>1"),
    ):
        tool = tgprof("-e", event, "-g", "--where", expression)
        start = starter(name, "flood", 2e5)
        contenders: dict[str, Callable[[], Cost]] = {
            "alone": functools.partial(measure, None, start),
            "filtered": functools.partial(measure, tool, start),
            "floor": functools.partial(measure, tool, start, True),
        }
        costs = alternate(contenders, 3 * ROUNDS)
        added_times = [added(costs[each], costs["alone"]) for each in ("filtered", "floor")]
        lines.append([f"`{event}`", f"`{expression.replace('||', 'or')}`", *added_times])
    table("A --where that rejects every hit, with -g", "Event|Expression|Added|Floor", lines)


@row
def syscalls() -> None:
    compare(
        "A million system calls to JSON",
        starter("calls", "flood", 1e6),
        with_bpftrace(
            {"tgprof": tgprof("-e", GETPPID), "perf": perf("-e", GETPPID, fields=",trace")},
            "tracepoint:" + GETPPID,
            "%d",
            "args->__syscall_nr",
        ),
    )


@row
def calls() -> None:
    leaf = build("leaf")
    for subject, start, contenders in (
        ("system calls", starter("calls", "flood", 1e6), bench_calls.for_syscall("getppid")),
        ("calls of a leaf", starter("leaf", 1e6), bench_calls.for_function(leaf, "work")),
        ("calls of another", starter("leaf", 1e6), bench_calls.for_function(leaf, "wrap")),
    ):
        for result, tools in zip(("a histogram", "a line for each"), contenders):
            compare(f"Timing a million {subject}: {result}", start, tools)


@row
def leaks() -> None:
    compare("Leaks: each malloc and free", starter("leaky", "pairs", 3e5), bench_calls.for_leaks())


@row
def faults() -> None:
    compare(
        "A million page faults with addresses to JSON",
        starter("faults", "flood", 1e6),
        with_bpftrace(
            {
                "tgprof": tgprof("-e", "page-faults"),
                "perf": perf("-e", "page-faults", "-c", 1, "-d", fields=",addr"),
            },
            "software:page-faults:1",
            "%lx",
            "ctx->addr",
        ),
    )


def beside_cgroup(*arguments: object) -> Cost:
    cost = Cost()
    with scratch_cgroup() as cgroup, started("faults", "flood", 5e5) as workload:
        tool = Tool("tgprof", [TGPROF, "--cgroup", cgroup, *arguments])
        with tool.watching(0, cost) if arguments else contextlib.nullcontext():
            cost.target = time_work(workload)
    return cost


@row
def bystanders() -> None:
    scoped = alternate(
        {"alone": beside_cgroup, "beside": lambda: beside_cgroup("-e", "page-faults")}
    )
    label = "Each fault, beside --cgroup -e page-faults"
    table("Other processes", "|Added", [[label, added(scoped["beside"], scoped["alone"])]])


@row
def switches() -> None:
    for threads in (10, 5000):
        command = ["taskset", "-c", 0, build("threads"), "switches", threads]
        compare(
            f"Counting: each context switch among {threads} threads",
            functools.partial(Workload, command),
            {
                "tgprof": tgprof(*COUNTED, command="stat"),
                "perf": Tool("perf", ["perf", "stat", "-p", "PID", *COUNTED]),
            },
        )


@row
def clocks() -> None:
    with started("stacks", "timed", 3e8) as busy:
        work = functools.partial(time_work, busy)
        slowdowns("Whole stacks at 99 Hz", busy.pid, work, {"tgprof": tgprof("-g")})
        slowdowns("Whole stacks at 4,999 Hz", busy.pid, work, DEEP_STACK_TOOLS)


@row
def memory() -> None:
    for pattern in ("three-to-one", "chase", "chase-with-calls"):
        with started("memory", pattern, 7e5) as busy:
            slowdowns(
                f"mem_loads on the timer: {pattern}",
                busy.pid,
                functools.partial(time_work, busy),
                {"tgprof": tgprof("-e", "mem_loads", "--mem-source", "timer")},
            )


@row
def types() -> None:
    table("Types", "|Added to target|CPU", bench_types.costs())


@row
def throughput() -> None:
    with mariadb() as server, server.under_load(READ_ONLY):
        slowdowns(
            "MariaDB's time for a query",
            server.pid,
            functools.partial(server.seconds_per_query, 0.15),
            {
                "tgprof -g": tgprof("-g"),
                "tgprof -e mem_loads": tgprof("-e", "mem_loads"),
                **DATABASE_STACK_TOOLS,
            },
        )


@row
def waits() -> None:
    with on_one_cpu(), mariadb() as server, server.under_load(READ_ONLY):
        work = functools.partial(server.seconds_per_query, 0.1)
        slowdowns("Waits and queries on MariaDB", server.pid, work, bench_waits.tools())


@row
def sampled_waits() -> None:
    for test in (READ_ONLY, "oltp_read_write"):
        with mariadb() as server, server.under_load(test):
            table(
                f"Sampled waits against exact ones, by function: {test}",
                "Share of at least|Functions|Median error|Worst error",
                bench_waits.accuracy(server.pid),
            )


@row
def idle() -> None:
    with started("threads", "crowd", 100) as workload:
        with running([TGPROF, "-p", workload.pid, "-g"]) as profiler:
            time.sleep(1)
            before = cpu_seconds(profiler.pid)
            time.sleep(30)
            share = (cpu_seconds(profiler.pid) - before) / 30
    table("An idle target", "|Share of a CPU, after start-up", [["tgprof -g", f"{share:.3%}"]])


def watch_for(seconds: float, tool: Tool, pid: int) -> Cost:
    cost = Cost()
    with tool.watching(pid, cost):
        time.sleep(seconds)
    return cost


@row
def database() -> None:
    with mariadb() as server, server.under_load(READ_ONLY):
        costs = alternate(
            {
                name: functools.partial(watch_for, 5, tool, server.pid)
                for name, tool in DATABASE_STACK_TOOLS.items()
            }
        )
    first = next(iter(costs.values()))
    table(
        "MariaDB's whole stacks for 5 s",
        "|CPU|Ratio|Peak memory|Lost",
        [
            [name, *own_columns(own, first), f"{median(own, 'lost'):.0f}"]
            for name, own in costs.items()
        ],
    )


@row
def growth() -> None:
    with mariadb() as server, server.under_load():
        command = [TGPROF, "-p", server.pid, "-g", "-F", 999, "-d"]
        costs = {seconds: run([*command, seconds]) for seconds in (3, 30)}
    table(
        "MariaDB, whole stacks as JSON at 999 Hz",
        "|CPU|Peak memory",
        [
            [f"{seconds} s", f"{cost.cpu * 1e3:.0f} ms", f"{cost.peak_mb:.0f} MB"]
            for seconds, cost in costs.items()
        ],
    )


def record_both(seconds: float, *stacks: str) -> None:
    """Leaves kept.json and kept.data, each with 50,000 samples a second of the same workload."""
    command = [
        "-e",
        "cpu-clock",
        "-c",
        20000,
        "--",
        build("stacks", "-fno-omit-frame-pointer"),
        "paths",
        seconds,
    ]
    run([TGPROF, "-o", "kept.json", *(["--unwind", "fp"] if stacks else []), *command])
    run([*PERF_RECORD, "-o", "kept.data", *stacks, *command])


@row
def report() -> None:
    lines = []
    for stacks in ((), ("-g",)):
        for samples in (10_000, 100_000, 1_000_000):
            record_both(samples / 50_000, *stacks)
            label = f"{samples:,} samples{' with stacks' if stacks else ''}"
            lines.append(
                race(
                    label,
                    [TGPROF, "report", "kept.json", "--format", "table"],
                    ["perf", "report", "-i", "kept.data", "--stdio", "-g", "none"],
                )
            )
    table("Reports as a table", "|tgprof|perf|Ratio", lines)
    costs = {
        name: run([TGPROF, "report", "kept.json", "--format", name, "-o", "/dev/null"])
        for name in ("folded", "svg", "html", "pprof", "perf", "text", "json")
    }
    table(
        "Each format, from a million samples with stacks",
        "|Time|Peak memory",
        [[name, f"{cost.wall:.1f} s", f"{cost.peak_mb:.0f} MB"] for name, cost in costs.items()],
    )


@row
def perf_data() -> None:
    table(bench_perf_data.TITLE, bench_perf_data.HEADINGS, bench_perf_data.lines())


def own_cost(label: str, arguments: Sequence[object], work: Sequence[object]) -> list[object]:
    """Profiles a cgroup, so that the work's own CPU time is not counted as tgprof's."""
    cost = Cost()
    with scratch_cgroup() as cgroup:
        with Tool("tgprof", [TGPROF, "--cgroup", cgroup, *arguments]).watching(0, cost):
            work_cpu = run(in_cgroup(cgroup, *work)).cpu
    return [
        label,
        f"{work_cpu:.1f} s",
        f"{cost.cpu * 1e3:.0f} ms",
        f"{cost.peak_mb:.0f} MB",
        cost.lost,
    ]


def sampled_share(tool: Tool, sleep: float, work: float, rate: int) -> float:
    """The percentage of a polling thread's CPU time that its samples add up to."""
    # Long enough for about 150 samples, within limits.
    duration = min(max(150 / rate * (sleep + work) / work, 1), 8)
    timing = {"SLEEP": str(sleep), "WORK": str(work)}
    workload = Workload([build("rhythm"), "naps", duration], env=timing)
    try:
        with tool.watching(workload.pid, Cost(), warm=False):
            workload.go()
            truth = float(workload.read()["cpu"])
    finally:
        workload.end()
    return 100 * len(Path("kept-samples").read_text().splitlines()) / rate / truth


@row
def bias() -> None:
    sleeps_and_work = [(50, 20), (100, 100), (300, 20), (450, 500), (900, 50), (1000, 1000)]
    sleeps_and_work += [(3000, 300), (5000, 5000), (9000, 1000), (30000, 3000)]
    count = ["sh", "-c", "perf script -i perf.data -F period > kept-samples"]
    lines = []
    for sleep, work in sleeps_and_work:
        line = [f"{sleep} µs", f"{work} µs"]
        for rate in (99, 997, 1000):
            tools = [
                tgprof("-F", rate, "--format", "json", "-o", "kept-samples"),
                replace(perf("-e", "cpu-clock", "-F", rate), afterwards=count),
            ]
            shares = [sampled_share(tool, sleep / 1e6, work / 1e6, rate) for tool in tools]
            line.append("{:.0f}%, {:.0f}%".format(*shares))
        lines.append(line)
    table("Sampled share of CPU time: tgprof, perf", "Sleep|Work|99 Hz|997 Hz|1,000 Hz", lines)


@row
def wide() -> None:
    graph = ["-F", 999, "--format", "svg"]
    make = ["make", "-BC", ROOT, "-j2", f"BUILD={os.getcwd()}/../build", "CFLAGS=-O1"]
    clang = ["clang", "-O2", "-c", "-D_GNU_SOURCE", *(ROOT / "tests/workloads").glob("*.c")]
    lines = [
        own_cost("A parallel build, to SVG", graph, make),
        own_cost("The same, every system call to JSON", ["-e", "syscalls:*"], make),
        own_cost("clang, to SVG", graph, clang),
        own_cost("The same with --lines", [*graph, "--lines"], clang),
    ]
    for count in (100, 1000):
        spinners = f"for i in $(seq {count}); do {build('spinner')} 0.005 & done; wait"
        lines.append(own_cost(f"{count} processes at once", graph, ["sh", "-c", spinners]))
        with scratch_cgroup() as cgroup, running(
            in_cgroup(cgroup, "sh", "-c", f"for i in $(seq {count}); do sleep 600 & done; wait")
        ):
            time.sleep(2)
            cost = run([TGPROF, "--cgroup", cgroup, "-d", "1ms"])
        lines.append(
            [
                f"Attaching to {count} processes",
                "",
                f"{cost.cpu * 1e3:.0f} ms",
                f"{cost.peak_mb:.0f} MB",
                cost.lost,
            ]
        )
    table("Other work, at 999 Hz", "|CPU of the work|CPU of tgprof|Peak memory|Lost", lines)


def main(names: Sequence[str]) -> None:
    if unknown := set(names) - set(ROWS):
        sys.exit(f"no such row: {' '.join(unknown)}; the rows are: {' '.join(ROWS)}")
    # perf needs a descriptor for each thread, CPU and event.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for name in names or ROWS:
        with tempfile.TemporaryDirectory(prefix="tgprof-") as directory:
            os.mkdir(f"{directory}/work")
            os.chdir(f"{directory}/work")
            ROWS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
