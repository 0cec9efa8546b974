"""Output files: an old one outlives a failed run, and each has one writer."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import TGPROF, Process, wait_until
from profiling import AS_NOBODY, Result, refusal, run, tgprof
from recordings import report, sample, save

TAKEN = "is writing to it"


def files():
    return {path.name: path.read_text() for path in Path().iterdir() if path.is_file()}


def shell(script, *arguments, prefix=()):
    return tgprof("-c", script, TGPROF, *arguments, program="bash", prefix=prefix)


@pytest.mark.parametrize(
    "command,options",
    [
        ("record", "-o old.html --summary new.json"),
        ("record", "-o new.svg --summary old.json"),
        ("record", "-o link.table"),
        ("stat", "-o old.json"),
        ("stat", "-o new.json"),
    ],
)
def test_a_killed_run_changes_no_file(attach, neighbour, command, options):
    Path("old.html").write_text("precious"), Path("old.json").write_text("precious")
    os.symlink("old.html", "link.table")
    before = files()
    profiler = attach("-p", neighbour.pid, *options.split(), command=command)
    profiler.kill(), profiler.wait()
    assert files() == before
    run(command, "-p", neighbour.pid, "-d", 0.1, *options.split())
    assert files() != before and Path("link.table").is_symlink()


@pytest.mark.unprivileged
@pytest.mark.parametrize("name", ["old.json", "old.svg", "new.json"])
def test_a_report_that_fails_late_changes_no_file(name):
    Path("old.json").write_text("precious"), Path("old.svg").write_text("precious")
    Path("bad.json").write_text((json.dumps(sample("f")) + "\n") * 5000 + "nonsense\n")
    before = files()
    assert "bad.json:5001" in refusal("report", "bad.json", "-o", name, status=1)
    assert files() == before


def test_a_replaced_file_keeps_its_owner_and_a_new_one_is_the_sudo_users():
    as_sudo = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "5678"}
    Path("old.folded").write_text("x" * 1000)
    os.chown("old.folded", 11, 12)
    for name, owner in ("old.folded", (11, 12)), ("new.folded", (1234, 5678)):
        report(save([sample("f")]), "-o", name, env=as_sudo)
        status = os.stat(name)
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, 0o600)
        assert Path(name).read_text() == "f 1000\n"


def test_a_full_disk_keeps_the_old_file():
    save([sample(f"function_{i}") for i in range(20000)])
    script = """mkdir disk; mount -t tmpfs -o size=64k none disk; echo precious > disk/old.folded
        "$0" report saved.json -o disk/old.folded; echo $?; ls -A disk; cat disk/old.folded"""
    result = shell(script, prefix=["unshare", "-m"])
    assert result.text.split() == ["1", "old.folded", "precious"] and "No space" in result.stderr


def test_files_that_cannot_be_replaced_are_written_in_place(public_directory):
    save([sample("f")])
    script = """echo old > real; touch mounted; mount --bind real mounted; mkfifo fifo
        cat fifo & for path in mounted fifo /dev/null; do
            "$0" report saved.json --format folded -o $path || exit; done; wait; cat real"""
    assert shell(script, prefix=["unshare", "-m"]).text == "f 1000\n" * 2
    assert Path("fifo").is_fifo() and Path("/dev/null").is_char_device()

    path = public_directory / "roots" / "own.folded"
    path.parent.mkdir(mode=0o755), path.write_text("old"), os.chown(path, 65534, 65534)
    line = Path("saved.json").read_bytes()
    report("-o", path, input=line, prefix=AS_NOBODY, program=public_directory / "tgprof")
    assert path.read_text() == "f 1000\n"


@pytest.mark.skipif("sanitize" in str(TGPROF), reason="the sanitizers need /proc")
def test_where_files_cannot_be_unnamed_a_new_one_is_made_at_the_end():
    save([sample("f")])
    script = """mount -t tmpfs none /proc; echo nonsense | "$0" report -o failed.folded
        "$0" report saved.json -o new.folded"""
    shell(script, prefix=["unshare", "-m"])
    assert files().keys() == {"saved.json", "new.folded"} and files()["new.folded"] == "f 1000\n"


def test_ones_own_link_does_not_vouch_for_a_strangers(public_directory):
    Path("victim").write_text("precious")
    os.symlink(Path("victim").absolute(), public_directory / "planted")
    os.lchown(public_directory / "planted", 65534, 65534)
    os.symlink(public_directory / "planted", "own.svg"), os.symlink("loop.svg", "loop.svg")
    assert "will not write" in refusal("report", "/dev/null", "-o", "own.svg", status=1)
    assert "symbolic links" in refusal("report", "/dev/null", "-o", "loop.svg", status=1)
    assert Path("victim").read_text() == "precious"


@pytest.mark.parametrize("name", ["out.json", "out.table"])
@pytest.mark.parametrize("exists", [False, True])
def test_a_second_run_is_refused(attach, neighbour, name, exists):
    os.symlink(name, "link"), os.symlink(".", "here")
    spellings = [name, Path(name).absolute(), "link", f"here/./{name}"]
    if exists:
        Path(name).write_text("old"), os.link(name, "hard")
        spellings.append("hard")
    first = attach("-p", neighbour.pid, "-F", 999, "-o", name)
    for path in spellings:
        assert TAKEN in refusal("report", "/dev/null", "-o", path, status=1)
    for options in ["-o"], ["stat", "-o"], ["--summary"]:
        assert TAKEN in refusal(*options, name, "--", "touch", "ran", status=1)
    assert TAKEN in shell('"$0" report /dev/null >> $1', name).stderr or name == "out.table"
    report("/dev/null", "-o", "another.json")
    first.stop()
    assert not Path("ran").exists() and "old" != Path(name).read_text()
    report("/dev/null", "-o", name)


@pytest.mark.parametrize(
    "outputs",
    [
        "-o x --summary x",
        "-o x.svg --summary ./x.svg",
        "--summary x > x",
        "--summary - > x",
        "--summary /dev/stdout > x",
        "-o x > x",
        "-o x 2> x",
        "> x 2> x",
    ],
)
def test_one_run_does_not_write_a_file_twice(outputs):
    result = shell(f'"$0" {outputs} -- touch ran')
    assert result.status == 1 and "will not write" in result.stderr + "".join(files().values())
    assert not Path("ran").exists()


def test_outputs_that_can_be_shared(attach, neighbour):
    with open("log", "wb") as log, open("all", "ab") as one, open("all", "ab") as other:
        profilers = [attach("-p", neighbour.pid, stdout=to) for to in (log, log, one, other)]
        wait_until(lambda: os.stat("log").st_size and os.stat("all").st_size, "samples")
        counts = [profiler.stop().summary["samples"] for profiler in profilers]
    assert sum(len(Result(files()[name]).samples) for name in ("log", "all")) == sum(counts)
    run("-o", "/dev/null", "--summary", "/dev/null", "--", "true")
    shell('(echo before >&2; "$0" -o /dev/null --summary /dev/stderr -- true) 2> said')
    said = files()["said"]
    assert said.startswith("before\ntgprof: tracing") and '"samples"' in said


@pytest.mark.unprivileged
def test_of_runs_that_start_together_one_goes_on(cleanup):
    command = [TGPROF, "report", "-o", "out.folded"]
    runs = [Process(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(6)]
    for each in runs:
        cleanup.callback(each.end)
    wait_until(lambda: sum(each.poll() == 1 for each in runs) >= 5, "the refusals")
    (winner,) = [each for each in runs if each.poll() is None]
    winner.communicate(json.dumps(sample("f")).encode())
    assert files() == {"out.folded": "f 1000\n"}
