"""Installing, and the manual."""

import json
import os
import re
import shutil
from pathlib import Path

import jsonschema
import pytest

from harness import BUILD, ROOT, TGPROF, build, in_cgroup, output_of, wait_until
from profiling import Result, run

OPTIONS = set(
    re.findall(r'\{ "([a-z-]+)", (?:\'|OPTION)', (ROOT / "src/cli/options.c").read_text())
)


def make(*arguments):
    return output_of("make", "-sC", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments)


def test_install_with_prefix_and_destdir(tmp_path):
    make("install", f"DESTDIR={tmp_path}/root", "PREFIX=/opt/x")
    for path in (
        "man/man1/tgprof.1",
        "bash-completion/completions/tgprof",
        "zsh/site-functions/_tgprof",
        "doc/tgprof/recipes.md",
    ):
        assert Path("root/opt/x/share", path).is_file()
    assert run("-g", "--", build("spinner"), program="root/opt/x/bin/tgprof", env={}).of(sym="hot")


@pytest.mark.needs("dpkg-shlibdeps")
def test_the_debian_package():
    make("deb")
    (package,) = BUILD.glob("tgprof_*.deb")
    depends = output_of("dpkg-deb", "-f", package, "Depends")
    assert {"libbpf1", "libpfm4"} <= set(depends.split()) and not re.search("clang|-dev", depends)
    output_of("dpkg", "-x", package, "root")
    assert run("--", build("spinner"), program="root/usr/bin/tgprof").of(sym="hot")


@pytest.mark.needs("busybox", "dpkg")
def test_the_archive_runs_in_a_root_with_only_busybox():
    make("dist")
    for directory in ("bin", "proc", "sys", "dev"):
        Path("root", directory).mkdir(parents=True)
    output_of("tar", "-xf", next(BUILD.glob("tgprof-*.tar.gz")), "-C", "root")
    output_of(shutil.copy(shutil.which("busybox"), "root/bin"), "--install", "root/bin")
    shutil.copy(build("spinner", "-static"), "root/bin")
    script = """for directory in proc sys dev; do mount --rbind /$directory root/$directory; done
        chroot root sh -c '/tgprof-*/tgprof -g -e cpu-clock,syscalls:sys_enter_read -- spinner'"""
    result = run("-m", "sh", "-ec", script, program="unshare")
    assert result.of(sym="hot", stack_end="root") and result.of(event="syscalls:sys_enter_read")


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "path", ["docs/tgprof.1", "tools/completions/tgprof.bash", "tools/completions/tgprof.zsh"]
)
def test_every_option_is_described(path):
    text = (ROOT / path).read_text().replace("\\-", "-")
    assert len(OPTIONS) > 25 and OPTIONS <= set(re.findall("--([a-z-]+)", text))


@pytest.mark.needs("tmux", "zsh")
@pytest.mark.parametrize(
    "shell,setup",
    [
        ("bash --norc", f". {ROOT}/tools/completions/tgprof.bash"),
        ("zsh -f", "fpath+=$PWD; autoload -U compinit; compinit -uD"),
    ],
)
def test_completion(cleanup, shell, setup):
    def tmux(*arguments):
        return output_of("tmux", "-S", "socket", "-f", "/dev/null", *arguments)

    shutil.copy(ROOT / "tools/completions/tgprof.zsh", "_tgprof")
    tmux("new-session", "-d", "-x", 200, f"PATH={TGPROF.parent}:$PATH {shell}")
    cleanup.callback(tmux, "kill-server")
    tmux("send-keys", setup + "; touch ready", "Enter")
    wait_until(Path("ready").exists, "the shell")
    for typed, completed in [
        ("tgprof rep", "tgprof report"),
        ("tgprof stat --inter", "--interval"),
        ("tgprof -a -e cs,sched:sched_swi", "cs,sched:sched_switch"),
        ("tgprof --format fo", "--format folded"),
        ("tgprof top --by comm,cachel", "--by comm,cacheline"),
    ]:
        tmux("send-keys", "C-u", typed, "Tab")
        wait_until(lambda: completed in tmux("capture-pane", "-p"), completed)


@pytest.mark.unprivileged
def test_the_documents_follow_the_table_of_keys():
    keys = re.findall(r"[\w.]+", run("report", "--help").text.split("field's name:")[1])
    manual = (ROOT / "docs/tgprof.1").read_text().split(".SH KEYS")[1].split(".SH")[0]
    assert re.findall(r"[\w.]+", manual.split(".PP")[1]) == keys
    kinds = json.loads((ROOT / "docs/sample.schema.json").read_text())["$defs"]
    saved = {**kinds["frame"]["properties"], **kinds["sample"]["properties"]}
    described = {*saved, *(f"mem.{name}" for name in saved["mem"]["properties"]), "fields.NAME"}
    described |= {f"waker.{name}" for name in saved["waker"]["properties"] if "stack" not in name}
    assert described - {*keys} == {"stack", "mem", "fields"}
    assert {*keys} - described == {"process", "thread", "page", "cacheline"}


def test_the_schema_describes_every_key(start, attach, cgroup):
    schema = json.loads((ROOT / "docs/sample.schema.json").read_text())
    workload = start(*in_cgroup(cgroup, build("memory"), "chase", 1e6))
    profiler = attach(
        "--cgroup",
        cgroup,
        "-g",
        "--lines",
        "-e",
        "cpu-clock,mem_loads,off-cpu,page-faults/period=999/,raw_syscalls:sys_enter",
    )
    workload.finish()
    lines = (
        profiler.stop().lines
        + Result((ROOT / "tests/fixtures/recording-0.1.json").read_text()).lines
    )
    for line in {(line["event"], *line): line for line in lines}.values():
        jsonschema.validate(line, schema)
    described = {
        key for kind in ("frame", "sample", "loss") for key in schema["$defs"][kind]["properties"]
    }
    assert {key for line in lines for key in line} <= described
    manual = (ROOT / "docs/output.md").read_text()
    assert [key for key in described if f"`{key}`" not in manual and f'"{key}"' not in manual] == []


def examples():
    """Each block of shell in the docs that runs tgprof. Those of one page share a directory."""
    pages = {
        page.name: [
            block
            for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)
            if re.search(r"^tgprof ", block, re.M)
        ]
        for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    }
    return [pytest.param(blocks, id=name) for name, blocks in pages.items() if blocks]


@pytest.mark.needs("jq", "mariadbd", "sysbench", "perf")
@pytest.mark.parametrize("blocks", examples())
def test_the_examples_run(database, blocks):
    script = re.sub(r"-d \d+", "-d 0.3", "".join(blocks)).replace(
        "/sys/fs/cgroup/db", str(database.cgroup)
    )
    os.symlink(build("memory"), "memory")
    with database.under_load():
        for name in ("perf.data", "perf.data.old") if "perf.data" in script else ():
            record = ["perf", "record", "-N", "--no-bpf-event", "-g", "-o", name]
            output_of(*record, "-p", database.pid, "--", "sleep", 0.2)
        variables = {
            "PID": str(database.pid),
            "PATH": f"{TGPROF.parent}:{os.environ['PATH']}",
            "TID": max(os.listdir(f"/proc/{database.pid}/task"), key=int),
        }
        result = run("-euo", "pipefail", "-c", script, program="bash", env=variables)
    assert result.text or [path for path in Path().iterdir() if path.name != "memory"]
