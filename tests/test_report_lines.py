"""`report --lines` on recordings that were made without it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT, build, output_of
from profiling import has_chain, run
from recordings import save


@pytest.fixture(autouse=True)
def own_build_id_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def with_lines(path):
    return run("report", path, "--lines", "--format", "json")


def frames_of(sample):
    keys = "ip sym dso off file line inlined".split()
    return [[frame.get(key) for key in keys] for frame in [sample, *sample["stack"]]]


@pytest.mark.parametrize("mode", [["sort"], ["signal", 0]], ids=lambda mode: mode[0])
def test_the_result_is_that_of_a_live_run(start, attach, mode):
    workload = start("stacks", *mode)
    # Both take the same samples, since every system call is one.
    events = ["-p", workload.pid, "-g", "-e", "raw_syscalls:sys_enter"]
    plain, live = attach(*events), attach(*events, "--lines")
    workload.finish()
    Path("plain.json").write_text(plain.finish().text)
    wanted, added = live.finish().samples, with_lines("plain.json").samples

    def user_stacks(samples):
        stacks = [[f for f in frames_of(s)[1:] if f[2] != "[kernel]"] for s in samples]
        return {json.dumps(stack) for stack in stacks if ["main"] in [f[1:2] for f in stack]}

    assert '"file"' not in Path("plain.json").read_text()
    assert user_stacks(added) == user_stacks(wanted)
    assert any("stacks.c" in stack for stack in user_stacks(added))


def test_a_wakers_stack_gets_lines(start, profile):
    lines = profile(start("stacks", "sort"), "-g", "-e", "raw_syscalls:sys_enter").samples
    for line in lines:
        line["waker"] = {key: line[key] for key in ("pid", "tid", "comm", "stack", "stack_end")}
    added = with_lines(save(lines))
    assert "stacks.c" in added.text
    for sample in added.samples:
        assert frames_of(sample["waker"])[1:] == frames_of(sample)[1:]


def test_lines_come_back_where_they_were_taken_out(start, profile):
    live = profile(start("stacks", "signal", 0), "-g", "--lines", "-F", 999)
    Path("live.json").write_text(live.text)
    assert with_lines("live.json").samples == live.samples
    with open("plain.json", "w") as plain:
        for sample in map(json.loads, live.text.splitlines()):
            stack = [frame for frame in sample["stack"] if not frame.get("inlined")]
            build_ids = {f["dso"]: f["build_id"] for f in sample["stack"] if "build_id" in f}
            for frame in [sample, *stack]:
                for key in "file", "line", "inlined":
                    frame.pop(key, None)
                if frame["dso"] in build_ids:
                    frame["build_id"] = build_ids[frame["dso"]]
            print(json.dumps({**sample, "stack": stack}), file=plain)
    added = with_lines("plain.json")
    assert list(map(frames_of, added.samples)) == list(map(frames_of, live.samples))
    assert added.share(lambda sample: has_chain(sample, "handler", "hot", "burn")) > 0.5


def test_only_the_recorded_build_is_trusted(start, profile):
    program = Path(shutil.copy(build("spinner"), "program")).resolve()
    Path("plain.json").write_text(profile(start(program, 0.2), "-F", 999).text)
    assert "workload.h:" in run("report", "plain.json", "--by", "line", "--format", "table").text
    os.remove(program)
    shutil.copy(build("spinner", "-DHOT=other"), program)
    result = run("report", "plain.json", "plain.json", "--lines", "--format", "json")
    own = result.of(dso=str(program))
    assert own and not any("line" in sample or sample["sym"] == "other" for sample in own)
    assert result.stderr.count(str(program)) == 1 and "another build" in result.stderr


@pytest.mark.unprivileged
def test_version_1_has_no_build_ids():
    old = ROOT / "tests/fixtures/recording-0.1.json"
    result = with_lines(old)
    assert result.text == run("report", old, "--format", "json").text
    assert result.stderr.count("format version 1") == 1


@pytest.mark.needs("perf")
def test_perf_data():
    record = ["perf", "record", "--no-bpf-event", "-e", "cpu-clock", "--call-graph", "dwarf"]
    output_of(*record, "-o", "perf.data", build("spinner"), 0.1, input="\n")
    result = with_lines("perf.data")
    assert result.share(lambda sample: has_chain(sample, "main", "outer", "hot", "burn")) > 0.7
    source = (ROOT / "tests/workloads/spinner.c").read_text().splitlines()
    calls = {f["line"] for s in result.of(sym="burn") for f in s["stack"] if f["sym"] == "outer"}
    assert [source[line - 1].strip() for line in calls] == ["HOT(duration);"]
