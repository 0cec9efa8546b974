"""The contenders for timing calls and for finding leaks."""

from __future__ import annotations

from measure import Tool, bpftrace_script, tgprof


def paired(start: str, end: str, action: str) -> Tool:
    return bpftrace_script(
        f"{start} /pid == PID/ {{ @began[tid] = nsecs }} "
        f"{end} /@began[tid]/ {{ $length = nsecs - @began[tid]; {action}; delete(@began[tid]) }}"
    )


def contenders(event: str, start: str, end: str, result: str) -> list[dict[str, Tool]]:
    """Those that give a histogram, and those that print every call."""
    line = f'printf("%lu %d %d %s %lu %ld\\n", nsecs, pid, tid, comm, $length, {result})'
    return [
        {
            "tgprof": tgprof("-e", event, "--format", "histogram"),
            "bpftrace": paired(start, end, "@lengths = hist($length)"),
        },
        {"tgprof": tgprof("-e", event), "bpftrace": paired(start, end, line)},
    ]


def for_function(binary: object, function: str) -> list[dict[str, Tool]]:
    place = f"{binary}:{function}"
    return contenders(f"call:{place}", f"uprobe:{place}", f"uretprobe:{place}", "retval")


def for_syscall(name: str) -> list[dict[str, Tool]]:
    start, end = (f"tracepoint:syscalls:sys_{side}_{name}" for side in ("enter", "exit"))
    histograms, printers = contenders(f"syscall:{name}", start, end, "args->ret")
    trace = ["perf", "trace", "-m", "16M", "-e", name, "-p", "PID", "-o", "traced"]
    return [histograms, {**printers, "perf trace": Tool("perf trace", trace)}]


def for_leaks() -> dict[str, Tool]:
    """bpftrace keeps each live block's size and its stack, by frame pointers."""
    script = (
        "uprobe:libc:malloc /pid == PID/ { @size[tid] = arg0 } "
        "uretprobe:libc:malloc /@size[tid]/ "
        "{ @bytes[retval] = @size[tid]; @stack[retval] = ustack; delete(@size[tid]) } "
        "uprobe:libc:free /pid == PID/ { delete(@bytes[arg0]); delete(@stack[arg0]) }"
    )
    return {"tgprof": tgprof("-e", "leaks"), "bpftrace": bpftrace_script(script, "-p", "PID")}
