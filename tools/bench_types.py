"""What --types adds to a target's slowdown, and to the profiler's own CPU time."""

from __future__ import annotations

import contextlib

from harness import Workload, build
from measure import Cost, Tool, on_and_off, slowdown, tgprof, time_work

LOADS = ["-e", "mem_loads", "--mem-source", "timer"]


def tools() -> dict[str, Tool]:
    return {"-e mem_loads": tgprof(*LOADS), "-e mem_loads --types": tgprof(*LOADS, "--types")}


def costs() -> list[list[object]]:
    """For each tool: its name, the slowdown, and its CPU time for a second or two of samples."""
    lines: list[list[object]] = []
    with contextlib.ExitStack() as stack:
        workload = Workload([build("memory"), "chase", 7e5])
        stack.callback(workload.end)
        watchers = {name: (tool, workload.pid) for name, tool in tools().items()}
        changes = on_and_off(lambda: time_work(workload), watchers)
        for name, tool in tools().items():
            cost = Cost()
            with tool.watching(workload.pid, cost):
                for _ in range(5):
                    time_work(workload)
            lines.append([name, slowdown(changes[name]), f"{1000 * cost.cpu:.0f} ms"])
    return lines
