"""USDT probes: their arguments, their semaphores, and notes that cannot be trusted."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import build, in_cgroup, output_of, wait_until
from profiling import AS_NOBODY, has_chain, refusal, run

SALE = "usdt:usdt:sale__start"


def fields(result, name):
    return [s["fields"] for s in result.samples if s["event"].endswith(f":{name}")]


def semaphore_after_round(workload):
    workload.go()
    return workload.read()["semaphore"]


def test_arguments_have_the_sizes_and_signs_of_their_notes(start, profile):
    result = profile(start("usdt", 3), "-e", "usdt:usdt:*", "-g")
    assert [(f["arg0"], f["arg2"], f["arg3"]) for f in fields(result, "sale__start")] == [
        (-i, 255, -i) for i in range(3)
    ]
    assert [f["arg0"] for f in fields(result, "inlined")] == [1, 2] * 3
    assert [(len(f), f["arg9"], f["arg11"]) for f in fields(result, "twelve")] == [
        (12, 7, i) for i in range(3)
    ]
    assert fields(result, "unmapped") == [{"arg0": None, "arg1": i} for i in range(3)]
    assert fields(result, "odd") == [{"arg0": None, "arg1": None}] * 3
    assert "odd: its arguments are null" in result.stderr
    assert all(has_chain(sample, "main", "sell") for sample in result.samples)


def test_typed_arguments_and_filters(start, profile):
    events = "usdt:usdt:shop:sale__start[n:int,item:string],usdt:usdt:twelve,usdt:usdt:unmapped"
    result = profile(start("usdt", 9), "-e", events, "--where", "n==-4 || arg11==5 || arg1==6")
    assert [s["fields"] for s in result.samples[::2]] == [
        {"n": -4, "item": "teapot"},
        {"arg0": None, "arg1": 6},
    ]
    assert [f["arg11"] for f in fields(result, "twelve")] == [5]
    assert len(profile(start("usdt", 100), "-e", SALE, "-c", 10).samples) == 10


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("probe", ["sale__start", "odd"])
def test_a_semaphore_is_raised_only_in_the_target_and_only_meanwhile(start, attach, probe, ending):
    target, other = start("usdt"), start("usdt")
    profiler = attach("-p", target.pid, "-e", f"usdt:usdt:{probe}")
    assert (semaphore_after_round(target), semaphore_after_round(other)) == (1, 0)
    profiler.send_signal(ending)
    profiler.wait()
    wait_until(lambda: not semaphore_after_round(target), "the semaphore to be lowered")


def test_a_cgroup_and_a_file_in_another_mount_namespace(start, attach, cgroup):
    Path("private").mkdir()
    script = 'mount -t tmpfs none private && cp "$0" private/ && exec private/usdt 4'
    inside = start(*in_cgroup(cgroup, "unshare", "--mount", "sh", "-c", script, build("usdt")))
    profiler = attach("--cgroup", cgroup, "-e", SALE)
    inside.finish()
    assert profiler.stop().count("pid") == {inside.pid: 4}


@pytest.mark.needs("g++")
def test_a_library_of_a_launched_command():
    source = "int main() { for (int i = 0; i < 5; i++) try { throw i; } catch (int) {} }"
    subprocess.run(["g++", "-xc++", "-o", "thrower", "-"], input=source.encode(), check=True)
    library = Path(output_of("g++", "-print-file-name=libstdc++.so.6").strip()).resolve()
    result = run("-e", f"usdt:{library}:libstdcxx:*", "--", "./thrower")
    assert [s["event"].split(":")[-1] for s in result.samples] == ["throw", "catch"] * 5


def test_pythons_probes_which_have_semaphores_and_cold_places():
    script = "import sys; [sys.audit('shop.sale') for _ in range(9)]"
    event = "usdt:/usr/bin/python3:audit[name:string]"
    result = run("-e", event, "--", "/usr/bin/python3", "-c", script)
    assert len(result.of(fields={"name": "shop.sale"})) == 9


def test_counting():
    program = build("usdt")
    assert run("stat", "-e", f"usdt:{program}:sale__start", "--", program, 7).lines[0]["count"] == 7
    said = refusal("stat", "-e", f"usdt:{program}:inlined", "--", program, status=1)
    assert "2 places" in said and "--by event" in said


@pytest.mark.parametrize(
    "flaw,name,advice",
    [
        (1, "flawed", "inside an instruction"),
        (2, "flawed", "semaphore is outside the file's writable data"),
        (0, "sale__strat", "did you mean 'sale__start'"),
        (0, "shop:sale-start", ":shop:sale__start'"),
        (0, "inlined[a:int,b:int]", "the probe has 1"),
    ],
)
def test_refusals(flaw, name, advice):
    program = build("usdt", f"-DFLAW={flaw}")
    assert advice in refusal("-e", f"usdt:{program}:{name}", "--", "true", status=1)


def test_perfs_spelling():
    said = refusal("-e", "sdt_postgresql:query__start", "--", "true", status=2)
    assert "'usdt:FILE:postgresql:query__start'" in said


def test_listing_needs_no_root(public_directory):
    program = shutil.copy(build("usdt"), public_directory)
    as_user = {"prefix": AS_NOBODY, "program": public_directory / "tgprof"}
    assert run("list", f"usdt:{program}", **as_user).text.count("\n") == 5
    assert run("list", f"usdt:{program}:sale*", **as_user).text.split(None, 1) == [
        f"usdt:{program}:shop:sale__start",
        "arg0 s32, arg1 u64, arg2 u8, arg3 s16\n",
    ]
    assert "/proc/PID/exe" in refusal("list", "usdt:not-on-the-path", status=1)
    assert "no USDT probes" in refusal("list", "usdt:/bin/true", status=1)


@pytest.mark.needs("psql")
def test_postgresqls_backends_old_and_new(postgresql, attach, cleanup):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [str(word) for word in postgresql.client()]
    old = cleanup.enter_context(subprocess.Popen([*command, "-At"], **pipes))

    def ask_old(sql):
        print(f"{sql};", file=old.stdin)
        return old.stdout.readline()

    ask_old("select 0")
    event = "usdt:postgres:query__start[sql:string]"
    profiler = attach(*postgresql.target, "-e", event, "--queries")
    ask_old("select 1")
    output_of(*postgresql.client("select 2"))
    samples = profiler.stop().samples
    assert [s["fields"]["sql"] for s in samples] == ["select 1;", "select 2"]
    assert len({s["pid"] for s in samples}) == 2 and all(s["query"] for s in samples)
