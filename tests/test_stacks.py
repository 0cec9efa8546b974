"""Whole stacks, or a marker that says why not."""

import os
import time
from collections import Counter

import pytest
from pytest import approx

from harness import build, output_of
from profiling import has_chain, is_kernel, names, peak_mb, run

STACKS = ["-g", "-F", 999]


def is_whole(sample):
    return sample["stack_end"] == "root" and "main" in names(sample)


def in_hot(result):
    samples = [sample for sample in result.samples if "hot" in names(sample)]
    assert len(samples) > 100, result.stderr
    return samples


def test_through_libc_without_frame_pointers(start, profile):
    result = profile(start("stacks", "sort", 0.5), *STACKS)
    assert result.share(is_whole) >= 0.99
    comparing = result.of(sym="compare")
    assert comparing and all(has_chain(sample, "main", "sort") for sample in comparing)
    assert result.summary["stacks"]["root"] == result.count("stack_end")["root"]


def test_kernel_frames_come_before_user_frames(start, profile):
    result = profile(start("stacks", "read", 0.5), *STACKS)
    assert result.share(is_whole) >= 0.99
    assert result.share(lambda s: "vfs_read" in [frame["sym"] for frame in s["stack"]]) > 0.3
    for sample in result.samples:
        modes = [is_kernel(frame) for frame in sample["stack"]]
        assert modes == sorted(modes, reverse=True) and sample["stack"][0]["ip"] == sample["ip"]


def test_through_the_vdso(start, profile):
    result = profile(start("stacks", "clock", 0.3), *STACKS)
    inside = result.of(dso="[vdso]")
    assert len(inside) > 50 and all(has_chain(s, "main", "read_clock") for s in inside)


@pytest.mark.needs("ld.lld")
@pytest.mark.parametrize("flag", ["-Wl,-z,lazy", "-fuse-ld=lld", "-Wl,-z,ibtplt"])
def test_through_plt_stubs(start, profile, flag):
    result = profile(start(build("stacks", flag), "plt", 0.5), "-g", "-F", 9999)
    stubs = result.of(sym="sched_getcpu@plt")
    assert stubs and all(has_chain(sample, "main", "call_through_plt") for sample in stubs)


@pytest.mark.parametrize("depth", [50, 200, 1000])
def test_deep_recursion(start, profile, depth):
    for sample in in_hot(profile(start("stacks", "recurse", depth), *STACKS)):
        assert is_whole(sample) and names(sample).count("recurse") == depth


def test_past_the_frame_limit_a_stack_says_it_is_truncated(start, profile):
    result = profile(start("stacks", "recurse", 1500), *STACKS)
    assert {(len(s["stack"]), s["stack_end"]) for s in in_hot(result)} == {(1024, "truncated")}
    assert result.summary["stacks"]["truncated"] > 100 and "truncated" in result.stderr
    deeper = profile(start("stacks", "recurse", 1500), *STACKS, "--stack-depth", 2000)
    assert all(map(is_whole, in_hot(deeper)))


@pytest.mark.parametrize("mode", ["fat", "fat-thread"])
@pytest.mark.parametrize(
    "frames,options,end",
    [
        (3, [], "root"),
        (7, [], "root"),
        (12, [], "truncated"),
        (12, ["--stack-size", "512K"], "root"),
    ],
)
def test_frames_of_32_kb(start, profile, mode, frames, options, end):
    samples = in_hot(profile(start("stacks", mode, frames), *STACKS, *options))
    assert {sample["stack_end"] for sample in samples} == {end}
    assert end != "root" or {names(sample).count("fat") for sample in samples} == {frames}


def test_many_distinct_stacks_lose_none(start, profile):
    result = profile(start("stacks", "paths", 1), "-g", "-F", 1999)
    assert result.share(is_whole) >= 0.99 and not result.lost
    first_turns = Counter()
    for callers in (names(sample)[::-1] for sample in in_hot(result)):
        first_turns[callers[callers.index("forked_paths") + 2]] += 1
    assert first_turns["left"] / sum(first_turns.values()) == approx(0.5, abs=0.07)


def test_through_a_signal_frame(start, profile):
    for sample in in_hot(profile(start("stacks", "signal", 0), *STACKS)):
        assert is_whole(sample) and has_chain(sample, "handler", "hot")
        assert has_chain(sample, "main", "signalled")


def test_a_signal_on_another_stack_is_marked_truncated(start, profile):
    for sample in in_hot(profile(start("stacks", "signal", 1), *STACKS)):
        assert sample["stack_end"] == "truncated" and has_chain(sample, "handler", "hot")


def test_a_fibers_stack(start, profile):
    for sample in in_hot(profile(start("stacks", "fiber"), *STACKS)):
        assert has_chain(sample, "fiber_body", "hot") and "main" not in names(sample)


def test_a_realigned_frame(start, profile):
    for sample in in_hot(profile(start("stacks", "realigned", 100), *STACKS)):
        assert is_whole(sample) and has_chain(sample, "main", "realigned", "hot")


def test_a_table_that_asks_for_gigabytes_spoils_only_its_frames(start, attach):
    workload = start("stacks", "bad-table", 600)
    lenient = {**os.environ, "ASAN_OPTIONS": "allocator_may_return_null=1"}
    profiler = attach("-p", workload.pid, *STACKS, env=lenient)
    workload.go()
    time.sleep(0.5)
    assert peak_mb(profiler.pid) < 200 + 10 * os.cpu_count()
    assert len(profiler.stop().of(sym="bad_table", stack_end="broken")) > 100


NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


@pytest.mark.parametrize(
    "flags,options",
    [
        (NO_TABLES, []),  # only .debug_frame
        ([*NO_TABLES, "-g0", "-fno-omit-frame-pointer"], []),
        (["-fno-omit-frame-pointer"], ["--unwind", "fp"]),
    ],
)
def test_without_eh_frame(start, profile, flags, options):
    result = profile(start(build("spinner", *flags), 0.3), *STACKS, *options)
    for sample in result.of(sym="hot"):
        assert is_whole(sample) and has_chain(sample, "main", "outer", "hot")
    assert len(result.of(sym="hot")) > 100


@pytest.mark.parametrize("options", [[], ["--unwind", "fp"]])
def test_with_nothing_to_unwind_by_a_stack_is_marked_broken(start, profile, options):
    result = profile(start(build("spinner", *NO_TABLES, "-g0"), 0.3), *STACKS, *options)
    assert {sample["stack_end"] for sample in result.of(sym="hot")} == {"broken"}


def test_a_hundred_processes_of_10_ms():
    script = f"for i in $(seq 100); do {build('spinner')} 0.01; done > /dev/null"
    result = run(*STACKS, "--", "sh", "-c", script)
    assert len({sample["pid"] for sample in result.of(sym="hot")}) == 100
    assert result.share(lambda sample: sample["stack_end"] == "root") >= 0.99
    assert all(has_chain(sample, "main", "outer", "hot") for sample in result.of(sym="hot"))


def test_every_fault_from_exec_on_has_a_whole_stack():
    result = run("-e", "page-faults", "-g", "--", build("threads"), "churn", 20)
    assert result.share(lambda sample: sample["stack_end"] == "root") == 1


@pytest.mark.needs("addr2line", "clang")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_lines_and_inlined_frames_agree_with_addr2line(start, profile, compiler):
    # Debian 12's addr2line misses inlined functions in clang's DWARF 5.
    binary = build("spinner", *["-gdwarf-4"] * (compiler == "clang"), compiler=compiler)
    result = profile(start(binary, 0.3), *STACKS, "--lines")
    assert result.share(lambda s: has_chain(s, "main", "outer", "hot", "burn")) > 0.8
    for sample in {sample["off"]: sample for sample in result.of(dso=str(binary))}.values():
        ours = [frame for frame in sample["stack"] if frame["ip"] == sample["ip"]]
        theirs = output_of("addr2line", "-ie", binary, sample["off"]).splitlines()
        assert [f"{frame['file']}:{frame['line']}" for frame in ours if "file" in frame] == [
            line.split(" (")[0] for line in theirs if not line.startswith("?")
        ]
        assert [frame.get("inlined", False) for frame in ours] == [True] * (len(ours) - 1) + [False]
