"""States, wakers, locks and queries in reports, from made-up recordings."""

import json
import os
import pty
import re
import subprocess
import termios
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from harness import ROOT, TGPROF
from profiling import refusal
from recordings import BARE, INTERRUPT, MS, columns, folded, report, rows_of, sample, save
from recordings import wait, waits, waker

pytestmark = pytest.mark.unprivileged
LONG_QUERY = "SELECT \"a;b\", '</script>' FROM t WHERE " + " OR ".join(["é = ?"] * 220) + " OR c 1"


def lines_of(*arguments):
    return [json.loads(line) for line in report(*arguments, "--format", "json").splitlines()]


def table(lines, *options):
    """The first event's rows, each by its headings."""
    return rows_of(report(save(lines), "--format", "table", *options).split("\n\n")[0])


def test_json_comes_back_as_it_was():
    cut = waker("unlock", query=None, stack_end="truncated")
    lines = [*waits(), wait("io", 1, "f", waker=cut, query=LONG_QUERY), sample("f", cpu=None)]
    schema = json.loads((ROOT / "docs/sample.schema.json").read_text())
    for line in lines:
        jsonschema.validate(line, schema)
    assert lines_of(save(lines)) == lines
    Path("sorted.json").write_text(json.dumps(lines, sort_keys=True, indent=1))
    assert lines_of("sorted.json") == lines


@pytest.mark.parametrize("order", [list, sorted, reversed])
def test_a_wakers_frames_have_build_ids(order):
    first = wait("sleeping", 1, "f", waker=waker("g"), build_id="aa", ended=1798880000.1)
    first["waker"]["stack"].append({**first["stack"][0], "dso": "/lib/c", "build_id": "bb"})
    second = wait("io", 1, "f", waker=waker("g"), dso="/lib/c", stack=[], ended=1798880000.1)
    path = save([{key: line[key] for key in order(line)} for line in (first, second)])
    (kept,) = lines_of(path, "--where", "state==io")
    assert (kept["build_id"], kept["waker"]["stack"][0]["build_id"]) == ("bb", "aa")
    (kept,) = lines_of(path, "--where", "state==sleeping")
    assert [frame.get("build_id", "aa") for frame in kept["waker"]["stack"]] == ["aa", "bb"]


def test_a_bad_waker_is_refused():
    for bad in "db", {"tid": "x"}, {"stack": 1}:
        assert "saved.json:1" in refusal("report", save([{**BARE, "waker": bad}]), status=1)


def test_text_shows_the_waker_and_its_stack():
    text = report(save(waits()), "--format", "text")
    assert " waker=db-841 query=SELECT ? waker.query=UPDATE t SET a = ?\n" in text
    assert re.search(r"main \(db\)\n    woken by db-841:\n +unlock \(db\)\n +commit \(db\)", text)
    assert text.count("woken by") == 1 and " waker=[interrupt]\n" in text


def test_a_table_tells_none_from_unknown():
    rows = table(waits(), "--by", "query,waker,waker.tid,waker.query,data,syscall")
    assert columns(rows, "STATE", "QUERY", "WAKER", "WAKER.TID", "WAKER.QUERY", "DATA") == [
        ("sleeping", "SELECT ?", "db-841", "841", "UPDATE t SET a = ?", "cache+0x98"),
        ("runqueue", "SELECT ?", "[none]", "[none]", "[none]", "[none]"),
        ("io", "[no query]", "[interrupt]", "[none]", "[none]", "[none]"),
        ("sleeping", "[no query]", "[unknown]", "[unknown]", "[unknown]", "[none]"),
        ("preempted", "SELECT ?", "[none]", "[none]", "[none]", "[none]"),
        ("throttled", "SELECT ?", "[none]", "[none]", "[none]", "[none]"),
    ]
    assert rows[-1]["SYSCALL"] == "[none]"


@pytest.mark.parametrize(
    "expression,tids",
    [
        ("waker==[interrupt]", [None]),
        ("waker!=[interrupt]", [841]),
        ("waker==db", [841]),
        ("waker==db-841", [841]),
        ("waker!=db-841", [None]),
        ("waker==841", [841]),
        ("waker~d*", [841]),
        ("waker.pid==812 && waker.tid==841 && waker.comm==db", [841]),
        ("waker.query~UPDATE*", [841]),
        ("waker==db-84", []),
    ],
)
def test_choosing_by_waker(expression, tids):
    assert [line["waker"]["tid"] for line in lines_of(save(waits()), "--where", expression)] == tids


@pytest.mark.parametrize(
    "key,option",
    [("waker", "--wakers"), ("query", "--queries"), ("waker.query", "--wakers and --queries")],
)
def test_a_key_that_was_not_recorded_names_its_option(key, option):
    assert option in refusal("report", save([wait("io", 1, "f")]), "--by", key, status=2)


@pytest.mark.parametrize("by", ["sym", "sym,state", "fields.state,sym"])
def test_tables_keep_states_apart_and_leave_out_the_wakers_stack(by):
    rows = table(waits(), "--by", by)
    state = "FIELDS.STATE" if "fields" in by else "STATE"
    found = columns(rows, "SYM", state, "SHARE", "INCLUSIVE")
    assert found[:2] == [
        ("lock", "sleeping", "40.00%", "40.00%"),
        ("lock", "runqueue", "25.00%", "25.00%"),
    ]
    assert ("main", "sleeping", "0.00%", "50.00%") in found
    assert len(rows[0]) == 9 and "unlock" not in [row["SYM"] for row in rows]


def test_only_waits_get_the_state_column():
    tables = report(save([sample("f"), *waits()]), "--format", "table").split("\n\n")
    assert ["STATE" in text for text in tables] == [False, True]


def test_a_comparison_keeps_states_apart():
    base = save([wait("sleeping", 9, "f")], "base.json")
    rows = table([wait("sleeping", 4, "f"), wait("runqueue", 6, "f")], "--diff", base)
    assert columns(rows, "STATE", "CHANGE") == [("runqueue", "+6.0 ms"), ("sleeping", "-5.0 ms")]


def test_focus_and_ignore_concern_the_sleeper():
    assert not lines_of(save(waits()), "--focus", "unlock")
    assert len(lines_of(save(waits()), "--ignore", "unlock")) == len(waits())


def test_locks_are_told_apart():
    def lock(milliseconds, address, region, data=None, pid=812):
        return wait("sleeping", milliseconds, "f", addr=address, region=region, data=data, pid=pid)

    lines = [
        lock(9, "0x4098", "/bin/db", "cache+0x98"),
        lock(8, "0x40c0", "/bin/db", "cache+0xc0"),
        lock(7, "0x7010", "[heap]"),
        lock(6, "0x7040", "[heap]"),
        lock(5, "0x7040", "[heap]", pid=900),
        lock(2, "0x9010", "[anon:0x9000-0xa000]"),
        lock(2, "0x9010", "[anon:0x9000-0xb000]"),
        lock(1, "0xc010", "[shared:0xc000-0xd000]"),
        lock(1, "0xc010", "[shared:0xc000-0xd000]", pid=900),
    ]
    assert columns(table(lines, "--by", "data"), "DATA", "TOTAL") == [
        ("cache+0x98", "9.00 ms"),
        ("cache+0xc0", "8.00 ms"),
        ("0x7010 in [heap]", "7.00 ms"),
        ("0x7040 in [heap]", "6.00 ms"),
        ("0x7040 in [heap]", "5.00 ms"),
        ("0x9010 in [anon]", "4.00 ms"),
        ("0xc010 in [shared]", "2.00 ms"),
    ]
    assert list(table(lines, "--by", "cacheline")[0])[6:] == ["STATE", "CACHELINE"]


def test_stacks_end_in_the_state_and_then_the_waker():
    broken = wait("io", 1, "f", waker=waker("g", stack_end="broken"))
    assert folded(save([*waits(), broken])) == {
        ("main", "lock", "[sleeping]", "woken by db", "unlock", "commit", "main"): 40 * MS,
        ("main", "lock", "[runqueue]"): 25 * MS,
        ("main", "read", "[io]", "woken by [interrupt]"): 15 * MS,
        ("main", "poll", "[sleeping]"): 10 * MS,
        ("main", "sort", "[preempted]"): 6 * MS,
        ("main", "sort", "[throttled]"): 4 * MS,
        ("f", "[io]", "woken by db", "g", "[broken stack]"): MS,
    }
    assert folded(save([sample("f", fields={"state": "io"})])) == {("f",): 1000}


def boxes_of(*arguments):
    svg = ElementTree.fromstring(report(*arguments, "--format", "svg"))
    boxes = svg.iterfind(".//*[@class='box']")
    return {box[0].text.rsplit(" (", 1)[0]: box[1].get("fill") for box in boxes}


def test_each_state_has_a_colour():
    boxes = boxes_of(save(waits()))
    states = "sleeping io runqueue preempted throttled".split()
    assert len({boxes[f"[{state}]"] for state in states}) == len(states)


def test_a_long_query_stays_whole():
    path = save([wait("io", 1, "f", query=LONG_QUERY, waker=INTERRUPT)])
    ((root, *_),) = folded(path, "--by", "query")
    assert root == LONG_QUERY.replace(";", ":").replace("c 1", "c_1")
    assert LONG_QUERY in boxes_of(path, "--by", "query")
    assert report(path, "--by", "query", "--format", "html").count("</script>") == 2
    assert f"{LONG_QUERY}  [interrupt]\n" in report(path, "--by", "query,waker")


def on_terminal(width, *arguments):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, width))
    subprocess.run([TGPROF, "report", *arguments], stdout=theirs, check=True, timeout=30)
    os.write(theirs, b"\0")
    shown = b""
    while not shown.endswith(b"\0"):
        shown += os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    return shown[:-1].decode().splitlines()


@pytest.mark.parametrize("width", [80, 132])
def test_a_table_fits_the_terminal(width):
    long = wait("sleeping", 90, "f", query="\x1b[2J" + LONG_QUERY, waker=INTERRUPT)
    lines = on_terminal(width, save([long, *waits()]), "--by", "query,state,waker")
    assert max(map(len, lines)) == width and "\x1b" not in "".join(lines)
    at = lines[1].index("WAKER")
    assert [line[at:] for line in lines[2:7]] == ["[interrupt]", "", "", "db-841", "[none]"]
    assert "\\x1b[2JSELECT" in lines[2] and lines[4].endswith("...")


def page_data(lines):
    page = report(save(lines), "--format", "html")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_a_part_lies_where_it_happened():
    start = 1798880000
    lines = [
        wait("sleeping", 3000, "f", time=start + 4, ended=start + 3),
        wait("runqueue", 1000, "f", time=start + 4),
    ]
    data = page_data(lines)
    seconds = [data["stacks"][at] * data["bucketNs"] / 1e9 for at in (3, 4, 11, 12)]
    assert seconds == pytest.approx([0, 3, 3, 4], abs=0.02) and data["startMs"] == start * 1000
    assert lines_of(save(lines), "--to", start + 3.5) == lines[:1]
    assert lines_of(save(lines), "--from", start + 3.5) == lines[1:]


@pytest.mark.parametrize("named", [{"event": "off-cpu/freq=99/"}, {"event": "w", "unit": "ns"}])
def test_a_sampled_wait_counts_by_weight_and_lies_by_length(named):
    line = wait("io", 5000, "f", time=1798880000, **named)
    line["fields"]["length"] = 2 * MS
    assert columns(table([line]), "STATE", "TOTAL") == [("io", "5.000 s")]
    assert page_data([line])["startMs"] == 1798880000_000 - 2
    assert " 2.000 ms (counts as 5000.000 ms)" in report(save([line]), "--format", "text")


def test_the_waits_of_an_old_recording_still_open():
    lines = [sample("f", event="off-cpu", fields={"state": s}) for s in ("sleeping", "preempted")]
    assert folded(save(lines)) == {("f", "[sleeping]"): 1000, ("f", "[preempted]"): 1000}
