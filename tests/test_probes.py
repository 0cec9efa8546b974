"""Probes and watchpoints must not harm a process, nor lose its calls."""

import ctypes
import os
import platform
import re
import subprocess
import time
from pathlib import Path

import pytest

from harness import build, in_cgroup, output_of, wait_until
from profiling import refusal, run, tgprof

PROBED = "uprobe:calls:probed"
HAS_LASTING_LINKS = b"BPF_TRACE_UPROBE_SESSION" in Path("/sys/kernel/btf/vmlinux").read_bytes()
only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is x86's")

# It assembles for both modes. Labels have no size, so tgprof learns nothing from them.
ASSEMBLY = """
    .macro function name; .type \\name, @function; \\name:; .endm
    .macro end name; .size \\name, . - \\name; .endm
    .globl _start
function _start
        mov $0x90909090, %eax
second: jmp landing
island: .byte 0x90, 0x90, 0xb8
landing: test %eax, %eax
        jz unlocked
locked: lock
unlocked: incl (%eax)
flags:  pushf
vector: vpcmpeqb %xmm0, %xmm1, %xmm2
sum:    vaddps %xmm0, %xmm1, %xmm2
trap:   int $0x80
        call after_text
text:   .ascii "PPPP"
after_text: ret
end _start
between: nop
function dispatch
        jmp *(%eax)
padding: nop
case:   mov $1, %eax
        ret
end dispatch
function by_mode
        .byte 0x40
after_0x40: ret
end by_mode
function sizeless
        push $1
beyond: ret
    .type table, @object
table:  .long 0x90909090
end table
untyped: .long 0x90909090
end untyped
function restartable
critical: inc %eax
committed: ret
end restartable
    .section __rseq_cs, "aw"
    .long 0, 0, critical, 0, committed - critical, 0, 0, 0
"""


def assemble(source, *flags):
    Path("code.s").write_text(source)
    output_of("gcc", "-nostdlib", *flags, "code.s", "-o", "code")
    symbols = [line.split() for line in output_of("nm", "code").splitlines()]
    return {name: int(address, 16) for address, _, name in symbols}


@only_x86
@pytest.mark.parametrize("bits", [32, 64])
def test_a_uprobe_goes_only_where_it_is_harmless(bits):
    at = assemble(ASSEMBLY, f"-m{bits}", "-static")
    refused = {
        at["_start"] + 1: "inside an instruction",
        at["unlocked"]: "inside an instruction",
        at["case"] + 2: "inside an instruction",
        at["island"]: "padding or data",
        at["text"]: "padding or data",
        at["padding"]: "padding or data",
        at["between"]: "no known function",
        at["beyond"]: "no known function",
        at["table"]: "it is data",
        at["untyped"]: "not marked as a function",
        at["locked"]: "lock or segment prefix",
        at["flags"]: "single-step flag",
        at["vector"]: "for a branch",
        at["trap"]: "system call",
        at["critical"]: "restartable sequence",
    }
    allowed = ["_start", "second", "landing", "sum", "after_text", "case", "sizeless", "committed"]
    if bits == 64:
        refused[at["after_0x40"]] = "inside an instruction"
    else:
        allowed.append("after_0x40")
    for address, cause in refused.items():
        assert cause in refusal("-e", f"uprobe:./code:{address:#x}", "--", "true", status=1)
    run("-e", ",".join(f"uprobe:./code:{at[name]:#x}" for name in allowed), "--", "true")


@only_x86
def test_code_that_the_loader_rewrites_is_not_probed():
    source = ".type f, @function; f: movabs $f, %rax; ret; .size f, . - f\n"
    assemble(source, "-shared", "-Wl,-z,notext")
    assert "loader rewrites" in refusal("-e", "uprobe:./code:f", "--", "true", status=1)


@only_x86
def test_a_32_bit_program_gives_no_wrong_arguments_and_no_silent_gap():
    source = """.globl _start; .type _start, @function
        _start: mov $1, %eax; xor %ebx, %ebx; int $0x80; .size _start, . - _start\n"""
    assemble(source, "-m32", "-static")
    if subprocess.run(["sh", "-c", "./code"]).returncode:
        pytest.skip("this kernel runs no 32-bit programs")
    (hit,) = run("-e", "uprobe:./code:_start", "--", "./code").samples
    assert list(hit["fields"].values()) == [None] * 6
    assert "32-bit processes" in run("-e", "syscalls:sys_enter_exit", "--", "./code").stderr
    assert "32-bit processes" not in run("-e", "syscalls:sys_enter_exit", "--", "true").stderr
    assert run("-e", "raw_syscalls:sys_enter", "--", "./code").samples[-1]["fields"]["id"] == 1


def test_every_instruction_of_a_function_can_be_probed(start, profile):
    listing = output_of("objdump", "--disassemble=probed", "--no-show-raw-insn", build("calls"))
    addresses = re.findall(r"^ +([0-9a-f]+):\t", listing, re.M)
    events = [f"uprobe:calls:0x{address}" for address in addresses]
    result = profile(start("calls", "probes", 10), "-e", ",".join(events))
    assert len(events) > 2 and result.count("event") == dict.fromkeys(events, 10)


@pytest.fixture
def trace():
    """Makes the test the tracer of a thread, without stopping it."""

    def seize(tid):
        ptrace_seize = 0x4206
        assert ctypes.CDLL(None).ptrace(ptrace_seize, tid, None, None) == 0

    return seize


@pytest.mark.parametrize("command", ["record", "stat"])
@pytest.mark.parametrize("kind", ["-p", "-t", "--children", "--cgroup"])
def test_nothing_is_set_in_a_traced_process(start, trace, cgroup, command, kind):
    workload = start(*in_cgroup(cgroup / "db", build("calls"), "probes", 1))
    target = {
        "--children": ["--children", "-p", os.getpid()],
        "--cgroup": ["--cgroup", cgroup / "db"],
    }.get(kind, [kind, workload.pid])
    trace(workload.pid)
    for event in f"uprobe:{build('calls')}:probed", f"mem:{workload.hello['watched']:#x}":
        said = refusal(command, *target, "-d", 0.1, "-e", event, status=1)
        assert f"process {workload.pid} is traced by process {os.getpid()}" in said
    workload.end()


def test_a_traced_bystander_stops_only_a_uprobe_that_would_reach_it(start, trace, profile):
    bystander, event = start("calls", "probes", 1), f"uprobe:{build('calls')}:probed"
    trace(bystander.pid)
    assert "every user of the file" in refusal("-e", event, "--", "true", status=1)
    assert len(profile(start("calls", "probes", 5), "-e", event).samples) == 5
    assert tgprof("-e", f"uprobe:{build('spinner')}:main", "--", "true").status == 0


@pytest.mark.parametrize("mode", ["relay", "relay-without-main"])
def test_a_uprobe_outlives_every_thread(start, attach, mode):
    workload, other = start("calls", mode, 40), start("calls", "probes", 7)
    profiler = attach("-p", f"{workload.pid},{other.pid}", "-e", PROBED)

    def descriptors():
        return len(os.listdir(f"/proc/{profiler.pid}/fd"))

    before = descriptors()
    workload.finish()
    assert descriptors() <= before + 2
    other.finish()
    result = profiler.finish()
    legs = [int(sample["fields"]["arg0"], 16) for sample in result.of(pid=workload.pid)]
    has_gap = mode == "relay" and not HAS_LASTING_LINKS
    assert ("may be missing" in result.stderr) == has_gap
    assert legs == list(range(max(legs[0], 10) if has_gap else 40, 0, -1))
    assert len(result.of(pid=other.pid)) == 7


def test_a_uprobe_outlives_an_exec_by_another_thread(start, attach):
    workload = start("calls", "exec-in-thread")
    profiler = attach("-p", workload.pid, "-e", PROBED)
    workload.go()
    address = workload.read()["probed"]
    with open(f"/proc/{workload.pid}/mem", "rb", buffering=0) as memory:
        trap = b"\xcc" if platform.machine() == "x86_64" else b"\xa0\x00\x20\xd4"
        wait_until(lambda: os.pread(memory.fileno(), len(trap), address) == trap, "the trap")
    time.sleep(0.1)
    workload.finish()
    result = profiler.finish()
    assert len(result.samples) == 20 and "may be missing" in result.stderr
