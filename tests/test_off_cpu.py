"""Time spent off the CPU."""

import os
import time

import pytest
from pytest import approx

from harness import build
from profiling import in_state, names, run, seconds


def under(result, function):
    return [sample for sample in result.of(event="off-cpu") if function in names(sample)]


def test_each_functions_wait_agrees_with_the_workloads_clock(start, profile):
    workload = start("calls", "waits", 3.3)
    result = profile(workload, "-e", "cpu-clock,off-cpu", "-F", 999, "-g")
    for function, waited in result.truth[0].items():
        assert seconds(under(result, function)) == approx(waited, rel=0.05)
    assert len(in_state(under(result, "short_naps"), "sleeping")) == approx(200, abs=10)
    assert result.share(lambda sample: sample["stack_end"] == "root") > 0.99

    parts = [sample["period"] / 1e9 for sample in under(result, "long_nap")]
    assert len(parts) >= 3 and max(parts) < 1.7, "a long wait comes in parts"

    run_time = result.summary["duration"]
    assert seconds(result.of(tid=workload.pid)) == approx(run_time, rel=0.05)
    assert seconds(under(result, "stuck")) == approx(run_time, rel=0.05)


def test_a_thread_that_never_runs_appears(start):
    result = run("-p", start("calls", "waits").pid, "-e", "off-cpu", "-g", "-d", 0.3)
    (stuck,) = result.of(comm="stuck")
    assert stuck["period"] == 300_000_000
    assert stuck["fields"] == {"state": "sleeping", "syscall": "futex"}
    assert stuck["stack_end"] == "root" and "stuck" in names(stuck)
    assert any("futex" in frame["sym"] for frame in stuck["stack"] if frame["dso"] == "[kernel]")


def test_thousands_of_blocked_threads_all_appear(start):
    result = run("-p", start("threads", "crowd", 5000).pid, "-e", "off-cpu", "-g", "-d", 0.5)
    assert len({sample["tid"] for sample in under(result, "sleeper")}) == 5000 and not result.lost


def test_short_waits_can_be_dropped(start, profile):
    for options in ([], ["-g"]):
        workload = start("calls", "waits", 0.4)
        result = profile(workload, "-e", "off-cpu", "--min-block", "200ms", *options)
        assert [seconds([s]) for s in result.of(tid=workload.pid)] == [approx(0.4, rel=0.1)]


def test_preemption_is_told_from_sleep(start, profile):
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0)), build("spinner")]
    start(*pinned, 600).go()
    result = profile(start(*pinned, 0.4), "-e", "off-cpu")
    preempted = in_state(result.samples, "preempted")
    assert seconds(preempted) > 0.3 and {sample["sym"] for sample in preempted} >= {"hot"}


def test_no_wait_vanishes_beside_busy_neighbours(start, attach):
    for _ in range(os.cpu_count()):
        start("faults", "flood", 1e9).go()
    timing = {"SLEEP": "0.002", "WORK": "0.00005"}
    workload = start("rhythm", "naps", 600, env=timing)
    workload.go()
    result = attach("-p", workload.pid, "-e", "off-cpu,sched:sched_switch", "-d", 4).finish()
    waits = in_state(result.of(event="off-cpu"), "sleeping", "preempted")
    assert len(waits) >= len(result.of(event="sched:sched_switch")) > 300


@pytest.mark.parametrize("options", [[], ["-g"]])
def test_only_time_in_the_cgroup_counts(start, attach, cgroup, options):
    for name in ("inside", "outside"):
        (cgroup / name).mkdir()
    workload = start("threads", "crowd", 3)
    profiler = attach("--cgroup", cgroup / "inside", "-e", "off-cpu", *options)
    stayed = 0
    for stay, away in ((1.3, 0.2), (0.2, 1.2), (0.4, 0.3)):
        (cgroup / "inside/cgroup.procs").write_text(str(workload.pid))
        stayed -= time.monotonic()
        time.sleep(stay)
        (cgroup / "outside/cgroup.procs").write_text(str(workload.pid))
        stayed += time.monotonic()
        time.sleep(away)
    result = profiler.stop()
    assert [seconds(result.of(tid=tid)) for tid in result.count("tid")] == [
        approx(stayed, abs=0.1)
    ] * 4
    assert all(cgroup.endswith("/inside") for cgroup in result.count("cgroup"))
