"""Made-up recordings, for the tests of what reads them."""

import json
import random
import re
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
MS = 1_000_000
INTERRUPT = {"pid": None, "tid": None, "comm": "[interrupt]"}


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


def wait(state, milliseconds, *functions, syscall=None, **keys):
    keys = {"event": "off-cpu", "period": milliseconds * MS, **keys}
    return sample(*functions, **keys, fields={"state": state, "syscall": syscall})


def call(event, nanoseconds, ret=0, fields=(), **keys):
    fields = {**dict(fields), "ret": ret}
    return sample("callee", "main", event=event, period=nanoseconds, fields=fields, **keys)


def waker(*functions, **keys):
    stack = sample(*functions)["stack"]
    return {"pid": 812, "tid": 841, "comm": "db", "stack": stack, "stack_end": "root", **keys}


def waits():
    """100 ms, in every state and with every kind of waker."""
    lock = {"addr": "0x4098", "region": "/bin/db", "data": "cache+0x98", "node": None}
    holder = waker("unlock", "commit", "main", query="UPDATE t SET a = ?")
    woken = 1798880000.098456
    futex = {"syscall": "futex", "query": "SELECT ?"}
    return [
        wait("sleeping", 40, "lock", "main", ended=woken, waker=holder, **futex, **lock),
        wait("runqueue", 25, "lock", "main", **futex),
        wait("io", 15, "read", "main", syscall="pread64", query=None, waker=INTERRUPT),
        wait("sleeping", 10, "poll", "main", syscall="poll", query=None, waker=None),
        wait("preempted", 6, "sort", "main", query="SELECT ?"),
        wait("throttled", 4, "sort", "main", query="SELECT ?"),
    ]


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


def rows_of(table):
    """Each row of one table, by its headings."""
    headings, *rows = [re.split("  +", line.strip()) for line in table.splitlines()[1:]]
    assert len(set(headings)) == len(headings)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def columns(rows, *headings):
    return [tuple(row[heading] for heading in headings) for row in rows]


def folded(*arguments, **options):
    stacks = Counter()
    for line in report(*arguments, "--format", "folded", **options).splitlines():
        stack, weight = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(weight)
    return stacks
