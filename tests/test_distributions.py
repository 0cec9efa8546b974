"""The lengths of calls and waits in tables, histograms and the other reports."""

import gzip
import json
import math
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx

from profiling import refusal, run
from recordings import MS, call, columns, folded, peak_kb, report, rows_of, sample, save
from recordings import wait, waits

offline = pytest.mark.unprivileged
UNITS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
COPY = ["--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=5000", "status=none"]
CALLS = [
    call("syscall:read", 1 * MS, ret=-2),
    call("syscall:read", 2 * MS, ret=5, comm="other"),
    call("syscall:write", 6 * MS, ret=-512),
    call("call:db:commit", 1 * MS, ret=-1),
]


def nanoseconds(text):
    number, unit = text.split()
    return float(number) * UNITS[unit]


def tables(lines, *options):
    text = report(save(lines), "--format", "table", *options)
    return [rows_of(table) for table in text.split("\n\n")]


def histograms(text):
    """By title: the figures, and each bar's bounds, count and marks."""
    found = {}
    for title, figures, *bars in map(str.splitlines, text.split("\n\n")):
        parts = [re.fullmatch(r" *(.+) to +(\S+ \w+) +(\d+) \|(#*)", bar).groups() for bar in bars]
        found[title] = (
            dict(figure.split(" ", 1) for figure in figures.split(", ")),
            [(nanoseconds(a), nanoseconds(b), int(n), len(marks)) for a, b, n, marks in parts],
        )
    return found


def check_figures(row, lengths):
    lengths = sorted(lengths)
    assert int(row["COUNT"]) == len(lengths)
    assert nanoseconds(row["TOTAL"]) == approx(sum(lengths), rel=0.005)
    assert nanoseconds(row["MAX"]) == approx(lengths[-1], rel=0.005)
    for percent in 50, 99:
        exact = lengths[math.ceil(len(lengths) * percent / 100) - 1]
        assert nanoseconds(row[f"P{percent}"]) == approx(exact, rel=0.02)


@offline
def test_percentiles_are_within_two_percent():
    chance = random.Random(1)
    truth = {"call:x:zero": [0, 0], "call:x:huge": [2**62, 2**63]}
    for power in range(1, 36):
        count = chance.choice([1, 2, 3, 100, 101, 500])
        lengths = [int(chance.lognormvariate(power * 0.7, 1)) for _ in range(count)]
        truth[f"call:x:f{power}"] = lengths
    (rows,) = tables(call(event, n) for event, lengths in truth.items() for n in lengths)
    assert [row["EVENT"] for row in rows] == sorted(truth, key=lambda event: -sum(truth[event]))
    for row in rows:
        check_figures(row, truth[row["EVENT"]])


@offline
def test_a_sampled_wait_stands_for_many():
    short, long = wait("io", 995, "f"), wait("io", 500, "f")
    short["fields"]["length"], long["fields"]["length"] = MS, 100 * MS
    check_figures(tables([short, long], "--by", "comm")[0][0], [MS] * 995 + [100 * MS] * 5)


@offline
def test_rows_of_few_samples_stay_small():
    path = save({"event": "syscall:read", "period": 9 * n, "tid": n // 2} for n in range(200_000))
    few, many = (peak_kb(path, "--by", key, "-o", "x.table") for key in ("event", "tid"))
    assert (many - few) * 1024 / 100_000 < 400  # Bytes, of which the sanitizer takes most.


@offline
def test_calls_share_a_table_unless_the_keys_leave_the_event_out():
    lines = [CALLS[0], sample("f"), *CALLS[1:]]
    calls, clock = tables(lines)
    assert columns(calls, "SHARE", "COUNT", "EVENT") == [
        ("60.00%", "1", "syscall:write"),
        ("30.00%", "2", "syscall:read"),
        ("10.00%", "1", "call:db:commit"),
    ]
    assert columns(clock, "SELF", "SYM") == [("100.00%", "f")]
    assert tables(lines, "--by", "event")[0] == calls
    assert [len(rows) for rows in tables(lines, "--by", "comm,event")] == [4, 1]
    assert [len(rows) for rows in tables(lines, "--by", "comm")] == [2, 1, 1, 1]


@offline
def test_only_a_system_calls_errors_are_named():
    (rows,) = tables(CALLS, "--by", "event,ret")
    assert [row["RET"] for row in rows] == ["-512", "5", "-ENOENT", "-1"]
    assert " 1.00 ms ret=-ENOENT\n" in report(save(CALLS), "--format", "text")


@offline
def test_a_renamed_event_keeps_its_meaning():
    lines = [
        call("slow", MS, fields={"state": "on", "length": 7}, unit="ns"),
        sample("f", event="call:clock", unit="ns"),
        sample("f", event="syscall:count", unit="count"),
        wait("io", 1, "f", event="call:wait", unit="ns"),
    ]
    assert run("report", save(lines + CALLS)).lines == lines + CALLS
    slow, clock, count, waiting = (rows[0] for rows in tables(lines))
    assert (slow["MAX"], slow["EVENT"]) == ("1.00 ms", "slow") and "STATE" not in slow
    assert (clock["AMOUNT"], count["AMOUNT"], waiting["STATE"]) == ("0.001 ms", "1,000", "io")
    assert tables([sample("f", event="call:old", period=1)])[0][0]["AMOUNT"] == "1"


@offline
def test_any_name_of_an_argument_is_written_back():
    names = ["", "arg0", 'a"\\\n', "é", "a" * 32, "a" * 33]
    lines = [call("call:db:f", MS, fields=dict.fromkeys(names, 1))]
    assert run("report", save(lines)).lines == lines


@offline
def test_a_comparison_of_calls():
    base = save([call("syscall:read", 4 * MS), call("syscall:close", MS)], "base.json")
    (rows,) = tables(CALLS[:2], "--diff", base)
    assert columns(rows, "EVENT", "CHANGE", "BASE COUNT", "NEW COUNT", "BASE P99", "NEW P99") == [
        ("syscall:read", "-1.00 ms", "1", "2", "4.00 ms", "2.00 ms"),
        ("syscall:close", "-1.00 ms", "1", "0", "1.00 ms", "-"),
    ]
    (rows,) = tables(CALLS[:2], "--diff", base, "--scale", "total")
    assert [row["BASE"] for row in rows] == ["2.40 ms", "600.0 us"]


@offline
def test_a_histogram_shows_the_rare_slow_call():
    lengths = [1024] * 900 + [2047] * 100 + [2048] * 500 + [9000]
    report(save([call("call:db:f", n, comm="\x1b[2J\n") for n in lengths]), "--by=comm", "-ox.hist")
    figures, bars = histograms(Path("x.hist").read_text())[r"call:db:f  comm=\x1b[2J\x0a"]
    check_figures({name.upper(): value for name, value in figures.items()}, lengths)
    assert [bar[2:] for bar in bars] == [(1000, 40), (500, 20), (0, 0), (1, 1)]
    assert [bar[0] for bar in bars] == approx([1024, 2048, 4096, 8192], rel=0.005)


@offline
def test_histograms_are_of_events_with_lengths():
    result = run("report", save([*waits()[:4], sample("f"), *CALLS[:2]]), "--format", "histogram")
    states = [f"off-cpu  state={state}" for state in ("sleeping", "runqueue", "io")]
    assert list(histograms(result.text)) == [*states, "syscall:read"]
    assert "cpu-clock has no lengths" in result.stderr
    assert "shows lengths" in refusal("report", save([sample("f")]), "-o", "x.hist", status=2)
    assert not Path("x.hist").exists()


@offline
def test_flame_graphs_show_calls_together():
    report(save([sample("f"), *CALLS]), "-o", "x.svg", "-o", "x.pprof")
    sections = ElementTree.parse("x.svg").findall("{*}g[@class='section']")
    titles = [title.text for title in sections[1].findall(".//{*}title")]
    assert len(sections) == 2 and titles[0] == "calls (10.0 ms, 100.00%)"
    assert "syscall:write (6.0 ms, 60.00%)" in titles
    strings = gzip.decompress(Path("x.pprof").read_bytes())
    assert b"calls" in strings and b"syscall:read" in strings and b"syscall_read" not in strings
    assert folded(save(CALLS))["syscall:read", "main", "callee"] == 3 * MS


@offline
def test_a_call_spans_its_length_on_the_page():
    page = report(save([call("syscall:read", 2000 * MS, time=1000)]), "--format", "html")
    assert '"startMs":998000}' in page


def test_a_live_histogram_needs_lengths():
    assert "shows lengths" in refusal("--format", "histogram", "--", "true", status=2)


def test_the_kernel_adds_up_what_samples_would_give():
    def record(*options):
        run("-e", "syscall:*", "-o", "x.table", "-o", "x.hist", "--summary=s.json", *options, *COPY)
        rows = {row["EVENT"]: row for row in rows_of(Path("x.table").read_text())}
        drawn = histograms(Path("x.hist").read_text())
        summary = json.loads(Path("s.json").read_text())
        counts = {event: int(row["COUNT"]) for event, row in rows.items()}
        assert counts == {event: sum(bar[2] for bar in bars) for event, (_, bars) in drawn.items()}
        assert (summary["samples"], summary["lost"]) == (sum(counts.values()), 0)
        return rows, counts

    # A ring this small holds the calls only if they are never sent.
    summed, summed_counts = record("--buffer", "4K")
    rows, counts = record("-o", "x.json")
    assert summed_counts == counts and counts["syscall:write"] == 5000
    lines = map(json.loads, Path("x.json").read_text().splitlines())
    check_figures(rows["syscall:write"], [s["period"] for s in lines if "write" in s["event"]])
    p50, p99, longest = (nanoseconds(summed["syscall:write"][c]) for c in ("P50", "P99", "MAX"))
    assert p50 <= p99 <= longest and 0.2 < p50 / nanoseconds(rows["syscall:write"]["P50"]) < 5


@pytest.mark.parametrize("options", [[], ["--where", "period>100ms"]])
def test_a_planted_delay_has_its_length(options):
    result = run("-e", "syscall:clock_nanosleep", "--by=event", *options, "--", "sleep", "0.2")
    (row,) = rows_of(result.text)
    assert row["COUNT"] == "1" and row["P50"] == row["MAX"] == row["TOTAL"]
    assert 200 * MS <= nanoseconds(row["MAX"]) < 1000 * MS


def test_failed_opens_by_name():
    options = ["-e", "syscall:openat", "--where", "ret==-ENOENT", "--by", "filename"]
    result = run(*options, "--", "sh", "-c", "cat absent absent /dev/null; true")
    counts = dict(columns(rows_of(result.text), "FILENAME", "COUNT"))
    assert counts["absent"] == "2" and "/dev/null" not in counts
