"""Checks that includes point one way, and that libbpf and perf events stay in src/capture/."""

import re
import sys
from pathlib import Path

# What each directory of src/ may include, besides itself. "bpf" is the header of shared records.
MAY_USE = {
    "base": "",
    "model": "base bpf",
    "event": "base model bpf",
    "proc": "base model bpf",
    "capture": "base model bpf event",
    "symbol": "base model bpf proc",
    "unwind": "base model bpf proc symbol",
    "types": "base symbol",
    "memory": "base model bpf proc symbol types",
    "probe": "base model bpf proc symbol unwind",
    "query": "base model bpf proc symbol",
    "format": "base model",
    "resolve": "base model bpf proc symbol unwind memory query",
    "perfdata": "base model bpf event proc symbol resolve format",
    "session": "base model bpf event proc capture symbol probe query resolve format",
    "cli": "base model bpf event proc capture resolve format perfdata session",
}


def violations(path: Path) -> list[str]:
    part, text = path.parts[1], path.read_text()
    found = [
        f"{path}: {part}/ may not include {used}/"
        for used in re.findall(r'^#include "(\w+)/', text, re.M)
        if used not in [part, *MAY_USE[part].split()]
    ]
    if part != "capture" and re.search(r"#include <bpf/|SYS_perf_event_open", text):
        found.append(f"{path}: only capture/ may use libbpf or open perf events")
    return found


if __name__ == "__main__":
    problems = [line for path in sorted(Path("src").glob("*/*.[ch]")) for line in violations(path)]
    sys.exit("\n".join(problems) or None)
