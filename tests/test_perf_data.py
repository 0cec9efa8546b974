"""`report` on what perf records, with `perf script` for the truth."""

import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import ROOT, build, output_of, running, wait_until, words
from profiling import has_chain, is_kernel, names, run, tgprof

pytestmark = pytest.mark.needs("perf")
RECORD = ["perf", "record", "-q", "--no-bpf-event"]
CLOCK = ["-e", "cpu-clock", "-F", 999]
REAL_PMUS = Path(os.environ.get("PERF_DATA_SAMPLES", ROOT / "../shared/perf-data"))
HEADING = re.compile(r" *(.*?) +(-?\d+)/(-?\d+) +(\d+\.\d+): +(\d+) +(\S+): *(.*)")


@pytest.fixture(autouse=True)
def own_build_id_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def record(*arguments, output="perf.data"):
    output_of(*RECORD, "-o", output, *arguments, input="\n")


def report(*arguments, path="perf.data"):
    return run("report", path, "--format", "json", *arguments)


def script(path, fields, *options):
    return output_of("perf", "script", "-f", "-i", path, "--no-itrace", "-F", fields, *options)


def check_against_perf(path="perf.data"):
    result = report(path=path)
    theirs = []
    for line in script(path, "comm,pid,tid,time,period,event,ip", "-G").splitlines():
        comm, pid, tid, time, period, event, ip = HEADING.match(line).groups()
        theirs.append((float(time), event, int(pid), int(tid), comm, int(period), int(ip, 16)))
    keys = "time event pid tid comm period".split()
    assert [(*map(s.get, keys), int(s["ip"] or "0", 16)) for s in result.samples] == theirs
    assert theirs
    return result


def perfs_stacks(path, field="ip"):
    text = script(path, "tid,ip,sym", "--no-inline", "--max-stack", 1024)
    frames = [[line.split(None, 1) for line in s.splitlines()[1:]] for s in text.split("\n\n")[:-1]]
    return [[int(ip, 16) if field == "ip" else sym for ip, sym in stack] for stack in frames]


def from_real_pmu(name):
    path = REAL_PMUS / f"{name}.data"
    if not path.exists():
        pytest.skip(f"{path} is absent; PERF_DATA_SAMPLES names a folder of such recordings")
    return path


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "name", "pebs-load-latency callgraph hybrid group piped-group lost-samples intel-pt".split()
)
def test_recordings_from_real_pmus(name):
    result = check_against_perf(from_real_pmu(name))
    assert set(result.count("sym")) == {None}, "none of their binaries is here"
    assert result.lost == (2 if name == "lost-samples" else 0)
    assert ("Intel PT" in result.stderr) == (name == "intel-pt")


@pytest.mark.unprivileged
def test_pebs_addresses_latencies_and_sources():
    path = from_real_pmu("pebs-load-latency")
    levels = {"LFB": "fill buffer", "L1": "L1", "L2": "L2", "L3": "L3", "Local RAM": "RAM"}
    lines = script(path, "addr,data_src,weight").splitlines()
    for sample, line in zip(report(path=path).samples, lines, strict=True):
        memory, level = sample["mem"], re.search(r"\|LVL (.*?)\|", line)[1]
        assert int(sample["addr"], 16) == int(line.split()[0], 16)
        assert (memory["op"], memory["latency"]) == ("load", int(line.split()[-1]))
        assert memory["level"] == next(levels[word] for word in levels if word in level)
        assert f"|snp {memory['snoop']}|" in line.lower()
        assert re.search(rf"\|TLB [^|]*{memory['tlb']}\|", line)


@pytest.mark.unprivileged
def test_chains_from_a_real_pmu():
    path = from_real_pmu("callgraph")
    for sample, theirs in zip(report(path=path).samples, perfs_stacks(path), strict=True):
        ours = [int(f["ip"] if is_kernel(f) else f["off"] or f["ip"], 16) for f in sample["stack"]]
        assert ours == theirs[: len(ours)]
        assert len(ours) == len(theirs) or sample["stack_end"] == "broken"


@pytest.mark.parametrize("options", [[], ["-z"], ["-B", "-N"], ["--buildid-mmap"], ["-k", "mono"]])
@pytest.mark.parametrize("kind", ["fp", "dwarf"])
def test_stacks(kind, options):
    flags = ["-fno-omit-frame-pointer"] * (kind == "fp")
    record(*CLOCK, "--call-graph", kind, *options, build("spinner", *flags), 0.2)
    result = report() if "-k" in options else check_against_perf()
    assert result.share(lambda s: has_chain(s, "main", "outer") or kind == "fp") > 0.8
    assert result.share(lambda s: "main" in names(s) and s["stack_end"] == "root") > 0.7
    if "-k" in options:
        assert abs(result.samples[-1]["time"] - os.stat("perf.data").st_mtime) < 30


def test_a_stack_beyond_perfs_copy_is_truncated():
    record(*CLOCK, "--call-graph", "dwarf,1024", build("stacks"), "recurse", 500)
    hot = report().of(sym="hot")
    assert len(hot) > 20 and {sample["stack_end"] for sample in hot} == {"truncated"}


@pytest.mark.parametrize("cache", [[], ["-N"]])
def test_kernel_names_are_perfs(cache):
    record(*CLOCK, "-g", *cache, build("stacks"), "read")
    rows = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    addresses = {}
    for address, _, name, *_ in rows:
        addresses.setdefault(name, set()).add(address)
    compared = 0
    for sample, theirs in zip(report().samples, perfs_stacks("perf.data", "sym"), strict=True):
        if sample["dso"] == "[kernel]":
            assert addresses[sample["sym"]] & addresses[theirs[0]]
            compared += 1
    assert compared > 20


def test_the_vdso_is_unwound():
    record(*CLOCK, "--call-graph", "dwarf", build("stacks"), "clock")
    inside = report().of(dso="[vdso]")
    assert len(inside) > 20 and all("main" in names(sample) for sample in inside)


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_perfs_pipe(options):
    command = words([*RECORD, "-o", "-", *options, *CLOCK, "--", "sh", "-c"])
    piped = subprocess.run(
        [*command, f"echo | {build('spinner')} 0.2 > /dev/null"], capture_output=True, check=True
    )
    result = run("report", "--format", "json", input=piped.stdout)
    assert result.share(lambda s: (s["comm"], s["sym"]) == ("spinner", "hot")) > 0.7


def test_leader_sampling():
    record("-e", "{cpu-clock,page-faults,task-clock}:S", build("spinner"), 0.1)
    assert set(check_against_perf().count("event")) == {"cpu-clock", "page-faults", "task-clock"}


def test_data_addresses_and_cgroups():
    record("-e", "page-faults", "-c", 1, "-d", "--all-cgroups", build("spinner"), 0.01)
    result = check_against_perf()
    theirs = [int(address, 16) for address in script("perf.data", "addr").split()]
    assert [int(sample["addr"], 16) for sample in result.samples] == theirs
    assert any("libc" in (region or "") for region in result.count("region"))
    own = re.search("^0::(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1]
    assert set(result.count("cgroup")) <= {own, "/"} and "mem" not in result.samples[0]


@pytest.mark.parametrize("output", ["perf.data", "-"])
def test_tracepoints_have_their_fields(output):
    mount = 'mount -t tracefs none /sys/kernel/tracing; exec "$@" > printed'
    events = "sched:sched_process_exec,syscalls:sys_enter_exit_group"
    command = [*RECORD, "-o", output, "-e", events, "--", "/bin/sh", "-c", "exit 0"]
    output_of("unshare", "--mount", "sh", "-c", mount, "sh", *command)
    began, ended = report(path="printed" if output == "-" else output).samples
    assert began["event"] == "sched:sched_process_exec" and began["fields"]["pid"] == began["pid"]
    assert began["fields"]["filename"] == "/bin/sh" and ended["fields"]["error_code"] == 0


def test_a_rebuilt_program_is_named_from_the_cache_or_not_at_all():
    shutil.copy(build("spinner"), "program")
    record(*CLOCK, "./program", 0.1)
    os.remove("program")
    shutil.copy(build("spinner", "-DHOT=other"), "program")
    assert report().share(lambda sample: sample["sym"] == "hot") > 0.7
    shutil.rmtree(".debug")
    result = report()
    assert {sample["sym"] for sample in result.of(dso=os.path.abspath("program"))} == {None}
    assert result.stderr.count(os.path.abspath("program")) == 1


def test_a_program_that_is_replaced_during_the_recording_lends_no_names():
    shutil.copy(build("spinner"), "program")
    shutil.copy(build("spinner", "-DHOT=other"), "new")
    record(*CLOCK, "sh", "-c", "./program 0.1; mv new program; ./program 0.1")
    own = report().of(dso=os.path.abspath("program"))
    first, second = (Counter(s["sym"] for s in own if s["pid"] == own[i]["pid"]) for i in (0, -1))
    assert set(first) == {None} and second["other"] > 20


def test_what_a_killed_perf_left(start):
    workload = start("spinner", 600)
    workload.go()
    options = [*CLOCK, "--call-graph", "dwarf", "-p", workload.pid]
    with running([*RECORD, "-o", "perf.data", *options]) as perf:
        path = Path("perf.data")
        wait_until(lambda: path.exists() and path.stat().st_size > 1e6, "perf to write")
        perf.send_signal(signal.SIGKILL)
    result = report()
    assert "was not finished by perf" in result.stderr
    assert set(result.count("event")) == {"cpu-clock"}
    assert result.share(lambda sample: has_chain(sample, "main", "outer", "hot")) > 0.8


def test_a_directory_is_refused_with_advice_that_works():
    record(*CLOCK, "--threads", build("spinner"), 0.1)
    for path in "perf.data", "perf.data/data":
        result = tgprof("report", path)
        assert result.status == 1 and "perf inject" in result.stderr
    joined = subprocess.check_output(["perf", "inject", "-i", "perf.data", "-o", "-"])
    result = run("report", "--format", "json", input=joined)
    assert result.share(lambda sample: sample["sym"] == "hot") > 0.7


def test_several_files_in_every_format():
    for name in "ab":
        record(*CLOCK, "-g", build("spinner", f"-DHOT={name}_hot"), 0.1, output=name)
    Path("a.json").write_text(report(path="a").text)
    for name in "json text perf table folded svg html".split():
        text = run("report", "a", "b", "a.json", "--format", name).text
        assert "a_hot" in text and "b_hot" in text
    run("report", "a", "b", "-o", "both.pprof")
    assert Path("both.pprof").stat().st_size > 100
    assert set(report("b", "a.json", path="a").count("event")) == {"cpu-clock"}
    assert "b_hot" in run("report", "a", "--diff", "b", "--format", "table").text


@pytest.mark.needs("mariadbd", "sysbench")
def test_mariadbs_stacks_are_perfs(database):
    with database.under_load():
        record(*CLOCK, "--call-graph", "dwarf,32768", "-m", "8M", "-p", database.pid, "sleep", 2)
    result = check_against_perf()
    outcomes = Counter()
    stacks = zip(perfs_stacks("perf.data"), perfs_stacks("perf.data", "sym"), strict=True)
    for sample, (theirs, their_names) in zip(result.samples, stacks, strict=True):
        if not their_names or "clone" not in their_names[-1]:
            continue
        ours = [int(f["ip"] if is_kernel(f) else f["off"], 16) for f in sample["stack"]]
        # perf prints the address of a call's last byte.
        is_same = len(ours) == len(theirs) and all(a - b in (0, 1) for a, b in zip(ours, theirs))
        outcomes[is_same and sample["stack_end"] == "root"] += 1
    assert outcomes[True] > 100 and not outcomes[False], outcomes
