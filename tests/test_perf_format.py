"""`report` on perf.data files that are built byte by byte."""

import gzip
import os
import platform
import random
import shutil
import struct
import time
from pathlib import Path

import pytest

from harness import build, output_of
from perf_files import (
    DEFERRED,
    END_OF_ROUND,
    GUEST,
    IN_KERNEL,
    IN_USER,
    KERNEL,
    PID,
    TEXT,
    USER,
    USUAL,
    Event,
    as_file,
    as_pipe,
    compressed,
    counted,
    event_with_every_part,
    padded,
    record,
    stack_copy,
    tracepoint_with_format,
    words,
    zstd_frame,
)
from profiling import refusal, run, tgprof

pytestmark = pytest.mark.unprivileged
CYCLES = Event()
CHAINS = Event(parts=USUAL + " callchain", max_stack=4)
BASE = 0x7F0000000000
SOME_ID = "12" * 20


@pytest.fixture(autouse=True)
def own_build_id_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def cache_entry(build_id):
    entry = Path(".debug/.build-id", build_id[:2], build_id[2:])
    entry.mkdir(parents=True)
    return entry


def report(data, *arguments):
    Path("perf.data").write_bytes(data)
    return run("report", "perf.data", "--format", "json", *arguments)


def column(result, key):
    return [sample[key] for sample in result.samples]


def numbered(count):
    return [CYCLES.sample(1000 * (n + 1), period=n + 1) for n in range(count)]


@pytest.mark.parametrize("weight", ["weight", "weight_struct"])
def test_every_part_of_a_sample_is_read_or_skipped(weight):
    event, records = event_with_every_part(weight)
    result = report(as_file([event], records))
    (sample,) = result.samples
    wanted = {"addr": "0xabc0", "cpu": 3, "period": 77, "cgroup": "/db", "pid": PID}
    assert {key: sample[key] for key in wanted} == wanted
    memory = sample["mem"]
    assert (memory["source"], memory["level"], memory["latency"]) == ("pebs", "L3", 321)
    assert "1 samples have branch stacks" in result.stderr


def test_precise_events_on_amd_are_ibs():
    event, records = event_with_every_part()
    (sample,) = report(as_file([event], records, pmus={"cpu": 4, "ibs_op": 11})).samples
    assert sample["mem"]["source"] == "ibs"


@pytest.mark.parametrize("container", [as_file, as_pipe])
@pytest.mark.parametrize("inner", [None, 81, 83])
@pytest.mark.parametrize("outer", [bytes, gzip.compress, zstd_frame])
def test_each_packaging_gives_the_same_samples(container, inner, outer):
    records = numbered(300)
    data = outer(container([CYCLES], compressed(b"".join(records), inner) if inner else records))
    for result in report(data), run("report", "--format", "json", input=data):
        assert column(result, "period") == list(range(1, 301))
        assert set(column(result, "event")) == {"cycles"} and not result.stderr


@pytest.mark.parametrize("mode", [0o600, 0o666], ids=["mapped", "read"])
def test_a_long_file_with_records_of_odd_sizes(mode):
    odd = record(74, b"odd")
    Path("perf.data").touch()
    os.chmod("perf.data", mode)
    records = [odd * (n % 3) + sample for n, sample in enumerate(numbered(40_000))]
    assert column(report(as_file([CYCLES], records)), "period") == list(range(1, 40_001))


def test_records_are_put_in_time_order_across_rounds():
    rounds = [[3, 5, 1], [6, 7, 2, 4], [9, 8]]
    records = [
        b"".join(CYCLES.sample(1000 * n, period=n) for n in times) + END_OF_ROUND
        for times in rounds
    ]
    assert column(report(as_pipe([CYCLES], records)), "period") == list(range(1, 10))


def test_a_record_that_breaks_the_order_keeps_its_time_and_is_counted():
    records = [CYCLES.sample(9000), END_OF_ROUND, END_OF_ROUND, CYCLES.sample(2000)]
    result = report(as_file([CYCLES], records))
    assert column(result, "time") == [9e-6, 2e-6] and "1 records came too late" in result.stderr


def test_memory_is_bounded_without_marks():
    event = Event(parts=USUAL + " raw")
    sample = event.sample(1000, raw=struct.pack("<I", 60004) + bytes(60004))
    with gzip.open("big.gz", "wb", compresslevel=1) as big:
        big.write(as_pipe([event], []))
        for _ in range(10_000):
            big.write(sample)
    result = run("report", "big.gz", "--format", "json", prefix=["/usr/bin/time", "-f", "%M"])
    assert len(result.samples) == 10_000 and int(result.stderr.split()[-1]) < 450 << 10


def test_clock_data_gives_wall_time():
    data = as_file([CYCLES], [CYCLES.sample(7 * 10**9)], clock=(1_700_000_000 * 10**9, 5 * 10**9))
    assert column(report(data), "time") == [1_700_000_002]


def test_names_and_mappings_follow_forks_and_execs():
    child = PID + 1
    records = [
        CYCLES.comm("parent"),
        CYCLES.mmap("/gone/parent", 0x1000, 0x1000),
        CYCLES.sample(400, pid=child),
        CYCLES.sample(600, pid=child),
        CYCLES.sample(700),
        CYCLES.sample(800, pid=PID + 2),
        CYCLES.sample(200, pid=child),
        CYCLES.task(7, child, PID, 100),
        CYCLES.comm("child", 300, child, is_exec=True),
        CYCLES.mmap("/gone/child", 0x1000, 0x1000, 500, pid=child),
    ]
    result = report(as_file([CYCLES], records))
    assert list(zip(column(result, "comm"), column(result, "dso"))) == [
        ("parent", "/gone/parent"),
        ("child", None),
        ("child", "/gone/child"),
        ("parent", "/gone/parent"),
        (f":{PID + 2}", None),
    ]


def test_a_process_outlives_its_first_thread():
    records = [CYCLES.mmap("/gone", 0x1000, 0x1000), CYCLES.task(7, PID, PID, 10, tid=PID + 1)]
    records.append(CYCLES.task(4, PID, 1, 20))
    records += [CYCLES.sample(n * 10**6, tid=PID + 1) for n in range(1, 200_000)]
    Path("perf.data").write_bytes(as_file([CYCLES], records))
    assert run("report", "perf.data", "--format", "folded").text == "[gone] 199999\n"


def test_a_leaders_counts_become_samples_of_each_member():
    leader = Event("cpu-clock", USUAL + " read", type=1, read_format=12)
    member = Event("named-clock", USUAL + " read", id=2, type=1, config=1, read_format=12)
    counts = [(10, 5), (25, 5), (26, 9)]
    records = [leader.sample(n + 1, read=words(2, a, 1, b, 2)) for n, (a, b) in enumerate(counts)]
    result = report(as_file([leader, member], records))
    assert [sample["period"] for sample in result.of(event="cpu-clock")] == [10, 15, 1]
    assert [(s["period"], s["unit"]) for s in result.of(event="named-clock")] == [
        (5, "ns"),
        (4, "ns"),
    ]


def test_a_tracepoint_has_fields_only_with_its_format():
    event, records = tracepoint_with_format()
    assert column(report(as_pipe([event], records)), "fields") == [{"count": -5, "path": "/a"}]
    result = report(as_pipe([event], records[1:]))
    assert "fields" not in result.samples[0] and "format is missing" in result.stderr


def test_a_wait_in_perfs_raw_data():
    event = Event("offcpu-time", USUAL + " raw", type=1, config=10)
    wait = struct.pack("<II", PID, PID + 1) + words(5000) + counted(IN_USER, 0x1234) + words(0)
    raw = struct.pack("<I", len(wait) + 4) + wait + bytes(4)
    (sample,) = report(as_file([event], [event.sample(1, pid=1, raw=raw)])).samples
    assert [sample[key] for key in ("tid", "period", "unit")] == [PID + 1, 5000, "ns"]
    assert [frame["ip"] for frame in sample["stack"]] == ["0x1234"]


def test_each_loss_is_counted_once():
    event = Event(read_format=20)
    records = [
        event.other(2, words(1, 10), 100),
        event.other(13, words(3), 200),
        event.other(13, words(1000), 300, misc=1 << 15),  # dropped by a filter, on purpose
        event.other(13, words(12), 0),  # perf's closing count, which includes the first
    ]
    assert report(as_file([event], records)).lost == 15


def test_a_chain_is_never_whole_merely_because_it_stopped():
    chains = [
        counted(IN_KERNEL, TEXT, TEXT + 9),
        counted(IN_KERNEL, TEXT, IN_USER, 0x1000, 0x1010),
        counted(IN_KERNEL, TEXT, IN_USER, 0x1000, 0x1010, 0x1020),
        counted(IN_KERNEL, TEXT, TEXT + 1, TEXT + 2, TEXT + 3),
        counted(IN_KERNEL, TEXT, DEFERRED, 8),
        counted(IN_KERNEL, TEXT, DEFERRED, 9),
        counted(),
    ]
    records = [CHAINS.sample(n + 1, KERNEL, ip=TEXT, callchain=c) for n, c in enumerate(chains)]
    records += [CHAINS.mmap("/gone", 0x1000, 0x1000), CHAINS.other(22, words(8, 1, 0x1040), 99)]
    result = report(as_file([CHAINS], records))
    assert [(len(s["stack"]), s["stack_end"]) for s in result.samples] == [
        (2, "root"),
        (3, "broken"),
        (4, "truncated"),
        (4, "truncated"),
        (2, "broken"),
        (1, "truncated"),
        (1, "truncated"),
    ]
    assert "1 stacks lack their deferred user part" in result.stderr


def test_an_event_without_stacks_beside_one_with_them():
    plain = Event("plain", id=2)
    records = [CHAINS.sample(1, callchain=counted(IN_USER, 0x1000)), plain.sample(2)]
    assert ["stack" in s for s in report(as_file([CHAINS, plain], records)).samples] == [
        True,
        False,
    ]


@pytest.fixture
def program():
    """A copy of a binary, with its build id and where `hot` is when it is mapped at BASE."""
    path = Path(shutil.copy(build("spinner"), "program")).resolve()
    (line,) = [line for line in output_of("nm", path).splitlines() if line.endswith(" hot")]
    build_id = output_of("readelf", "-n", path).split("Build ID: ")[1].split()[0]
    return path, build_id, BASE + int(line.split()[0], 16)


def sample_in(program, misc=USER, identity=bytes(24), **described):
    path, _, hot = program
    records = [CYCLES.mmap(str(path), BASE, 1 << 20, identity=identity, misc=misc)]
    return report(as_file([CYCLES], records + [CYCLES.sample(1, ip=hot)] * 3, **described))


def test_a_binary_is_used_only_with_the_recorded_build_id(program):
    path, build_id, _ = program
    in_record = {"misc": USER | 1 << 14, "identity": words(20)[:4] + bytes.fromhex(build_id)}
    for known in in_record, {"ids": {str(path): build_id}}:
        assert column(sample_in(program, **known), "sym") == ["hot"] * 3
    for unknown in {}, {"ids": {str(path): SOME_ID}}:
        result = sample_in(program, **unknown)
        assert column(result, "sym") == [None] * 3 and result.stderr.count(str(path)) == 1


def test_a_binary_is_found_in_perfs_cache(program):
    path, build_id, _ = program
    cached = path.rename(cache_entry(build_id) / "elf")
    assert sample_in(program, ids={str(path): build_id}).samples[0]["sym"] == "hot"
    shutil.copy(build("spinner", "-DHOT=other"), cached)
    assert sample_in(program, ids={str(path): build_id}).samples[0]["sym"] is None


def test_without_a_build_id_the_inode_must_match_and_be_unchanged(program):
    status = program[0].stat()
    device = struct.pack("<II", os.major(status.st_dev), os.minor(status.st_dev))
    assert sample_in(program, identity=device + words(status.st_ino + 1, 0)).of(sym=None)
    assert sample_in(program, identity=device + words(status.st_ino, 0)).of(sym="hot")
    time.sleep(0.05)
    shutil.copy(build("spinner", "-DHOT=other"), program[0])
    assert column(run("report", "perf.data", "--format", "json"), "sym") == [None] * 3


def test_another_kernel_is_named_only_from_the_cache():
    module, moved, program = (TEXT + (n << 28) for n in (1, 2, 3))
    start = TEXT + (1 << 21)
    records = [
        CYCLES.kernel(start),
        CYCLES.mmap("/lib/modules/6/snd-seq.ko.xz", module, 4096, misc=KERNEL),
        CYCLES.mmap("[moved]", moved, 4096, misc=KERNEL),
        CYCLES.other(17, words(program, 64) + padded("bpf_prog_1_f"), 1),
    ]
    places = [start + 0x110, start + 0x310, module + 0x20, moved + 0x20, program + 8]
    records += [CYCLES.sample(2, KERNEL, ip=ip) for ip in places]
    data = as_file([CYCLES], records, ids={"[kernel.kallsyms]": SOME_ID})
    result = report(data)
    assert column(result, "sym") == [None] * 4 + ["bpf_prog_1_f"]
    assert column(result, "dso") == ["[kernel]", "[kernel]", "[snd_seq]", "[moved]", "[bpf]"]
    assert f"another kernel ({SOME_ID})" in result.stderr
    (cache_entry(SOME_ID) / "kallsyms").write_text(
        f"{TEXT:x} T _text\n{TEXT + 0x100:x} t first\n{TEXT + 0x100:x} t alias\n"
        f"{TEXT + 0x300:x} T _etext\n{TEXT + 0x900:x} D data\n"
        f"{module:x} t play\t[snd_seq]\n{moved - 4096:x} t elsewhere\t[moved]\n"
    )
    assert column(report(data), "sym") == ["first", None, "play", None, "bpf_prog_1_f"]


def test_another_machines_vdso_and_perf_map_are_not_ours(cleanup):
    pid = PID + os.getpid() % 1000
    perf_map = Path(f"/tmp/perf-{pid}.map")
    perf_map.write_text("1000 100 compiled\n")
    cleanup.callback(perf_map.unlink)
    records = [CYCLES.mmap("//anon", 0x1000, 4096, pid=pid), CYCLES.sample(1, pid=pid)]
    records.append(CYCLES.mmap("[vdso]", BASE, 8192, pid=pid))
    records += [CYCLES.sample(2, pid=pid, ip=BASE + at) for at in range(0, 8192, 16)]
    result = report(as_file([CYCLES], records, host="elsewhere", ids={"[vdso]": SOME_ID}))
    assert set(column(result, "sym")) == {None}
    assert "[vdso]" in result.stderr and str(perf_map) in result.stderr
    assert report(as_file([CYCLES], records, host=platform.node())).samples[0]["sym"] == "compiled"
    os.utime("perf.data", (1, 1))
    assert run("report", "perf.data", "--format", "json").samples[0]["sym"] is None


def test_a_guests_addresses_are_not_the_hosts(program):
    path, build_id, hot = program
    records = [CYCLES.mmap(str(path), BASE, 1 << 20), CYCLES.sample(1, GUEST + 1, ip=hot)]
    (sample,) = report(as_file([CYCLES], records, ids={str(path): build_id})).samples
    assert (sample["sym"], sample["dso"]) == (None, "[guest]")


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_a_stack_is_unwound_only_by_its_own_architectures_rules(program, arch):
    path, build_id, hot = program
    caller = hot + 1
    if arch == "x86_64":
        mask, registers = 0xFF0FFF, [0] * 7 + [0x8000, hot] + [0] * 11
    else:
        mask, registers = 2**33 - 1, [0] * 30 + [caller, 0x8000, hot]
    event = Event(parts=USUAL + " regs_user stack_user", regs_user=mask)
    parts = {"regs_user": words(2, *registers), "stack_user": stack_copy(words(caller))}
    records = [event.mmap(str(path), BASE, 1 << 20), event.sample(1, ip=hot, **parts)]
    result = report(as_file([event], records, arch=arch, ids={str(path): build_id}))
    (sample,) = result.samples
    is_native = arch == platform.machine()
    assert [int(f["ip"], 16) for f in sample["stack"]][:2] == [hot, caller][: 1 + is_native]
    assert sample["stack_end"] != "root"
    assert ("another architecture" in result.stderr) != is_native


def test_what_is_not_understood_is_named():
    trace = [record(70, words(1)), record(71, words(24, 0, 0, 0, 0)) + b"\xff" * 24]
    other = Event("other", id=2)
    records = [*trace, record(200), CYCLES.other(60, b"", 5), CYCLES.sample(9, identifier=7)]
    result = report(as_file([CYCLES, other], records + numbered(2)))
    assert len(result.samples) == 2
    for said in "Intel PT", "2 records of unknown types", "1 samples belong to none":
        assert result.stderr.count(said) == 1


@pytest.mark.parametrize(
    "data, said",
    [
        (b"2ELIFREP" + bytes(200), "other byte order"),
        (b"PERFFILE" + bytes(200), "first format"),
        (b"PERFILE2", "cut short inside its header"),
        (b"PERFILE2" + words(99) + bytes(200), "header claims 99 bytes"),
        (as_file([CYCLES], numbered(1), more_features=1 << 24), "perf record --threads"),
        (as_file([Event(more_bits=1 << 40)], numbered(1)), "sample_type 0x10000000000"),
        (as_file([CYCLES], [bytes(8)]), "impossible size 0"),
        (as_file([CYCLES], [record(9, words(1))]), "a sample of cycles is too short"),
        (as_file([CHAINS], [CHAINS.sample(1, callchain=words(2**61))]), "too short"),
        (as_file([CYCLES], [record(10, words(1))]), "type 10 is too short"),
        (as_file([CYCLES], [record(81, bytes(32))]), "compressed records"),
        (as_file([CYCLES], [CYCLES.sample(1)[:16]]), "last record overruns"),
        (b"PERFILE2" + words(16) + CYCLES.sample(1), "before it describes any event"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(data, said):
    Path("perf.data").write_bytes(data)
    assert said in refusal("report", "perf.data", "--format", "folded", status=1)


@pytest.mark.parametrize("container", [as_file, as_pipe])
def test_a_cut_file_gives_what_it_has(container):
    records = numbered(10)
    data = container([CYCLES], records)
    result = report(data[: data.index(records[7]) + 20])
    assert column(result, "period") == list(range(1, 8)) and "cut short" in result.stderr
    assert set(column(result, "event")) == {"cycles"}


def test_a_file_that_is_cut_after_its_records_says_so():
    result = report(as_file([CYCLES], numbered(3))[:-10])
    assert len(result.samples) == 3 and "cut short after its records" in result.stderr


def test_damage_never_crashes():
    event, records = event_with_every_part()
    chance = random.Random(1)
    for container in [as_file, as_pipe] * 40:
        data = bytearray(container([event], records))
        for _ in range(3):
            data[chance.randrange(8, len(data))] = chance.choice([0, 1, 8, 255])
        result = tgprof("report", "--format", "json", input=bytes(data))
        assert result.status == 0 or (result.status == 1 and "standard input" in result.stderr)


def test_a_cpu_that_was_not_recorded_is_null():
    event = Event(parts="identifier ip tid time period")
    data = as_file([event], [event.sample(1)])
    assert report(data).samples[0]["cpu"] is None
    assert f"{PID} [?] " in run("report", "perf.data", "--format", "text").text
    assert "4294967295" not in run("report", "perf.data", "--format", "perf").text


def test_a_child_of_a_nameless_thread_goes_by_its_own_id():
    fork = CYCLES.task(7, PID + 1, PID, 2)
    records = [CYCLES.sample(1), fork, CYCLES.sample(3, pid=PID + 1)]
    samples = report(as_file([CYCLES], records)).samples
    assert [sample["comm"] for sample in samples] == [f":{PID}", f":{PID + 1}"]
