"""The comparisons of --where that run in BPF."""

import signal

import pytest

from profiling import run

SYSCALLS = "syscalls:sys_*_openat,syscalls:sys_enter_read,syscalls:sys_enter_mmap"
SHELL = ["sh", "-c", "echo {}; read x; cat /nowhere; ls /; sleep 0.03; cat /etc/passwd; true"]


def essence(samples):
    """A parent can reap its child between two runs' looks at the child's state."""
    return [(s["event"], s["tid"], s.get("fields", {}) | {"prev_state": 0}) for s in samples]


def compare_with_report(attach, workload, events, expressions):
    target = ["-p", workload.pid, "--children", "-e", events]
    whole = attach(*target, "-o", "whole.json")
    filtered = {text: attach(*target, "--where", text) for text in expressions}
    workload.communicate(b"\n")
    whole.finish()
    everything = len(run("report", "whole.json").samples)
    for text, profiler in filtered.items():
        expected = run("report", "whole.json", "--where", text).samples
        assert 0 < len(expected) < everything, text
        assert sorted(map(str, essence(profiler.finish().samples))) == sorted(
            map(str, essence(expected))
        ), text


def test_system_calls_pass_as_they_do_in_a_report(start, attach):
    expressions = [
        "ret==-ENOENT",
        "ret>=0 || count>1K",
        "dfd==-100 && flags!=0",
        "fd<0",
        "fd!=3 && (len<=8K || count>0)",
        "fields.addr>0x1000",
        "count>-1",
        "filename~/etc/* || ret<0",
        "event==syscalls:sys_enter_read || (period==1 && ret>2)",
        " || ".join(f"ret=={-n}" for n in range(40, 0, -1)),
    ]
    compare_with_report(attach, start(*SHELL), SYSCALLS, expressions)


def test_tracepoints_and_switches_pass_as_they_do_in_a_report(start, attach):
    events = "sched:sched_switch,signal:signal_generate,sched:sched_process_exec"
    workload = start(*SHELL)
    has_exited = "prev_state>=16 && prev_state<=32"
    expressions = ["sig==17", f"sig>16 && sig<18 || {has_exited}", f"{has_exited} && prev_prio>0"]
    compare_with_report(attach, workload, events, expressions)


def test_probes_and_watchpoints_pass_as_they_do_in_a_report(start, attach):
    workload = start("calls", "probes", 50)
    events = f"uprobe:calls:probed,mem:{workload.hello['watched']:#x}/8:w"
    compare_with_report(attach, workload, events, ["arg0<7", "arg0>=48 || arg0==3"])


def test_waits_are_chosen_by_their_length(start, profile):
    result = profile(start("calls", "waits", 0.4), "-e", "off-cpu", "--where", "period>200ms")
    assert result.samples and min(sample["period"] for sample in result.samples) > 2e8


@pytest.mark.parametrize(
    "workload,event,expression",
    [
        (("calls", "flood", 3e5), "syscalls:sys_exit_getppid", "ret<0"),
        (("calls", "flood", 3e5), "raw_syscalls:sys_enter", "id==-5"),
        (("faults", "flood", 1e5), "page-faults", "period>1"),
    ],
)
def test_what_is_rejected_never_reaches_a_ring(start, attach, workload, event, expression):
    workload = start(*workload)
    options = ["-e", event, "-g", "--buffer", "1M", "--where", expression]
    profiler = attach("-p", workload.pid, *options)
    profiler.send_signal(signal.SIGSTOP)
    workload.finish()
    profiler.send_signal(signal.SIGCONT)
    result = profiler.finish()
    assert not result.lines and "passed --where" in result.stderr
