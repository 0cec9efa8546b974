"""Made-up recordings, for the tests of what reads them."""

import json
import random
from collections import Counter
from pathlib import Path

from profiling import run

AWKWARD = [
    "</script>",
    "<img src=x onerror=alert(1)>",
    "]]>&<b>\"'",
    "a;b",
    "new\nline",
    "\x1b[2J\x9b",
    "ends in 12",
    "<!--",
    "é\U0001f525\uffff",
]

BARE = {"event": "x", "period": 1, "pid": 1}


def sample(*functions, **keys):
    """A sample whose stack is these functions, leaf first."""
    stack = [
        {"ip": "0x401000", "sym": name, "dso": "/bin/db", "off": "0x1000"} for name in functions
    ]
    return {
        "time": 1798880000.123456,
        "event": "cpu-clock",
        "pid": 812,
        "tid": 840,
        "comm": "db",
        "cpu": 1,
        "period": 1000,
        **stack[0],
        "stack": stack,
        "stack_end": "root",
        **keys,
    }


def steady_server(count):
    """A thousand samples a second, of 64 threads in 512 functions."""
    chance = random.Random(1)
    for tick in range(count):
        tid, function = divmod(chance.randrange(64 * 512), 512)
        yield {**BARE, "time": 1000 + tick / 1000, "tid": 1 + tid, "sym": f"f{function}"}


def peak_kb(*arguments):
    report(*arguments, prefix=["time", "-f", "%M", "-o", "peak"])
    return int(Path("peak").read_text())


def save(lines, path="saved.json"):
    Path(path).write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
    return path


def report(*arguments, **options):
    return run("report", *arguments, **options).text


def folded(*arguments, **options):
    stacks = Counter()
    for line in report(*arguments, "--format", "folded", **options).splitlines():
        stack, weight = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(weight)
    return stacks
