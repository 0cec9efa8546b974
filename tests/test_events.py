"""Naming events, and the samples that each kind gives."""

from pathlib import Path

import pytest
from pytest import approx

from harness import build
from profiling import is_kernel, refusal, run, seconds

PMUS = Path("/sys/bus/event_source/devices")
HAS_PMU = (PMUS / "cpu").exists() or any(PMUS.glob("*/cpus"))
HAS_MEMORY_SAMPLING = (PMUS / "ibs_op").exists() or any(
    (event.parent.parent / "caps/max_precise").read_text().strip() != "0"
    for event in PMUS.glob("cpu*/events/mem-loads")
)
without_pmu = pytest.mark.skipif(HAS_PMU, reason="this machine has a PMU")


def touched(result, workload, pages):
    start = workload.hello["start"]
    addresses = (int(sample["addr"], 16) for sample in result.samples if "addr" in sample)
    return [address - start for address in addresses if 0 <= address - start < pages * 4096]


def test_each_touched_page_gives_one_address(start, profile):
    workload = start("faults", "pages", 1000)
    result = profile(workload, "-e", "page-faults")
    assert touched(result, workload, 1000) == [page * 4096 + 8 for page in range(1000)]
    assert len(result.of(sym="pages", period=1)) >= 1000


def test_a_period_counts_only_the_targets_own_faults(start, attach):
    noisy, workload = start("faults", "flood", 1e9), start("faults", "pages", 10000)
    noisy.go()
    profiler = attach("-p", workload.pid, "-e", "page-faults", "-c", 100)
    workload.finish()
    result = profiler.finish()
    offsets = touched(result, workload, 10000)
    assert len(offsets) == 100 and set(result.count("period")) == {100}
    assert {after - before for before, after in zip(offsets, offsets[1:])} == {100 * 4096}


@pytest.mark.parametrize(
    "events",
    [
        ["cpu_clock/freq=999/,faults:u,minor-faults/period=10/"],
        ["{cpu_clock/freq=999/,faults:u}", "minor-faults/period=10/"],
    ],
)
def test_no_event_displaces_another(start, profile, events):
    workload = start("faults", "flood", 200000)
    result = profile(workload, *[word for event in events for word in ("-e", event)])
    counts = result.count("event")
    assert counts["faults:u"] == approx(200000, abs=50)
    assert counts["minor-faults/period=10/"] == approx(20000, abs=5)
    clock = result.of(event="cpu_clock/freq=999/")
    assert 0.3 < seconds(clock) / result.truth[0]["seconds"] < 1.1
    assert {event["event"]: event["samples"] for event in result.summary["events"]} == counts


@pytest.mark.parametrize(
    "first,second",
    [
        ("cpu-clock", "cpu-clock"),
        ("cpu-clock/name=a/", "page-faults/name=a/"),
        ("{faults,cs}", "{cs,migrations}"),
        ("off-cpu", "off-cpu"),
        ("mem:0x1000", "mem:0x1000"),
        ("uprobe:libc:getppid", "uprobe:libc:getppid"),
        ("sched:sched_process_exec", "cs/name=sched:sched_process_exec/"),
    ],
)
def test_two_sampled_events_cannot_share_a_name(first, second):
    assert "named twice" in refusal("-e", first, "-e", second, "--", "true", status=2)


def test_overlapping_wildcards_give_each_hit_once():
    result = run("-e", "sched:sched_process_ex*,sched:sched_process_exec", "--", "true")
    assert result.count("event")["sched:sched_process_exec"] == 1


@pytest.mark.parametrize("event", ["cpu-clock", "cycles", "mem_loads"])
def test_a_lack_of_descriptors_is_not_blamed_on_the_machine(event):
    for limit in range(5, 10):
        prefix = ["prlimit", f"--nofile={limit}"]
        message = refusal("-e", event, "--", "true", status=1, prefix=prefix)
        assert "open files" in message, (limit, message)


def test_one_event_can_be_counted_twice():
    first, second = run("stat", "-e", "faults,faults", "--", "true").lines
    assert first["count"] == second["count"] > 0


@pytest.mark.parametrize("modifier,dso", [("k", "[kernel]"), ("u", "[vdso]")])
def test_modifiers_choose_kernel_or_user(start, profile, modifier, dso):
    mode = "read" if modifier == "k" else "clock"
    result = profile(start("stacks", mode, 0.3), "-e", f"cpu-clock:{modifier}", "-F", 999)
    assert result.share(lambda s: is_kernel(s) == (modifier == "k")) == 1
    assert result.share(lambda sample: sample["dso"] == dso) > 0.5


def test_kernel_names_agree_with_kallsyms(start, profile):
    result = profile(start("stacks", "read", 0.2), "-F", 999)
    rows = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    symbols = [(int(row[0], 16), row[2]) for row in rows if row[1] in "tTwW"]
    named = {int(sample["ip"], 16): sample["sym"] for sample in result.of(dso="[kernel]")}
    assert named
    for ip, name in list(named.items())[:20]:
        nearest = max(address for address, _ in symbols if address <= ip)
        assert (nearest, name) in symbols


@without_pmu
@pytest.mark.parametrize(
    "event",
    [
        "cycles",
        "LLC-load-misses",
        "r01cd",
        "cpu/event=0x3c/",
        "BR_MISP_RETIRED:ALL_BRANCHES",
        "br_misp_retired.all_branches",
    ],
)
def test_hardware_events_without_a_pmu_suggest_the_clock(event):
    message = refusal("-e", event, "--", "true", status=1)
    assert event in message and "no PMU" in message and "cpu-clock" in message


@pytest.mark.skipif(HAS_MEMORY_SAMPLING, reason="this machine has PEBS or IBS")
def test_memory_events_fall_back_on_the_timer():
    result = run("-e", "mem_loads,mem-stores", "--", build("stacks"), "sort", 0.5)
    assert result.stderr.count("on the timer") == 1
    assert {(s["event"], *s["mem"].items()) for s in result.samples} == {
        ("mem_loads", ("op", "load"), ("source", "timer")),
        ("mem-stores", ("op", "store"), ("source", "timer")),
    }
    assert "PEBS or AMD IBS" in refusal(
        "-e", "mem_loads", "--mem-source", "hardware", "--", "true", status=1
    )


@pytest.mark.skipif(not HAS_MEMORY_SAMPLING, reason="this machine has neither PEBS nor IBS")
@pytest.mark.parametrize(
    "events",
    [
        "mem_loads,mem_stores",
        "{MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=3,MEM_UOPS_RETIRED:ALL_STORES}",
    ],
)
def test_hardware_memory_samples(start, profile, events):
    result = profile(start("stacks", "sort", 2), "-e", events, "-g")
    assert {sample["mem"]["op"] for sample in result.samples} == {"load", "store"}
    assert {sample["mem"]["source"] for sample in result.samples} < {"pebs", "ibs"}
    assert result.share(lambda sample: sample["addr"]) > 0.9
    assert result.share(lambda sample: sample["mem"]["level"]) > 0.3
    assert result.summary["bypassed"] == 0


def test_list_shows_only_what_this_machine_has():
    listed = [line.split()[0] for line in run("list").text.splitlines()]
    assert {"cpu-clock", "page-faults", "mem_loads", "off-cpu", "sched:sched_switch"} <= set(listed)
    assert HAS_PMU or "cycles" not in listed
    assert "prev_comm" in run("list", "sched:sched_sw*").text
    assert "prev_comm" in run("list", "SCHED.SCHED_SW").text
    assert "nothing-like-it" in refusal("list", "nothing-like-it", status=1)
