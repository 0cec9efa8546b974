"""--queries, on real servers and on a stand-in whose statements are known."""

import gzip
import os
import random
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

import harness
from harness import build, output_of, running, wait_until, words
from profiling import names, run

needs_servers = pytest.mark.needs("mariadbd", "sysbench", "pgbench")
SERVERS = ["database", "mysql", "postgresql"]
STAND_INS = ["MARIADB", "MYSQL", "POSTGRESQL"]
STAND_INS_QUERY = "SELECT c FROM t WHERE id=?"
MIX = {"first": 6, "second": 3, "third": 1}
MIXED = "SELECT SUM({column}) AS {name} FROM {table} WHERE {key} BETWEEN {low} AND {high}"
SYSBENCH_MIX = """
require("oltp_common")
function thread_init()
    connection = sysbench.sql.driver():connect()
    statements = {}
    for i, text in ipairs({%s}) do
        statements[i] = connection:prepare(text)
        local low = statements[i]:bind_create(sysbench.sql.type.INT)
        local high = statements[i]:bind_create(sysbench.sql.type.INT)
        statements[i]:bind_param(low, high)
        low:set(i)
        high:set(i + 500)
    end
end
function event()
    for _, statement in ipairs(statements) do statement:execute() end
end
"""


def stand_in(kind, *flags):
    return build("database", f"-D{kind}", "-rdynamic", "-s", *flags)


def queries_in(result, function):
    return {sample["query"] for sample in result.of(sym=function)}


def notes(result):
    return [line for line in result.stderr.splitlines() if "query" in line]


def check_stand_in(result):
    assert queries_in(result, "in_statement") == {STAND_INS_QUERY}
    assert queries_in(result, "between_statements") == {None}
    assert notes(result) == []


@pytest.mark.parametrize("flags", [("-fPIC", "-pie"), ("-no-pie", "-fno-omit-frame-pointer")])
@pytest.mark.parametrize("kind", STAND_INS)
def test_a_thread_has_its_statement_only_while_it_runs(start, profile, kind, flags):
    workload = start(stand_in(kind, *flags), "thread", 0.03)
    check_stand_in(profile(workload, "--queries", "-F", 999))


def test_forks_have_it_from_their_first_sample(start, profile):
    workload = start(stand_in("POSTGRESQL"), "fleet", 0.005)
    result = profile(workload, "--children", "--queries", "-F", 4999)
    check_stand_in(result)
    assert len({sample["pid"] for sample in result.of(sym="in_statement")}) == 8


def test_several_servers_in_a_cgroup(start, attach, cgroup):
    """One is there at first, one is started there, and one is moved there."""
    commands = [(stand_in(kind), "thread", 0.15) for kind in STAND_INS]
    early = start(*harness.in_cgroup(cgroup, *commands[0]))
    moved = start(*commands[1])
    profiler = attach("--cgroup", cgroup, "--queries", "-F", 999)
    late = start(*harness.in_cgroup(cgroup, *commands[2]))
    (cgroup / "cgroup.procs").write_text(str(moved.pid))
    time.sleep(0.1)  # No real server runs a statement sooner after its exec.
    for server in (moved, early, late):
        server.go()
    for server in (moved, early, late):
        server.wait()
    result = profiler.stop()
    for server in (early, late):
        assert {s["query"] for s in result.of(sym="in_statement", pid=server.pid)} == {
            STAND_INS_QUERY
        }
    assert result.of(sym="in_statement", pid=moved.pid)[-1]["query"] == STAND_INS_QUERY


def test_a_deleted_server_on_an_overlay_in_another_namespace(start, profile):
    os.mkdir("private")
    script = f"""mount -t tmpfs none private && cd private && mkdir lower upper work root &&
        cp {stand_in("MARIADB")} lower/renamed &&
        mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work root &&
        exec root/renamed thread 0.03"""
    workload = start("unshare", "--mount", "sh", "-c", script)
    os.unlink(f"/proc/{workload.pid}/cwd/root/renamed")
    check_stand_in(profile(workload, "--queries", "-F", 999))


@pytest.mark.parametrize("kind", STAND_INS)
def test_a_thread_that_was_already_blocked(start, kind):
    workload = start(stand_in(kind), "blocked")
    result = run("-p", workload.pid, "-e", "off-cpu", "--queries", "-d", 0.05)
    assert set(result.count("query")) == {"UPDATE t SET c=?"}


@pytest.mark.parametrize("kind", ["MARIADB", "POSTGRESQL"])
def test_another_program_does_not_inherit_the_statement(start, profile, kind):
    result = profile(start(stand_in(kind), "exec", 0.02), "--queries", "-F", 999)
    assert queries_in(result, "in_statement") == {"SELECT ?"}
    assert {sample["query"] for sample in result.of(comm="sh")} == {None}


def test_one_line_says_why_a_build_is_not_understood(start, profile):
    program = stand_in("UNKNOWN_BUILD")
    result = profile(start(program, "fleet", 0.005), "--children", "--queries", "-F", 999)
    assert set(result.count("query")) == {None}
    (note,) = notes(result)
    assert str(program) in note and "_current_thd()" in note


@pytest.mark.parametrize("more", [(), ("--children",)])
def test_one_line_says_that_no_target_is_a_database(start, profile, more):
    result = profile(start("spinner", 0.05), "--queries", "-F", 999, *more)
    assert set(result.count("query")) == {None}
    (note,) = notes(result)
    assert "no target is a MariaDB, MySQL or PostgreSQL server" in note


def load(server, is_prepared, script=None):
    if isinstance(server, harness.PostgreSQL):
        return server.under_load("-M", "prepared" if is_prepared else "simple", *(script or ()))
    mode = f"--db-ps-mode={'auto' if is_prepared else 'disable'}"
    return server.under_load(script or "oltp_read_write", mode)


def samples_until(count, is_wanted, *arguments):
    """A busy machine takes longer to give as many."""
    samples = []

    def has_enough():
        samples.extend(filter(is_wanted, run(*arguments, "--queries", "-d", 0.4).samples))
        return len(samples) >= count

    wait_until(has_enough, f"{count} samples")
    return samples


@needs_servers
@pytest.mark.parametrize("is_prepared", [False, True])
@pytest.mark.parametrize("name", SERVERS)
def test_samples_inside_a_statement_have_it(request, name, is_prepared):
    server = request.getfixturevalue(name)
    inside = {"mysql_execute_command", "PortalRun"}
    with load(server, is_prepared):
        samples = samples_until(300, lambda s: inside & set(names(s)), *server.target, "-gF", 2999)
    found = Counter(sample["query"] for sample in samples)
    assert found[None] <= 0.05 * len(samples)
    if name == "postgresql":
        assert found["UPDATE pgbench_accounts SET abalance = abalance + ? WHERE aid = ?;"]
    else:
        assert any(f"SELECT c FROM sbtest{table} WHERE id=?" in found for table in range(1, 5))
    # sysbench has nine statements for each of four tables, and pgbench five.
    assert len(found) <= (8 if name == "postgresql" else 39)


def plant_mix(name):
    """Statements that cost the same. Returns them, and the script that runs them in the mix."""
    if name == "postgresql":
        parts = dict(column="abalance", table="pgbench_accounts", key="aid")
        for alias in MIX:
            text = MIXED.format(name=alias, low=":low", high=":high", **parts)
            Path(alias).write_text(f"\\set low random(1, 9)\n\\set high :low + 500\n{text}\n")
        script = [f"--file={alias}@{weight}" for alias, weight in MIX.items()]
    else:
        parts = dict(column="k", table="sbtest1", key="id")
    texts = {alias: MIXED.format(name=alias, low="?", high="?", **parts) for alias in MIX}
    if name != "postgresql":
        listed = [repr(texts[alias]) for alias, weight in MIX.items() for _ in range(weight)]
        script = "./mix.lua"
        Path(script).write_text(SYSBENCH_MIX % ",".join(listed))
    return texts, script


@needs_servers
@pytest.mark.parametrize("is_prepared", [False, True])
@pytest.mark.parametrize("name", SERVERS)
def test_shares_are_those_of_a_planted_mix(request, name, is_prepared):
    server = request.getfixturevalue(name)
    texts, script = plant_mix(name)
    with load(server, is_prepared, script):
        samples = samples_until(3000, lambda sample: sample["query"], *server.target, "-F", 9999)
    shares = {q: n / len(samples) for q, n in Counter(s["query"] for s in samples).items()}
    assert shares == pytest.approx({texts[alias]: MIX[alias] / 10 for alias in MIX}, abs=0.05)


@needs_servers
@pytest.mark.parametrize("name", SERVERS)
def test_an_idle_connection_has_none(request, cleanup, name):
    server = request.getfixturevalue(name)
    unbuffered = [] if name == "postgresql" else ["--unbuffered"]
    client = harness.Process(
        [*server.client(), *unbuffered], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    cleanup.callback(client.end)
    client.stdin.write(b"select 7 as finished;\n")
    assert harness.read_line(client.stdout) == b"7\n"
    result = run(*server.target, "-e", "off-cpu", "--queries", "-d", 0.05)
    assert result.samples and "select ? as finished" not in result.text


@needs_servers
def test_parallel_workers_have_their_leaders(postgresql, attach):
    query = "select sum(length(md5(filler || aid))) from pgbench_accounts"
    eager = "set parallel_setup_cost = 0; set min_parallel_table_scan_size = 0"
    profiler = attach(*postgresql.target, "--queries", "-g", "-F", 999)
    output_of(*postgresql.client(eager), "-c", query)
    in_workers = [
        sample["query"]
        for sample in profiler.stop().samples
        if {"ParallelQueryMain", "standard_ExecutorRun"} <= set(names(sample))
    ]
    assert set(in_workers) == {query}


@needs_servers
def test_a_launched_server_with_a_thread_pool(attach, tmp_path):
    os.mkdir("data")
    shutil.copy(shutil.which("mariadbd") or "/usr/sbin/mariadbd", "renamed")
    options = "--no-defaults --user=root --skip-networking --skip-grant-tables --skip-innodb"
    options += " --default-storage-engine=Aria --thread-handling=pool-of-threads"
    script = f"./renamed {options} --datadir=$PWD/data --socket=$PWD/socket 2> log; true"
    arguments = ["--children", "--queries", "-e", "cpu-clock,off-cpu", "-g", "-F", 999]
    profiler = attach(*arguments, "--", "sh", "-c", script)
    server = harness.MariaDB(tmp_path, 0, 0)
    wait_until(server.socket.exists, "the server's socket")
    with running(server.client("do sleep(0.2)")) as other:
        output_of(*server.client("do benchmark(300000, md5('x'))"))
        other.wait()
    output_of(*server.client("shutdown"))
    result = profiler.finish()

    def under(function):
        return {sample["query"] for sample in result.samples if function in names(sample)}

    assert under("Item_func_benchmark::val_int") == {"do benchmark(?, md5(?))"}
    assert under("Item_func_sleep::val_int") == {"do sleep(?)"}
    idle = [s for s in result.of(event="off-cpu") if "epoll_wait" in names(s)]
    assert {sample["query"] for sample in idle} == {None}


SECRET_WORD, SECRET_NUMBER = b"zqzq", b"8675309867"


class Statements:
    """Makes valid statements, full of secrets, for a session with the given settings."""

    def __init__(self, seed, is_mysql, has_escapes, has_double_quotes=False, is_gbk=False):
        self.random = random.Random(seed)
        self.is_mysql, self.has_escapes = is_mysql, has_escapes
        self.has_double_quotes = has_double_quotes
        self.letters = [b"\xbf\\", b"\xb0\xa1"] if is_gbk else ["é".encode(), "名".encode()]

    def body(self, quote, has_escapes):
        pieces = [b" ", b",", b")", b"--", b"/*", b"*/", b"#", b"`", b"$$", b" and ", *self.letters]
        pieces += [quote * 2, b'"' if quote == b"'" else b"'", SECRET_WORD, SECRET_NUMBER]
        pieces += [b"\\" + quote, b"\\\\"] * 2 if has_escapes else [b"\\"] * 4
        return SECRET_WORD + b"".join(self.random.choices(pieces, k=self.random.randrange(6)))

    def quoted(self, prefix=b"", quote=b"'", has_escapes=None):
        has_escapes = self.has_escapes if has_escapes is None else has_escapes
        return prefix + quote + self.body(quote, has_escapes) + quote

    def literal(self):
        spellings = [b"%s", b"-%s", b"1.%s", b".%se-3", b"x'%s'"]
        choices = [spelling % SECRET_NUMBER for spelling in spellings]
        choices += [self.quoted(), self.quoted(), self.quoted(), self.quoted(b"N")]
        if self.is_mysql:
            choices += [b"0x" + SECRET_NUMBER, self.quoted(b"_binary ")]
            choices += [self.quoted() + b" " + self.quoted()]
            choices += [self.quoted(quote=b'"')] * 2 * self.has_double_quotes
        else:
            escaped = self.quoted(b"E", has_escapes=True)
            choices += [escaped, escaped + b"\n" + self.quoted(has_escapes=True)]
            choices += [b"$a$ " + self.body(b"'", False) + b" $a$"]
        return self.random.choice(choices)

    def gap(self):
        comments = [b" /* %s' */ ", b" -- %s'\n", b" # %s'\n" if self.is_mysql else b"/*/**/%s*/"]
        return self.random.choice([b" "] * 6 + [comment % SECRET_WORD for comment in comments])

    def statement(self):
        count = self.random.choice([1, 2, 3, 5, 150])
        columns = b",".join(self.gap() + self.literal() for _ in range(count))
        sleep = b"sleep" if self.is_mysql else b"pg_sleep"
        return b"select %s(0.001) as planted,%s;\n" % (sleep, columns)


SESSIONS = {
    "mysql": [
        (b"set sql_mode = ''", "utf8mb4", dict(has_escapes=True, has_double_quotes=True)),
        (b"set sql_mode = 'ANSI_QUOTES'", "utf8mb4", dict(has_escapes=True)),
        (b"set sql_mode = 'NO_BACKSLASH_ESCAPES'", "utf8mb4", dict(has_escapes=False)),
        (b"set sql_mode = ''", "gbk", dict(has_escapes=True, is_gbk=True)),
    ],
    "postgresql": [
        (b"set standard_conforming_strings = on", None, dict(has_escapes=False)),
        (b"set standard_conforming_strings = off", None, dict(has_escapes=True)),
    ],
}


@needs_servers
@pytest.mark.parametrize("name", SERVERS)
def test_no_literal_reaches_any_output(request, attach, name):
    server, is_mysql = request.getfixturevalue(name), name != "postgresql"
    files = [f"out.{suffix}" for suffix in ("json", "folded", "svg", "html", "pb.gz")]
    outputs = [word for file in files for word in ("-o", file)]
    profiler = attach(*server.target, "-e", "off-cpu,cpu-clock", "--queries", "-g", *outputs)
    sessions = SESSIONS["mysql" if is_mysql else name]
    for seed, (setting, charset, traits) in enumerate(sessions):
        statements = Statements(seed, is_mysql, **traits)
        script = [setting + b";\n", *(statements.statement() for _ in range(100))]
        if is_mysql:
            options = ["--comments", "--binary-mode", f"--default-character-set={charset}"]
        else:
            # Only with -c does psql send the text without parsing it, which it would get wrong.
            options = ["-vON_ERROR_STOP=1", *("-c" + os.fsdecode(text) for text in script)]
        client = words([*server.client(), *options])
        done = subprocess.run(client, input=b"".join(script), capture_output=True)
        assert done.returncode == 0 and SECRET_WORD in done.stdout, done.stderr
    result = profiler.stop()
    assert Path("out.json").read_text().count(" as planted,") >= 90 * len(sessions)
    written = [result.stderr.encode(), gzip.decompress(Path(files.pop()).read_bytes())]
    written += [Path(file).read_bytes() for file in files]
    written += [run("report", "out.json", "--format", f).text.encode() for f in ("text", "perf")]
    for format in ("table", "folded", "svg", "html"):
        written.append(run("report", "out.json", "--by", "query", "--format", format).text.encode())
        assert b"planted" in written[-1], format
    for output in written:
        assert SECRET_WORD not in output and SECRET_NUMBER not in output
