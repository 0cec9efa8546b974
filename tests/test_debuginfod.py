"""--debuginfod, against Debian's server and a mock, both on loopback."""

import http.server
import os
import platform
import shutil
import threading
import time
from pathlib import Path

import pytest

from harness import TGPROF, build, output_of, running, wait_until
from profiling import refusal, run

FETCH = ["--debuginfod", "-F", 499]


@pytest.fixture(autouse=True)
def stripped():
    """./spinner, whose debug file is in ./served."""
    Path("served").mkdir()
    output_of("objcopy", "--only-keep-debug", build("spinner"), "served/debug")
    output_of("strip", "-o", "spinner", build("spinner"))


def asking(port, cache="cache"):
    return {
        "PATH": os.environ["PATH"],
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "DEBUGINFOD_CACHE_PATH": str(Path(cache).resolve()),
    }


@pytest.fixture
def mock(cleanup):
    """Answers every request with one file, but only once it is open."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.is_open.wait()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.file.read_bytes())

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.is_open, server.file = threading.Event(), Path("served/debug").resolve()
    server.env = asking(server.server_port)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    for end in server.server_close, server.shutdown, server.is_open.set:
        cleanup.callback(end)
    return server


@pytest.mark.needs("debuginfod", "ip")
def test_names_and_lines_come_from_a_real_server(cleanup):
    # It listens on every address, so it gets a network that has only loopback.
    script = "ip link set lo up && exec debuginfod -p 8002 -d index -F served 2> log >&2"
    shutil.copy("spinner", "served")
    environment = {"PATH": os.environ["PATH"] + ":/usr/sbin", "HOME": os.getcwd()}
    server = cleanup.enter_context(running(["unshare", "-n", "sh", "-c", script], env=environment))
    inside = ["nsenter", "-n", "-t", server.pid]
    ask = "exec 3<> /dev/tcp/127.0.0.1/8002 && printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3"
    ask = f"({ask} && cat <&3) 2> /dev/null; true"
    wait_until(lambda: Path("log").exists(), "the server")
    wait_until(
        lambda: 'scanned_files_total{source="file"} 2' in output_of(*inside, "bash", "-c", ask),
        "the server's scan",
    )

    def is_hot(sample):
        return sample["sym"] == "burn" and sample["file"].endswith("workload.h")

    command = ["--lines", "--", "./spinner", 0.8]
    assert run(*FETCH, *command, prefix=inside, env=asking(8002)).share(is_hot) > 0.4
    run("-F", 499, "-o", "saved.json", "--", "./spinner", 0.2, prefix=inside, env=asking(8002))
    assert '"hot"' not in Path("saved.json").read_text()
    Path("spinner").unlink()
    report = ["report", "saved.json", "--debuginfod", "--lines", "--format", "json"]
    assert run(*report, prefix=inside, env=asking(8002, "other")).share(is_hot) > 0.7


def test_a_late_file_is_used_once_it_arrives(mock, start, attach):
    workload = start(Path("spinner").resolve(), 2)
    profiler = attach("-p", workload.pid, *FETCH, env=mock.env)
    threading.Timer(1, mock.is_open.set).start()
    workload.finish()
    result = profiler.finish()
    names = [sample["sym"] for sample in result.of(dso=str(Path("spinner").resolve()))]
    assert "hot" not in names[:20] and "hot" in names[-20:]
    assert "came too early" in result.stderr and not result.lost


def test_a_stalled_server_costs_no_sample_and_spoils_no_later_run(mock, start, attach):
    workload = start(Path("spinner").resolve(), 600)
    workload.go()
    profiler = attach("-p", workload.pid, *FETCH, env=mock.env)
    time.sleep(1)
    began = time.monotonic()
    result = profiler.stop()
    assert time.monotonic() - began < 3
    assert len(result.samples) > 50 and not result.lost and "gave up" in result.stderr
    mock.is_open.set()
    assert run("-p", workload.pid, *FETCH, "-d", 0.7, env=mock.env).of(sym="hot")


def test_a_file_of_another_build_is_not_used(mock):
    mock.file = build("spinner", "-DHOT=other")
    mock.is_open.set()
    run("-F", 499, "-o", "saved.json", "--", "./spinner", 0.1)
    result = run("report", "saved.json", "--debuginfod", "--format", "json", env=mock.env)
    assert "another build" in result.stderr and result.samples and not result.of(sym="other")


def test_it_needs_a_url_and_is_not_linked():
    said = refusal("report", "saved.json", "--debuginfod", status=2, env={})
    assert "DEBUGINFOD_URLS" in said
    assert said == refusal("--debuginfod", "--", "true", status=2, env={})
    assert not any(name in output_of("ldd", TGPROF) for name in ("libdebuginfod", "libcurl"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the timer method is x86-64's")
def test_types_come_from_a_fetched_file(mock):
    Path("order.c").write_text("""
        struct order { long others[9], price; };
        __attribute__((noipa)) long price_of(struct order *order) {
            __builtin_ia32_clflush(&order->price);
            __builtin_ia32_mfence();
            return order->price + 1;
        }
        int main(void) { for (struct order *order = __builtin_calloc(1, 80);;) price_of(order); }
    """)
    output_of("gcc", "-O2", "-g", "-o", mock.file, "order.c")
    output_of("strip", "-o", "order", mock.file)
    mock.is_open.set()
    loads = ["-e", "mem_loads", "--mem-source", "timer", "--types", "--debuginfod", "-d", 1]
    assert run(*loads, "--", "./order", env=mock.env).of(type="order", member="price")
