"""The same scenarios on other kernels, and on a PMU driver. `make test-vm` runs these."""

import functools
import json
import re
from itertools import groupby

import pytest
from pytest import approx

from guests import Guest
from outcomes import files_of, in_guests, outcome_of
from profiling import check_regions, has_chain, in_state, names, seconds

pytestmark = pytest.mark.unprivileged

# Updates change what a series' verifier accepts, so its oldest build is run too.
X86_GUESTS = [Guest("amd64", "6.1", min), Guest("amd64", "6.1"), Guest("amd64", "6.12")]
ARM_GUEST = Guest("arm64", "6.1")
everywhere = in_guests(*X86_GUESTS, ARM_GUEST)
outcome = functools.partial(outcome_of, "scenarios.sh")


def said_by_workload(result):
    return [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]


@everywhere
def test_sampling(guest):
    result = outcome(guest, "threads")
    for comm, function in (("left", "hot"), ("right", "other_hot")):
        assert seconds(result.of(comm=comm)) == approx(0.5, rel=0.25)
        assert len(result.of(comm=comm, sym=function)) > 20


@everywhere
@pytest.mark.parametrize(
    "name,chain",
    [
        ("reads", ("main", "read_zeros")),
        ("sort", ("main", "sort")),
        ("clock", ("main", "read_clock")),
        ("signal", ("main", "signalled")),
        ("fat", ("fat_thread", *["fat"] * 5, "hot")),
    ],
)
def test_stacks_without_frame_pointers(guest, name, chain):
    result = outcome(guest, name)
    assert result.share(lambda sample: sample["stack_end"] == "root") > 0.9
    # Under emulation, starting the program takes a share of the samples that varies.
    assert sum(has_chain(sample, *chain) for sample in result.samples) >= 15
    assert name != "reads" or "vfs_read" in {f["sym"] for s in result.samples for f in s["stack"]}


@everywhere
def test_the_frame_pointer_walk_loads(guest):
    assert outcome(guest, "pointers").share(lambda sample: names(sample)[:1] == ["hot"]) > 0.5


@everywhere
def test_tracepoints(guest):
    assert len(outcome(guest, "calls").samples) == 1000
    fields = [sample["fields"] for sample in outcome(guest, "paths").samples]
    assert fields[0]["filename"] == "/bin/calls" and fields[-1]["ret"] == -14
    assert {(-100, "x" * 300), (-100, "/cold")} <= {
        (f.get("dfd"), f.get("filename")) for f in fields
    }
    naps = [
        s
        for s in outcome(guest, "switches").samples
        if "ticks" in names(s) and s["fields"]["prev_state"] == 1
    ]
    assert [(s["fields"]["prev_comm"], s["stack_end"]) for s in naps] == [("calls", "root")] * 2


@everywhere
def test_probes(guest):
    assert [
        (int(s["fields"]["arg0"], 16), *names(s)[:2]) for s in outcome(guest, "uprobe").samples
    ] == [(i, "probed", "call_probed") for i in range(20)]
    kernel = outcome(guest, "kprobe").samples
    assert len(kernel) == 20
    assert all(s["sym"].endswith("sys_getppid") and "call_getppid" in names(s) for s in kernel)
    assert "'vfs_read'" in outcome(guest, "misspelt", status=1).stderr
    assert outcome(guest, "module").of(sym="brd_submit_bio", dso="[brd]")


def results_of(result, event):
    return [sample["fields"]["ret"] for sample in result.samples if event in sample["event"]]


@everywhere
def test_calls_through_recursion_and_tail_calls(guest):
    result = outcome(guest, "shapes")
    assert results_of(result, "recurse") == list(range(1, 11))
    assert results_of(result, "tail_direct") == [-2996]
    assert results_of(result, "tail_indirect") == [0] and len(results_of(result, "empty")) == 1
    assert all("shapes" in names(call) and call["stack_end"] == "root" for call in result.samples)
    assert re.search(r"call:/bin/leaf:work: .* in 100 ", outcome(guest, "leaf").text)
    texts = {call["fields"]["text"] for call in outcome(guest, "ifunc").samples}
    assert {"request 0", "request 1", "request 2"} <= texts


@everywhere
@pytest.mark.parametrize(
    "name,total,calls",
    [("jumps", 60, 5), ("fibers", 24, 12), ("throws", 95, 30), ("goroutines", 318, 6)],
)
def test_calls_that_leave_their_stack_compute_the_same(guest, name, total, calls):
    result = outcome(guest, name)
    assert (said_by_workload(result)[-1], len(result.samples)) == ({"total": total}, calls)
    if name != "jumps":
        said = files_of("scenarios.sh", guest)["killed-" + name.replace("fibers", "timed")]
        assert json.loads(said.splitlines()[-1]) == {"total": total}


@everywhere
def test_system_calls_and_kernel_functions(guest):
    result = outcome(guest, "signals")
    assert results_of(result, "read")[-2:] == [-4, 1]
    assert max(call["period"] for call in result.of(event="syscall:clock_nanosleep")) > 2e8
    assert [call["fields"]["filename"] for call in result.of(event="syscall:execve")] == [
        "/bin/timed"
    ]
    opens = outcome(guest, "kernel-call").samples[-4:]
    assert [(call["fields"]["path"], call["fields"]["ret"]) for call in opens] == [
        ("/no/such/file", -2),
        *[("/dev/null", 3)] * 3,
    ]
    for call in opens:
        assert [frame["sym"][-10:] for frame in call["stack"][:2]] == ["ys_openat2", "sys_openat"]
        assert "opens" in names(call)


@everywhere
def test_usdt(guest):
    first, second = outcome(guest, "usdt").samples
    assert first["fields"] == {"n": -1, "item": "teapot"} and second["fields"]["arg11"] == 1
    assert names(first)[:2] == ["sell", "main"]


@everywhere
def test_leaks_and_sites(guest):
    leaks = {leak["sym"]: leak["period"] for leak in outcome(guest, "leaks").of(comm="leaky")}
    assert [leaks[name] for name in ("by_calloc", "by_realloc", "by_trimmed_mmap")] == [
        1010,
        90006,
        3 * 4096,
    ]
    assert not {"before_realloc", "for_other_thread", "by_unmapped_mmap"} & {*leaks}
    assert {*outcome(guest, "sites").count("site")} >= {"load_orders", "map_index"}


@everywhere
def test_a_watchpoint(guest):
    assert len(outcome(guest, "watchpoint").of(data="watched+0x0", sym="probed")) == 20


@everywhere
def test_comparisons_in_bpf(guest):
    result = outcome(guest, "where")
    assert [sample["fields"]["ret"] for sample in result.samples] == [-14]
    assert "the filters kept" not in result.stderr


@everywhere
def test_fault_addresses(guest):
    result = outcome(guest, "faults")
    start = said_by_workload(result)[0]["start"]
    addresses = {int(sample["addr"], 16) for sample in result.samples}
    assert {start + page * 4096 + 8 for page in range(200)} <= addresses


@everywhere
def test_regions_with_and_without_fexit(guest):
    result = outcome(guest, "regions")
    check_regions(result, said_by_workload(result)[1:], "/bin/faults", "/out")
    fexit_hooks = outcome(guest, "hooks").text.count("link_type:\ttracing")
    assert fexit_hooks == (2 if guest.architecture == "amd64" else 0)


@everywhere
def test_all_processes_and_a_cgroup(guest):
    files = files_of("scenarios.sh", guest)
    inside, outside = (json.loads(files[name])["pid"] for name in ("inside", "outside"))
    everything, cgroup = outcome(guest, "all"), outcome(guest, "cgroup")
    assert len(everything.of(pid=inside, cgroup="/db", sym="hot")) > 20
    assert len(everything.of(pid=outside, cgroup="/", sym="hot")) > 20
    assert not everything.of(comm="tgprof") and not everything.of(pid=0)
    assert cgroup.share(lambda sample: (sample["pid"], sample["cgroup"]) == (inside, "/db")) == 1


@everywhere
def test_a_blocked_thread(guest):
    (stuck,) = outcome(guest, "blocked").of(comm="stuck")
    assert stuck["period"] == 500_000_000 and "stuck" in names(stuck)


@everywhere
def test_the_run_queue_and_a_quota(guest):
    result = outcome(guest, "queue")
    truth = said_by_workload(result)[1]
    working = [wait for wait in result.samples if truth["began"] < wait["time"] < truth["ended"]]
    queued = seconds(in_state(working, "runqueue", "preempted"))
    assert 0.95 * truth["queued"] < queued < 1.05 * truth["at_most"]

    statistics = files_of("scenarios.sh", guest)["cpu.stat"]
    truth = int(re.search(r"throttled_usec (\d+)", statistics)[1]) / 1e6
    throttled = in_state(outcome(guest, "quota").samples, "throttled")
    assert truth > 0.1 and seconds(throttled) == approx(truth, rel=0.1)


@everywhere
@pytest.mark.parametrize("name", ["mutex", "drawn-mutex"])
def test_wakers(guest, name):
    """These kernels give the stack at a wait's start, or with sampling at its end, by a kprobe."""
    sleeps = in_state(outcome(guest, name).samples, "sleeping")
    blocked = [sleep for sleep in sleeps if "read_cache" in names(sleep)]
    assert seconds(blocked) > 0.4
    for sleep in blocked:
        assert sleep["data"] == "cache+0x98" and "hold_cache" in names(sleep["waker"])
        assert "schedule" in sleep["stack"][0]["sym"]
    naps = [sleep for sleep in sleeps if "usleep" in names(sleep)]
    assert {nap["waker"]["comm"] for nap in naps} == {"[interrupt]"}


@everywhere
def test_queries_load(guest):
    assert set(outcome(guest, "queries").count("query")) == {None}


@everywhere
def test_a_cpu_that_goes_offline_and_returns(guest):
    result = outcome(guest, "hotplug")
    stays = [
        cpu
        for cpu, samples in groupby(s["cpu"] for s in result.of(sym="hot"))
        if len(list(samples)) > 30
    ]
    assert stays[-3:] == [1, 0, 1]


@everywhere
def test_counting(guest):
    faults, clock = outcome(guest, "counts").lines
    assert 5000 < faults["count"] < 5150 and faults["time_running"] == faults["time_enabled"]
    assert clock["count"] == approx(clock["time_enabled"], rel=0.02)
    threads = {row["comm"]: row["count"] for row in outcome(guest, "by-thread").lines}
    assert [threads["left"], threads["right"]] == [approx(3e8, rel=0.2)] * 2


@everywhere
def test_a_lowered_sample_rate_and_throttling_are_told(guest):
    assert "at 500 Hz, the most that" in outcome(guest, "lowered").stderr
    assert re.search(r"throttled it \d+ times", outcome(guest, "throttled").stderr)


@everywhere
def test_doctor(guest):
    report = outcome(guest, "doctor").text
    assert re.search(r"^ok +cgroups", report, re.M) and re.search(r"^ok +probes", report, re.M)
    assert bool(re.search(r"^ok +PMU", report, re.M)) == (guest == ARM_GUEST)


@in_guests(*X86_GUESTS)
def test_numa_nodes(guest):
    result = outcome(guest, "nodes")
    for bound in said_by_workload(result)[1:]:
        assert [
            s["node"]
            for s in result.samples
            if 0 <= int(s["addr"], 16) - bound["start"] < 50 * 4096
        ] == [bound["node"]] * 50
    assert len(said_by_workload(result)) == 3


@in_guests(*X86_GUESTS)
def test_memory_sampling_on_the_timer_runs(guest):
    """An emulator takes interrupts only between blocks of code, so few land after a load."""
    assert "of the time went to these accesses" in outcome(guest, "loads").stderr


def test_fourteen_events_share_seven_counters():
    cycles, clock = outcome(ARM_GUEST, "unshared").lines
    assert cycles["count"] == cycles["raw"]
    *shared, shared_clock = outcome(ARM_GUEST, "shared").lines
    assert len(shared) == 14
    for row in shared:
        assert row["time_running"] / row["time_enabled"] == approx(0.5, abs=0.08)
        assert row["count"] / shared_clock["count"] == approx(
            cycles["count"] / clock["count"], rel=0.05
        )


def test_multiplexed_sampling_says_so():
    shares = re.findall(r"multiplexed.* (\d+)% of", outcome(ARM_GUEST, "shared-samples").stderr)
    assert [int(share) for share in shares] == [approx(50, abs=10)] * 14


def test_each_event_of_a_hardware_group_gives_samples():
    counts = outcome(ARM_GUEST, "group").count("event")
    assert counts == {"cycles": approx(100, rel=0.3), "r11": approx(100, rel=0.3)}


def test_what_the_pmu_cannot_do_is_explained():
    assert "'cycles': its group has more events" in outcome(ARM_GUEST, "large-group", 1).stderr
    assert "'LLC-load-misses': this CPU does not have it" in outcome(ARM_GUEST, "lacking", 1).stderr
    table = outcome(ARM_GUEST, "default").text
    assert "GHz" in table and "instructions" not in table
