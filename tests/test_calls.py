"""call: and syscall:, with their lengths, arguments and results."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness import build, output_of, running, wait_until
from profiling import has_chain, names, refusal, run

# What a caller's clock sees beyond a call's length: two traps, and whatever else the CPU ran.
PROBES_SECONDS = 0.0002


def results(calls):
    return [call["fields"]["ret"] for call in calls]


def check_lengths(calls, truths):
    assert results(calls) == [truth["ret"] for truth in truths]
    extra = sorted(truth["took"] - call["period"] / 1e9 for call, truth in zip(calls, truths))
    assert extra[0] > 0 and extra[len(extra) // 2] < PROBES_SECONDS


def unpaired(result):
    return result.summary["unstarted"], result.summary["unfinished"]


def test_counts_lengths_and_arguments(start, profile):
    result = profile(start("timed", "delays", 100), "-e", "call:timed:serve[wait:int,what:string]")
    check_lengths(result.samples, result.truth)
    assert [call["fields"]["what"] for call in result.samples] == [
        f"request {index}" for index in range(100)
    ]
    assert all(call["period"] >= 1000 * call["fields"]["wait"] for call in result.samples)
    assert set(result.count("sym")) == {"serve"} and unpaired(result) == (0, 0)


@pytest.mark.parametrize("unwind", ["dwarf", "fp"])
def test_where_keeps_the_slow_calls_with_their_stacks(start, profile, unwind):
    workload = start(build("timed", "-fno-omit-frame-pointer"), "delays", 50)
    options = ["--where", "period>19ms", "--unwind", unwind]
    result = profile(workload, "-e", "call:timed:serve", *options)
    check_lengths(result.samples, [truth for truth in result.truth if truth["took"] > 0.019])
    for call in result.samples:
        assert names(call)[:3] == ["serve", "dispatch", "delays"]
        assert call["stack_end"] == "root" or unwind == "fp"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_recursion_and_tail_calls(start, profile, compiler):
    workload = start(build("timed", compiler=compiler), "shapes")
    functions = ["recurse", "tail_*", "add_one", "serve"]
    result = profile(workload, "-g", "-e", ",".join(f"call:timed:{name}" for name in functions))
    nested = result.of(sym="recurse")
    assert results(nested) == list(range(1, 11))
    assert [names(call).count("recurse") for call in nested] == list(range(10, 0, -1))
    for truth in result.truth[:4]:
        check_lengths(result.of(event="call:timed:" + truth["call"])[-1:], [truth])
    assert results(result.of(sym="serve")) == results(result.of(sym="tail_direct"))
    assert all(call["stack_end"] == "root" for call in result.samples)


def test_an_empty_function(start, profile):
    result = profile(start("timed", "shapes"), "-e", "call:timed:empty")
    assert len(result.samples) == 1 and unpaired(result) == (0, 0)


def test_a_caller_that_only_the_run_shows_is_followed(start, profile):
    result = profile(start("timed", "pointers", 40), "-e", "call:timed:tail_library")
    missed = result.summary["unfinished"]
    assert missed < 20
    check_lengths(result.samples, result.truth[missed:])


@pytest.mark.parametrize(
    "command,function,total,calls,unfinished",
    [
        (["timed", "jumps", 10], "timed:may_jump", 60, 5, 5),
        (["timed", "fibers", 4], "timed:yielding", 24, 12, 3),
        (["throws"], "throws:shop::price", 95, 30, 10),
        (["goroutines"], "goroutines:main.handle", 318, 6, 2),
    ],
)
@pytest.mark.needs("go", "g++")
def test_calls_that_leave_their_stack(
    start, attach, profile, command, function, total, calls, unfinished
):
    assert start(*command).finish()[-1] == {"total": total}
    result = profile(start(*command), "-g", "-e", "call:" + function)
    assert result.truth[-1] == {"total": total}
    assert (len(result.samples), unpaired(result)) == (calls, (0, unfinished))
    if "jumps" not in command:
        workload = start(*command)
        profiler = attach("-p", workload.pid, "-e", "call:" + function)
        workload.go()
        workload.read()
        profiler.send_signal(signal.SIGKILL)
        profiler.wait()
        assert workload.finish() == [{"total": total}]


@pytest.mark.needs("go")
def test_gos_arguments_and_moving_stacks(start, profile):
    events = "call:goroutines:main.handle[name:string,id:long]"
    events += ",call:goroutines:main.grow[depth:long]"
    result = profile(start(build("goroutines", "-ldflags=-s -w")), "-g", "-e", events)
    handled = sorted(tuple(call["fields"].values()) for call in result.of(sym="main.handle"))
    assert handled == [("order", id, id + 50) for id in (0, 1, 2, 4, 5, 6)]
    grown = result.of(sym="main.grow")
    assert len(grown) == 6 * 51 and all(call["period"] > 5e6 for call in grown)
    assert all(call["fields"]["depth"] == call["fields"]["ret"] for call in grown)
    assert unpaired(result) == (0, 2)


def test_a_call_that_began_before_the_run_is_counted(start, profile):
    workload = start("timed", "fibers", 4)
    workload.go()
    workload.read()
    assert unpaired(profile(workload, "-e", "call:timed:yielding")) == (3, 3)


def test_a_return_probe_is_used_only_where_nothing_can_tell(start, profile):
    (alone,) = start("leaf", 1000).finish()
    for function in ("work", "own_caller", "*r*"):
        result = profile(start("leaf", 1000), "-g", "-e", f"call:leaf:{function}")
        assert [result.truth[0][key] for key in ("total", "caller")] == [
            alone["total"],
            alone["caller"],
        ]
        if function != "own_caller":
            assert results(result.of(sym="work")) == [3 * number + 1 for number in range(1000)]
            assert all(has_chain(call, "main", "wrap", "work") for call in result.of(sym="work"))


def test_an_ifunc(start, profile):
    result = profile(start("timed", "delays", 3), "-e", "call:libc:strlen[text:string]")
    found = {(call["fields"]["text"], call["fields"]["ret"]) for call in result.samples}
    assert {(f"request {index}", 9) for index in range(3)} <= found


def test_restarted_and_interrupted_system_calls(start, profile):
    result = profile(start("timed", "signals"), "-e", "syscall:*")
    own = result.of(tid=result.samples[0]["pid"])
    reads = [call for call in own if call["event"] == "syscall:read"][-2:]
    assert results(reads) == [-4, 1] and reads[1]["period"] > 9e7
    assert [call["period"] / 1e9 for call in reads] == [
        approx(truth["took"], abs=0.01) for truth in result.truth[:2]
    ]
    check_lengths([s for s in own if s["event"] == "syscall:clock_nanosleep"], result.truth[2:])
    assert len(result.of(event="syscall:getppid")) == 2
    assert len(result.of(event="syscall:rt_sigreturn")) == 2
    assert not result.of(event="syscall:restart_syscall")
    assert unpaired(result) == (1, 2), "the read that it waited in; a thread's exit, and its own"


def test_failed_opens_by_name():
    options = ["--where", "ret==-ENOENT && filename~/no/*", "--by", "filename"]
    table = run("-e", "syscall:openat", *options, "--", build("timed"), "opens", 40).text
    assert re.search(r"\b10 .* /no/such/file\n$", table), table


def test_exec_keeps_its_path():
    calls = run("-e", "syscall:execve", "--", "sh", "-c", "/no/such; exec /bin/true").samples
    assert [(call["fields"]["filename"], call["fields"]["ret"]) for call in calls] == [
        ("/no/such", -2),
        ("/bin/true", 0),
    ]


@pytest.mark.needs("strace")
def test_system_calls_agree_with_strace():
    strace = ["strace", "-T", "-o", "traced", "-e", "trace=clock_nanosleep"]
    command = [*strace, build("timed"), "delays", 40]
    calls = run("-e", "syscall:clock_nanosleep", "--", *command).samples
    theirs = [float(took) for took in re.findall(r"<([\d.]+)>", Path("traced").read_text())]
    assert len(calls) == len(theirs) == 20
    differences = sorted(abs(call["period"] / 1e9 - took) for call, took in zip(calls, theirs))
    assert differences[10] < PROBES_SECONDS


@pytest.mark.needs("redis-server")
def test_slow_commands_agree_with_rediss_slowlog(attach, cleanup):
    command = ["redis-server", "--port", 0, "--unixsocket", "socket", "--save", ""]
    server = cleanup.enter_context(running([*command, "--enable-debug-command", "yes"]))
    client = ["redis-cli", "-s", "socket"]
    wait_until(lambda: os.path.exists("socket"), "Redis")
    event = "call:redis-server:processCommand"
    profiler = attach("-p", server.pid, "-e", event, "--where", "period>10ms", "-g")
    output_of(*client, input="".join(f"set k {n}\ndebug sleep 0.0{n}\n" for n in range(8)))
    calls = profiler.stop().samples
    logged = re.findall(r"(\d+)\n\D*(?:debug|set)", output_of(*client, "slowlog", "get", 99))
    assert len(calls) >= 7 and [call["period"] / 1000 for call in calls] == [
        approx(int(took), abs=3000) for took in reversed(logged)
    ]
    assert all(call["stack_end"] == "root" and "aeMain" in names(call) for call in calls)


@pytest.mark.needs("pgbench")
def test_statements_agree_with_postgresqls_log(attach, postgresql):
    profiler = attach(*postgresql.target, "-e", "call:postgres:PortalRun", "--queries")
    script = "set client_min_messages = log; set log_min_duration_statement = 0;\n"
    script += "".join(f"select pg_sleep(0.0{n});\n" for n in range(2, 8))
    said = subprocess.run(
        list(map(str, postgresql.client())), input=script, text=True, capture_output=True
    ).stderr
    logged = re.findall(r"duration: ([\d.]+) ms  statement: select", said)
    calls = profiler.stop().of(query="select pg_sleep(?);")
    # The log's time includes parsing and planning.
    extra = sorted(float(took) - call["period"] / 1e6 for call, took in zip(calls, logged))
    assert len(calls) == len(logged) == 6 and extra[0] > 0 and extra[3] < 1


@pytest.mark.parametrize(
    "event,status,expected",
    [
        ("call:libc:opendri", 1, "did you mean 'opendir'"),
        ("call:libc:*", 1, "and the limit is 200"),
        ("call:libc:no_such_*", 1, "no function matches"),
        ("call:libc:", 2, "write call:FILE:FUNCTION"),
        ("call:libc:open[path:char]", 2, "the types are string, int"),
        ("call:libc:open[a:int,a:int]", 2, "two arguments named 'a'"),
        ("call:libc:open[_,_,_,_,_,_,_]", 2, "it can give 6"),
        ("call:libc:open/period=5/", 2, "times every call"),
        ("uprobe:libc:open[ret:int]", 2, "has no result"),
        ("syscall:opnat", 2, "did you mean 'openat'"),
        ("uretprobe:libc:malloc", 2, "write 'call:libc:malloc'"),
        ("uprobe:libc:malloc%return", 2, "write 'call:libc:malloc'"),
        ("malloc%return", 2, "write 'call:FILE:malloc'"),
        ("kretprobe:vfs_read", 2, "write 'call:kernel:vfs_read'"),
        ("tracepoint:sched:sched_switch", 2, "write 'sched:sched_switch'"),
    ],
)
def test_what_cannot_be_timed(event, status, expected):
    assert expected in refusal("-e", event, "--", "true", status=status)
