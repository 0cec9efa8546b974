"""What `report` reads, and what it makes of bad input."""

import gzip
import json
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import TGPROF, Process, output_of
from profiling import Result, refusal, run, tgprof
from recordings import AWKWARD, BARE, folded, peak_kb, report, sample, save, steady_server

pytestmark = pytest.mark.unprivileged

FIXTURE = Path(__file__).parent / "fixtures" / "recording-0.1.json"


def test_a_recording_from_the_first_release_opens_whole():
    saved = Result(FIXTURE.read_text())
    assert Result(report(FIXTURE)).lines == saved.lines and saved.lost
    assert sum(folded(FIXTURE).values()) == sum(sample["period"] for sample in saved.samples)
    for name in ("text", "perf", "table", "svg", "html"):
        assert "hot" in report(FIXTURE, "--format", name)


def through_jq(*arguments):
    return lambda text: output_of("jq", *arguments, input=text.decode()).encode()


def zstd(text, *options):
    return subprocess.run(["zstd", *options], input=text, capture_output=True, check=True).stdout


@pytest.mark.needs("jq", "zstd")
@pytest.mark.parametrize(
    "change",
    [
        through_jq("."),
        through_jq("-S", "--tab", "."),
        through_jq("-a", "-c", "."),
        through_jq("-s", "."),
        through_jq("-c", '{host: {a: [1.5e3, null, "}"]}} + . | (.stack[]?).extra = {}'),
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\n \n" + text.replace(b"\n", b"\n\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.rstrip(),
        gzip.compress,
        zstd,
        lambda text: b"\x50\x2a\x4d\x18\1\0\0\0x" + zstd(text[:99]) + gzip.compress(text[99:]),
    ],
    ids=[
        "pretty",
        "sorted",
        "ascii",
        "array",
        "extra keys",
        "crlf",
        "blank lines",
        "bom",
        "no last newline",
        "gzip",
        "zstd",
        "several frames",
    ],
)
def test_a_file_as_users_save_it(change):
    changed = change(FIXTURE.read_bytes())
    Path("changed").write_bytes(changed)
    assert report("changed") == report(input=changed) == report(FIXTURE)
    assert "cut short" not in run("report", "changed").stderr


def test_recordings_joined_together():
    marked = b"\xef\xbb\xbf" + FIXTURE.read_bytes()
    twice = folded(FIXTURE) + folded(FIXTURE)
    assert folded(FIXTURE, FIXTURE) == folded(input=marked * 2) == twice
    assert folded(input=gzip.compress(marked) * 2) == folded(FIXTURE, "-", input=marked) == twice


def test_a_last_line_cut_anywhere_is_reported_and_the_rest_is_used():
    line = json.dumps(sample("é\U0001f525", fields={"a": [-1.5e30, None, True]})).encode()
    for length in range(1, len(line)):
        result = run("report", input=line + b"\n" + line[:length] + b"\0" * (length % 3))
        assert (
            len(result.samples) == 1 and "standard input:2: the last line is cut" in result.stderr
        )


@pytest.mark.needs("zstd")
@pytest.mark.parametrize("compress", [gzip.compress, zstd])
def test_a_compressed_file_cut_short_or_damaged(compress):
    packed = compress(Path(save(steady_server(20_000))).read_bytes())
    result = run("report", input=packed[: len(packed) // 2])
    assert 5000 < len(result.lines) < 15_000 and "cut short" in result.stderr
    damaged = packed[:-2] + bytes(byte ^ 1 for byte in packed[-2:])
    assert "cannot read" in refusal("report", "--by", "sym", input=damaged, status=1)


@pytest.mark.parametrize(
    "line,expected",
    [
        ('{"event":"x","period":1,}', "expected a key"),
        ('{"event":"x","period":"many"}', "expected a number"),
        ('{"event":"x","period":-1}', "negative"),
        ('{"event":"x","period":1,"ip":12}', "expected a string"),
        ('{"event":"x","period":1,"ip":"here"}', "expected an address"),
        ('{"event":"x","period":1,"unit":"ms"}', "expected the unit"),
        ('{"event":"x","per', "not closed"),
        ('{"event":"cs","count":5}', 'no "period"'),
        ('{"a":' + "[" * 200 + "]" * 200 + "}", "nested"),
        ("tgprof: tracing pid 812", "expected a sample"),
    ],
)
def test_bad_json_names_the_file_and_line(line, expected):
    good = json.dumps(sample("f"), indent=1)
    Path("bad.json").write_text(f"{good}\n{line}\n{good}\n")
    Path("kept.svg").write_text("precious")
    message = refusal("report", "bad.json", "-o", "kept.svg", status=1)
    assert f"bad.json:{good.count(chr(10)) + 2}: " in message and expected in message
    assert Path("kept.svg").read_text() == "precious"


def test_files_that_are_no_recordings():
    Path("perf.data").write_bytes(b"PERFILE2h\0\0\0" + bytes(100))
    assert "perf.data is corrupt" in refusal("report", "perf.data", status=1)
    assert "UTF-16" in refusal("report", input=FIXTURE.read_text().encode("utf-16"), status=1)
    assert "not a recording" in refusal("report", input=b"\x7fELF\0;1 2", status=1)
    assert "No such file" in refusal("report", FIXTURE, "missing.json", status=1)
    assert "directory" in refusal("report", ".", status=1)
    assert "no samples" in run("report", "/dev/null").stderr
    path = save([sample("f")])
    assert "both the input and the output" in refusal("report", path, "-o", path, status=1)


@pytest.mark.skipif("sanitize" in str(TGPROF), reason="the sanitizers need address space")
def test_an_endless_line_is_refused_quickly_under_a_memory_cap():
    script = f"""(printf '{{"a":"'; yes | tr -d '\\n') | prlimit --as={600 << 20} {TGPROF} report"""
    assert "limit of 64 MB" in refusal("-c", script, program="sh", status=1)


@pytest.mark.parametrize(
    "options,expected",
    [
        ("--pid 1,3", "ac"),
        ("--tid 20", "b"),
        ("--comm pool-*", "ab"),
        ("--comm pool-1,io", "ac"),
        ("--event page-faults", "c"),
        ("--from 1.5s", "c"),
        ("--from 500ms --to 2", "b"),
        ("--from 1798880001 --pid 2", "b"),
        ("--tid 99", ""),
    ],
)
def test_filters(options, expected):
    path = save(
        [
            sample(name, pid=n, tid=10 * n, comm=comm, event=event, time=1798879999 + n)
            for n, name, comm, event in [
                (1, "a", "pool-1", "cpu-clock"),
                (2, "b", "pool-2", "cpu-clock"),
                (3, "c", "io", "page-faults"),
            ]
        ]
    )
    result = run("report", path, *options.split())
    assert "".join(sample["sym"] for sample in result.samples) == expected
    assert expected or "match none of the 3" in result.stderr


@pytest.mark.parametrize("key", "line cgroup region page cacheline data node".split())
def test_a_key_that_no_sample_has_is_refused(key):
    Path("kept.table").write_text("precious")
    lacking = save([sample("f")], "lacking.json")
    having = save([sample("f", file="a.c", line=1, cgroup="/", addr="0x10")], "having.json")
    for inputs in [lacking], [having, "--diff", lacking], [lacking, "--diff", having]:
        message = refusal("report", *inputs, "--by", f"sym,{key}", "-o", "kept.table", status=2)
        assert f"--by {key} does not apply" in message
    assert Path("kept.table").read_text() == "precious"
    assert "in 2 samples" in report(lacking, having, "--by", key)


def test_one_name_with_two_units_is_two_events():
    def loss(count):
        return {"time": 1, "event": "lost", "of": "x", "lost": count}

    lines = [
        loss(1),
        sample("f", event="x", unit="ns", period=2_000_000),
        sample("f", event="x", period=7),
        loss(2),
        sample("f", event="x", unit="bytes", period=64),
        sample("f", event="x", unit="ns", period=3_000_000),
        sample("f", event="lost", period=9),
    ]
    for path in save(lines), save(Result(report("saved.json")).lines, "copy.json"):
        assert [line for line in report(path, "--by", "sym").splitlines() if ": " in line] == [
            "x: 5.0 ms in 2 samples; 1 more were lost",
            "x (count): 7 in 1 sample; 2 more were lost",
            "x (bytes): 64 in 1 sample",
            "lost: 9 in 1 sample",
        ]


def test_random_samples_survive_a_round_trip():
    chance = random.Random(6)

    def text():
        return chance.choice(AWKWARD) + "".join(
            chr(
                chance.choice([chance.randrange(1, 0xD800), chance.randrange(0xE000, 0x110000), 92])
            )
            for _ in range(chance.randrange(30))
        )

    def number():
        return chance.randrange(1 << chance.randrange(1, 54))

    lines = [
        sample(
            *[text() for _ in range(chance.randrange(1, 5))],
            comm=text(),
            period=number(),
            time=chance.randrange(1 << 51) / 1e6,
            cgroup=text(),
            fields={text(): chance.choice([text(), -number(), [number()], [], None])},
        )
        for _ in range(3000)
    ]
    written = report(save(lines))
    assert Result(written).lines == lines and report(input=written.encode()) == written


def test_ctrl_c_on_a_pipeline_still_gives_the_report(cleanup):
    reader = Process(
        [TGPROF, "report", "--format", "folded"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    cleanup.callback(reader.end)
    time.sleep(0.3)
    reader.send_signal(signal.SIGINT)
    assert reader.communicate(json.dumps(sample("f")).encode())[0] == b"f 1000\n"


def test_head_ends_a_report_at_once():
    script = (
        f"yes '{json.dumps(sample('f'))}' | {TGPROF} report | head -1; echo ${{PIPESTATUS[1]}} >&2"
    )
    assert tgprof("-c", script, program="bash").stderr == "0\n"


STACKS = "main;std::map<int, int>::find(int const&) const 30\n[unknown];worker 1;é 12\n"


@pytest.mark.parametrize(
    "saved",
    [
        STACKS.encode(),
        STACKS.replace("\n", "\r\n").encode("utf-8-sig"),
        STACKS.replace("\n", "\r").encode(),
        STACKS.rstrip().encode(),
        gzip.compress(STACKS.encode()),
        ("# made by hand 2027\n\n" + STACKS.replace(" 30", "\t3e1  ")).encode(),
        (STACKS.replace(" 30", " 10.0").replace(" 12", " 4") * 3).encode(),
        "".join(reversed(STACKS.splitlines(True))).encode(),
    ],
)
def test_folded_stacks_as_users_save_them(saved):
    assert folded(input=saved) == {
        ("main", "std::map<int, int>::find(int const&) const"): 30,
        ("[unknown]", "worker_1", "é"): 12,
    }


def test_folded_stacks_keep_their_fractions_and_their_marks():
    result = run("report", input=b"a;read_[k] 0.25\n{lambda};b 2\n")
    assert [(s["sym"], s["dso"], s["period"]) for s in result.samples] == [
        ("read", "[kernel]", 250_000),
        ("b", None, 2_000_000),
    ]
    assert "millionths" in result.stderr


@pytest.mark.parametrize(
    "text,expected",
    [
        ("a;b 1 2\na;c 0 5\n", "two weights"),
        ("a;b 1\na;c\n", "input:2: expected folded"),
        ("a;b 1,5\n", "found '1,5'"),
        ("a;b -1\n", "found '-1'"),
        ("a 1e19\nb 1e19\n", "64 bits"),
    ],
)
def test_bad_folded_stacks(text, expected):
    assert expected in refusal("report", input=text.encode(), status=1)


def builds(*inputs):
    """Each frame's build id as `report` has understood it, which a filter makes it state."""
    found = []
    for period in range(1, 1 + sum(len(Path(path).read_text().splitlines()) for path in inputs)):
        (line,) = run("report", *inputs, "--where", f"period=={period}").samples
        found.append(line.get("build_id"))
    return found


def test_build_ids_are_stated_once_and_survive_filters_and_joins():
    first = [sample("f", build_id="aa", period=1), sample("f", "g", period=2)]
    rebuilt = [sample("f", build_id="bb", period=3), sample("f", "g", period=4)]
    assert report(save(first, "first")).count("build_id") == 1
    joined = save(first + rebuilt + [sample("f", "g", period=5, time=1000)], "joined")
    Path("copy").write_text(report(joined))
    assert builds(joined) == builds("copy") == ["aa", "aa", "bb", "bb", None]
    assert builds("first", save([sample("f", period=3)])) == ["aa", "aa", None]
    report(joined, "--where", "period==4", "-o", "out.pprof")
    profile = gzip.decompress(Path("out.pprof").read_bytes())
    assert b"\2bb" in profile and b"\2aa" not in profile


def test_build_ids_survive_wherever_a_read_ends():
    samples = [sample("f", build_id="aa", period=1), sample("f", "g", period=2)]
    first, second = report(save(samples)).splitlines(keepends=True)
    for cut in range(24):
        Path("padded").write_text(first.ljust(256 * 1024 - cut) + second)
        assert builds("padded") == ["aa", "aa"], cut


measures_memory = pytest.mark.skipif("sanitize" in str(TGPROF), reason="sanitizers hold memory")


@measures_memory
@pytest.mark.needs("time")
def test_a_page_does_not_grow_with_a_steady_run():
    path = save(steady_server(300_000))
    short = peak_kb(path, "-o", "short.html")
    # The same samples again and again, each time in other buckets of time.
    later = [Path(f"{shift}.json") for shift in range(2, 6)]
    for copy in later:
        copy.write_text(Path(path).read_text().replace('"time":1', f'"time":{copy.stem}'))
    assert peak_kb(path, *later, "-o", "long.html") < 1.5 * short
    assert Path("long.html").stat().st_size < 7_000_000


@measures_memory
@pytest.mark.needs("time")
@pytest.mark.parametrize("key", ["cacheline", "page", "addr", "size"])
def test_a_row_for_each_number_is_cheap(key):
    def peak_with(rows):
        numbers = (4096 * (1 + i % rows) for i in range(50_000))
        lines = ({**BARE, "addr": hex(n), "fields": {"size": n}} for n in numbers)
        return peak_kb(save(lines), "--by", key, "-o", "out.table")

    assert 1024 * (peak_with(50_000) - peak_with(1)) < 100 * 50_000


def test_frames_that_begin_alike_are_told_apart():
    endings = [{}, {"line": 1}, {"line": 12}, {"line": 1, "inlined": True}, {"line": 1}, {}]
    frames = [{**sample("f")["stack"][0], **({"file": "a.c"} if e else {}), **e} for e in endings]
    head = {key: sample("f")[key] for key in "time event pid tid comm cpu period".split()}
    lines = [{**head, **frame, "stack": frames, "stack_end": "root"} for frame in frames * 2]
    assert Result(report(save(lines))).lines == lines
