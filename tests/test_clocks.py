"""Sampling without bias, and the summary's check of it."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import BUILD, build, in_cgroup
from profiling import names, refusal, run, seconds


def check_of(result):
    return result.summary["events"][0]["check"]


@pytest.mark.parametrize("sleep,work,rate", [(300e-6, 100e-6, 997), (850e-6, 100e-6, 1000)])
def test_a_polling_thread_gets_its_share(start, profile, sleep, work, rate):
    timing = {"SLEEP": str(sleep), "WORK": str(work)}
    result = profile(start("rhythm", "naps", 4, env=timing), "-F", rate)
    assert seconds(result.samples) == approx(result.truth[0]["cpu"], rel=0.25)


@pytest.mark.parametrize("rate", [1000, 250])
def test_a_round_rate_sees_both_halves_of_a_cycle(start, profile, rate):
    result = profile(start("rhythm", "halves", 2), "-F", rate, "-g")
    assert result.share(lambda sample: "first_half" in names(sample)) == approx(0.5, abs=0.17)
    assert set(result.count("period")) == {10**9 // rate}


def test_timer_memory_samples_are_spread_and_an_explicit_period_is_exact(start, attach):
    def share_on_the_beat(*arguments):
        workload = start("memory", "hash-table", 1e9)
        workload.go()
        samples = attach("-p", workload.pid, "-d", 1, *arguments).finish().samples
        workload.end()
        gaps = [b["time"] - a["time"] for a, b in zip(samples, samples[1:])]
        return sum(abs(gap * 1000 - round(gap * 1000)) < 0.1 for gap in gaps) / len(gaps)

    assert share_on_the_beat("-c", 1_000_000) > 0.8
    assert share_on_the_beat("-F", 1000, "-e", "mem_loads", "--mem-source", "timer") < 0.5


def test_a_short_command_is_sampled_from_its_start():
    total = sum(len(run("--", build("spinner"), 0.05).samples) for _ in range(10))
    assert total == approx(50, abs=15)


def test_ticks_that_fall_in_another_events_program_are_counted(start, profile):
    workload = start("rhythm", "map-and-unmap", 1)
    events = "cpu-clock,kmem:kmem_cache_alloc"
    result = profile(workload, "-F", 1999, "-e", events, "-o", "both.svg")
    clock = result.summary["events"][0]
    assert clock["skipped"] > 100 and "the kernel skipped" in result.stderr
    accounted = clock["samples"] + clock["lost"] + clock["skipped"]
    assert accounted / 1999 == approx(result.truth[0]["cpu"], rel=0.15)


@pytest.mark.parametrize("kind", ["process", "thread", "children", "cgroup"])
def test_the_summary_checks_samples_against_the_kernels_figure(start, attach, cgroup, kind):
    workload = start(*in_cgroup(cgroup, build("spinner"), 600))
    workload.go()
    target = {
        "process": ["-p", workload.pid],
        "thread": ["-t", workload.pid],
        "children": ["-p", workload.pid, "--children"],
        "cgroup": ["--cgroup", cgroup],
    }[kind]
    result = attach(*target, "-F", 499, "-d", 1).finish()
    check = check_of(result)
    assert check["cpu_time"] == approx(check["sampled"], rel=0.2) and check["cpu_time"] > 0.1
    assert not check["differs"] and "charged" not in result.stderr


def test_the_check_covers_a_commands_children(attach):
    script = f"{build('spinner')} 0.4; {build('spinner')} 0.4; true"
    check = check_of(attach("-F", 499, "--", "sh", "-c", script).finish())
    assert check["cpu_time"] == approx(0.8, abs=0.1) and not check["differs"]


def test_a_run_that_was_held_up_is_checked_only_as_far_as_is_known(neighbour, attach):
    profiler = attach("-p", neighbour.pid, "-d", 1)
    time.sleep(0.5)
    profiler.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    profiler.send_signal(signal.SIGCONT)
    check = check_of(profiler.finish())
    assert check["duration"] < 1 and not check["differs"]


def test_a_difference_is_told(start, attach):
    """Work in step with an exact period is hit always or never, and either is far off."""
    workload = start("rhythm", "beats", 600)
    workload.go()
    # The two CPUs' phases can happen to cancel out.
    runs = (attach("-p", workload.pid, "-c", 1_000_000, "-d", 1.5).finish() for _ in range(4))
    result = next(result for result in runs if check_of(result)["differs"])
    assert "but the kernel charged the target" in result.stderr


@pytest.mark.needs("unshare")
def test_stacks_are_refused_on_a_kernel_that_they_can_hang():
    Path("version").write_text("Linux version 6.1.0-9-amd64 (gcc) #1 SMP Debian 6.1.27-1 (2023)\n")
    Path("kallsyms").write_text("ffffffff81000000 T __check_object_size\n")
    Path("cmdline").write_text("quiet\n")
    mounts = "".join(f"mount --bind {f} /proc/{f}; " for f in ("version", "kallsyms", "cmdline"))
    pretend = {"prefix": ["unshare", "--mount", "sh", "-ec", mounts + 'exec "$@"', "sh"]}
    if os.path.exists("/proc/version_signature"):
        pytest.skip("Ubuntu gives its version in a further file")
    for options in (["-g"], ["--unwind", "fp"], ["-g", "-e", "cpu-clock:u,off-cpu"]):
        assert "can hang this kernel" in refusal(*options, "--", "true", status=1, **pretend)
    assert re.search(r"^limited +stacks", run("doctor", **pretend).text, re.M)
    assert run("-g", "-e", "cpu-clock:u", "--", build("spinner"), 0.2, **pretend).samples
    Path("cmdline").write_text("hardened_usercopy=off\n")
    assert run("-g", "--", build("spinner"), 0.2, **pretend).samples


@pytest.mark.unprivileged
@pytest.mark.needs("readelf")
def test_only_the_sweep_calls_a_helper_that_linux_5_15_lacks():
    copy_from_user_task = bytes([0x85, 0, 0, 0, 191, 0, 0, 0])
    path = BUILD / "generated/tgprof.bpf.o"
    listing = subprocess.check_output(["readelf", "-SW", path], text=True)
    programs = re.findall(r"\] (\S+) +PROGBITS +\w+ (\w+) (\w+) \w+ +AX", listing)
    code = path.read_bytes()
    assert [
        name
        for name, offset, size in programs
        if copy_from_user_task in code[int(offset, 16) :][: int(size, 16)]
    ] == ["iter.s/task"]
