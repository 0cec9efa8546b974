"""JSON and text, pipes and files."""

import gzip
import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import TGPROF, build, output_of, read_line, words
from profiling import Result, run
from recordings import report

GETPPID = "syscalls:sys_enter_getppid"
AWKWARD_NAMES = {
    'quo"te\\',
    "new\nline\ttab",
    "a;b) c",
    "\ufffd\ufffd",
    "12345678901234\ufffd",
    "\x1b[2J\x9b",
    "</script>",
    "\ufffd" * 7,
}


@pytest.mark.needs("jq", "localedef")
def test_any_thread_name_gives_json_that_survives_jq(start, profile, tmp_path):
    output_of("localedef", "-i", "fr_FR", "-f", "UTF-8", tmp_path / "fr_FR.UTF-8")
    french = {**os.environ, "LOCPATH": str(tmp_path), "LC_ALL": "fr_FR.UTF-8"}
    assert output_of("locale", "decimal_point", env=french) == ",\n"
    result = profile(start("threads", "names", 0.03), "-F", 4999, "-g", env=french)
    assert set(result.count("comm")) - {"threads"} == AWKWARD_NAMES
    assert result.of(dso="[kernel]")
    assert Result(output_of("jq", "-c", ".", input=result.text)).lines == result.lines


def test_a_terminal_gets_text_without_control_characters(start, attach):
    ours, theirs = pty.openpty()
    workload = start("threads", "names", 0.02)
    profiler = attach("-p", workload.pid, "-F", 200, stdout=theirs)
    workload.finish(), profiler.finish()
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    assert "hot (threads)" in shown and "new\\x0aline" in shown
    assert not shown.startswith("{") and "\x1b" not in shown and "\x9b" not in shown


def test_head_ends_the_run_at_once(neighbour):
    began = time.monotonic()
    result = run("-o", "pipefail", "-c", f"{TGPROF} -p {neighbour.pid} | head -1", program="bash")
    assert len(result.samples) == 1 and time.monotonic() - began < 2
    assert "cannot" not in result.stderr and " 0 lost" in result.stderr


def test_a_reader_that_leaves_ends_the_run_on_an_idle_target(start, attach):
    profiler = attach("-p", start("spinner").pid, stdout=subprocess.PIPE)
    profiler.stdout.close()
    assert profiler.wait(timeout=2) == 0


def test_a_rare_event_reaches_the_reader_promptly(start, attach):
    workload = start("calls", "ticks", 5)
    profiler = attach("-p", workload.pid, "-e", GETPPID, stdout=subprocess.PIPE)
    workload.go()
    delays = [-json.loads(read_line(profiler.stdout))["time"] + time.time() for _ in range(5)]
    assert 0 < sorted(delays)[3] < 0.2


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_a_flood(start, attach, by):
    # Under nohup, tgprof would inherit an ignored SIGHUP and rightly keep to it.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    workload = start("calls", "flood", 1e10)
    profiler = attach("-p", workload.pid, "-e", GETPPID)
    workload.go()
    time.sleep(0.1)
    profiler.send_signal(by)
    result = profiler.finish(timeout=10)
    assert result.text.endswith("}\n")
    assert result.text.count('"pid"') == result.summary["samples"] > 1000


def test_a_full_device_is_a_failure(attach, neighbour):
    with open("/dev/full", "wb") as full:
        result = attach("-p", neighbour.pid, stdout=full).finish(status=1)
    assert "No space left" in result.stderr
    assert result.summary["samples"] == 0 and result.summary["lost_by_cause"]["unwritten"] > 0


def test_the_extension_picks_the_format_and_files_are_private():
    Path("old.txt").write_text("x" * 100000)
    as_sudo = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "5678"}
    for path in ("new.json.gz", "old.txt"):
        assert '"pid"' in run("-o", path, "--", build("spinner"), 0.1, env=as_sudo).text
        assert Path(path).stat().st_mode & 0o777 == 0o600
    assert Result(gzip.open("new.json.gz", "rt").read()).of(sym="hot")
    assert (
        "hot (spinner)" in Path("old.txt").read_text() and "xx" not in Path("old.txt").read_text()
    )
    assert (Path("new.json.gz").stat().st_uid, Path("new.json.gz").stat().st_gid) == (1234, 5678)


@pytest.mark.parametrize(
    "event,unit,is_time,is_off_cpu",
    [
        ("cpu-clock:u", None, True, False),
        ("page-faults", None, False, False),
        ("cpu-clock/name=cpu/", "ns", True, False),
        ("cpu-clock/name=off-cpu/", "ns", True, False),
        ("off-cpu/name=waits/", "ns", True, True),
        ("off-cpu/name=cpu-clock/", "ns", True, True),
        ("page-faults/name=cpu-clock/", "count", False, False),
    ],
)
def test_a_renamed_event_keeps_its_meaning(event, unit, is_time, is_off_cpu):
    result = run("-e", event, "--", "sh", "-c", f"sleep 0.01; {build('spinner')} 0.1")
    assert {sample.get("unit") for sample in result.samples} == {unit}
    saved = result.text.encode()
    assert report(input=saved) == result.text
    meaning = f'"isTime":{is_time:d},"isOffCpu":{is_off_cpu:d},'
    assert meaning in report("--format", "html", input=saved)


def test_the_duration_counts_from_when_the_events_are_live(attach, neighbour):
    result = attach("-p", neighbour.pid, "-d", "500ms", "-F", 999).finish()
    assert result.summary["duration"] == 0.5
    assert 0.45 < result.samples[-1]["time"] - result.samples[0]["time"] <= 0.5


def test_no_samples_come_with_a_reason(start):
    idle = start("spinner")
    assert "idle" in run("-p", idle.pid, "-d", 0.2).stderr
    assert (
        "did not cause major-faults" in run("-p", idle.pid, "-d", 0.1, "-e", "major-faults").stderr
    )


def test_closed_standard_streams_spoil_no_file():
    command = words([TGPROF, "-o", "out.json", "--", build("threads"), "child", 0.2])
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command], check=True)
    assert Result(Path("out.json").read_text()).of(sym="hot")
