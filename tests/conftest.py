import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import harness
from profiling import Profiler


def pytest_runtest_setup(item):
    if os.geteuid() != 0 and not item.get_closest_marker("unprivileged"):
        reason = "loading BPF programs needs root"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin"):
                reason = f"{program} is not installed"
                is_required = os.environ.get("CI") and not marker.kwargs.get("optional")
                pytest.fail(reason) if is_required else pytest.skip(reason)


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


def is_workload(name):
    return any(harness.WORKLOADS.glob(f"{name}.*"))


@pytest.fixture
def start(cleanup):
    """Starts a workload, given by its name or as a command, and waits until it is ready."""

    def start_workload(program, *arguments, **options):
        if isinstance(program, str) and program.isidentifier() and is_workload(program):
            program = harness.build(program)
        workload = harness.Workload([program, *arguments], **options)
        cleanup.callback(workload.end)
        return workload

    return start_workload


@pytest.fixture
def attach(cleanup):
    """Starts tgprof and waits until its events are live."""

    def attach_profiler(*arguments, **options):
        profiler = Profiler(*arguments, **options)
        cleanup.callback(profiler.end)
        profiler.wait_until_tracing()
        return profiler

    return attach_profiler


@pytest.fixture
def profile(attach):
    """Profiles a waiting workload from its start to its end."""

    def profile_workload(workload, *arguments, **options):
        profiler = attach("-p", workload.pid, *arguments, **options)
        truth = workload.finish()
        result = profiler.finish()
        result.truth = truth
        return result

    return profile_workload


@pytest.fixture
def neighbour(start):
    """A busy process that no test targets."""
    workload = start("spinner", 600)
    workload.go()
    return workload


@pytest.fixture
def cgroup():
    with harness.scratch_cgroup() as path:
        yield path


@pytest.fixture(scope="session")
def database():
    with harness.scratch_cgroup() as top, harness.mariadb(top / "db") as server:
        server.cgroup = top / "db"
        yield server


@pytest.fixture(scope="session")
def mysql():
    if not (harness.MYSQL / "bin/mysqld").exists():
        reason = "MySQL is not installed: tools/setup.sh takes it from conda-forge with micromamba"
        is_required = os.environ.get("CI") and shutil.which("micromamba")
        pytest.fail(reason) if is_required else pytest.skip(reason)
    with harness.mysql(rows=5000) as server:
        yield server


@pytest.fixture(scope="session")
def postgresql():
    with harness.scratch_cgroup() as top, harness.postgresql(top / "db") as server:
        server.cgroup = top / "db"
        yield server


@pytest.fixture
def public_directory(cleanup):
    """A directory that every user can enter, with a copy of tgprof."""
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tgprof-")))
    path.chmod(0o1777)
    shutil.copy(harness.TGPROF, path)
    return path


@pytest.fixture
def plugins():
    """The libraries ./a.so and ./b.so, which spin in a_hot and b_hot."""
    for name in "ab":
        shutil.copy(harness.build("spinner", "-shared", "-fPIC", f"-DHOT={name}_hot"), f"{name}.so")
