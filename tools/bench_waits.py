"""What waits and queries cost MariaDB, and how well sampled waits agree with exact ones."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import time
from collections import Counter

from harness import TGPROF, Process, output_of, read_line
from measure import Tool, tgprof

SAMPLED = "off-cpu/freq=99/"
FOLDED = ["--format", "folded"]


def tools() -> dict[str, Tool]:
    contenders = {
        f"-e {SAMPLED} -g": tgprof("-e", SAMPLED, *FOLDED),
        f"-e {SAMPLED} -g --wakers --queries": tgprof(
            "-e", SAMPLED, "--wakers", "--queries", *FOLDED
        ),
        "-e off-cpu -g --min-block 10ms": tgprof("-e", "off-cpu", "--min-block", "10ms", *FOLDED),
        "-e off-cpu -g": tgprof("-e", "off-cpu", *FOLDED),
        "-F 997": tgprof("-F", 997),
        "-F 997 --queries": tgprof("-F", 997, "--queries"),
    }
    # bcc's build on libbpf, from Debian's libbpf-tools. It walks frame pointers only.
    if offcputime := shutil.which("offcputime", path="/usr/sbin"):
        contenders["offcputime"] = Tool("bcc", [offcputime, "-p", "PID"])
    return contenders


def by_function(path: str, span: list[object]) -> Counter[str]:
    """The time waited with each function anywhere in the stack."""
    totals: Counter[str] = Counter()
    for line in output_of(TGPROF, "report", path, *span, *FOLDED).splitlines():
        stack, weight = line.rsplit(" ", 1)
        totals.update(dict.fromkeys(stack.split(";"), int(weight)))
    return totals


def accuracy(pid: int, seconds: int = 20) -> list[list[object]]:
    """
    Both forms watch the same waits, less those of threads that only idle. The sampled form is
    attached first, or the time that the other takes to copy a stack would be part of its waits.
    """
    with contextlib.ExitStack() as stack:
        for name, event in (("sampled", SAMPLED), ("exact", "off-cpu")):
            options = ["--focus", "do_command", "-o", f"kept-{name}.json.zst"]
            command = [TGPROF, "-p", pid, "-e", event, "-d", seconds + 2, *options]
            profiler = stack.enter_context(Process(command, stderr=subprocess.PIPE))
            read_line(profiler.stderr)
        span: list[object] = ["--from", int(time.time()) + 1, "--to", int(time.time()) + seconds]
        time.sleep(seconds + 3)
    exact = by_function("kept-exact.json.zst", span)
    sampled = by_function("kept-sampled.json.zst", span)
    lines: list[list[object]] = []
    for least in (0.2, 0.05, 0.01):
        large = [name for name in exact if exact[name] >= least * exact["do_command"]]
        errors = sorted(abs(sampled[name] / exact[name] - 1) for name in large)
        middle, worst = errors[len(errors) // 2], errors[-1]
        lines.append([f"{least:.0%}", len(large), f"{middle:.1%}", f"{worst:.1%}"])
    return lines
