"""A guest with 32 CPUs, four of them offline."""

import functools
from collections import Counter

import pytest
from pytest import approx

from guests import Guest
from outcomes import outcome_of
from profiling import has_chain, seconds

pytestmark = pytest.mark.unprivileged
outcome = functools.partial(outcome_of, "many_cpus.sh", Guest("amd64", "6.12", cpus=32))
USED_CPUS = {0, 2, 5, 16, 18, 30}


def check_each_cpu_was_sampled(result, spun):
    hot = result.of(sym="hot")
    assert {sample["cpu"] for sample in hot} == USED_CPUS
    assert seconds(hot) == approx(spun * len(USED_CPUS), rel=0.35)
    assert ", 0 lost" in result.stderr


def test_sampling():
    result = outcome("clock")
    check_each_cpu_was_sampled(result, 0.4)
    assert all(has_chain(sample, "main", "outer", "hot") for sample in result.of(sym="hot"))


def test_the_cpus_rings_are_merged_in_time_order():
    samples = outcome("order").of(comm="calls")
    assert Counter(sample["cpu"] for sample in samples) == dict.fromkeys(USED_CPUS, 2000)
    times = [sample["time"] for sample in samples]
    assert times == sorted(times)
    changes = sum(a["cpu"] != b["cpu"] for a, b in zip(samples, samples[1:]))
    assert changes > len(USED_CPUS), "the processes did not overlap"


def test_counting():
    rows = outcome("counts").of(event="page-faults", comm="faults")
    assert [2000 < row["count"] < 2300 for row in rows] == [True] * len(USED_CPUS)


@pytest.mark.parametrize("name", ["user", "second"])
def test_an_ordinary_user_samples_within_8_mb_of_locked_memory(name):
    result = outcome(name)
    assert result.stderr.startswith("1000\n")
    check_each_cpu_was_sampled(result, 0.3)


def test_an_ordinary_user_counts():
    assert 2000 < outcome("user-counts").lines[0]["count"] < 2300


def test_the_kernels_allowance_is_enough_for_one_run():
    assert outcome("no-limit").of(sym="hot")
    refusal = outcome("third", 1).stderr
    assert "ulimit -l" in refusal and "lockdown" not in refusal
