"""Nothing slow costs samples, up to the backlog's bound."""

import subprocess
import time
from pathlib import Path

from pytest import approx

from profiling import has_chain, seconds

SMALL_RINGS = ["-g", "-F", 999, "--buffer", "1M"]


def test_reading_a_large_perf_map_loses_nothing(start, attach, cleanup):
    workload = start("loader", "jit", 1)
    path = Path(f"/tmp/perf-{workload.pid}.map")
    cleanup.callback(path.unlink)
    with path.open("w") as file:
        for i in range(600_000):
            file.write(f"{(1 << 32) + i * 7919 % 600_000 * 64:x} 40 JS:*filler{i:06} {'x' * 31}\n")
        file.write(f"{workload.hello['code']:x} 20 wanted\n")
    assert path.stat().st_size > 36e6
    profiler = attach("-p", workload.pid, *SMALL_RINGS)
    workload.go()
    workload.read()
    result = profiler.stop()
    assert result.summary["lost"] == 0 and seconds(result.of(sym="wanted")) == approx(1, rel=0.15)
    assert all(has_chain(s, "jit", "run_code", "wanted") for s in result.of(sym="wanted")[:20])


def test_a_pause_in_the_output_loses_nothing(start, attach):
    workload = start("spinner", 2)
    profiler = attach("-p", workload.pid, *SMALL_RINGS, stdout=subprocess.PIPE)
    workload.finish()
    result = profiler.finish()
    assert result.summary["lost"] == 0 and seconds(result.samples) == approx(2, rel=0.1)
    assert result.share(lambda sample: sample["stack_end"] == "root") > 0.99
    times = [sample["time"] for sample in result.samples]
    assert times == sorted(times)


def test_long_waits_still_come_in_parts_during_a_pause(start, attach):
    workload = start("threads", "crowd", 1000)
    profiler = attach("-p", workload.pid, "-e", "off-cpu", "-g", "-d", 4, stdout=subprocess.PIPE)
    time.sleep(4.2)
    result = profiler.finish()
    assert result.summary["lost"] == 0 and seconds(result.samples) == approx(4 * 1001, rel=0.01)
    assert max(sample["period"] for sample in result.samples) < 2e9
