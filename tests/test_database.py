"""Debian's MariaDB under sysbench, and its PostgreSQL under pgbench."""

import re
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import TGPROF, output_of, running, wait_until
from profiling import Result, names, run, seconds

pytestmark = pytest.mark.needs("mariadbd", "sysbench", "jq")


def through_jq(arguments):
    return Result(output_of("bash", "-o", "pipefail", "-c", f"{TGPROF} {arguments} | jq -c ."))


def check_workers_and_names(result, database):
    busy = [tid for tid, count in result.count("tid").items() if count >= 10]
    assert len(busy) >= 4 and database.pid not in busy
    binary = f"/proc/{database.pid}/exe"
    rows = [line.split() for line in output_of("nm", "-DS", "--defined-only", binary).splitlines()]
    functions = [(int(r[0], 16), int(r[1], 16)) for r in rows if len(r) == 4 and r[2] in "TWi"]
    own = result.of(dso=str(Path(binary).resolve()))
    assert sum(bool(sample["sym"]) for sample in own) > 0.4 * len(own)
    for sample in [sample for sample in own if not sample["sym"]][:100]:
        offset = int(sample["off"], 16)
        assert not any(start <= offset < start + size for start, size in functions)


def test_loads_of_every_worker(database):
    with database.under_load():
        result = through_jq(f"-p {database.pid} -e mem_loads -d 4")
    check_workers_and_names(result, database)
    assert result.share(lambda sample: sample["addr"]) >= 0.9
    regions = Counter(sample["region"] or "" for sample in result.samples)
    ranges = {
        tuple(int(end, 16) for end in re.findall("0x[0-9a-f]+", region)): count
        for region, count in regions.items()
        if region.startswith("[anon:")
    }
    in_buffer_pool = sum(
        count for (start, end), count in ranges.items() if end - start >= 200 << 20
    )
    assert in_buffer_pool > 0.03 * len(result.samples)


def test_the_databases_cgroup(database):
    with database.under_load():
        result = through_jq(f"--cgroup {database.cgroup} -d 2")
    check_workers_and_names(result, database)
    assert set(result.count("pid")) == {database.pid}
    assert all(path.endswith("/db") for path in result.count("cgroup"))


def test_mariadbs_stacks_are_whole(database):
    with database.under_load():
        result = run("-p", database.pid, "-g", "-F", 999, "-d", 2)
    assert result.share(lambda sample: sample["stack_end"] == "root") >= 0.99
    assert result.share(lambda sample: "do_command" in names(sample)) > 0.7


@pytest.mark.needs("eu-stack")
def test_blocked_threads_stacks_agree_with_eu_stack(database):
    time.sleep(0.5)
    result = run("-p", database.pid, "-e", "off-cpu", "-g", "-d", 0.2)
    theirs = {}
    for block in output_of("eu-stack", "-q", "-p", database.pid).split("TID ")[1:]:
        theirs[int(block.split(":")[0])] = [int(ip, 16) for ip in re.findall("0x[0-9a-f]+", block)]
    agreeing = {
        sample["tid"]
        for sample in result.samples
        if theirs.get(sample["tid"])
        == [int(frame["ip"], 16) for frame in sample["stack"][-len(names(sample)) :]]
    }
    assert database.pid in agreeing and len(agreeing) >= max(0.8 * len(theirs), 4)


def test_a_row_lock_wait_shows_under_its_function(database, attach):
    update = "update sbtest.sbtest1 set k = k + 1 where id = 1"
    profiler = attach("-p", database.pid, "-e", "off-cpu", "-g")
    with running(database.client(f"begin; {update}; select sleep(2); commit")):
        holding = database.client("show processlist")
        wait_until(lambda: "sleep(2)" in output_of(*holding), "the lock to be taken")
        began = time.monotonic()
        output_of(*database.client(update))
        waited = time.monotonic() - began
    samples = profiler.stop().samples
    waits = [
        s
        for s in samples
        if {"mysql_update", "pthread_cond_timedwait"}
        <= {name.lstrip("_").removesuffix("64") for name in names(s) if name}
    ]
    assert waited > 1 and seconds(waits) == pytest.approx(waited, abs=0.2)
    assert all(
        "handler::ha_index_read_map" in names(s) or "handler::read_range_first" in names(s)
        for s in waits
    )


@pytest.mark.needs("pgbench")
def test_postgresqls_stacks_are_whole(postgresql):
    with postgresql.under_load():
        result = run(*postgresql.target, "-g", "-F", 999, "-d", 2)
    assert len(result.count("pid")) >= 4
    assert result.share(lambda sample: sample["stack_end"] == "root") >= 0.99
    assert result.share(lambda sample: "PostgresMain" in names(sample)) > 0.7
