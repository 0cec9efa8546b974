"""pprof and perf text, held to the rules of the tools that read them."""

import gzip
import os
import re
import time
from collections import defaultdict
from pathlib import Path

import pytest
from pytest import approx

from harness import build, output_of
from profiling import run
from recordings import AWKWARD, peak_kb, report, sample, save, waits

SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING = range(1, 7)
TIME, DURATION, PERIOD_TYPE = 9, 10, 11


def varints(data):
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0


def message(data):
    """A protocol buffer's values by field number. `go tool pprof` renumbers ids as it reads."""
    fields, stream = defaultdict(list), iter(data)
    for tag in varints(stream):
        value = next(varints(stream))
        fields[tag >> 3].append(bytes(next(stream) for _ in range(value)) if tag & 7 else value)
    return fields


class Pprof:
    def __init__(self, path):
        self.fields = message(gzip.decompress(Path(path).read_bytes()))
        self.strings = [text.decode() for text in self.fields[STRING]]
        self.samples = self.all(SAMPLE)

    def all(self, field):
        return [message(data) for data in self.fields[field]]

    def pairs(self, messages):
        return [(self.strings[pair[1][0]], self.strings[pair[2][0]]) for pair in messages]

    def labelled_values(self):
        return [
            (dict(self.pairs(map(message, each[3]))), *varints(each[2][0])) for each in self.samples
        ]


def pprof_of(lines, *options):
    report(save(lines), *options, "-o", "out.pprof")
    return Pprof("out.pprof")


@pytest.mark.unprivileged
def test_pprof_stacks_end_in_the_state_and_have_the_waker_as_a_label():
    lines = waits()
    lines[1]["query"] = query = "SELECT 'a;b', \"c\"" + ", é" * 600
    profile = pprof_of(lines, "--by", "comm")
    names = [profile.strings[function[2][0]] for function in profile.all(FUNCTION)]
    locations = [names[message(place[4][0])[1][0] - 1] for place in profile.all(LOCATION)]
    stacks = [[locations[id - 1] for id in varints(each[1][0])] for each in profile.samples]
    assert stacks[:2] == [["[sleeping]", "lock", "main"], ["[runqueue]", "lock", "main"]]
    assert [labels for labels, _ in profile.labelled_values()[:4]] == [
        {"comm": "db", "query": "SELECT ?", "waker": "db-841", "waker.query": "UPDATE t SET a = ?"},
        {"comm": "db", "query": query},
        {"comm": "db", "waker": "[interrupt]"},
        {"comm": "db"},
    ]


@pytest.fixture
def go_pprof(tmp_path):
    environment = {**os.environ, "GOCACHE": str(tmp_path.parent / "go-cache")}
    return lambda *words: output_of(
        "go", "tool", "pprof", "-symbolize=none", *words, env=environment
    )


@pytest.mark.needs("go")
def test_go_tool_pprof_reads_a_run(start, profile, go_pprof):
    profile(start("spinner", 0.1), "-e", "cpu-clock,page-faults", "-o", "live.pprof")
    raw = go_pprof("-raw", "live.pprof")
    assert output_of("readelf", "-n", build("spinner")).split("Build ID: ")[1].split()[0] in raw
    assert "cpu/nanoseconds" in raw and "page_faults/count" in raw
    assert re.search(" hot$", go_pprof("-top", "-sample_index=cpu", "live.pprof"), re.M)


@pytest.mark.unprivileged
@pytest.mark.needs("go")
def test_go_tool_pprof_gives_the_amounts_and_labels(go_pprof):
    lines = [sample(name, "main", comm=name, tid=i + 1) for i, name in enumerate(AWKWARD)]
    lines += [sample("hot", "main", comm="left", cgroup="/db", period=777)] * 2
    report(save(lines), "-o", "out.pb.gz")
    top = go_pprof("-top", "-unit=ns", "out.pb.gz")
    assert f"of {1000 * len(AWKWARD) + 1554}ns total" in top and "</script>" in top
    for focus in "thread=left", "cgroup=/db":
        top = go_pprof("-top", "-unit=ns", f"-tagfocus={focus}", "out.pb.gz")
        assert re.search("^ *1554ns .* hot$", top, re.M) and "</script>" not in top


@pytest.mark.unprivileged
def test_pprof_keeps_the_rules_of_parca_and_pyroscope():
    events = ["cpu-clock", "off-cpu", "sched:sched_switch", "a-b", "a_b", "1", "é"]
    lines = [
        sample(f"f{i}", "main", event=event, tid=i + 1, comm=f"t{i}" * i, stack_end="broken")
        for i, event in enumerate(events)
    ]
    profile = pprof_of(lines)
    for field in MAPPING, LOCATION, FUNCTION:
        ids = [entry[1][0] for entry in profile.all(field)]
        assert ids and ids == list(range(1, len(ids) + 1))
    used = {location for each in profile.samples for location in varints(each[1][0])}
    assert used == set(range(1, len(profile.fields[LOCATION]) + 1)) and profile.strings[0] == ""
    types = profile.pairs(profile.all(SAMPLE_TYPE))
    assert types[:2] == [("cpu", "nanoseconds"), ("off_cpu", "nanoseconds")]
    assert len(dict(types)) == len(events)
    assert all(re.fullmatch(r"[a-z_]\w*", name, re.ASCII) for name, _ in types)
    assert profile.pairs(profile.all(PERIOD_TYPE)) == [("cpu", "nanoseconds")]
    assert all(all(labels.values()) for labels, *_ in profile.labelled_values())
    assert pprof_of([]).all(PERIOD_TYPE)


@pytest.mark.unprivileged
def test_pprof_labels_follow_by_and_keep_the_cgroup():
    lines = [sample("f", tid=tid, cgroup="/db", addr="0x10", region="[heap]") for tid in (1, 2)]
    assert pprof_of(lines).labelled_values() == [
        ({"thread": "db", "cgroup": "/db", "pid": "812", "tid": tid}, 1000) for tid in "12"
    ]
    assert pprof_of(lines, "--by", "comm,region").labelled_values() == [
        ({"comm": "db", "region": "[heap]", "cgroup": "/db"}, 2000)
    ]


@pytest.mark.unprivileged
@pytest.mark.needs("time")
def test_threads_share_pprofs_stacks():
    def peak_with(threads):
        functions = [f"f{i}" for i in range(100)]
        lines = [sample(*functions, tid=1 + i % threads) for i in range(3000)]
        return peak_kb(save(lines), "-o", "out.pprof")

    # A tree for each thread takes 19 MB.
    assert peak_with(3000) - peak_with(1) < 10_000


@pytest.mark.unprivileged
def test_a_saved_profile_lasts_from_its_first_sample_to_its_last():
    profile = pprof_of([sample("f", time=second) for second in (130, 100, 100.5, 160)])
    assert (profile.fields[TIME], profile.fields[DURATION]) == ([100e9], [60e9])


def test_a_live_profile_lasts_as_long_as_its_run(start):
    run("-p", start("spinner").pid, "-d", 0.25, "-o", "idle.pprof")
    profile = Pprof("idle.pprof")
    assert profile.fields[DURATION] == [0.25e9]
    assert profile.fields[TIME][0] / 1e9 == approx(time.time(), abs=60)


def read_perf_text(text):
    """Each sample as the strictest of stackcollapse-perf.pl, speedscope and Firefox splits it."""
    assert not text.startswith("{")
    for block in text.split("\n\n")[:-1]:
        head, *lines = block.splitlines()
        assert not head.startswith("#")
        # The first two take the earliest number for the pid, and Firefox the last for the time.
        comm, pid, tid = re.match(r"(\S.+?)\s+(\d+)/?(\d+)?\s", head).groups()
        when = re.match(r".*\s([\d.]+):", head)[1]
        period, event = re.search(r":\s*(\d+)\s+(\S+):\s*$", head).groups()
        frames = [re.fullmatch(r"\s+(\w+)\s*(.+) \((\S*)\)", line).groups() for line in lines]
        assert not any(name.startswith("(") for _, name, _ in frames)
        yield comm.strip(), int(pid), int(tid), float(when), int(period), event, frames


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "comm,shown",
    [
        ("V8 Worker", "V8 Worker"),
        ("a", "a"),
        ("é", "é"),
        ("", "_"),
        ("pool 1 x", "pool_1 x"),
        ("t 1/2 3.5: x", "t_1/2_3.5: x"),
        ("io\u00a07", "io_7"),
        ("#1", "_#1"),
        ("{x}", "_{x}"),
        (" x", "_ x"),
        ("a;b", "a:b"),
    ],
)
def test_perf_text_with_any_thread_name(comm, shown):
    (read,) = read_perf_text(report(save([sample("f", comm=comm)]), "--format", "perf"))
    assert read[:3] == (shown, 812, 840)


@pytest.mark.unprivileged
@pytest.mark.parametrize("event,shown", [("off-cpu", "off-cpu"), ("a b", "a_b"), ("1.5", "_1.5")])
def test_perf_text_keeps_weights_and_frames(event, shown):
    names = ["(anonymous namespace)::f(int)", "operator new", "a\u2028b", "", *AWKWARD]
    line = sample(*names, event=event, period=17_000_000, fields={"state": "x 1.5: y"})
    line["stack"][0]["dso"] = "/opt/My App/db (deleted)"
    ((*_, when, period, name, frames),) = read_perf_text(report(save([line]), "--format", "perf"))
    assert (when, period, name, len(frames)) == (line["time"], 17_000_000, shown, len(names))
    assert frames[0] == ("401000", "{anonymous namespace}::f(int)", "/opt/My_App/db_(deleted)")
    assert frames[1] == ("401000", "operator new", "/bin/db")


def test_perf_text_has_every_sample_of_a_run():
    result = run("-g", "--", build("spinner"), 0.2)
    read = list(read_perf_text(report("--format", "perf", input=result.text.encode())))
    assert read and [(s[2], s[4], [int(frame[0], 16) for frame in s[6]]) for s in read] == [
        (s["tid"], s["period"], [int(frame["ip"], 16) for frame in s["stack"]])
        for s in result.samples
    ]
