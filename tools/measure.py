"""Runs profilers on workloads in turn, and measures what each costs."""

from __future__ import annotations

import contextlib
import math
import mmap
import os
import re
import signal
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Callable, Iterator, Sequence

from harness import TGPROF, Process, Workload, read_line

ROUNDS = int(os.environ.get("ROUNDS", 5))
SHORT_ROUNDS = 20 * ROUNDS
Command = Sequence[object]


@dataclass
class Cost:
    cpu: float = 0
    wall: float = 0
    peak_mb: float = 0
    lost: int = 0
    # The seconds that a unit of the workload's work took.
    target: float = 0


class Measured(Process):
    """GNU time gives the peak memory, which for our own child would start from Python's."""

    def __init__(self, command: Command, output: IO[bytes]) -> None:
        self.began = time.monotonic()
        super().__init__(
            ["/usr/bin/time", "-f", "\npeak %M", *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
        )

    def reap(self, cost: Cost) -> None:
        assert self.stderr
        said = self.stderr.read().decode(errors="replace")
        _, self.returncode, usage = os.wait4(self.pid, 0)
        assert self.returncode == 0 or "by signal 2\n" in said, f"{self.args!r}: {said}"
        cost.cpu += usage.ru_utime + usage.ru_stime
        cost.wall += time.monotonic() - self.began
        cost.peak_mb = max(cost.peak_mb, int(said.split()[-1]) / 1024)
        cost.lost += sum(map(int, re.findall(r"s, (\d+) lost", said)))
        cost.lost += sum(map(int, re.findall(r"and lost (\d+)", said)))


def warm_memory() -> None:
    """A guest may return free memory to its host, which makes new pages ten times dearer."""
    with mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE):
        pass


@contextlib.contextmanager
def on_one_cpu() -> Iterator[None]:
    """For all that is started meanwhile. Where its threads run is much of a server's noise."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def run(command: Command, cost: Cost | None = None) -> Cost:
    cost = cost or Cost()
    with open("printed", "wb") as output:
        Measured(command, output).reap(cost)
    os.remove("printed")
    return cost


@dataclass
class Tool:
    """A profiler's command, in which PID stands for the target, and what must be run after it."""

    name: str
    command: Command
    afterwards: Command = ()

    def wait_until_live(self, process: Measured, stack: contextlib.ExitStack) -> None:
        if self.name == "perf":
            stack.enter_context(open("control", "r+b", buffering=0)).write(b"enable\n")
            read_line(stack.enter_context(open("answer", "r+b", buffering=0)))
        elif self.name == "bcc":
            time.sleep(0.3)  # it says nothing to a pipe until it ends
        elif self.name in ("bpftrace", "perf trace"):
            time.sleep(1.5)  # it says nothing once its probes are attached
        else:
            while not (line := read_line(process.stderr)).startswith(b"tgprof: tracing"):
                assert line, f"{process.args!r} did not start"

    @contextlib.contextmanager
    def watching(self, pid: int, cost: Cost, warm: bool = True) -> Iterator[None]:
        command = [str(word).replace("PID", str(pid)) for word in self.command]
        if self.name == "perf":
            os.mkfifo("control")
            os.mkfifo("answer")
            command += ["-D", "-1", "--control", "fifo:control,answer"]
        if warm:
            warm_memory()
        with contextlib.ExitStack() as stack:
            process = Measured(command, stack.enter_context(open("recorded", "wb")))
            stack.callback(process.end)
            self.wait_until_live(process, stack)
            yield
            os.killpg(process.pid, signal.SIGINT)
            process.reap(cost)
        if self.name == "bpftrace":
            losses = re.findall(r'"lost".*?(\d+)', Path("recorded").read_text())
            cost.lost += sum(map(int, losses))
        if self.afterwards:
            warm_memory()
            run(self.afterwards, cost)
        for leftover in Path().iterdir():
            if not leftover.name.startswith("kept"):
                leftover.unlink()


def tgprof(*arguments: object, command: str = "record") -> Tool:
    return Tool("tgprof", [TGPROF, command, "-p", "PID", *arguments])


# No build-id pass, no BPF side band and its second's wait, and a buffer as large as tgprof's.
PERF_RECORD = ["perf", "record", "-B", "-N", "--no-bpf-event", "-o", "perf.data"]


def perf(*arguments: object, fields: str = "") -> Tool:
    script = [
        "perf",
        "script",
        "-i",
        "perf.data",
        "--no-inline",
        "--max-stack",
        1024,
        "-F",
        "comm,pid,tid,cpu,time,period,event,ip,sym,dso" + fields,
    ]
    record = [*PERF_RECORD, "-m", "16M", "--sample-cpu", "--period", "-p", "PID", *arguments]
    return Tool("perf", record, script)


def bpftrace(probe: str, text: str, values: str) -> Tool:
    script = (
        f"{probe} /pid == PID/ "
        f'{{ printf("%lu %d %d %s %d {text}\\n", nsecs, pid, tid, comm, cpu, {values}) }}'
    )
    return bpftrace_script(script)


def bpftrace_script(script: str, *options: str) -> Tool:
    return Tool(
        "bpftrace",
        [
            "env",
            "BPFTRACE_PERF_RB_PAGES=4096",
            "bpftrace",
            "-B",
            "full",
            "-f",
            "json",
            *options,
            "-e",
            script,
        ],
    )


def time_work(workload: Workload) -> float:
    workload.go()
    while "seconds" not in (said := workload.read()):
        pass
    return float(said["seconds"] / said["count"])


def measure(tool: Tool | None, start: Callable[[], Workload], as_floor: bool = False) -> Cost:
    """As a floor, the tool watches an idle twin, so it sees the same events and discards them."""
    cost = Cost()
    with contextlib.ExitStack() as stack:
        working = watched = start()
        stack.callback(working.end)
        if as_floor:
            watched = start()
            stack.callback(watched.end)
        with tool.watching(watched.pid, cost) if tool else contextlib.nullcontext():
            cost.target = time_work(working)
    return cost


def alternate(
    contenders: dict[str, Callable[[], Cost]], rounds: int = ROUNDS
) -> dict[str, list[Cost]]:
    """Each round starts with another contender, so that drift favours none."""
    names = list(contenders)
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            costs[name].append(contenders[name]())
    return costs


def on_and_off(
    work: Callable[[], float], watchers: dict[str, tuple[Tool, int]]
) -> dict[str, list[float]]:
    """
    For slowdowns that the differences between two starts of a program would hide. One process
    lives on, and many short pieces of its work are timed with each tool on a pid. The host's speed
    drifts, so each gives a percentage over the pieces just before and after it, which ran alone.
    """
    changes: dict[str, list[float]] = {name: [] for name in watchers}
    before = work()
    for _ in range(SHORT_ROUNDS):
        for name, (tool, pid) in watchers.items():
            with tool.watching(pid, Cost(), warm=False):
                work()  # so that the timed piece sees the profiler's steady state
                watched = work()
            work()  # while the kernel finishes detaching
            after = work()
            changes[name].append(100 * (2 * watched / (before + after) - 1))
            before = after
    return changes


def slowdown(changes: Sequence[float]) -> str:
    """The median, and half the width of its 95% confidence interval."""
    low, middle, high = statistics.quantiles(changes, n=4)
    return f"{middle:.1f}% ± {1.57 * (high - low) / math.sqrt(len(changes)):.1f}"


def median(costs: Sequence[Cost], key: str) -> float:
    return float(statistics.median(getattr(cost, key) for cost in costs))


def paired(
    left: Sequence[Cost], right: Sequence[Cost], key: str, combine: Callable[[float, float], float]
) -> list[float]:
    return [combine(getattr(a, key), getattr(b, key)) for a, b in zip(left, right)]


def ratio(theirs: Sequence[Cost], ours: Sequence[Cost], key: str = "cpu") -> float:
    return statistics.median(paired(theirs, ours, key, lambda a, b: a / b))
