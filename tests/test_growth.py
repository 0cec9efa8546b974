"""Costs and names as the job, or the rest of the machine, grows."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import in_cgroup
from profiling import peak_mb
from test_runtimes import jit, run_jit_code  # noqa: F401


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def test_mappings_of_other_processes_take_no_names_from_the_target(start, attach, neighbour):
    storm = start("loader", "storm", 200_000)
    profiler = attach("-p", neighbour.pid, "-F", 499)
    time.sleep(0.2)
    profiler.send_signal(signal.SIGSTOP)
    storm.finish()
    time.sleep(0.3)
    profiler.send_signal(signal.SIGCONT)
    result = profiler.stop()
    assert result.summary["mapping_gaps"] > 0
    assert result.share(lambda sample: sample["dso"]) == 1


def test_short_lived_cgroups_beside_thousands_are_named_cheaply(attach, cgroup):
    for number in range(5000):
        (cgroup / f"idle{number}").mkdir()
    profiler = attach("--cgroup", cgroup, "-e", "page-faults", "-c", 20)
    subprocess.run(map(str, in_cgroup(cgroup / "warm", "true")), check=True)
    time.sleep(0.3)
    before = cpu_seconds(profiler.pid)
    for number in range(30):
        subprocess.run(map(str, in_cgroup(cgroup / f"job{number}", "true")), check=True)
        (cgroup / f"job{number}").rmdir()
    time.sleep(0.3)
    assert cpu_seconds(profiler.pid) - before < 0.3
    seen = {os.path.basename(path or "") for path in profiler.stop().count("cgroup")}
    assert seen == {"warm", *(f"job{number}" for number in range(30))}


def test_a_cgroup_is_named_after_its_process_has_gone(attach, cgroup):
    (cgroup / "old").mkdir()
    profiler = attach("--cgroup", cgroup, "-e", "page-faults")
    profiler.send_signal(signal.SIGSTOP)
    subprocess.run(map(str, in_cgroup(cgroup / "old", "true")), check=True)
    profiler.send_signal(signal.SIGCONT)
    (path,) = profiler.stop().count("cgroup")
    assert path.endswith(f"{cgroup.name}/old")


def write_large_map(workload, lines):
    with workload.map.open("w") as file:
        for line in range(lines):
            file.write(f"{0x10000000 + line * 64:x} 40 JS:*f{line} /app/some/long/module.js:1:1\n")
        file.write(f"{workload.entry} last\n")


def test_a_large_perf_map_is_quick_and_small(jit, attach):  # noqa: F811
    write_large_map(jit, 700_000)
    profiler = attach("-p", jit.pid, "-F", 499)
    cpu, memory = cpu_seconds(profiler.pid), peak_mb(profiler.pid)
    run_jit_code(jit)
    time.sleep(0.5)
    cpu, memory = cpu_seconds(profiler.pid) - cpu, peak_mb(profiler.pid) - memory
    assert profiler.stop().share(lambda sample: sample["sym"] == "last") > 0.9
    assert cpu < 2 and memory < 150


def test_a_perf_map_that_memory_cannot_hold_costs_only_its_names(jit, attach):  # noqa: F811
    write_large_map(jit, 700_000)
    profiler = attach("-p", jit.pid, "-F", 499)
    if "libasan" in Path(f"/proc/{profiler.pid}/maps").read_text():
        pytest.skip("a sanitized build cannot run under a limit on its address space")
    pages = int(Path(f"/proc/{profiler.pid}/statm").read_text().split()[0])
    limit = pages * os.sysconf("SC_PAGESIZE") + (30 << 20)
    resource.prlimit(profiler.pid, resource.RLIMIT_AS, (limit, limit))
    run_jit_code(jit)
    result = profiler.stop()
    assert "memory ran out while reading" in result.stderr
    assert result.share(lambda sample: sample["dso"] == "[anon]") > 0.9
