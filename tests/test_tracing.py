"""Tracepoints, probes and watchpoints."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TGPROF, Process, build, output_of, read_line
from profiling import has_chain, names, refusal, run

GETPPID = "syscalls:sys_enter_getppid"
WITH_TRACEFS = [
    "unshare",
    "-m",
    "sh",
    "-c",
    "mountpoint -q /sys/kernel/tracing || " 'mount -t tracefs none /sys/kernel/tracing; exec "$@"',
    "sh",
]


def start_perf(cleanup, *arguments):
    """Starts perf, and waits until its events are enabled."""
    os.mkfifo("control"), os.mkfifo("answer")
    perf = Process(
        [*WITH_TRACEFS, "perf", *arguments, "-D", -1, "--control", "fifo:control,answer"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    cleanup.callback(perf.end)
    cleanup.enter_context(open("control", "r+b", buffering=0)).write(b"enable\n")
    assert read_line(cleanup.enter_context(open("answer", "r+b", buffering=0))) == b"ack\n"
    return perf


@pytest.mark.needs("perf")
@pytest.mark.parametrize("event", [GETPPID, "raw_syscalls:sys_enter"])
def test_exact_counts_that_hide_nothing_from_others(start, attach, cleanup, event):
    ours, theirs = start("calls", "threaded", 100000), start("calls", "threaded", 1000)
    first, second = attach("-p", ours.pid, "-e", event), attach("-p", theirs.pid, "-e", event)
    perf = start_perf(cleanup, "stat", "-x,", "-e", event, "-p", theirs.pid)
    ours.go(), theirs.finish(), ours.finish()
    perf.send_signal(signal.SIGINT)
    counted = int(re.search(rb"^(\d+),", perf.communicate()[1], re.M)[1])
    for profiler, expected in ((first, 100000), (second, 1000)):
        result = profiler.finish()
        calls = [s for s in result.samples if s["fields"].get("id", 110) == 110]
        assert len(calls) == expected and len({sample["tid"] for sample in calls}) == 4
        times = [sample["time"] for sample in result.samples]
        assert times == sorted(times) and not result.lost
    assert counted == 1000 if event == GETPPID else 1000 < counted < 1100


def test_every_nth_call_with_its_stack(start, profile):
    result = profile(start("calls", "threaded", 10000), "-e", GETPPID, "-c", 100, "-g")
    assert len(result.samples) == 100 and set(result.count("period")) == {100}
    assert result.share(lambda sample: has_chain(sample, "call_getppid", "syscall")) == 1


def test_behind_a_stalled_reader_every_call_is_written_or_counted(start, attach):
    workload = start("calls", "flood", 1e6)
    profiler = attach("-p", workload.pid, "-e", GETPPID, "--buffer", "1M", stdout=subprocess.PIPE)
    workload.finish()
    result = profiler.finish()
    assert result.lost > 0 and len(result.samples) + result.lost == 1e6
    assert (result.summary["samples"], result.summary["lost"]) == (len(result.samples), result.lost)
    assert {line["of"] for line in result.lines if line["event"] == "lost"} == {GETPPID}
    assert [line["time"] for line in result.lines] == sorted(line["time"] for line in result.lines)
    assert "full buffers" in result.stderr


def test_a_loss_is_reported_at_its_gap(attach):
    calls = build("calls")
    flood = f"kill -STOP $PPID; {calls} flood 1e5; kill -CONT $PPID"
    script = f"{flood}; sleep 1; {calls} flood 7"
    profiler = attach("-e", GETPPID, "--buffer", "1M", "--", "sh", "-c", script)
    events = [line["event"] for line in profiler.finish().lines]
    assert events[-8:] == ["lost"] + [GETPPID] * 7


@pytest.mark.parametrize("length", [255, 256, 4000])
def test_system_call_arguments(start, profile, length):
    result = profile(
        start("calls", "paths", length), "-e", "syscalls:sys_*_openat,syscalls:sys_enter_renameat2"
    )
    opens = [sample["fields"] for sample in result.of(event="syscalls:sys_enter_openat")]
    assert [call["filename"] for call in opens] == [
        '/no/such "file"\n',
        "x" * length,
        "/cold",
        "0x10",
    ]
    assert opens[0] == {
        "__syscall_nr": 257,
        "dfd": -100,
        "filename": opens[0]["filename"],
        "flags": 0,
        "mode": 0,
    }
    assert result.of(event="syscalls:sys_exit_openat")[0]["fields"]["ret"] == -2
    assert list(result.samples[-1]["fields"].values())[1:] == [-100, "/no/old", -5, "/no/new", 0]


def test_a_dynamic_string():
    path = Path(*["long" * 50] * 10).resolve()
    path.parent.mkdir(parents=True)
    result = run("-e", "sched:sched_process_exec", "--", shutil.copy("/bin/true", path))
    assert [sample["fields"]["filename"] for sample in result.samples] == [str(path)]


def test_every_format_on_this_kernel_parses():
    own_field = r"^\tfield:(?!.* common_|.* __\w+_val;)"
    script = f"cd /sys/kernel/tracing/events; grep -cP '{own_field}' */*/format"
    expected = {}
    for line in output_of(*WITH_TRACEFS, "sh", "-c", script).splitlines():
        system, name, count = re.split("/format:|/", line)
        expected[f"{system}:{name}"] = int(count)
    listed = run("list", "*:*")
    found = {
        line.split()[0]: line.count(",") + (": " in line)
        for line in listed.text.splitlines()
        if " tracepoint" in line
    }
    assert found == {k: count for k, count in expected.items() if not k.startswith("ftrace:")}
    assert len(found) > 500 and not listed.stderr


# How perf script prints each tracepoint, given our fields.
PRINTED = {
    "sched:sched_switch": lambda f: "prev_comm={prev_comm} prev_pid={prev_pid} "
    "prev_prio={prev_prio} "
    "prev_state={state} ==> next_comm={next_comm} next_pid={next_pid} next_prio={next_prio}".format(
        state={0: "R", 1: "S", 2: "D", 16: "X", 32: "Z", 256: "R+"}[f["prev_state"]], **f
    ),
    "sched:sched_process_exec": "filename={filename} pid={pid} old_pid={old_pid}",
    "signal:signal_generate": "sig={sig} errno={errno} code={code} comm={comm} pid={pid} "
    "grp={group} res={result}",
    "task:task_rename": "oldcomm={oldcomm} newcomm={newcomm} oom_score_adj={oom_score_adj}",
    "raw_syscalls:sys_exit": "NR {id} = {ret}",
    "raw_syscalls:sys_enter": lambda f: "NR {} ({})".format(
        f["id"], ", ".join(f"{int(str(value), 0):x}" for value in f["args"])
    ),
    "syscalls:sys_enter_lseek": lambda f: f"offset: {f['offset'] % 2**64:#x}, whence: 0x00000002",
    "syscalls:sys_exit_lseek": lambda f: f"{f['ret'] % 2**64:#x}",
    "sock:inet_sock_set_state": lambda f: "sport={sport} dport={dport} saddr={}".format(
        ".".join(map(str, f["saddr"])), **f
    ),
    "timer:hrtimer_init": "hrtimer={hrtimer}",
    "timer:hrtimer_setup": "hrtimer={hrtimer}",
    "mmap_lock:mmap_lock_released": "mm={mm}",
    "kmem:kmem_cache_alloc": "ptr={ptr}",
}


def with_host_ids(fields):
    """perf prints the host's ids even where the tests run in a PID namespace."""
    return {name: fields.get(f"host_{name}", value) for name, value in fields.items()}


def test_no_id_in_a_pid_namespace_is_the_hosts():
    events = "sched:sched_switch,sched:sched_process_fork,syscalls:sys_enter_kill"
    script = f"{TGPROF} -e {events} -- sh -c 'sleep 0.01; kill -0 $$'"
    result = run("-pf", "--mount-proc", "sh", "-c", script, program="unshare")
    switches = result.of(event="sched:sched_switch")
    assert switches and all(s["fields"]["prev_pid"] == s["tid"] for s in switches)
    (fork,) = result.of(event="sched:sched_process_fork")
    assert fork["fields"]["child_pid"] is None and fork["fields"]["host_child_pid"] > 0
    (kill,) = result.of(event="syscalls:sys_enter_kill")
    assert kill["fields"]["pid"] == kill["pid"]


@pytest.mark.needs("perf")
def test_fields_agree_with_perf_script(start, attach, cleanup):
    events = sorted(set(PRINTED) & set(run("list").text.split()))
    workload = start(
        "unshare", "--net", "sh", "-c", f"ip link set lo up; exec {build('calls')} varied"
    )
    profiler = attach("-p", workload.pid, "-e", ",".join(events))
    perf = start_perf(
        cleanup, "record", "-o", "perf.data", "-e", ",".join(events), "-p", workload.pid
    )
    workload.finish(), perf.communicate()
    result = profiler.finish()
    printed = output_of("perf", "script", "-i", "perf.data", "-F", "event,trace").splitlines()
    assert len(events) >= 10
    for event in events:
        theirs = [line.split(event + ":")[1] for line in printed if line.split()[0] == event + ":"]
        render = PRINTED[event] if callable(PRINTED[event]) else PRINTED[event].format_map
        ours = [render(with_host_ids(sample["fields"])) for sample in result.of(event=event)]
        # perf stops at the thread's exit, a moment before tgprof does.
        assert theirs and len(ours) >= len(theirs), event
        assert all(text in line for text, line in zip(ours, theirs)), (ours[:3], theirs[:3])


@pytest.mark.needs("perf")
def test_recent_system_calls_have_the_kernels_numbers(start, attach, cleanup):
    workload = start("calls", "recent", 451)
    profiler = attach("-p", workload.pid, "-e", "syscalls:sys_enter_*")
    workload.finish()
    ours = [sample["event"] for sample in profiler.finish().samples[:-1]]
    if not ours:
        pytest.skip("this kernel has no system call that Debian 12's headers lack")
    workload = start("calls", "recent", 451)
    perf = start_perf(
        cleanup, "record", "-o", "perf.data", "-e", ",".join(ours), "-p", workload.pid
    )
    workload.finish(), perf.communicate()
    assert output_of("perf", "script", "-i", "perf.data", "-F", "event").split() == [
        event + ":" for event in ours
    ]


def test_all_system_calls_need_no_descriptor_each():
    result = run(
        "-e", "syscalls:*", "--", "cat", "/dev/null", prefix=["prlimit", "--nofile=100:100"]
    )
    assert result.of(event="syscalls:sys_enter_exit_group")
    assert "/dev/null" in [sample["fields"].get("filename") for sample in result.samples]


def test_tracefs_is_mounted_where_nobody_sees_it():
    script = f"""umount /sys/kernel/tracing 2> /dev/null; cat /proc/self/mountinfo > before
        {TGPROF} -e {GETPPID} -- sh -c 'cat /proc/self/mountinfo > during'"""
    assert run("-m", "sh", "-c", script, program="unshare").samples
    assert Path("before").read_text() == Path("during").read_text()


def test_tracing_writes_does_not_feed_back():
    script = (
        f"{TGPROF} -a -d 0.5 -e syscalls:sys_enter_write > out & sleep 0.3; echo; wait; cat out"
    )
    result = run("-pf", "--mount-proc", "sh", "-c", script, program="unshare")
    assert result.text.count('"event"') == result.text.count('"comm":"sh"') == 1


@pytest.mark.parametrize(
    "event,status,expected",
    [
        ("sched:sched_swich", 2, "did you mean 'sched:sched_switch'?"),
        ("sched:nothing*", 2, "unknown event"),
        ("sched:sched_switch:u", 2, "takes no modifiers"),
        ("uprobe:CALLS:probde", 1, "did you mean 'probed'"),
        ("uprobe:/no/such:main", 1, "no such file"),
        ("uprobe:/etc/passwd:main", 1, "not an ELF file"),
        ("uprobe:libc:time", 1, "looks its implementation up"),
    ],
)
def test_bad_names(event, status, expected):
    event = event.replace("CALLS", str(build("calls")))
    assert expected in refusal("-e", event, "--", "true", status=status)


@pytest.mark.skipif(Path("/sys/bus/event_source/devices/kprobe").exists(), reason="it has kprobes")
def test_a_kernel_without_kprobes_says_so():
    assert "without kprobes" in refusal("-e", "kprobe:vfs_read", "--", "true", status=1)


def test_a_uprobe_gives_arguments_and_spares_other_processes(start, attach):
    workload, bystander = start("calls", "probes", 500), start("calls", "probes", 500)
    profiler = attach("-p", workload.pid, "-e", f"uprobe:{build('calls')}:probed", "-g")
    assert bystander.finish() != workload.finish(), "only the target's code has the trap"
    samples = profiler.finish().samples
    assert [[int(sample["fields"][f"arg{n}"], 16) for n in range(3)] for sample in samples] == [
        [i, 2**64 - 2, workload.hello["watched"]] for i in range(500)
    ]
    assert all(names(sample)[:2] == ["probed", "call_probed"] for sample in samples)


def test_a_uprobe_finds_its_file_in_the_targets_mounts(start, profile, tmp_path):
    Path("app").mkdir()
    shutil.copy(build("spinner"), "app/calls")
    workload = start(
        "unshare",
        "-m",
        "sh",
        "-c",
        f"mount -t tmpfs none app; cp {build('calls')} app; exec app/calls probes 50",
    )
    assert len(profile(workload, "-e", f"uprobe:{tmp_path}/app/calls:probed").samples) == 50


def test_a_uprobe_outlives_the_main_thread(start, profile):
    result = profile(start("calls", "probes-after-main", 50), "-e", "uprobe:calls:probed")
    assert len(result.samples) == 50


def test_a_watchpoint(start, profile):
    workload = start("calls", "probes", 300)
    address = hex(workload.hello["watched"])
    result = profile(workload, "-e", f"mem:{address}/8:w")
    assert len(result.of(addr=address, data="watched+0x0", sym="probed")) == 300
    assert result.samples[0]["fields"]["arg2"] == address


def test_too_many_watchpoints():
    events = ",".join(f"mem:{0x10000 + 8 * i:#x}" for i in range(20))
    assert "debug registers" in refusal("-e", events, "--", "true", status=1)
