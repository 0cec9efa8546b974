"""Starting workloads, profilers and databases. The tests and the benchmarks share it."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO, Any, Callable, Iterator, Sequence

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("BUILD", "build")
TGPROF = Path(os.environ.get("TGPROF", BUILD / "tgprof")).resolve()
WORKLOADS = ROOT / "tests" / "workloads"
PATIENCE = 60.0
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# tools/setup.sh installs conda-forge's MySQL here. Debian has none.
MYSQL = Path(os.environ.get("MYSQL_PREFIX", ROOT / "build/mysql"))


def words(command: Sequence[object]) -> list[str]:
    return [str(word) for word in command]


def compile_command(source: Path, compiler: str) -> list[object]:
    if source.suffix == ".go":
        architecture = "GOARCH=arm64" if compiler.startswith("aarch64") else "GOARCH="
        return ["env", architecture, "CGO_ENABLED=0", f"GOCACHE={BUILD}/go-cache", "go", "build"]
    if source.suffix == ".cc":
        compiler = {"clang": "clang++"}.get(compiler, compiler.replace("gcc", "g++"))
    return [compiler, "-O2", "-g", "-fomit-frame-pointer", "-pthread", "-D_GNU_SOURCE"]


def build(name: str, *flags: str, compiler: str = "gcc") -> Path:
    """Compiles a workload in C, C++ or Go, without frame pointers unless `flags` say otherwise."""
    (source,) = (path for path in WORKLOADS.glob(f"{name}.*") if path.suffix != ".h")
    text = source.read_bytes() + (WORKLOADS / "workload.h").read_bytes()
    key = hashlib.sha256(text + repr((flags, compiler)).encode()).hexdigest()[:12]
    binary = BUILD / "workloads" / key / name
    if not binary.exists():
        binary.parent.mkdir(parents=True, exist_ok=True)
        command = [*compile_command(source, compiler), *flags, "-o", binary, source]
        subprocess.run(words(command), check=True)
    return binary


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)


def cpu_seconds(pid: int) -> float:
    """Reads a process's CPU clock, by the id that clock_getcpuclockid() would give."""
    return time.clock_gettime(~pid << 3 | 2)


def read_line(stream: IO[bytes] | None) -> bytes:
    """Reads from an unbuffered pipe, and fails rather than hangs."""
    assert stream
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([stream], [], [], PATIENCE)[0]:
            raise TimeoutError(f"no whole line came after {line!r}")
        byte = stream.read(1)
        if not byte:
            break
        line += byte
    return line


class Process(subprocess.Popen[bytes]):
    """A process in a group of its own, which end() kills whole."""

    def __init__(self, command: Sequence[object], **options: Any) -> None:
        super().__init__(words(command), bufsize=0, start_new_session=True, **options)

    def end(self) -> None:
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.__exit__(None, None, None)


class Workload(Process):
    """One of tests/workloads, started and waiting for go()."""

    def __init__(self, command: Sequence[object], **options: Any) -> None:
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self.hello = self.read()

    def read(self) -> Any:
        return json.loads(read_line(self.stdout))

    def go(self) -> None:
        assert self.stdin
        self.stdin.write(b"\n")

    def finish(self) -> list[Any]:
        """Lets it run to its end, and returns what it said."""
        said, _ = self.communicate(b"\n", timeout=10 * PATIENCE)
        assert self.returncode == 0, f"{self.args!r} ended with {self.returncode}"
        return [json.loads(line) for line in said.splitlines()]


def cgroup_mount() -> Path:
    for line in Path("/proc/self/mounts").read_text().splitlines():
        if line.split()[2] == "cgroup2":
            return Path(line.split()[1])
    raise FileNotFoundError("cgroup v2 is not mounted")


@contextlib.contextmanager
def scratch_cgroup() -> Iterator[Path]:
    top = Path(tempfile.mkdtemp(prefix="tgprof-", dir=cgroup_mount()))
    try:
        yield top
    finally:
        (top / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (top / "cgroup.events").read_text(), "an empty cgroup")
        for directory, _, _ in os.walk(top, topdown=False):
            os.rmdir(directory)


def in_cgroup(cgroup: Path | None, *command: object) -> list[object]:
    if not cgroup:
        return list(command)
    cgroup.mkdir(parents=True, exist_ok=True)
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup, *command]


@contextlib.contextmanager
def running(command: Sequence[object], **options: Any) -> Iterator[Process]:
    process = Process(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.end()


def output_of(*command: object, **options: Any) -> str:
    done = subprocess.run(words(command), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed: {done.stdout}{done.stderr}"
    return str(done.stdout)


class MariaDB:
    """A private MariaDB or MySQL with sysbench's tables, reachable only through its socket."""

    def __init__(self, directory: Path, pid: int, rows: int) -> None:
        self.socket = directory / "socket"
        self.pid = pid
        self.rows = rows
        self.target = ["-p", pid]

    def client(self, sql: str | None = None) -> list[object]:
        """A command that runs `sql`, or else its standard input."""
        return ["mariadb", "--no-defaults", "-S", self.socket, "-N", *(["-e", sql] if sql else [])]

    def sysbench(self, *arguments: object, test: str = "oltp_read_write") -> list[object]:
        return [
            "sysbench",
            test,
            f"--mysql-socket={self.socket}",
            "--mysql-user=root",
            "--tables=4",
            f"--table-size={self.rows}",
            *arguments,
        ]

    def seconds_per_query(self, during: float) -> float:
        reading = """select unix_timestamp(sysdate(6)), variable_value
            from information_schema.global_status where variable_name = 'Questions'"""
        printed = output_of(*self.client(f"{reading}; do sleep({during}); {reading}"))
        began, before, ended, after = map(float, printed.split())
        return (ended - began) / (after - before)

    @contextlib.contextmanager
    def under_load(self, test: str = "oltp_read_write", *options: str) -> Iterator[None]:
        with running(self.sysbench("--threads=4", "--time=0", *options, "run", test=test)):
            query = self.client(
                "select count(*) >= 4 from information_schema.processlist where db = 'sbtest'"
            )
            wait_until(lambda: output_of(*query).strip() == "1", "sysbench to connect")
            yield


@contextlib.contextmanager
def serving_sysbench(
    command: Sequence[object], directory: Path, cgroup: Path | None, rows: int
) -> Iterator[MariaDB]:
    private = [
        "--skip-networking",
        f"--socket={directory}/socket",
        "--innodb-buffer-pool-size=256M",
        "--innodb-flush-log-at-trx-commit=0",
    ]
    with running(in_cgroup(cgroup, *command, *private)) as process:
        server = MariaDB(directory, process.pid, rows)
        wait_until(server.socket.exists, "the server's socket")
        output_of(*server.client("create database sbtest"))
        output_of(*server.sysbench("--threads=2", "prepare"))
        yield server


@contextlib.contextmanager
def mariadb(
    cgroup: Path | None = None, options: Sequence[str] = (), rows: int = 50000
) -> Iterator[MariaDB]:
    with tempfile.TemporaryDirectory(prefix="tgprof-") as name:
        common = ["--no-defaults", f"--datadir={name}/data", "--user=root"]
        output_of("mariadb-install-db", *common, "--skip-test-db")
        command = [shutil.which("mariadbd") or "/usr/sbin/mariadbd", *common, *options]
        with serving_sysbench(command, Path(name), cgroup, rows) as server:
            yield server


@contextlib.contextmanager
def mysql(cgroup: Path | None = None, rows: int = 50000) -> Iterator[MariaDB]:
    with tempfile.TemporaryDirectory(prefix="tgprof-") as name:
        command = [MYSQL / "bin/mysqld", "--no-defaults", f"--datadir={name}/data", "--user=root"]
        command += ["--skip-log-bin", "--innodb-doublewrite=0"]
        output_of(*command, "--initialize-insecure", "--innodb-flush-method=nosync")
        with serving_sysbench([*command, "--mysqlx=0"], Path(name), cgroup, rows) as server:
            yield server


class PostgreSQL:
    """A private cluster, reachable only through its own socket."""

    def __init__(self, directory: Path) -> None:
        newest = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.programs = Path(os.environ.get("POSTGRESQL_PROGRAMS", newest))
        self.where: list[object] = ["-h", directory, "-U", "postgres"]
        data = directory / "data"
        directory.chmod(0o1777)
        output_of(*AS_NOBODY, self.programs / "initdb", "-N", "-U", "postgres", data, cwd="/")
        self.command = [*AS_NOBODY, self.programs / "postgres", "-D", data, "-F", "-k", directory]
        self.command += ["-h", ""]
        self.pid = 0

    @property
    def target(self) -> list[object]:
        return ["-p", self.pid, "--children"]

    def wait_until_ready(self) -> None:
        is_ready = words([self.programs / "pg_isready", "-q", *self.where])
        wait_until(lambda: not subprocess.call(is_ready), "PostgreSQL")

    def client(self, sql: str | None = None) -> list[object]:
        """A command that runs `sql`, or else its standard input."""
        return [self.programs / "psql", "-XAtq", *self.where, *(["-c", sql] if sql else [])]

    def pgbench(self, *arguments: object) -> list[object]:
        return [self.programs / "pgbench", *self.where, *arguments, "postgres"]

    @contextlib.contextmanager
    def under_load(self, *arguments: object) -> Iterator[None]:
        with running(self.pgbench("-n", "-c", 4, "-T", 3600, *arguments)):
            query = self.client(
                "select count(*) >= 4 from pg_stat_activity where application_name = 'pgbench'"
            )
            wait_until(lambda: output_of(*query).strip() == "t", "pgbench to connect")
            yield


@contextlib.contextmanager
def postgresql(cgroup: Path | None = None) -> Iterator[PostgreSQL]:
    """A running cluster with pgbench's tables."""
    with tempfile.TemporaryDirectory(prefix="tgprof-") as name:
        server = PostgreSQL(Path(name))
        with running(in_cgroup(cgroup, *server.command), cwd="/") as process:
            try:
                server.pid = process.pid
                server.wait_until_ready()
                output_of(*server.pgbench("-i"))
                yield server
            finally:
                # Its children have sessions of their own, so only it can end them.
                process.send_signal(signal.SIGQUIT)
                process.wait()
