"""Choosing what to profile."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import TGPROF, build, cgroup_mount, cpu_seconds, in_cgroup, wait_until
from profiling import refusal, run, seconds, tgprof

OWN_PIDS = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def children_of(pid):
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return [int(word) for word in found.stdout.split()]


def test_every_thread_is_sampled_for_its_cpu_time(start, profile, neighbour):
    workload = start("threads", "workers", 0.8)
    result = profile(workload, "-F", 1999)
    assert set(result.count("pid")) == {workload.pid}
    long_lived = [worker for worker in result.truth if worker["role"] != "short"]
    assert sorted(worker["role"] for worker in long_lived) == ["late", "old", "old"]
    for worker in long_lived:
        assert seconds(result.of(tid=worker["tid"])) == approx(worker["cpu"], rel=0.1)
    brief = {w["tid"]: w["cpu"] for w in result.truth if w["role"] == "short"}
    sampled = [sample for sample in result.samples if sample["tid"] in brief]
    assert len({sample["tid"] for sample in sampled}) >= 0.98 * len(brief) > 290
    assert seconds(sampled) == approx(sum(brief.values()), rel=0.1)
    times = [sample["time"] for sample in result.samples]
    assert times == sorted(times) and times[-1] == approx(time.time(), abs=5)


def test_descriptors_do_not_grow_with_threads(start, attach):
    counts = []
    for threads in (0, 5000):
        workload = start("threads", "crowd", threads)
        workload.go()
        profiler = attach("-p", workload.pid, "-F", 499, prefix=["prlimit", "--nofile=128:128"])
        time.sleep(0.3)
        counts.append(len(os.listdir(f"/proc/{profiler.pid}/fd")))
        assert profiler.stop().count("sym")["hot"] > 10
        workload.end()
    assert counts[1] == approx(counts[0], abs=2)


def test_a_low_soft_limit_is_raised_and_a_low_hard_limit_is_named(neighbour):
    arguments = ["-p", neighbour.pid, "-d", 0.2]
    assert run(*arguments, prefix=["prlimit", "--nofile=8:1024"]).samples
    message = refusal(*arguments, prefix=["prlimit", "--nofile=20:20"], status=1)
    assert "limit is 20" in message and "ulimit -n" in message


def test_threads_that_exit_during_attach(start, attach):
    workload = start("threads", "churn", 1e6)
    workload.go()
    for _ in range(20):
        run("-p", workload.pid, "-d", "10ms")

    profiler = attach("-p", workload.pid, "-F", 1999)
    before = cpu_seconds(workload.pid)
    time.sleep(1)
    used = cpu_seconds(workload.pid) - before
    assert seconds(profiler.stop().samples) == approx(used, rel=0.15)


def test_children_old_and_new(start, profile, neighbour):
    result = profile(start("threads", "forks", 4), "--children", "-F", 999)
    assert len(result.truth) == 5 and not result.of(pid=neighbour.pid)
    for child in result.truth:
        assert seconds(result.of(pid=child["tid"], sym="hot")) == approx(0.2, rel=0.2)


def test_an_idle_parent_points_to_children(start, attach):
    workload = start("threads", "forks", 4)
    profiler = attach("-p", workload.pid, "-d", 0.5)
    workload.go()
    result = profiler.finish()
    assert set(result.count("pid")) <= {workload.pid} and "--children" in result.stderr


def test_children_that_outlive_their_parent_are_followed(start, attach):
    script = f"echo {{}}; read go; {build('threads')} child 1 > /dev/null &"
    workload = start("sh", "-c", script)
    profiler = attach("-p", workload.pid, "--children", "-F", 999)
    workload.finish()
    assert seconds(profiler.finish().of(sym="hot")) == approx(0.5, rel=0.2)


@pytest.mark.parametrize("exits_first", [True, False])
def test_the_main_thread_exits(start, attach, exits_first):
    workload = start("threads", "main-exits", 0.4)

    def end_main_thread():
        workload.go()
        wait_until(lambda: ") Z " in Path(f"/proc/{workload.pid}/stat").read_text(), "a zombie")

    if exits_first:
        end_main_thread()
    profiler = attach("-p", workload.pid)
    if not exits_first:
        end_main_thread()
        time.sleep(0.3)
    workload.finish()
    assert profiler.finish().share(lambda sample: sample["sym"] == "hot") > 0.8


def test_chosen_threads_and_a_thread_id_for_its_process(start, attach):
    workload = start("threads", "pair", 0.3)
    first, second = workload.read()["tid"], workload.read()["tid"]
    one, whole = attach("-t", first), attach("-p", second)
    workload.finish()
    assert set(one.finish().count("tid")) == {first}
    assert set(whole.finish().count("tid")) >= {first, second}


def test_several_processes(start, attach, neighbour):
    first, second = start("spinner", 0.2), start("spinner", 0.4)
    profiler = attach("-p", f"{first.pid},{second.pid}")
    first.finish(), second.finish()
    assert set(profiler.finish().count("pid")) == {first.pid, second.pid}


def test_a_target_in_a_deeper_pid_namespace(start, attach):
    workload = start(*OWN_PIDS, build("spinner"), 0.3)
    (pid,) = children_of(workload.pid)
    profiler = attach("-p", pid)
    workload.finish()
    result = profiler.finish()
    assert workload.hello["pid"] == 1 and set(result.count("tid")) == {pid}
    assert result.count("sym")["hot"] > 15


@pytest.mark.parametrize("deeper", ["", "unshare -pf"])
@pytest.mark.parametrize("target", ["-p $pid", "-a"])
def test_from_inside_a_pid_namespace(neighbour, deeper, target):
    script = f"""{deeper} {build('spinner')} 20 < /dev/null > /dev/null &
        until pid=$(pgrep -x spinner); do sleep 0.01; done
        echo $pid > pid
        {TGPROF} {target} -d 0.5"""
    result = run("-c", script, prefix=OWN_PIDS, program="sh")
    pid = int(Path("pid").read_text())
    assert {(s["pid"], s["tid"]) for s in result.of(comm="spinner")} == {(pid, pid)}
    assert len(result.of(sym="hot")) > 10 and not result.of(comm="tgprof")


def test_a_pid_namespace_without_its_proc_is_refused():
    assert "--mount-proc" in refusal("-a", prefix=["unshare", "-pf"], status=1)


def test_a_time_namespace_changes_nothing(neighbour):
    shifted = ["unshare", "--time", "--fork", "--monotonic=100000"]
    result = run("-p", neighbour.pid, "-d", 0.3, prefix=shifted)
    assert 15 < len(result.samples) < 35
    assert result.samples[0]["time"] == approx(time.time(), abs=5)


def test_a_cgroup_and_all_below_it(start, attach, cgroup):
    def spinner_in(path):
        workload = start(*in_cgroup(cgroup / path, build("spinner"), 600))
        workload.go()
        return workload.pid

    old, sibling = spinner_in("db/a"), spinner_in("db2")
    profiler = attach("--cgroup", cgroup / "db")
    new = spinner_in("db/b/c")
    time.sleep(0.5)
    (cgroup / "db2/cgroup.procs").write_text(str(old))
    moved_at = time.time()
    time.sleep(0.5)
    result = profiler.stop()
    assert set(result.count("pid")) == {old, new} and sibling not in result.count("pid")
    assert max(sample["time"] for sample in result.of(pid=old)) < moved_at
    assert {s["cgroup"].split(cgroup.name)[1] for s in result.of(pid=new)} == {"/db/b/c"}
    assert result.share(lambda sample: sample["sym"] == "hot") > 0.85


def test_a_process_that_joins_a_cgroup_is_named(attach, cgroup, neighbour):
    (cgroup / "a").mkdir(), (cgroup / "b").mkdir()
    profiler = attach("--cgroup", cgroup / "a", "--cgroup", cgroup / "b")
    (cgroup / "b/cgroup.procs").write_text(str(neighbour.pid))
    time.sleep(0.4)
    assert profiler.stop().share(lambda sample: sample["sym"] == "hot") > 0.8


def test_what_is_no_v2_cgroup_is_refused(tmp_path):
    assert str(cgroup_mount()) in refusal("--cgroup", tmp_path, status=1)
    assert "No such file" in refusal("--cgroup", tmp_path / "missing", status=1)
    script = f"mount -t cgroup -o none,name=tgprof-test none . && exec {TGPROF} --cgroup {tmp_path}"
    message = refusal("-m", "sh", "-c", script, program="unshare", status=1)
    assert "cgroup v1" in message and str(cgroup_mount()) in message


def test_every_cpu_is_covered_whatever_our_own_affinity(start, profile):
    cpus = sorted(os.sched_getaffinity(0))
    workload = start("taskset", "-c", cpus[-1], build("spinner"), 0.3)
    result = profile(workload, "-F", 999, prefix=["taskset", "-c", cpus[0]])
    assert result.share(lambda sample: sample["cpu"] == cpus[-1]) == 1


def test_a_command_is_followed_from_exec_with_its_descendants(neighbour):
    result = tgprof(
        "-e",
        "cpu-clock/freq=999,name=cpu-clock/,page-faults",
        "--",
        "sh",
        "-c",
        f"echo noise; {build('spinner')} 0.3; exit 7",
    )
    assert result.status == 7 and "noise" in result.stderr
    assert set(result.count("comm")) == {"sh", "spinner"} and not result.of(pid=neighbour.pid)
    assert seconds(result.of(event="cpu-clock", sym="hot")) == approx(0.3, rel=0.2)


def test_a_commands_fate_gives_the_status():
    assert tgprof("--", "sh", "-c", "kill -SEGV $$").status == 128 + 11
    missing = tgprof("--", "./no-such-program")
    assert missing.status == 127 and "cannot run './no-such-program'" in missing.stderr
    timed = run("-d", 0.1, "--", "sh", "-c", "echo $$ > pid; exec sleep 600")
    assert not timed.lost and not Path(f"/proc/{int(Path('pid').read_text())}").exists()


def test_a_command_inherits_none_of_our_state():
    script = "ulimit -Sn; ls /proc/$$/fd; grep SigIgn /proc/$$/status"
    limited = ["prlimit", "--nofile=100:1000"]
    alone = run("-c", script, program="sh", prefix=limited).text
    assert run("-o", "out.json", "--", "sh", "-c", script, prefix=limited).text == alone


def test_a_cgroups_faults_are_all_there_beside_a_faulting_neighbour(start, attach, cgroup):
    start("faults", "flood", 1e9).go()
    profiler = attach("--cgroup", cgroup, "-e", "page-faults")
    inside = start(*in_cgroup(cgroup / "made/later", build("faults"), "pages", 1000))
    joining = start("faults", "pages", 1000)
    (cgroup / "made/later/cgroup.procs").write_text(str(joining.pid))
    inside.finish(), joining.finish()
    result = profiler.stop()
    assert set(result.count("pid")) == {inside.pid, joining.pid}
    for workload in (inside, joining):
        first = workload.hello["start"]
        assert {hex(first + page * 4096 + 8) for page in range(1000)} <= {
            sample["addr"] for sample in result.of(pid=workload.pid)
        }
