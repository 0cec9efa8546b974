"""Running tgprof in tests, and reading what it wrote."""

import json
import re
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from harness import PATIENCE, TGPROF, Process, read_line, words

SANITIZER_FINDING = re.compile(r"ERROR: \w+Sanitizer|runtime error")
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


class Result:
    def __init__(self, text, stderr="", status=0, summary=None):
        self.text, self.stderr, self.status, self.summary = text, stderr, status, summary

    @property
    def lines(self):
        if not hasattr(self, "_lines"):
            assert not self.text or self.text.endswith("\n")
            self._lines = [json.loads(line) for line in self.text.split("\n")[:-1]]
        return self._lines

    @property
    def samples(self):
        return [line for line in self.lines if line["event"] != "lost"]

    @property
    def lost(self):
        return sum(line["lost"] for line in self.lines if line["event"] == "lost")

    def of(self, **wanted):
        return [s for s in self.samples if all(s.get(k) == v for k, v in wanted.items())]

    def count(self, key):
        return Counter(sample[key] for sample in self.samples)

    def share(self, condition):
        assert len(self.samples) >= 20, self.stderr
        return sum(bool(condition(s)) for s in self.samples) / len(self.samples)


def names(sample):
    """The user frames' names, leaf first."""
    return [frame["sym"] for frame in sample["stack"] if not is_kernel(frame)]


def is_kernel(frame):
    return int(frame["ip"] or "0", 16) >> 63


def has_chain(sample, *chain):
    """Whether these functions call each other directly, outermost first."""
    callers = names(sample)[::-1]
    return any(tuple(callers[i : i + len(chain)]) == chain for i in range(len(callers)))


def seconds(samples):
    return sum(sample["period"] for sample in samples) / 1e9


def in_state(waits, *states):
    return [wait for wait in waits if wait["fields"]["state"] in states]


def check_regions(result, touches, program, directory):
    """Compares the page faults of the workload `faults regions` with what it says it touched."""
    found = {}
    for touch in touches:
        for sample in result.of(addr=hex(touch["address"])):
            found[touch["what"]] = sample["region"], sample["data"]
    at = {touch["what"]: touch["address"] for touch in touches}
    tids = {touch["what"]: touch["tid"] for touch in touches}

    def pages(kind, start, count):
        return f"[{kind}:{start:#x}-{start + count * 4096:#x}]", None

    assert found == {
        "global": (str(program), "zeroed_table+0x20010"),
        "heap": ("[heap]", None),
        "main stack": (f"[stack:{tids['main stack']}]", None),
        "thread stack": (f"[stack:{tids['thread stack']}]", None),
        "shared": pages("shared", at["shared"], 3),
        "anonymous": pages("anon", at["anonymous"], 8),
        "file": (f"{directory}/mapped-file", None),
        "moved": pages("anon", at["anonymous"], 6),
        "trimmed": pages("anon", at["anonymous"], 4),
    }, found


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


class Profiler(Process):
    def __init__(
        self,
        *arguments,
        prefix=(),
        program=TGPROF,
        stdout=None,
        command="record",
        stdin=subprocess.DEVNULL,
        **options,
    ):
        self.saved = tempfile.TemporaryFile()
        self.summary = Path(tempfile.mkdtemp(dir=".")) / "summary.json"
        self.said = b""
        summary = ["--summary", self.summary] if command == "record" and program == TGPROF else []
        super().__init__(
            [*prefix, program, command, *summary, *arguments],
            stdin=stdin,
            stdout=stdout or self.saved,
            stderr=subprocess.PIPE,
            **options,
        )

    def wait_until_tracing(self):
        while True:
            line = read_line(self.stderr)
            self.said += line
            assert line, f"tgprof did not start: {self.said.decode()}"
            if line.startswith(b"tgprof: tracing"):
                return

    def finish(self, status=0, timeout=PATIENCE):
        piped, stderr = self.communicate(timeout=timeout)
        stderr = (self.said + stderr).decode()
        assert self.returncode == status, stderr
        assert not SANITIZER_FINDING.search(stderr), stderr
        self.saved.seek(0)
        summary = json.loads(self.summary.read_text()) if self.summary.exists() else None
        return Result((piped or self.saved.read()).decode(), stderr, self.returncode, summary)

    def stop(self, by=signal.SIGINT):
        self.send_signal(by)
        return self.finish()

    def end(self):
        super().end()
        self.saved.close()


def tgprof(*arguments, prefix=(), program=TGPROF, input=b"", **options):
    """Runs tgprof to its end, whatever its status."""
    done = subprocess.run(
        words([*prefix, program, *arguments]),
        capture_output=True,
        input=input,
        timeout=2 * PATIENCE,
        **options,
    )
    stderr = done.stderr.decode()
    assert not SANITIZER_FINDING.search(stderr), stderr
    return Result(done.stdout.decode(), stderr, done.returncode)


def run(*arguments, **options):
    result = tgprof(*arguments, **options)
    assert result.status == 0, result.stderr
    return result


def refusal(*arguments, status, **options):
    """The one line with which tgprof turns these arguments down."""
    result = tgprof(*arguments, **options)
    assert (result.status, result.text) == (status, ""), result.stderr
    assert result.stderr.count("\n") == 1 and result.stderr.startswith("tgprof: "), result.stderr
    return result.stderr
