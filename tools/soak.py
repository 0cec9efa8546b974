"""Profiles a cgroup in which processes never stop coming and going: `soak.py [MINUTES]`."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import TGPROF, Process, build, in_cgroup, running, scratch_cgroup

# Each round has a new cgroup and a new binary, and deletes both.
CHURN = """while :; do n=$((n + 1)); mkdir $0/c$n; cp $1 p$n
    sh -c 'echo $$ > $0/cgroup.procs; exec $1 0.01' $0/c$n ./p$n < /dev/null
    ls / | wc; rm p$n; rmdir $0/c$n; sleep 0.03; done"""
READINGS = 10
ALLOWED_GROWTH = 1.1


def reading(pid: int) -> tuple[float, int]:
    """Rings are left out: their size is fixed."""
    own = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(own) / 1024, len(os.listdir(f"/proc/{pid}/fd"))


def main(minutes: float) -> int:
    with (
        scratch_cgroup() as cgroup,
        tempfile.TemporaryDirectory() as directory,
        running(
            in_cgroup(cgroup / "main", "sh", "-c", CHURN, cgroup, build("spinner")), cwd=directory
        ),
    ):
        profiler = Process(
            [
                TGPROF,
                "--cgroup",
                cgroup,
                "-g",
                "-F",
                999,
                "-e",
                "cpu-clock,off-cpu,page-faults/period=10/",
            ],
            stdout=subprocess.DEVNULL,
        )
        readings = []
        for step in range(1, READINGS + 1):
            time.sleep(minutes * 60 / READINGS)
            readings.append(reading(profiler.pid))
            print(
                f"{minutes * step / READINGS:5.1f} min: {readings[-1][0]:.1f} MB, "
                f"{readings[-1][1]} descriptors",
                flush=True,
            )
        profiler.send_signal(signal.SIGINT)
        status = profiler.wait()
    early, late = readings[: READINGS // 2], readings[READINGS // 2 :]
    is_flat = all(
        max(each[kind] for each in late) <= ALLOWED_GROWTH * max(each[kind] for each in early)
        for kind in (0, 1)
    )
    return status or not is_flat


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 30))
