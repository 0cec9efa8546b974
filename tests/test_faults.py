"""Running as root on a production server: when things go wrong around tgprof."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import TGPROF, build, in_cgroup, output_of, wait_until
from profiling import AS_NOBODY, Result, has_chain, peak_mb, refusal, run, tgprof

GETPPID = "syscalls:sys_enter_getppid"


def test_a_stalled_reader_blocks_nothing_and_memory_is_bounded(start, attach, monkeypatch):
    # AddressSanitizer would otherwise hold on to what is freed.
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=0:allocator_may_return_null=1")
    workload = start("calls", "flood", 5e6)
    profiler = attach("-p", workload.pid, "-e", GETPPID, stdout=subprocess.PIPE)
    workload.finish()
    shadow_mb = 48 if "sanitize" in str(TGPROF) else 0
    assert peak_mb(profiler.pid) < 80 + 32 * os.cpu_count() + shadow_mb
    result = profiler.finish()
    assert result.text.count('"pid"') + result.summary["lost"] == 5e6


def test_sigterm_behind_a_stalled_reader(start, attach):
    workload = start("calls", "flood", 3e5)
    profiler = attach("-p", workload.pid, "-e", GETPPID, stdout=subprocess.PIPE)
    workload.finish()
    profiler.terminate()
    profiler.wait(timeout=10)
    result = profiler.finish()
    assert len(result.samples) == result.summary["samples"] > 0
    assert result.summary["samples"] + result.summary["lost"] == 3e5


def test_the_duration_holds_behind_a_stalled_reader(start, attach):
    workload = start("calls", "flood", 1e10)
    workload.go()
    profiler = attach(
        "-p", workload.pid, "-e", GETPPID, "-c", 20, "-d", 0.3, stdout=subprocess.PIPE
    )
    time.sleep(1)
    times = [line["time"] for line in profiler.finish().lines]
    assert times[-1] - times[0] <= 0.31


def test_lost_mapping_records_give_no_wrong_name(start, attach, plugins):
    workload = start("loader", "plugins-in-flood", 50000)
    profiler = attach("-p", workload.pid)
    profiler.send_signal(signal.SIGSTOP)
    workload.go()
    _, swapped, _ = workload.read(), workload.read(), workload.read()
    profiler.send_signal(signal.SIGCONT)
    time.sleep(0.2)
    workload.finish()
    result = profiler.finish()
    assert result.summary["mapping_gaps"] and "read again" in result.stderr
    assert all(sample["time"] < swapped["time"] for sample in result.of(sym="a_hot"))
    assert all(sample["time"] > swapped["time"] for sample in result.of(sym="b_hot"))
    assert len(result.of(sym="b_hot")) > 20, "names return after the rescan"


def test_a_full_disk_leaves_whole_lines_and_a_true_summary():
    script = f"""mkdir small; mount -t tmpfs -o size=100k none small
        {TGPROF} -e {GETPPID} -o small/out --summary summary -- {build('calls')} flood 1e10 >&2
        status=$?; cat small/out; exit $status"""
    result = tgprof("-m", "sh", "-c", script, program="unshare")
    assert result.status == 1 and "No space left" in result.stderr
    assert len(result.samples) == int(output_of("jq", ".samples", "summary")) > 100


@pytest.mark.parametrize("then", [[], ["/bin/sleep", 0.05]], ids=["exits", "execs"])
def test_the_target_changes_during_attach(start, then):
    # From a target that is gone at once to one that outlasts any attach.
    for seconds in [attempt * 0.005 for attempt in range(15)] + [2]:
        workload = start("spinner", seconds, *then)
        workload.go()
        result = tgprof("-p", workload.pid, "-g", "-F", 999)
        assert result.status == 0 or "no process with id" in result.stderr
        assert not result.of(comm="sleep", sym="hot")
    assert result.status == 0 and len(result.of(sym="hot")) > 100


@pytest.mark.parametrize(
    "arguments",
    [
        ["-g", "--", "true"],
        ["-e", "uprobe:libc:malloc,sched:sched_wakeup", "-d", 0.01, "-p", "PID"],
        ["stat", "-d", 0.01, "-t", "PID"],
    ],
    ids=["record", "probes", "stat"],
)
def test_too_few_descriptors_are_named_as_the_cause(start, arguments):
    pid = start("spinner").pid
    arguments = [pid if word == "PID" else word for word in arguments]
    for limit in range(4, 14):
        said = refusal(*arguments, prefix=["prlimit", f"--nofile={limit}:{limit}"], status=1)
        assert "open files" in said, limit


def test_too_little_memory_for_a_binary_is_reported(start, attach):
    if b"__asan_init" in TGPROF.read_bytes():
        pytest.skip("AddressSanitizer cannot run under a limit on address space")
    with open("filler", "wb") as filler:
        filler.truncate(64 << 20)
    output_of("objcopy", "--add-section", ".debug_macinfo=filler", build("spinner"), "large")
    workload = start("./large", 0.3)
    profiler = attach("-p", workload.pid, "--lines")
    pages = int(Path(f"/proc/{profiler.pid}/statm").read_text().split()[0])
    size = pages * os.sysconf("SC_PAGESIZE")
    output_of("prlimit", "--pid", profiler.pid, f"--as={size + (32 << 20)}")
    workload.finish()
    assert profiler.finish().stderr.count("memory ran out while reading a binary") == 1


def test_a_removed_cgroup_ends_the_run(start, attach, cgroup):
    workload = start(*in_cgroup(cgroup / "db", build("spinner"), 0.2))
    profiler = attach("--cgroup", cgroup / "db")
    workload.finish()
    time.sleep(0.3)
    assert profiler.poll() is None, "an empty cgroup may fill again"
    (cgroup / "db").rmdir()
    assert profiler.finish(timeout=2).of(sym="hot")


@pytest.mark.parametrize("options", ["-p", "--children -p", "-t"])
def test_a_reused_pid_is_not_the_target(options):
    script = f"""sleep 600 & first=$!; sleep 600 & second=$!
        {TGPROF} {options} $first,$second -d 1 2> said &
        until grep -q tracing said; do sleep 0.01; done
        kill $first; wait $first
        echo $((first - 1)) > /proc/sys/kernel/ns_last_pid
        {build('spinner')} 0.4 > reused; echo $first > first; sleep 1"""
    result = run("-pf", "--mount-proc", "sh", "-c", script, program="unshare")
    assert Path("first").read_text().strip() in Path("reused").read_text()
    assert not result.of(comm="spinner") and " samples in 1.00 s" in Path("said").read_text()


def test_a_fork_storm(start, attach):
    workload = start("threads", "fork-storm", 10000)
    profiler = attach("-p", workload.pid, "--children", "-e", GETPPID, "-g")
    workload.go()
    workload.wait()
    result = profiler.finish()
    assert len(result.samples) == 10000 and not result.lost
    assert result.share(lambda sample: has_chain(sample, "main", "fork_storm")) == 1


@pytest.mark.needs("bpftool")
def test_sigkill_leaves_nothing_behind(start, attach):
    workload = start("calls", "probes", 10)
    untouched = start("calls", "probes", 10).finish()
    profiler = attach(
        "-p",
        workload.pid,
        "-g",
        "-e",
        f"cpu-clock,off-cpu,{GETPPID},sched:sched_waking,uprobe:calls:probed",
    )
    held = {
        kind: {
            number
            for info in Path(f"/proc/{profiler.pid}/fdinfo").iterdir()
            for number in re.findall(rf"{kind}_id:\s*(\d+)", info.read_text())
        }
        for kind in ("prog", "map", "link")
    }
    assert all(held.values())
    profiler.kill(), profiler.wait()
    for kind, numbers in held.items():
        wait_until(
            lambda: not numbers & set(re.findall(r"^(\d+):", output_of("bpftool", kind), re.M)),
            f"each {kind} to go",
        )
    assert workload.finish() == untouched


@pytest.mark.needs("perf")
def test_two_tgprofs_and_a_perf_side_by_side(attach, neighbour):
    profilers = [attach("-p", neighbour.pid, "-g", "-d", 1) for _ in range(2)]
    output_of(
        "perf",
        "record",
        "-o",
        "perf.data",
        "-e",
        "cpu-clock",
        "-F",
        99,
        "-p",
        neighbour.pid,
        "--",
        "sleep",
        1,
    )
    assert output_of("perf", "script", "-i", "perf.data", "-F", "ip,sym").count(" hot") > 40
    for profiler in profilers:
        assert len(profiler.finish().of(sym="hot", stack_end="root")) > 40


def test_with_only_cap_bpf_and_cap_perfmon(start, public_directory):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("perf_event_paranoid is above 2, where Debian's kernel wants CAP_SYS_ADMIN")
    capable = [*AS_NOBODY, "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]
    options = {"prefix": capable, "program": public_directory / "tgprof"}
    output_of("cp", build("stacks"), public_directory)
    output_of("install", "-Dm700", build("stacks"), "private/stacks")
    own = start(*AS_NOBODY, public_directory / "stacks", "read", 600)
    hidden = start("private/stacks", "read", 600)
    own.go(), hidden.go()
    result = run("-p", own.pid, "-g", "-F", 499, "-d", 0.5, **options)
    assert result.share(lambda sample: has_chain(sample, "main", "read_zeros")) == 1
    result = run("-p", hidden.pid, "-g", "-F", 499, "-d", 0.5, **options)
    assert result.share(lambda sample: sample["dso"] == "[kernel]" and sample["sym"]) > 0.5
    assert "have no names" in result.stderr and "CAP_SYS_PTRACE" in result.stderr
    assert run("stat", "-p", own.pid, "-d", 0.1, **options).lines[0]["count"] > 0


@pytest.mark.parametrize("option", ["-o", "--summary"])
@pytest.mark.parametrize(
    "planted", ["link", "dangling link", "directory link", "hard link", "file"]
)
def test_a_planted_output_path(public_directory, tmp_path, option, planted):
    victim, path = tmp_path / "victim", public_directory / "out.json"
    if planted != "dangling link":
        victim.write_text("precious")
    if planted == "directory link":
        output_of(*AS_NOBODY, "ln", "-s", tmp_path, public_directory / "reports")
        path = public_directory / "reports/victim"
    elif planted == "hard link":
        os.link(victim, path)
    else:
        output_of(*AS_NOBODY, *(["touch"] if planted == "file" else ["ln", "-s", victim]), path)
    assert "will not write" in refusal(option, path, "--", "true", status=1)
    assert victim.read_text() == "precious" if planted != "dangling link" else not victim.exists()


def test_ones_own_links_are_followed():
    os.symlink("real.json", "link.json")
    run("-e", "faults", "-o", "link.json", "--summary", "/dev/stderr", "--", "true")
    assert Result(Path("real.json").read_text()).samples
