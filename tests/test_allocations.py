"""alloc, leaks and --sites."""

import os
import re
from collections import Counter

import pytest
from pytest import approx

from harness import build, output_of, running, wait_until
from profiling import names, refusal, run

ALLOCATORS = {"glibc": [], "static": ["-static"], "jemalloc": ["-ljemalloc"]}


def program(allocator):
    return build("leaky", "-Wl,--no-as-needed", *ALLOCATORS[allocator])


@pytest.fixture
def watch(attach):
    """Ends the run once the workload has done its work, and before it exits."""

    def watch_workload(workload, *arguments):
        profiler = attach("-p", workload.pid, *arguments)
        workload.go()
        truth = workload.read()
        result = profiler.stop()
        result.truth = truth
        workload.finish()
        return result

    return watch_workload


def bytes_by_function(samples):
    totals = Counter()
    for sample in samples:
        totals[sample["sym"]] += sample["period"]
    return totals


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_small_leak_beside_a_thousand_times_more(start, watch, allocator):
    requests = 2000 if allocator == "jemalloc" else 10000
    result = watch(start(program(allocator), "service", requests), "-e", "alloc,leaks")
    leaks = bytes_by_function(result.of(event="leaks"))
    assert leaks["remember_client"] == approx(200 * requests, rel=0.15)
    assert leaks["remember_client"] >= 0.9 * sum(leaks.values())
    made = bytes_by_function(result.of(event="alloc"))
    assert [made[name] for name in ("parse_request", "render_reply")] == [
        approx(1600 * requests, rel=0.15),
        approx(200_000 * requests, rel=0.15),
    ]
    assert result.share(lambda s: s["stack_end"] == "root" and "service" in names(s)) > 0.99
    ages = [leak["fields"]["age"] / 1e9 for leak in result.of(event="leaks")]
    assert 0 < min(ages) < max(ages) < result.summary["duration"] and not result.lost
    assert "half of them for" in result.stderr


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_way_to_allocate_and_to_free(start, watch, allocator):
    result = watch(start(program(allocator), "family", 0), "-e", "leaks/period=1/")
    own = [leak for leak in result.samples if "pthread_create" not in str(names(leak))]
    assert all(leak["period"] == leak["fields"]["size"] for leak in own)
    assert bytes_by_function(leak for leak in own if "family" in names(leak)) == {
        "by_calloc": 1010,
        "by_aligned_alloc": 1024,
        "by_posix_memalign": 1003,
        "by_large_malloc": 40 << 20,
        "by_mmap": 5 * 4096,
        "by_trimmed_mmap": 3 * 4096,
        "by_realloc": 90006,
        "before_failed_realloc": 1007,
    }


def test_exec_and_exit_free_everything(start, watch):
    result = watch(start("leaky", "family", 1), "-e", "leaks")
    assert not [leak for leak in result.samples if leak["comm"] == "leaky"]
    result = run("-e", "leaks", "--", build("leaky"), "family", 0)
    assert not result.samples and "the target exited, which frees everything" in result.stderr


def test_new_is_charged_to_its_caller():
    for flags in ([], ["-Wl,--no-as-needed", "-ljemalloc"]):
        result = run("-e", "alloc", "--", build("throws", *flags))
        assert '{"total":95}' in result.stderr
        made = [sample for sample in result.samples if "shop::price" in names(sample)]
        assert len(made) == 20, "each exception, and its message"
        assert not any(sample["sym"].startswith("operator new") for sample in made if sample["sym"])


def test_a_fixed_period(start, watch):
    result = watch(start("leaky", "service", 2000), "-e", "alloc", "-c", 1 << 20)
    assert set(result.count("period")) == {1 << 20}
    assert len(result.of(sym="render_reply")) == approx(2000 * 200_000 >> 20, abs=os.cpu_count())


def test_the_probes_cost_is_estimated(start, watch):
    result = watch(start("leaky", "pairs", 50000), "-e", "leaks")
    assert 0.3 < result.summary["probe_cost"] / result.truth["seconds"] < 3


@pytest.mark.parametrize("allocator", ["glibc", "static"])
def test_sites_of_merged_mappings(start, profile, allocator):
    result = profile(start(program(allocator), "sites"), "-e", "page-faults", "--sites")
    faults = iter(result.samples)
    for touch in result.truth:
        fault = next(fault for fault in faults if fault["addr"] == hex(touch["address"]))
        assert fault["site"] == (None if touch["what"] == "older" else touch["what"])
        assert "stack" not in fault


@pytest.mark.needs("redis-server")
def test_keys_that_redis_never_deletes(attach, cleanup):
    command = ["redis-server", "--port", 0, "--unixsocket", "s", "--save", ""]
    server = cleanup.enter_context(running(command))
    wait_until(lambda: os.path.exists("s"), "Redis")

    def used():
        return int(re.search(r"used_memory:(\d+)", output_of("redis-cli", "-s", "s", "info"))[1])

    keys = 3000
    scratch = "setrange scratch 199999 x\r\ndel scratch\r\n"
    commands = "".join(f"set key:{n} {'v' * 200}\r\n{scratch}" for n in range(keys))
    before = used()
    profiler = attach("-p", server.pid, "-e", "leaks")
    output_of("redis-cli", "-s", "s", "--pipe", input=commands)
    grown = used() - before
    leaks = profiler.stop().samples
    values = [leak for leak in leaks if 200 <= leak["fields"]["size"] < 256]
    assert sum(leak["period"] / leak["fields"]["size"] for leak in values) == approx(keys, rel=0.15)
    # Redis counts the sizes that jemalloc rounds up to.
    assert sum(leak["period"] for leak in leaks) == approx(grown, rel=0.25)
    assert not any("setrangeCommand" in names(leak) and leak["period"] > 1e5 for leak in leaks)


def test_what_does_not_apply():
    assert "cannot be counted" in refusal("stat", "-e", "leaks", "--", "true", status=2)
    assert "has no frequency" in refusal("-e", "alloc/freq=9/", "--", "true", status=2)
    assert "data addresses" in refusal("--sites", "--", "true", status=2)
