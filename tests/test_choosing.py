"""--by, --where, --focus and --ignore, and several outputs."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import TGPROF, output_of, wait_until
from profiling import Result, names, refusal, run, tgprof
from recordings import folded, report, sample, save

FROM_HARDWARE = {"source": "ibs", "latency": 300}
LINES = [
    sample(
        "a",
        "serve",
        period=20_000_000,
        comm="pool 1",
        fields={"ret": -2, "path": "/etc/x", "pid": 7, "buf": "0xffffffffffffff00"},
    ),
    sample("b", "operator[]", "serve", cpu=0, fields={"ret": 4096, "path": None, "buf": "0x10"}),
    sample("c", "idle", addr="0x1048", data="table+0x8", unit="ns", mem=FROM_HARDWARE),
]


def chosen(*options, lines=LINES, **settings):
    return "".join(s["sym"] for s in run("report", save(lines), *options, **settings).samples)


def rows(table):
    """The keys of each row, and its samples."""
    heading, *lines = table.splitlines()[1:]
    end = heading.index("SAMPLES") + len("SAMPLES")
    last = heading.index("LATENCY") if "LATENCY" in heading else None
    return {" ".join(line[end:last].split()): int(line[:end].split()[-1]) for line in lines}


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "expression,expected",
    [
        ("period>10ms", "a"),
        ("period <= 1us", "bc"),
        ("ret==-ENOENT", "a"),
        ("ret<0", "a"),
        ("ret>-3", "ab"),
        ("ret>=4K", "b"),
        ("ret!=-2", "b"),
        ("path!=x", "a"),
        ("path~/etc/*", "a"),
        ("comm=='pool 1'", "a"),
        ('comm~"d?"', "bc"),
        ("pid==812", "abc"),
        ("fields.pid==7", "a"),
        ("buf==16", "b"),
        ("buf==-256", "a"),
        ("buf>0x10", "a"),
        ("cacheline==0x1040", "c"),
        ("data==table", "c"),
        ("data==table+0x9", ""),
        ("mem.latency>100 && mem.locked==false", "c"),
        ("time==1798880000.123456", "abc"),
        ("sym==a || sym==b && cpu==0", "ab"),
        ("(sym==a || sym==b) && cpu==0", "b"),
        ("sym==c || nothing==1", "c"),
    ],
)
def test_where(expression, expected):
    assert chosen("--where", expression) == expected


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "expression,position,expected",
    [
        ("", 1, "expected a key"),
        ("period", 7, "expected =="),
        ("cpu=1", 4, "expected =="),
        ("cpu==", 6, "expected a value"),
        ("period>fast", 8, "whole number"),
        ("ret>1.5", 5, "whole number"),
        ("ret==-ENOPE", 6, "errno"),
        ("comm=='db", 7, "not closed"),
        ("(cpu==1", 8, "or )"),
        ("cpu==1 and pid==2", 8, "expected &&"),
        ("cpu==1 &&", 10, "expected a key"),
        ("(" * 100, 66, "nested"),
        ("cpu==1 && perod>1", 11, "did you mean 'period'?"),
        ("pth==1", 1, "the fields are ret, path"),
    ],
)
def test_a_bad_expression_gets_its_position_and_the_keys(expression, position, expected):
    message = refusal("report", save(LINES), "--where", expression, status=2)
    assert f"position {position}" in message and expected in message and "cacheline" in message


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "options,expected",
    [
        ("--focus serve", "ab"),
        ("--focus ser* --ignore operator[]", "a"),
        ("--focus a --focus idle", "ac"),
        ("--ignore ?", ""),
        ("--where cpu==1 --where ret<0", "a"),
    ],
)
def test_focus_and_ignore(options, expected):
    assert chosen(*options.split()) == expected


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "options,expected",
    [
        ("--from 23:59:30", "bc"),
        ("--to 00:00:30.5", "ab"),
        ("--from 23:59:30 --to 00:01", "b"),
        ("--from 00:00:30", "c"),
        ("--from 2027-01-03", "bc"),
        ("--from 2027-01-02T23:59:30 --to 2027-01-02T22:01Z", "b"),
        ("--to 2027-01-02T17:00:00.25-05:00", "ab"),
        ("--from 20270102T220030Z", "c"),
    ],
)
def test_times_by_the_clock(options, expected):
    midnight = 1798927200
    lines = [sample(name, time=midnight + 60 * (i - 1)) for i, name in enumerate("abc")]
    zone = {**os.environ, "TZ": "EET-2"}
    assert chosen(*options.split(), lines=lines, env=zone) == expected


@pytest.mark.unprivileged
def test_times_before_now():
    lines = [sample(name, time=time.time() - 600 * (2 - i)) for i, name in enumerate("abc")]
    assert chosen("--from", "-15m", "--to", "-5m", lines=lines) == "b"


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "keys,expected",
    [
        ("ret", {"-2": 1, "4096": 1, "[unknown]": 1}),
        ("pid,fields.pid", {"812 7": 1, "812 [unknown]": 2}),
        ("cpu,path", {"1 /etc/x": 1, "0 [unknown]": 1, "1 [unknown]": 1}),
        ("ip", {"0x401000": 3}),
        ("time,unit", {"1798880000.123456 ns": 3}),
    ],
)
def test_by_any_key_or_field(keys, expected):
    assert rows(report(save(LINES), "--by", keys)) == expected
    roots = {" ".join(stack[: keys.count(",") + 1]) for stack in folded("saved.json", "--by", keys)}
    assert roots == {*expected}


@pytest.mark.unprivileged
def test_a_process_has_its_best_name():
    lines = [
        sample("f", pid=1, tid=2, comm="worker"),
        sample("f", pid=1, tid=1, comm="server"),
        sample("f", pid=1, tid=3, comm="io"),
        sample("f", pid=4, tid=5, comm="worker"),
        sample("f", pid=6, tid=7, comm="worker", stack=None, dso="/lib/libc.so.6"),
    ]
    assert rows(report(save(lines), "--by", "process")) == {"server-1": 3, "db-4": 1, "worker-6": 1}


@pytest.mark.unprivileged
def test_each_of_several_outputs_is_what_it_would_be_alone():
    paths = [f"out.{name}" for name in ("json", "svg", "html", "table", "pprof", "folded.zst")]
    together = report(save(LINES), *(f"-o{path}" for path in paths), "-o-", "--format", "text")
    assert together == report("saved.json", "--format", "text")
    for path in paths:
        report("saved.json", "-o", f"alone.{path}")
        assert Path(path).read_bytes() == Path(f"alone.{path}").read_bytes()
    assert tgprof("report", "saved.json", "-o", "twice.svg", "-o", "./twice.svg").status == 1
    assert tgprof("report", "saved.json", "-o", "/dev/full", "-o", "kept.json").status == 1
    assert Path("kept.json").read_text() == Path("out.json").read_text()


def test_live_is_the_same_as_saved():
    Path("here").touch()
    events = ["-e", "syscalls:sys_enter_openat", "--where", "filename~*here && dfd==-100"]
    outputs = ["-o", "run.json.zst", "-o", "run.table", "--summary", "summary.json"]
    by = ["--by", "filename,process,dfd"]
    result = tgprof(*events, *by, *outputs, "--", "cat", "here", "there", "here")
    table = Path("run.table").read_text()
    assert table == report("run.json.zst", *by) and "the filters kept 3 of" in result.stderr
    assert {row.split()[0]: count for row, count in rows(table).items()} == {"here": 2, "there": 1}
    assert Result(Path("summary.json").read_text()).lines[0]["samples"] == 3


def test_focus_takes_stacks_for_itself(start, profile):
    result = profile(start("threads", "pair", 0.3), "-F", 999, "--focus", "other_h*")
    assert result.share(lambda each: "other_hot" in names(each)) == 1
    assert result.summary["samples"] == len(result.samples)


def test_a_file_goes_on_when_a_reader_has_left(start, attach):
    workload = start("spinner", 0.3)
    options = ["-p", workload.pid, "-F", 999, "-o", "-", "-o", "all.json"]
    profiler = attach(*options, stdout=subprocess.PIPE)
    profiler.stdout.close()
    profiler.stdout = None
    workload.finish()
    summary = profiler.finish().summary
    assert summary["samples"] == len(Result(Path("all.json").read_text()).samples) > 100
    assert summary["lost"] == 0


@pytest.mark.needs("zstd")
def test_a_killed_run_leaves_zstd_that_can_be_read(start, attach):
    workload = start("spinner", 600)
    profiler = attach("-p", workload.pid, "-o", "run.json.zst")
    workload.go()
    wait_until(lambda: len(tgprof("report", "run.json.zst").samples) > 20, "samples")
    profiler.send_signal(signal.SIGKILL)
    profiler.wait()
    theirs = subprocess.run(["zstdcat", "run.json.zst"], capture_output=True).stdout.decode()
    assert theirs == output_of(TGPROF, "report", "run.json.zst") and '"build_id"' in theirs
