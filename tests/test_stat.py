"""Counting, and `doctor`."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import build, in_cgroup
from profiling import AS_NOBODY, refusal, run, tgprof

USAGE_EVENTS = ["-e", "page-faults,cs,task-clock"]


def counts(rows):
    return {row["event"]: row["count"] for row in rows}


@pytest.mark.parametrize("by_cgroup", [False, True])
def test_counts_agree_with_getrusage(start, attach, cgroup, by_cgroup):
    start("faults", "flood", 1e9).go()
    workload = start(*in_cgroup(cgroup, build("threads"), "churn", 5000))
    target = ["--cgroup", cgroup] if by_cgroup else ["-p", workload.pid]
    profiler = attach(*target, *USAGE_EVENTS, command="stat")
    workload.go()
    truth = workload.read()
    rows = profiler.stop().lines
    assert counts(rows) == {
        "page-faults": approx(truth["faults"], rel=0.002),
        "cs": approx(truth["switches"], rel=0.02),
        "task-clock": approx(truth["cpu"] * 1e9, rel=0.05),
    }
    for row in rows:
        assert list(row) == ["event", "count", "raw", "time_enabled", "time_running"]
        assert row["count"] == row["raw"] and row["time_running"] == row["time_enabled"] > 0


def test_faults_are_exact_beside_busy_neighbours(start, attach):
    for _ in range(os.cpu_count()):
        start("faults", "flood", 1e9).go()
    workload = start("rhythm", "faults", 30000)
    workload.go()
    workload.read()
    for _ in range(10):
        profiler = attach("-p", workload.pid, "-e", "{page-faults,cpu-clock}", command="stat")
        workload.go()
        truth = workload.read()
        assert counts(profiler.stop().lines)["page-faults"] == truth["faults"] >= 30000


def places(cgroup):
    for name in ("inside", "outside"):
        (cgroup / name).mkdir()
    return {name.upper(): f"{cgroup}/{name}/cgroup.procs" for name in ("inside", "outside")}


@pytest.mark.parametrize("event", ["page-faults", "page-faults:u"])
def test_a_job_is_counted_from_joining_a_cgroup_until_leaving(start, attach, cgroup, event):
    workload = start("rhythm", "visit", 500, env=places(cgroup))
    profiler = attach("--cgroup", cgroup / "inside", "-e", event, command="stat")
    workload.finish()
    (row,) = profiler.stop().lines
    assert row["raw"] == 500 or (event.endswith(":u") and row["time_running"] < row["time_enabled"])


def test_running_threads_follow_their_process_between_cgroups(start, attach, cgroup):
    files = places(cgroup)
    workload = start("threads", "pair", 600)
    workload.go()
    profiler = attach("--cgroup", cgroup / "inside", "-e", "task-clock", command="stat")
    for place in ("OUTSIDE", "INSIDE", "OUTSIDE"):
        Path(files[place]).write_text(str(workload.pid))
        time.sleep(0.5)
    (row,) = profiler.stop().lines
    usage = int((cgroup / "inside/cpu.stat").read_text().split()[1]) / 1e6
    assert row["count"] / 1e9 == approx(usage, rel=0.1)


def test_the_duration_holds_while_tgprof_is_stopped(start, attach):
    workload = start("faults", "flood", 1e9)
    workload.go()
    profiler = attach("-p", workload.pid, "-e", "task-clock,faults", "-d", 0.5, command="stat")
    profiler.send_signal(signal.SIGSTOP)
    time.sleep(2)
    profiler.send_signal(signal.SIGCONT)
    late = counts(profiler.finish().lines)
    usual = counts(run("stat", "-p", workload.pid, "-e", "task-clock,faults", "-d", 0.5).lines)
    assert 0.1e9 < late["task-clock"] < 0.51e9
    assert late["faults"] / late["task-clock"] == approx(
        usual["faults"] / usual["task-clock"], rel=0.5
    )


def test_intervals_of_a_thread_that_never_leaves_its_cpu(start):
    workload = start("chrt", "--fifo", 1, build("spinner"), 600)
    workload.go()
    rows = run("stat", "-p", workload.pid, "-e", "task-clock", "-I", "200ms", "-d", 0.6).lines
    assert [row["count"] / 1e9 for row in rows] == [approx(0.2, abs=0.06)] * 3
    assert rows[-1]["time"] - rows[0]["time"] == approx(0.4, abs=0.05)


def test_by_thread_includes_threads_that_have_exited(start, profile):
    result = profile(
        start("threads", "workers", 0.3), "-e", "task-clock", "--by", "thread", command="stat"
    )
    counted = {row["tid"]: row["count"] / 1e9 for row in result.lines}
    assert len(counted) == len(result.truth) + 1 == 304
    assert sum(counted[w["tid"]] == approx(w["cpu"], rel=0.1) for w in result.truth) > 280
    assert {row["comm"] for row in result.lines} == {"threads"}


def test_a_command_is_counted_from_exec_with_groups_and_tracepoints():
    events = "{faults,minor-faults},syscalls:sys_enter_getppid"
    counted = counts(run("stat", "-e", events, "--", build("calls"), "threaded", 4000).lines)
    assert counted["syscalls:sys_enter_getppid"] == 4000
    assert 30 < counted["faults"] == approx(counted["minor-faults"], abs=3)
    assert tgprof("stat", "--", "sh", "-c", "exit 3").status == 3


def test_an_idle_target_counts_nothing_beside_a_neighbour(start, neighbour):
    workload = start("spinner")
    time.sleep(0.05)
    assert set(counts(run("stat", "-p", workload.pid, "-d", 0.2).lines).values()) == {0}


def test_descriptors_do_not_grow_with_threads(start):
    workload = start("threads", "crowd", 5000)
    workload.go()
    limit = 64 + 32 * os.cpu_count()
    table = run(
        "stat",
        "-p",
        workload.pid,
        "-d",
        0.3,
        "--format",
        "table",
        prefix=["prlimit", f"--nofile={limit}:{limit}"],
    ).text
    assert re.search(r"ms +task-clock +100.0% +[01]\.\d\d CPUs busy", table)


@pytest.mark.parametrize(
    "arguments,status,expected",
    [
        (["-e", "off-cpu"], 2, "cannot be counted"),
        (["--by", "sym"], 2, "only by thread"),
        (["--format", "svg"], 2, "use json or table"),
        (["-e", "syscalls:*"], 1, "the limit is 128"),
    ],
)
def test_what_cannot_be_counted(arguments, status, expected):
    assert expected in refusal("stat", *arguments, "--", "true", status=status)


def test_doctor(public_directory):
    topics = {"privileges", "BTF", "PMU", "memory", "cgroups", "open"}
    as_root = run("doctor").text
    as_nobody = tgprof("doctor", prefix=AS_NOBODY, program=public_directory / "tgprof")
    assert re.search(r"^ok +BPF", as_root, re.M) and as_nobody.status == 1
    assert re.search(r"^MISSING +privileges.*\n +fix: .*setcap", as_nobody.text, re.M)
    for report in (as_root, as_nobody.text):
        assert topics <= {line.split()[1] for line in report.splitlines()}
        assert report.count("fix:") == len(re.findall("^(limited|MISSING)", report, re.M))
