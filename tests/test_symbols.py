"""Right names for code as it is deployed, and no name rather than a wrong one."""

import lzma
import os
import random
import re
import shutil
import socket
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import build, in_cgroup, output_of
from profiling import has_chain, is_kernel, names, refusal, run, seconds

STACKS = ["-g", "-F", 999]
LIBRARY = ["-shared", "-fPIC"]


def decoy():
    return build("spinner", "-DHOT=decoy")


def check_spinner(result, hot="hot"):
    assert result.share(lambda sample: has_chain(sample, "outer", hot)) > 0.9
    assert not [
        name
        for sample in result.samples
        for name in names(sample)
        if name and name.startswith(("filler", "decoy"))
    ]


def in_container(script):
    return ["unshare", "--mount", "sh", "-ec", script]


def test_another_mount_namespace(start, profile, tmp_path):
    (tmp_path / "app").mkdir()
    shutil.copy(decoy(), tmp_path / "app/spinner")
    result = profile(
        start(
            *in_container(
                f"mount -t tmpfs none app; cp {build('spinner')} app; exec app/spinner 0.3"
            )
        ),
        *STACKS,
    )
    check_spinner(result)
    assert result.of(sym="hot")[0]["dso"] == str(tmp_path / "app/spinner")


@pytest.mark.skipif("overlay" not in Path("/proc/filesystems").read_text(), reason="no overlayfs")
def test_short_processes_in_an_overlay():
    script = f"""mkdir app layers; mount -t tmpfs none layers
        mkdir layers/low layers/up layers/work
        cp {build('spinner')} layers/low
        mount -t overlay none -o lowerdir=layers/low,upperdir=layers/up,workdir=layers/work app
        for i in $(seq 20); do app/spinner 0.02; done"""
    assert seconds(run(*STACKS, "--", *in_container(script)).of(sym="hot")) > 0.3


@pytest.mark.parametrize("fate", ["removed", "replaced"])
def test_a_binary_that_is_gone(start, profile, fate):
    workload = start(Path(shutil.copy(build("spinner"), "server")).resolve(), 0.3)
    os.remove("server") if fate == "removed" else os.rename(shutil.copy(decoy(), "new"), "server")
    result = profile(workload, *STACKS)
    check_spinner(result)
    assert result.of(sym="hot")[0]["dso"].endswith("/server")


def test_a_binary_that_is_rewritten_in_place_between_runs():
    script = f"cp {build('spinner')} p; ./p 0.3; cat {decoy()} > p; ./p 0.3"
    result = run("--", "sh", "-c", script)
    order = [sample["sym"] for sample in result.samples if sample["sym"] in ("hot", "decoy")]
    assert order == sorted(order, reverse=True) and 20 < order.count("hot") < 35


def test_processes_that_have_exited(start, attach, cgroup):
    script = (
        f"echo {{}}; read go; for i in $(seq 200); do {build('spinner')} 0.02; done < /dev/null"
    )
    workload = start(*in_cgroup(cgroup, "sh", "-c", script))
    profiler = attach("--cgroup", cgroup)
    workload.finish()
    user = [sample for sample in profiler.stop().samples if not is_kernel(sample)]
    assert len(user) > 300 and sum(sample["sym"] == "hot" for sample in user) >= 0.95 * len(user)


def test_names_change_at_exec(start, profile):
    second = build("spinner", "-no-pie", "-DHOT=after")
    result = profile(start(build("spinner", "-no-pie"), 0.3, second, 0.3), *STACKS)
    order = [sample["sym"] for sample in result.samples if sample["sym"] in ("hot", "after")]
    assert order == sorted(order, reverse=True)
    assert order.count("hot") == approx(order.count("after"), rel=0.2)


def test_an_address_that_is_reused_after_dlclose(start, profile, plugins):
    result = profile(start("loader", "plugins", 0.3), *STACKS)
    first, second = result.truth
    assert first["at"] == second["at"]
    assert max(s["time"] for s in result.of(sym="a_hot")) < second["time"]
    assert min(s["time"] for s in result.of(sym="b_hot")) > second["time"]
    assert len(result.of(sym="a_hot")) == approx(len(result.of(sym="b_hot")), rel=0.2)
    assert result.share(lambda sample: sample["stack_end"] == "root") >= 0.99


@pytest.mark.needs("ld.lld")
@pytest.mark.parametrize(
    "flags",
    [
        "-pie",
        "-no-pie",
        "-static",
        "-static-pie",
        "-fuse-ld=lld",
        "-fuse-ld=lld -no-pie",
        "-fuse-ld=gold",
        "-Wl,-z,noseparate-code",
        "-Wl,-z,max-page-size=0x200000",
    ],
)
def test_any_linkers_layout(start, profile, flags):
    binary = build("spinner", *flags.split())
    result = profile(start(binary, 0.2), *STACKS)
    check_spinner(result)
    start_address, size = next(
        [int(word, 16) for word in line.split()[:2]]
        for line in output_of("nm", "-S", binary).splitlines()
        if line.endswith(" hot")
    )
    assert all(0 <= int(s["off"], 16) - start_address < size for s in result.of(sym="hot"))


def test_a_library_linked_at_an_address(start, profile):
    shutil.copy(build("spinner", *LIBRARY, "-Wl,-Ttext-segment=0x10000000"), "a.so")
    check_spinner(profile(start("loader", "held", 0.2), *STACKS))


@pytest.mark.parametrize("before_attach", [0, 1])
def test_text_moved_onto_anonymous_memory(start, profile, plugins, before_attach):
    result = profile(start("loader", "moved-text", before_attach), *STACKS)
    check_spinner(result, "a_hot")
    assert result.of(sym="a_hot")[0]["dso"].endswith("/a.so")


def test_a_copy_that_mremap_puts_in_the_texts_place(start, profile, plugins):
    check_spinner(profile(start("loader", "remapped-copy", 0.5), *STACKS), "a_hot")


def test_code_that_mremap_moves_onto_a_closed_library(start, profile):
    for name in "ab":
        Path("plugin.c").write_text(
            f"""static void {name}_caller(void (*callback)(void)) {{
                callback();
                for (volatile int i = 0; i < 100000000; i++);
            }}
            void outer(void (*callback)(void)) {{ {name}_caller(callback); }}"""
        )
        output_of("gcc", "-shared", "-fPIC", "plugin.c", "-o", f"{name}.so")
    result = profile(start("loader", "remapped-plugin"), *STACKS)
    assert "a_caller" not in result.text and result.of(sym="b_caller")
    called_back = result.of(sym="called_back")
    assert len(called_back) > 20
    assert all(has_chain(sample, "outer", "b_caller", "called_back") for sample in called_back)


def stripped(*flags):
    """Makes ./server, in which only `hot` has no name, and its ./server.debug."""
    binary = build("spinner", "-DLINKAGE=static", "-rdynamic", *flags)
    output_of("objcopy", "--only-keep-debug", binary, "server.debug")
    output_of("strip", binary, "-o", "server")
    return Path("server").resolve()


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
@pytest.mark.parametrize("directory", [".", ".debug"])
def test_a_debug_link(start, profile, flags, directory):
    server = stripped(*flags)
    output_of("objcopy", "--add-gnu-debuglink=server.debug", server)
    os.renames("server.debug", f"{directory}/server.debug")
    check_spinner(profile(start(server, 0.2), *STACKS))


def test_a_build_id_directory_inside_the_container(start, profile):
    build_id = output_of("readelf", "-n", stripped()).split("Build ID: ")[1].split()[0]
    directory = f"/usr/lib/debug/.build-id/{build_id[:2]}"
    result = profile(
        start(
            *in_container(
                f"""mkdir up work; mount -t tmpfs none up; mkdir up/debug
        mount -t overlay none -o lowerdir=up:/usr/lib /usr/lib; mount -t tmpfs none /usr/lib/debug
        mkdir -p {directory}; cp server.debug {directory}/{build_id[2:]}.debug
        exec ./server 0.3"""
            )
        ),
        *STACKS,
        "--lines",
    )
    check_spinner(result)
    assert result.share(lambda sample: sample.get("file", "").endswith("workload.h")) > 0.8


def test_mini_debug_info(start, profile):
    server = stripped()
    output_of("objcopy", "-S", "--keep-symbol=hot", "server.debug", "mini")
    Path("mini.xz").write_bytes(lzma.compress(Path("mini").read_bytes()))
    output_of("objcopy", "--add-section", ".gnu_debugdata=mini.xz", server)
    check_spinner(profile(start(server, 0.2), *STACKS))


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
@pytest.mark.parametrize("debug_file", ["another build's", "a FIFO", "none"])
def test_without_its_own_debug_file_a_function_has_no_name(start, profile, flags, debug_file):
    server = stripped(*flags)
    output_of("objcopy", "--add-gnu-debuglink=server.debug", server)
    hot = next(line for line in output_of("nm", "server.debug").splitlines() if line[-4:] == " hot")
    os.remove("server.debug")
    if debug_file == "a FIFO":
        os.mkfifo("server.debug")
    elif debug_file != "none":
        output_of("objcopy", "--only-keep-debug", decoy(), "server.debug")
    result = profile(start(server, 0.2), *STACKS)
    check_spinner(result, None)
    assert result.count("dso").most_common(1)[0][0] == str(server)
    assert len(result.of(sym=None, func=hex(int(hot.split()[0], 16)))) > 100
    assert result.stderr.count("debug symbols") == 1


@pytest.mark.parametrize("seed", range(8))
def test_a_corrupt_file_spoils_only_its_frames(start, profile, seed):
    content, chance = bytearray(build("spinner", *LIBRARY).read_bytes()), random.Random(seed)
    for _ in range(1 << seed):
        at = chance.choice(
            [chance.randrange(16, 800), -chance.randrange(1, 2500), chance.randrange(len(content))]
        )
        content[at] = chance.choice([0, 255, chance.randrange(256)])
    Path("a.so").write_bytes(content[:9000] if seed == 0 else content)
    result = profile(start("loader", "spoiled", 0.1), *STACKS, "--lines")
    assert result.share(lambda sample: sample["dso"].endswith("/a.so")) > 0.8


@pytest.mark.parametrize("planted", ["fifo", "device", "link"])
def test_what_is_planted_at_a_maps_path_is_not_read(start, attach, plugins, planted):
    workload = start("loader", "held", 0.2)
    os.remove("a.so")
    if planted == "link":
        os.symlink(build("spinner", *LIBRARY, "-DHOT=decoy"), "a.so")
    else:
        os.mkfifo("a.so") if planted == "fifo" else os.symlink("/dev/zero", "a.so")
    by_path_only = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]
    profiler = attach("-p", workload.pid, *STACKS, prefix=by_path_only)
    workload.finish()
    result = profiler.finish()
    assert result.share(lambda s: s["sym"] is None and s["dso"].endswith("/a.so")) > 0.8
    assert "a.so, could not be opened" in result.stderr


def test_names_need_no_spare_descriptors(plugins):
    script = "".join(f"cp {build('spinner')} p{i}; ./p{i} 0.02; " for i in range(60))
    arguments = ["-F", 499, "--", "sh", "-c", script]
    said = refusal(*arguments, prefix=["prlimit", "--nofile=20:20"], status=1)
    least = re.search(r"needs (\d+) open files", said)[1]
    result = run(*arguments, prefix=["prlimit", f"--nofile={least}:{least}"])
    assert len({sample["dso"] for sample in result.of(sym="hot")}) == 60


def test_no_network_is_used_and_a_large_binary_is_quick(cleanup):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.setblocking(False)
    server = {**os.environ, "DEBUGINFOD_URLS": f"http://127.0.0.1:{listener.getsockname()[1]}"}
    began = time.monotonic()
    result = run(
        *STACKS,
        "--lines",
        "--",
        "clang",
        "-O2",
        "-c",
        "-o",
        "out.o",
        Path(__file__).parent / "workloads/spinner.c",
        env=server,
    )
    assert result.share(lambda s: any("llvm::" in (name or "") for name in names(s))) > 0.4
    assert time.monotonic() - began < 30
    with pytest.raises(BlockingIOError):
        listener.accept()
