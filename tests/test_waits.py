"""Why a thread waited: states, locks, wakers, and the sampled form of off-cpu."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import BUILD, PATIENCE, Process, build, in_cgroup, output_of, read_line, running
from profiling import Result, in_state, names, refusal, run, seconds

ON_ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]


@pytest.mark.parametrize("options", [[], ["-g"]])
def test_time_on_the_run_queue_agrees_with_schedstat(start, profile, options):
    for _ in range(3):
        start(*ON_ONE_CPU, build("spinner"), 600).go()
    workload = start(*ON_ONE_CPU, build("waits"), "queue", 2)
    result = profile(workload, "-e", "cpu-clock,off-cpu", "-c", 500_000, *options)
    waits = [wait for wait in result.of(event="off-cpu") if wait["fields"]["syscall"] != "read"]
    (truth,) = result.truth
    queued = seconds(in_state(waits, "runqueue", "preempted"))
    assert 0.95 * truth["queued"] < queued < 1.05 * truth["at_most"]
    assert seconds(in_state(waits, "runqueue")) > 0 and seconds(in_state(waits, "preempted")) > 0
    assert not in_state(waits, "throttled")
    wall_time = truth["ended"] - truth["began"]
    assert seconds(waits + result.of(event="cpu-clock")) == approx(wall_time, rel=0.05)
    assert {wait["fields"]["syscall"] for wait in in_state(waits, "sleeping")} == {
        "clock_nanosleep"
    }

    assert [s["time"] for s in result.samples] == sorted(s["time"] for s in result.samples)
    ends = [wait.get("ended", wait["time"]) for wait in waits]
    starts = [end - wait["period"] / 1e9 for end, wait in zip(ends, waits)]
    assert all(start > end - 1e-5 for end, start in zip(ends, starts[1:])), "parts never overlap"


@pytest.fixture
def quota(cgroup, cleanup):
    """A cgroup that may use a quarter of a CPU, in whichever hierarchy has the controller."""
    legacy = Path("/sys/fs/cgroup/cpu")
    if (cgroup / "cpu.max").exists():
        (cgroup / "cpu.max").write_text("12500 50000")
        return cgroup
    if not (legacy / "cpu.cfs_quota_us").exists():
        pytest.skip("no cgroup hierarchy here has the cpu controller")
    path = legacy / cgroup.name
    path.mkdir()
    cleanup.callback(path.rmdir)
    (path / "cpu.cfs_period_us").write_text("50000")
    (path / "cpu.cfs_quota_us").write_text("12500")
    return path


def throttled_seconds(cgroup):
    statistics = (cgroup / "cpu.stat").read_text()
    name, amount = re.search(r"throttled_(time|usec) (\d+)", statistics).groups()
    return int(amount) / (1e9 if name == "time" else 1e6)


def test_time_under_a_quota_agrees_with_cpu_stat(start, profile, quota):
    start(*ON_ONE_CPU, build("spinner"), 600).go()
    workload = start(*in_cgroup(quota, *ON_ONE_CPU, build("waits"), "queue", 2))
    before = throttled_seconds(quota)
    result = profile(workload, "-e", "off-cpu", "-g")
    truth = throttled_seconds(quota) - before
    assert truth > 0.2
    assert seconds(in_state(result.samples, "throttled")) == approx(truth, rel=0.1)


def test_a_wait_for_the_disk_is_io(start, profile):
    if output_of("stat", "-fc%T", BUILD).strip() == "tmpfs":
        pytest.skip("the build directory is on no disk")
    result = profile(start("waits", "disk", 20, cwd=BUILD), "-e", "off-cpu")
    assert {wait["fields"]["syscall"] for wait in in_state(result.samples, "io")} >= {"fsync"}


def check_ended_by_interrupts(sleeps):
    """Some kernels keep a few wake-ups from BPF, and those sleeps have no waker."""
    wakers = [sleep["waker"] for sleep in sleeps if sleep["waker"]]
    assert len(wakers) > 0.8 * len(sleeps)
    assert all(waker == {"pid": None, "tid": None, "comm": "[interrupt]"} for waker in wakers)


@pytest.mark.parametrize("event", ["off-cpu", "off-cpu/freq=99/"])
def test_a_mutex_has_its_name_and_its_holders_stack(start, profile, event):
    workload = start("waits", "mutex", 1.6)
    result = profile(workload, "-e", event, "-g", "--wakers")
    blocked = [s for s in in_state(result.samples, "sleeping") if "read_cache" in names(s)]
    right = [
        wait
        for wait in blocked
        if wait["data"] == "cache+0x98"
        and wait["waker"]["tid"] == workload.pid
        and wait["waker"]["stack_end"] == "root"
        and "hold_cache" in names(wait["waker"])
    ]
    assert seconds(blocked) > 1.8 and seconds(right) >= 0.99 * seconds(blocked)

    naps = [s for s in in_state(result.samples, "sleeping") if "usleep" in names(s)]
    assert naps and all("addr" not in nap for nap in naps)
    check_ended_by_interrupts(naps)
    assert all("waker" not in wait for wait in in_state(result.samples, "runqueue", "preempted"))


def test_an_interrupt_is_not_blamed_on_the_thread_that_it_interrupted(start, profile):
    start(*ON_ONE_CPU, build("spinner"), 600).go()
    workload = start(*ON_ONE_CPU, build("waits"), "queue", 0.5)
    result = profile(workload, "-e", "off-cpu", "--wakers", "--where", "syscall==clock_nanosleep")
    check_ended_by_interrupts(in_state(result.samples, "sleeping"))


def test_a_waker_outside_the_target_is_named_and_no_more(start, profile):
    result = profile(start("waits", "disk", 0), "-e", "off-cpu", "-g", "--wakers", "--queries")
    first = in_state(result.samples, "sleeping")[0]
    comm = Path("/proc/self/comm").read_text().strip()
    assert first["waker"] == {"pid": os.getpid(), "tid": os.getpid(), "comm": comm}


def test_a_sleep_that_has_not_ended_has_no_waker(start):
    result = run("-p", start("waits", "disk").pid, "-e", "off-cpu", "--wakers", "-d", 0.1)
    assert [(wait["period"], wait["waker"]) for wait in result.samples] == [(100_000_000, None)]
    assert "add -e off-cpu" in refusal("--wakers", "--", "true", status=2)


def test_sampled_waits_add_up_and_keep_the_long_ones(start, profile):
    result = profile(start("waits", "mix", 3), "-e", "off-cpu/freq=99/", "-g")
    for function in result.truth[0]:
        truth = sum(thread[function] for thread in result.truth)
        assert seconds(s for s in result.samples if function in names(s)) == approx(truth, rel=0.05)
    long_naps = [s for s in in_state(result.samples, "sleeping") if "long_nap" in names(s)]
    assert len(long_naps) == 8 and all(s["period"] == s["fields"]["length"] for s in long_naps)
    assert len(result.samples) < 1.3 * 99 * os.cpu_count() * result.summary["duration"]
    assert result.share(lambda sample: sample["stack_end"] == "root") > 0.98


def check_top_lock_wait(attach, server, holder_command, own_tid, update):
    """The holder outlasts a sweep, and idles between statements while it keeps the row."""
    outputs = ["-o", "top.table", "-o", "all.json"]
    profiler = attach(*server.target, "-e", "off-cpu", "--by", "query,state,waker", *outputs)
    with Process(holder_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdin.write(f"begin; {update}; {own_tid};\n".encode())
        tid = int(read_line(holder.stdout))
        with running(server.client(update)) as blocked:
            time.sleep(2.8)
            holder.communicate(b"commit;\n")
            assert blocked.wait(PATIENCE) == 0
    profiler.stop()
    statement = re.sub(r"\b\d+", "?", update)
    top = next(row for row in Path("top.table").read_text().splitlines() if " update " in row)
    assert statement in top and "sleeping" in top and f"-{tid}" in top, top
    waits = Result(Path("all.json").read_text()).of(query=statement)
    longest = max(waits, key=lambda wait: wait["period"])
    assert (longest["waker"]["tid"], longest["waker"]["query"].rstrip(";")) == (tid, "commit")


@pytest.mark.needs("mariadbd", "sysbench")
def test_mariadbs_blocked_statement_and_its_holder(attach, database):
    own_tid = "select tid from information_schema.processlist where id = connection_id()"
    update = "update sbtest.sbtest1 set k = 5 where id = 7"
    check_top_lock_wait(attach, database, [*database.client(), "--unbuffered"], own_tid, update)


@pytest.mark.needs("pgbench")
def test_postgresqls_blocked_statement_and_its_holder(attach, postgresql):
    update = "update pgbench_accounts set abalance = 5 where aid = 7"
    check_top_lock_wait(attach, postgresql, postgresql.client(), "select pg_backend_pid()", update)
