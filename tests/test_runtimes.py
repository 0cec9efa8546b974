"""Other languages: their names, and their JIT compilers' perf maps."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness import build, output_of, running, wait_until
from profiling import has_chain, names, run

STACKS = ["-g", "-F", 499]
IN_CONTAINER = [
    "unshare",
    "-pfm",
    "--kill-child",
    "--mount-proc",
    "sh",
    "-ec",
    'mount -t tmpfs none /tmp; exec "$@"',
    "sh",
]


def mentions(sample, text):
    return any(text in (name or "") for name in names(sample))


@pytest.fixture
def jit(start, cleanup):
    workload = start("loader", "jit", 0.2)
    workload.map = Path(f"/tmp/perf-{workload.pid}.map")
    cleanup.callback(lambda: workload.map.unlink(missing_ok=True))
    workload.entry = f"{workload.hello['code']:x} 20"
    return workload


def run_jit_code(workload):
    workload.go()
    ended = workload.read()["time"]
    time.sleep(0.25)
    return ended


@pytest.mark.parametrize("rewritten", [False, True])
def test_later_map_entries_replace_earlier_ones(jit, attach, rewritten):
    jit.map.write_text(f"not a line\n{jit.entry} old\n")
    profiler = attach("-p", jit.pid, *STACKS)
    changed_at = run_jit_code(jit)
    with jit.map.open("w" if rewritten else "a") as file:
        file.write(f"0x{jit.hello['code'] - 8:x} 0x40 new one\r\n{'x' * 99999}\n{jit.entry} half")
    run_jit_code(jit)
    samples = profiler.stop().of(dso="[jit]")
    assert {sample["sym"] for sample in samples if sample["time"] < changed_at} == {"old"}
    assert {sample["sym"] for sample in samples if sample["time"] > changed_at} == {"new one"}
    assert sum(has_chain(s, "jit", "run_code", s["sym"]) for s in samples) > 0.95 * len(samples)


@pytest.mark.parametrize("planted", ["link", "fifo", "another user's", "stale", "huge"])
def test_a_planted_map_is_not_read(jit, attach, planted):
    if planted == "fifo":
        os.mkfifo(jit.map)
    else:
        Path("secret").write_text(f"{jit.entry} secret\n")
        (os.symlink if planted == "link" else shutil.copy)(Path("secret").resolve(), jit.map)
    if planted == "another user's":
        os.chown(jit.map, 4321, 4321)
    elif planted == "stale":
        os.utime(jit.map, (0, time.time() - 3600))
    elif planted == "huge":
        os.truncate(jit.map, 1 << 40)
    profiler = attach("-p", jit.pid, *STACKS)
    run_jit_code(jit)
    result = profiler.stop()
    assert result.share(lambda s: (s["sym"], s["dso"]) == (None, "[anon]")) > 0.9
    assert ("larger than the limit" in result.stderr) == (planted == "huge")


NODE_SCRIPT = """function jsHot() {
    let x = 0; for (let i = 0; i < 3e6; i++) x = (x + i) % 977; return x }
    for (const end = Date.now() + 1000; Date.now() < end;) jsHot()"""


@pytest.mark.needs("node", optional=True)
def test_node_in_a_container():
    result = run(*STACKS, "--", *IN_CONTAINER, "node", "--perf-basic-prof", "-e", NODE_SCRIPT)
    assert result.share(lambda sample: mentions(sample, "jsHot")) > 0.6
    assert result.share(lambda sample: sample["stack_end"] == "root") > 0.9
    assert "perf map" not in result.stderr
    assert run("--", "node", "-e", NODE_SCRIPT).stderr.count("--perf-basic-prof") == 1


@pytest.mark.needs("java", "jcmd", optional=True)
def test_java(cleanup):
    Path("Spin.java").write_text(
        """public class Spin {
        static long javaHot() {
            long x = 0; for (int i = 0; i < 3e6; i++) x = (x + i) % 977; return x; }
        public static void main(String[] none) throws Exception {
            for (int i = 0; javaHot() >= 0; i++)
                if (i == 100) new java.io.File("warm").createNewFile();
        } }"""
    )
    java = cleanup.enter_context(
        running(
            [
                "java",
                "-XX:+PreserveFramePointer",
                "-XX:-UsePerfData",
                "-XX:CompileCommand=dontinline,*::javaHot",
                "Spin.java",
            ]
        )
    )
    cleanup.callback(lambda: Path(f"/tmp/perf-{java.pid}.map").unlink(missing_ok=True))
    wait_until(Path("warm").exists, "the JIT compiler")
    assert run("-p", java.pid, "-d", 0.5).stderr.count("Compiler.perfmap") == 1
    output_of("jcmd", java.pid, "Compiler.perfmap")
    result = run("-p", java.pid, "-d", 0.5, *STACKS)
    assert result.share(lambda sample: mentions(sample, "Spin.javaHot")) > 0.7
    assert result.share(lambda sample: sample["stack_end"] == "root") > 0.9


def test_python():
    python = next(filter(None, (shutil.which(f"python3.{minor}") for minor in range(12, 20))), None)
    if not python or subprocess.call([python, "-V"]):
        pytest.skip("Python 3.12 or later is not installed")
    python = output_of(python, "-c", "import sys; print(sys.executable)").strip()
    script = (
        "def py_hot():\n  for i in range(30_000_000): pass\ndef py_outer(): py_hot()\npy_outer()"
    )
    result = run(*STACKS, "--", *IN_CONTAINER, python, "-X", "perf", "-c", script)
    assert result.share(lambda s: mentions(s, "py::py_hot") and mentions(s, "py::py_outer")) > 0.7
    assert result.share(lambda sample: sample["stack_end"] == "root") > 0.9
    assert run("--", python, "-c", script).stderr.count("-X perf") == 1


@pytest.mark.needs("go")
@pytest.mark.parametrize(
    "flags", ["-ldflags=-s -w", "-ldflags=-s -w -linkmode=external", "-buildmode=pie"]
)
def test_go(flags, tmp_path):
    Path("main.go").write_text(
        """package main
        import "time"
        //go:noinline
        func hot() (x int) { for i := 0; i < 3e6; i++ { x = (x + i) % 977 }; return }
        //go:noinline
        func outer() { for began := time.Now(); time.Since(began) < 4e8; { hot() } }
        func main() { outer() }"""
    )
    output_of(
        "go",
        "build",
        flags,
        "-o",
        "spin",
        "main.go",
        env={**os.environ, "GOCACHE": str(tmp_path.parent / "go-cache")},
    )
    result = run(*STACKS, "--", "./spin")
    assert (
        result.share(
            lambda sample: sample["stack_end"] == "root"
            and has_chain(sample, "main.main", "main.outer", "main.hot")
        )
        > 0.9
    )


def build_rust(*flags):
    Path("spin.rs").write_text(
        """
        #[inline(never)] fn hot<T>(item: T) { let began = std::time::Instant::now();
            while began.elapsed().as_millis() < 300 {
                for _ in 0..100000 { unsafe { std::ptr::read_volatile(&(&item as *const T)); } } } }
        fn main() { hot::<[u8; 32]>([0; 32]); println!() }"""
    )
    output_of("rustc", "-O", *flags, "spin.rs")
    return "./spin"


def build_template():
    Path("spin.cc").write_text(
        """#include <ctime>
        template <class T> struct Box { __attribute__((noipa)) bool operator<(const Box &) {
            while (clock() < 300000) for (int i = 0; i < 100000; i++) asm volatile("");
            return 0; } };
        int main() { Box<Box<int>> a, b; return (a < b) ? 1 : 0; }"""
    )
    output_of("g++", "-O2", "spin.cc", "-o", "spin")
    return "./spin"


@pytest.mark.needs("rustc", optional=True)
@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_names(flags):
    result = run(*STACKS, "--", build_rust(*flags))
    name = result.count("sym").most_common(1)[0][0]
    assert name == "spin::hot::<[u8; 32]>" or (name == "spin::hot" and not flags)


@pytest.mark.needs("g++")
def test_cxx_names():
    result = run(*STACKS, "--", build_template())
    assert result.share(lambda s: has_chain(s, "main", "Box<Box<int> >::operator<")) > 0.8


def test_bpf_programs_are_named(start, attach):
    """A clock samples a busy raw tracepoint's program, which was loaded after the start."""
    workload = start(build("calls"), "flood", 1e10)
    profiler = attach("-p", workload.pid, "-F", 4999)
    attach("-p", workload.pid, "-e", "syscalls:sys_enter_getppid", "-o", "/dev/null")
    workload.go()
    time.sleep(0.3)
    assert any(
        sample["sym"].endswith("_on_sys_enter") for sample in profiler.stop().of(dso="[bpf]")
    )
