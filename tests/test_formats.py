"""Flame graphs, profiles and tables, checked with readers that we did not write."""

import os
import pty
import re
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx

from harness import TGPROF, build, output_of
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


@pytest.mark.needs("go")
def test_go_tool_pprof_reads_pprof(pair, start, profile, tmp_path):
    def pprof(*arguments):
        return output_of(
            "go",
            "tool",
            "pprof",
            "-symbolize=none",
            *arguments,
            env={**os.environ, "GOCACHE": str(tmp_path.parent / "go-cache")},
        )

    report("pair.json", "-o", "pair.pb.gz")
    top = pprof("-top", "-unit=ns", "pair.pb.gz")
    assert f"of {sum(sample['period'] for sample in pair.samples)}ns total" in top
    assert re.search(rf"^ *{sum(s['period'] for s in pair.of(sym='hot'))}ns .* hot$", top, re.M)
    assert "other_hot" not in pprof("-top", "-tagfocus=thread=left", "pair.pb.gz")

    profile(start("spinner", 0.1), "-e", "cpu-clock,page-faults", "-o", "live.pprof")
    raw = pprof("-raw", "live.pprof")
    assert output_of("readelf", "-n", build("spinner")).split("Build ID: ")[1].split()[0] in raw
    assert "cpu-clock/nanoseconds" in raw and "page-faults/count" in raw
    report(save([sample(name, comm=name) for name in AWKWARD]), "-o", "awkward.pprof")
    assert "</script>" in pprof("-top", "awkward.pprof")


def test_perf_text_has_the_shape_of_perf_script(pair):
    header = re.compile(r"(\S.*) (\d+)/(\d+) \[\d+\] (\d+\.\d{6}): (\d+) (\S+): ")
    blocks = report("pair.json", "--format", "perf").split("\n\n")[:-1]
    assert len(blocks) == len(pair.samples)
    for block, expected in zip(blocks, pair.samples):
        first, *frames = block.split("\n")
        assert header.fullmatch(first).group(1, 3, 5) == tuple(
            str(expected[key]) for key in ("comm", "tid", "period")
        )
        assert [int(re.fullmatch(r"\t(\w+) .+ \(.+\)", frame)[1], 16) for frame in frames] == [
            int(frame["ip"], 16) for frame in expected["stack"]
        ]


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

    def test_a_diff_is_normalised_for_run_length(self):
        def recording(path, length, mix):
            return save(
                [
                    sample(name, "main", time=100 + tick / 10, period=1_000_000)
                    for tick in range(length * 10 + 1)
                    for name in mix
                ],
                path,
            )

        base = recording("base.json", 20, ["steady", "grows", "goes"])
        new = recording("new.json", 10, ["steady", "grows", "grows", "grows", "comes"])
        rows = {
            line.split()[-2]: line.split()[2]
            for line in report(new, "--diff", base).splitlines()[2:]
        }
        assert "main" not in rows, "it has no time of its own"
        assert list(rows)[0] == "grows" and (rows["goes"], rows["comes"]) == ("gone", "new")
        assert [float(rows[name][:-1]) for name in ("grows", "steady")] == approx([200, 0], abs=2)
        svg = report(new, "--diff", base, "--format", "svg")
        after, before = map(dict, boxes(svg))
        assert "goes" in before and "goes" not in after
        assert re.search(r"<title>grows.*hsl\(5,", svg) and re.search(
            r"<title>goes.*hsl\(215,", svg
        )
        assert "main;goes 100500000 0\n" in report(new, "--diff", base, "--format", "folded")
