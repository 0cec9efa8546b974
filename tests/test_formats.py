"""Flame graphs, profiles and tables, checked with readers that we did not write."""

import json
import os
import pty
import re
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx

from harness import TGPROF, output_of
from profiling import run
from recordings import AWKWARD, folded, report, sample, save
from test_runtimes import build_rust, build_template

SVG = "{http://www.w3.org/2000/svg}"
FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")


def weight(stacks, function):
    return sum(count for stack, count in stacks.items() if function in stack)


def boxes(svg):
    """For each section, its boxes' names and weights."""
    return [
        [
            (box.find(SVG + "title").text.rsplit(" (", 1)[0], int(box.get("data-weight")))
            for box in section.iter(SVG + "g")
            if box.get("class") == "box"
        ]
        for section in ElementTree.fromstring(svg).findall(SVG + "g")
    ]


@pytest.fixture
def pair(start, attach):
    workload = start("threads", "pair", 0.3)
    workload.read(), workload.read()
    profiler = attach("-p", workload.pid, "-g", "-F", 499)
    workload.finish()
    result = profiler.finish()
    Path("pair.json").write_text(result.text)
    return result


def test_graphs_of_a_process_and_of_its_threads(pair):
    tids = {comm: pair.of(comm=comm)[0]["tid"] for comm in ("left", "right")}
    for chosen, functions in (
        ([], {"hot", "other_hot"}),
        (["left"], {"hot"}),
        (["left", "right"], {"hot", "other_hot"}),
    ):
        options = ["--tid", ",".join(str(tids[comm]) for comm in chosen)] if chosen else []
        total = sum(s["period"] for s in pair.samples if not chosen or s["comm"] in chosen)
        stacks = folded("pair.json", *options)
        (drawn,) = boxes(report("pair.json", "--format", "svg", *options))
        assert sum(stacks.values()) == drawn[0][1] == total
        for function in ("hot", "other_hot"):
            assert bool(weight(stacks, function)) == (function in functions)
            assert dict(drawn).get(function, 0) == weight(stacks, function)
    by_thread = folded("pair.json", "--by", "thread")
    assert {stack[0] for stack in by_thread if "hot" in stack} == {f"left-{tids['left']}"}
    assert {stack[0] for stack in folded("pair.json", "--by", "comm")} >= {"left", "right"}


@pytest.mark.parametrize(
    "extension,mark",
    [
        ("svg", b"<?xml"),
        ("html", b"<!doctype"),
        ("pprof", b"\x1f\x8b"),
        ("folded", b"_start;"),
        ("perf", b"spinner "),
        ("table", b"cpu-clock:"),
        ("folded.gz", b"\x1f\x8b"),
    ],
)
def test_each_format_works_live(start, profile, extension, mark):
    result = profile(start("spinner", 0.2), "-o", f"out.{extension}")
    assert Path(f"out.{extension}").read_bytes().startswith(mark) and result.summary["samples"] > 10


def test_ctrl_c_writes_the_whole_result(attach, neighbour):
    profiler = attach("-p", neighbour.pid, "-d", 600, "-o", "cpu.svg")
    time.sleep(0.3)
    samples = profiler.stop().summary["samples"]
    assert boxes(Path("cpu.svg").read_text())[0][0] == ("cpu-clock", samples * 10101010)


def test_a_timed_run_shows_progress_on_a_terminal(neighbour):
    ours, theirs = pty.openpty()
    run(
        "-c",
        f'exec "$0" -p {neighbour.pid} -d 0.5 -o cpu.html 2> {os.ttyname(theirs)}',
        TGPROF,
        program="sh",
    )
    assert len(set(re.findall(rb"0\.\d of 0\.5 s", os.read(ours, 1 << 16)))) >= 3
    os.close(ours), os.close(theirs)


def test_widths_follow_periods_beside_a_faulting_neighbour(start, profile):
    start("faults", "flood", 1e9).go()
    result = profile(
        start("faults", "nine-to-one"), "-e", "page-faults", "-c", 100, "-o", "faults.folded"
    )
    stacks = {
        tuple(line.rsplit(" ", 1)[0].split(";")): int(line.split()[-1])
        for line in Path("faults.folded").read_text().splitlines()
    }
    assert not result.summary["lost"]
    assert (weight(stacks, "burst"), weight(stacks, "trickle")) == approx((90000, 10000), abs=200)


def test_by_frequency_each_sample_carries_its_own_period(start, profile):
    result = profile(start("faults", "nine-to-one"), "-e", "page-faults/freq=4999/", "-g")
    stacks = folded(input=result.text.encode())
    assert len(result.count("period")) > 3 and sum(stacks.values()) == sum(
        sample["period"] for sample in result.samples
    )
    assert weight(stacks, "burst") / sum(stacks.values()) == approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(
            lambda: build_rust("-Csymbol-mangling-version=v0"),
            id="rust",
            marks=pytest.mark.needs("rustc", optional=True),
        ),
        pytest.param(build_template, id="c++", marks=pytest.mark.needs("g++")),
    ],
)
def test_rust_and_cxx_names_stay_one_frame(program):
    result = run("-g", "--", program())
    saved = result.text.encode()
    assert {len(stack) for stack in folded(input=saved)} == {
        len(sample["stack"]) + (sample["stack_end"] != "root") for sample in result.samples
    }
    hottest = result.count("sym").most_common(1)[0][0]
    assert hottest in dict(boxes(report("--format", "svg", input=saved))[0])


@pytest.mark.skipif(
    not FLAMEGRAPH.exists() and not os.environ.get("CI"),
    reason="libdevel-nytprof-perl is not installed",
)
def test_flamegraph_pl_reads_folded(pair):
    awkward = save([sample(name, "main") for name in AWKWARD])
    for path, total in ("pair.json", sum(s["period"] for s in pair.samples)), (
        awkward,
        1000 * len(AWKWARD),
    ):
        drawn = output_of("perl", FLAMEGRAPH, input=report(path, "--format", "folded"))
        assert f"all ({total:,} samples, 100%)" in drawn


@pytest.mark.unprivileged
class TestFromSavedSamples:
    def test_names_stay_text(self):
        path = save([sample(name, "main", comm=name) for name in AWKWARD])
        for name in ("text", "perf", "table", "folded", "svg", "html"):
            grouping = ["--by", "comm,sym"] if name in ("table", "folded", "svg") else []
            text = report(path, "--format", name, *grouping)
            assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", text), name
        drawn = {name for name, _ in boxes(report(path, "--format", "svg"))[0]}
        assert {"</script>", "]]>&<b>\"'", "a;b"} <= drawn
        assert report(path, "--format", "html").count("</script>") == 2
        assert {len(stack) for stack in folded(path)} == {2}

    def test_events_are_shown_apart(self):
        path = save(
            [
                sample("a", period=5_000_000),
                sample("a", event="page-faults", period=7),
                {"time": 1, "event": "lost", "of": "page-faults", "lost": 3},
            ]
        )
        assert folded(path) == {("cpu-clock", "a"): 5_000_000, ("page-faults", "a"): 7}
        svg = report(path, "--format", "svg")
        assert [section[0] for section in boxes(svg)] == [("cpu-clock", 5e6), ("page-faults", 7)]
        for text in (svg, report(path, "--format", "table")):
            assert "cpu-clock: 5.0 ms in 1" in text
            assert "page-faults: 7 in 1 sample; 3 more were lost" in text

    def test_incomplete_stacks_and_unnamed_functions_are_grouped(self):
        unnamed = [
            {
                "ip": hex(0x5000 + i),
                "sym": None,
                "dso": "/bin/db",
                "off": hex(0x1000 + i),
                "func": "0x1000",
            }
            for i in range(3)
        ]
        path = save(
            [
                sample("a", stack_end="broken"),
                sample("b", stack_end="truncated"),
                *[sample("x", stack=[frame]) for frame in unnamed],
            ]
        )
        assert folded(path) == {
            ("[broken stack]", "a"): 1000,
            ("[truncated stack]", "b"): 1000,
            ("[db+0x1000]",): 3000,
        }

    def test_a_table_has_self_and_total_shares(self):
        path = save(
            [sample("leaf", "again", "again", "main", period=3), sample("again", "main", period=1)]
        )
        rows = [line.split() for line in report(path, "--format", "table").splitlines()[2:]]
        assert [(row[0], row[1], row[-2]) for row in rows] == [
            ("75.00%", "75.00%", "leaf"),
            ("25.00%", "100.00%", "again"),
            ("0.00%", "100.00%", "main"),
        ]

    def test_memory_tables(self):
        def load(address, level, latency, **more):
            return sample(
                "f",
                event="mem_loads",
                period=1,
                addr=hex(address),
                region="[heap]",
                node=address >> 12 & 1,
                **more,
                mem={"op": "load", "source": "pebs", "level": level, "latency": latency},
            )

        path = save(
            [load(0x1008, "L1", 5, data="table+0x8")] * 90 + [load(0x2040, "RAM", 320)] * 10
        )
        assert re.search(
            r"100.00%.*\[heap\] +5/5/320 +L1 90%, RAM 10%", report(path, "--by", "region")
        )
        assert re.search(
            r"90.00%.* 0x1000 +table +node1 .*\n10.00%.* 0x2000 +\[heap\] +node0 ",
            report(path, "--by", "page,data,node"),
        )

    def test_a_cache_line_shows_its_heaviest_threads_and_levels(self):
        def load(tid, level, data):
            return sample(
                "f",
                event="mem_loads",
                tid=tid,
                addr=hex(0x1000 + tid),
                data=data,
                mem={"op": "load", "source": "pebs", "level": level, "latency": 10},
            )

        light = [load(tid, f"level{tid}", "rare+0x0") for tid in range(1, 31)]
        heavy = [load(40, "RAM", "hot+0x0"), load(41, "L3", "hot+0x0")] * 20
        lines = light + heavy + [load(40, "RAM", "hot+0x0")] * 30
        table = report(save(lines), "--by", "cacheline")
        assert re.search(r" RAM 50%, L3 20%, (level\d 1%, ){6}and 24 more +hot, and 1 more ", table)
        assert re.search(r" db-40 \+40, db-41 \+41, (db-\d \+\d, ){6}and 24 more\n", table)
        assert report(save(lines[::-1]), "--by", "cacheline") == table

    @pytest.mark.parametrize(
        "leaf,stack,expected",
        [
            ("work", "work main", "main work"),
            ("work", "get* work main", "main work"),
            ("get*", "work main", "main work get"),
            ("get*", "put* work main", "main work get"),
            ("find*", "get* find* work main", "main work find"),
        ],
    )
    def test_old_memory_samples_are_blamed_on_their_own_ip(self, leaf, stack, expected):
        def frame(name, ip, line):
            inlined = {"inlined": True} if name.endswith("*") else {}
            return {"ip": ip, "sym": name.strip("*"), "file": "a.c", "line": line, **inlined}

        line = sample(
            "unused",
            event="mem_loads",
            mem={"op": "load", "source": "timer"},
            stack=[frame(name, "0x14", 8) for name in stack.split()],
            **frame(leaf, "0x10", 7),
        )
        assert folded(save([line])) == {tuple(expected.split()): 1000}
        assert report("saved.json", "--format", "perf").split("\n")[1].startswith("\t10 ")
        assert json.loads(report("saved.json"))["stack"][0]["ip"] == "0x14"

    @pytest.mark.parametrize(
        "scale,base_amounts",
        [
            ([], {"steady": 100, "grows": 20, "goes": 40}),
            (["--scale", "0.5"], {"steady": 50, "grows": 10, "goes": 20}),
            (["--scale", "total"], {"steady": 200, "grows": 40, "goes": 80}),
        ],
    )
    def test_a_diff_does_not_depend_on_how_samples_are_spaced(self, scale, base_amounts):
        def recording(path, amounts, time_of):
            names = [name for name, amount in amounts.items() for _ in range(amount)]
            faults = {"event": "page-faults", "period": 1}
            lines = [sample(name, time=time_of(i), **faults) for i, name in enumerate(names)]
            return save([*lines, sample("other", period=len(lines) ** 2)], path)

        recorded = {"steady": 100, "grows": 20, "goes": 40}
        amounts = {"steady": 100, "grows": 200, "comes": 20}
        base = recording("base.json", recorded, lambda i: 100 + i / 1000)
        new = recording("new.json", amounts, lambda i: 500 + i * i / 1000 + 60 * (i > 50))
        both = {name: (base_amounts.get(name, 0), amounts.get(name, 0)) for name in amounts}
        both["goes"] = base_amounts["goes"], 0

        heading, _, *lines = report(new, "--diff", base, *scale).split("\n\n")[0].splitlines()
        assert "the base has 160 in 160 samples" in heading and ("scaled" in heading) == bool(scale)
        rows = {line.split()[-2]: line.split()[:6] for line in lines}
        assert list(rows)[0] == "grows" and rows.keys() == both.keys()
        svg = report(new, "--diff", base, *scale, "--format", "svg")
        stacks = report(new, "--diff", base, *scale, "--format", "folded")
        for name, (before, after) in both.items():
            change = "new" if not before else f"{after / before - 1:+.1%}" if after else "gone"
            shares = [f"{recorded.get(name, 0) / 160:.2%}", f"{after / 320:.2%}"]
            assert rows[name] == [f"{after - before:+}", change, str(before), str(after), *shares]
            assert f"page-faults;{name} {before} {after}\n" in stacks
            assert f"; {change}, from {before} to {after})" in re.search(f">{name} .*", svg)[0]
        assert re.search(r"<title>grows.*hsl\(5,", svg)
        assert re.search(r"<title>goes.*hsl\(215,", svg)
