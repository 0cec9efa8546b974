"""Which data is slow, on the timer."""

import math
import platform
import re
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from harness import build, output_of, running, wait_until
from profiling import check_regions, run, seconds

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the timer method is x86-64's"
)

LOADS = ["-e", "mem_loads", "--mem-source", "timer"]
READS = 6e6


@pytest.fixture
def pattern(start):
    def start_pattern(name, count=READS, compiler="gcc"):
        workload = start(build("memory", compiler=compiler), name, count)
        workload.regions = list(iter(workload.read, {}))
        return workload

    return start_pattern


def region_of(workload, address):
    offsets = {region["name"]: int(address, 16) - region["start"] for region in workload.regions}
    return next(
        (
            (r["name"], offsets[r["name"]])
            for r in workload.regions
            if 0 <= offsets[r["name"]] < r["size"]
        ),
        (None, None),
    )


def shares_by_region(workload, result, function):
    """Fails on an address that the loop never reads: outside its arrays, or between its strides."""
    found = Counter()
    for sample in result.of(sym=function):
        is_own_variable = sample["data"] or sample["region"] == f"[stack:{workload.pid}]"
        if sample["addr"] and not is_own_variable:
            name, offset = region_of(workload, sample["addr"])
            assert name and offset % 64 == 0, sample
            found[name] += 1
    assert sum(found.values()) >= 0.85 * len(result.samples)
    return {name: count / sum(found.values()) for name, count in found.items()}


@pytest.mark.needs("clang")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "name,function,region,share",
    [
        ("three-to-one", "three_to_one", "often", approx(0.75, abs=0.05)),
        ("hot-page", "with_hot_page", "cold", approx(1, abs=0.05)),
        ("once-in-16", "read_either", "cold", approx(0.9, abs=0.1)),
    ],
)
def test_shares_follow_the_time(pattern, profile, compiler, name, function, region, share):
    workload = pattern(name, compiler=compiler)
    result = profile(workload, *LOADS, "-F", 1999)
    assert shares_by_region(workload, result, function)[region] == share
    assert seconds(result.samples) > 0.65 * result.truth[0]["cpu"]
    assert result.summary["events"][0]["not_attributed"]["kernel"] > 0


@pytest.mark.parametrize("name", ["tree", "hash-table", "copies"])
def test_other_patterns(pattern, profile, name):
    workload = pattern(name, READS * (4 if name == "copies" else 0.5))
    result = profile(workload, *LOADS)
    assert result.share(lambda s: s["addr"] and region_of(workload, s["addr"])[0]) >= 0.85


@pytest.mark.parametrize("unwind", ["dwarf", "fp"])
def test_a_stack_starts_at_the_blamed_instruction(pattern, profile, unwind):
    result = profile(pattern("hash-table", READS / 3), *LOADS, "-g", "--lines", "--unwind", unwind)
    assert len(result.samples) >= 20
    for sample in result.samples:
        for key in "ip", "sym", "file", "line":
            assert sample["stack"][0][key] == sample[key], sample
    assert unwind == "fp" or result.share(lambda s: s["stack_end"] == "root") == 1


def test_stores(pattern, profile):
    workload = pattern("copies", 4 * READS)
    result = profile(workload, "-e", "mem_stores", "--mem-source", "timer")
    assert result.share(lambda s: s["addr"] and region_of(workload, s["addr"])[0] == "to") >= 0.85


@pytest.mark.parametrize("chase,distinct", [("chase", 1), ("chase-with-calls", 1 / 8)])
def test_a_pointer_chase_gives_next_addr_apart_from_time(pattern, attach, chase, distinct):
    # No breakpoint can serve the last 0.1 s before the exit, so that must be a small share.
    workload, bystander = pattern(chase, 3 * READS), pattern(chase, READS / 2)
    profiler = attach("-p", workload.pid, *LOADS)
    bystander.finish(), workload.finish()
    result = profiler.finish()
    later = [sample for sample in result.samples if "next_addr" in sample]
    assert len(later) >= 0.85 * len(result.samples)
    # Two of a CPU's clocks can fire in one interrupt, and then see the same registers.
    apart = [b for a, b in zip(later, later[1:]) if b["time"] - a["time"] > 20e-6]
    assert len(apart) >= 0.9 * len(later)
    assert len({sample["next_addr"] for sample in apart}) >= 0.99 * distinct * len(apart)
    for sample in later:
        name, offset = region_of(workload, sample["next_addr"])
        assert (sample["addr"], name, offset % 64) == (None, "list", 0)
    by_time, by_count = run("report", "--by", "region", input=result.text.encode()).text.split(
        "\n\n"
    )
    assert later[0]["next_region"] not in by_time and "[unknown]" in by_time.splitlines()[2]
    assert re.search(r"100.00% +\d+ +chase\w* +" + re.escape(later[0]["next_region"]), by_count)


def test_without_a_free_debug_register(pattern, attach):
    workload = pattern("chase-with-calls", READS / 3)
    attach("-p", workload.pid, "-e", "mem:0x1000,mem:0x2000,mem:0x3000,mem:0x4000")
    profiler = attach("-p", workload.pid, *LOADS)
    workload.finish()
    result = profiler.finish()
    assert result.share(lambda sample: "next_addr" not in sample) == 1
    assert result.stderr.count("no free debug register") == 1


@pytest.mark.needs("gdb")
def test_a_debugger_keeps_the_debug_registers(pattern, attach, cleanup):
    workload = pattern("chase-with-calls", READS / 2)
    commands = ["watch sink", "shell touch armed", "continue", "continue"]
    gdb = cleanup.enter_context(
        running(
            [
                "sh",
                "-c",
                'exec "$@" > gdb.log 2>&1',
                "sh",
                "gdb",
                "-nx",
                "-batch",
                "-p",
                workload.pid,
                *[word for line in commands for word in ("-ex", line)],
            ]
        )
    )
    wait_until(Path("armed").exists, "gdb")
    profiler = attach("-p", workload.pid, *LOADS)
    workload.finish(), gdb.wait()
    assert re.search("Hardware watchpoint.*New value", Path("gdb.log").read_text(), re.S)
    result = profiler.finish()
    assert result.share(lambda sample: "next_addr" in sample) == 0
    assert result.stderr.count("the target is traced") == 1


def test_a_falsely_shared_line_comes_first(pattern, profile):
    result = profile(pattern("false-sharing"), *LOADS, "--format", "table", "--by", "cacheline")
    first_row = result.text.splitlines()[2]
    assert float(first_row.split("%")[0]) > 90 and " counters " in first_row
    touches = dict(re.findall(r"memory-(\d+) \+(\d+)", first_row))
    assert {int(tid) for tid in touches} == {thread["tid"] for thread in result.truth}
    assert set(touches.values()) == {"0", "8"}


def test_the_regions_of_timer_samples_follow_munmap_and_mremap(pattern, profile):
    result = profile(pattern("resized", READS / 3), *LOADS)
    ends = [phase["time"] for phase in result.truth[1:]] + [math.inf]
    for phase, end in zip(result.truth, ends):
        regions = [s["region"] for s in result.samples if phase["time"] < s["time"] < end]
        assert regions.count("[anon:{start:#x}-{end:#x}]".format(**phase)) > 0.9 * len(regions) > 20


def test_what_each_address_is(start, profile, tmp_path):
    result = profile(start("faults", "regions"), "-e", "page-faults")
    check_regions(result, result.truth, build("faults"), tmp_path)
    nodes = output_of("cat", "/sys/devices/system/node/has_memory").strip()
    assert not nodes.isdigit() or set(result.count("node")) == {int(nodes)}
