"""The HTML page and the SVG in a browser, and `top` in a terminal."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import TGPROF, output_of, wait_until
from profiling import refusal
from recordings import AWKWARD, BARE, MS, call, report, sample, save, steady_server, waits

in_browser = pytest.mark.needs("chromium", "chromedriver")


@pytest.fixture
def browser():
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-sync",
        "disable-background-networking",
        "disable-component-update",
        "window-size=1300,1100",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument("--" + flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        driver.find = lambda selector: driver.find_element("css selector", selector)
        driver.pointer = lambda: webdriver.ActionChains(driver, duration=0)
        yield driver
        assert driver.get_log("browser") == []


def ten_seconds():
    """One thread works in `early` and then in `late`. Another has awkward names."""
    for tick in range(1000):
        common = {"time": 1798880000 + tick / 100, "period": 10_000_000}
        yield sample("early" if tick < 500 else "late", "serve", "main", **common)
        yield sample(AWKWARD[tick % len(AWKWARD)], "other", tid=841, comm="</script>", **common)
        yield sample(
            "serve", event="mem_loads", addr=hex(0x7000000 + tick * 64), region="<b>heap", **common
        )
    yield {"time": 1798880010, "event": "lost", "of": "cpu-clock", "lost": 1234}


@in_browser
@pytest.mark.unprivileged
def test_the_page(browser):
    report(save(ten_seconds()), "-o", "page.html")
    browser.get(Path("page.html").resolve().as_uri())

    def functions():
        rows = browser.find_elements("css selector", "#functions tr")
        cells = ([cell.text for cell in row.find_elements("tag name", "td")] for row in rows)
        return {name: float(own[:-1]) for own, _, _, name in cells}

    def point_at(canvas, across, y):
        element = browser.find(canvas)
        size = element.size
        return browser.pointer().move_to_element_with_offset(
            element, size["width"] * (across - 0.5), y - size["height"] / 2
        )

    def box_at(across, row):
        point_at("#flame", across, 18 * row + 9).perform()
        return browser.find("#tooltip").text.split("\n")[0]

    assert browser.find("#total").text == "20.00 s" and "1,234" in browser.find("#lost").text
    assert {"</script>", AWKWARD[1]} <= set(functions()) and not browser.find(
        "#heat"
    ).is_displayed()

    assert (box_at(0.1, 1), box_at(0.9, 1)) in [("main", "other"), ("other", "main")]
    point_at("#flame", 0.1 if box_at(0.1, 1) == "main" else 0.9, 27).click().perform()
    assert {box_at(0.1, 3), box_at(0.9, 3)} == {"early", "late"}, "zoomed in on main"

    browser.find("#search").send_keys("SERVE")
    assert browser.find("#matched").text == "50.0% matched"
    browser.find("#reset").click()

    next(
        row
        for row in browser.find_elements("css selector", ".thread")
        if "</script>-841" in row.text
    ).find_element("tag name", "input").click()
    assert functions() == {"early": 50, "late": 50, "main": 0, "serve": 0}

    width = browser.find("#activity").size["width"]
    point_at("#activity", 0.6, 10).click_and_hold().move_by_offset(
        width * 0.3, 0
    ).release().perform()
    assert functions()["late"] == 100
    assert float(browser.find("#total").text.split()[0]) == approx(3, abs=0.2)

    browser.find("#inverted").click()
    assert [box_at(0.5, row) for row in (1, 2, 3)] == ["late", "serve", "main"]

    browser.find("#event").send_keys("mem_loads")
    assert browser.find("#heat").is_displayed() and browser.find("#regions").text == "<b>heap"
    point_at("#heat-map", 0.5, 1).perform()
    assert "0x70000" in browser.find("#tooltip").text


@in_browser
@pytest.mark.unprivileged
def test_a_page_with_no_samples(browser):
    report("/dev/null", "-o", "page.html")
    browser.get(Path("page.html").resolve().as_uri())
    assert browser.find("#total").text == "No samples"


@in_browser
@pytest.mark.unprivileged
def test_the_page_starts_with_all_calls(browser):
    report(save([call("syscall:read", MS // 4), call("syscall:write", MS // 2)]), "-o", "page.html")
    browser.get(Path("page.html").resolve().as_uri())
    assert browser.find("#event option").text == "all calls (2 samples)"
    assert browser.find("#total").text == "750.0 us"
    roots = browser.execute_script("return childrenOf(flame.root).map(nameOfBox)")
    assert roots == ["syscall:write", "syscall:read"]


@in_browser
@pytest.mark.unprivileged
def test_the_svg(browser):
    report(save(ten_seconds()), "--event", "cpu-clock", "-o", "graph.svg")
    browser.get(Path("graph.svg").resolve().as_uri())
    late = browser.find_element("xpath", "//*[starts-with(text(), 'late (')]/../*[2]")
    assert late.size["width"] == approx(295, abs=2)
    late.click()
    assert late.size["width"] == approx(1180, abs=2)
    browser.find("#reset").click()
    assert late.size["width"] == approx(295, abs=2)
    browser.find("#search").click()
    browser.switch_to.alert.send_keys("serve")
    browser.switch_to.alert.accept()
    assert browser.find("#matched").text == "Matched 50.0%"


@pytest.mark.needs("tmux")
@pytest.mark.parametrize("key_to_leave", ["q", "C-c"])
def test_top(start, cleanup, key_to_leave):
    def tmux(*arguments):
        return output_of("tmux", "-S", "socket", "-f", "/dev/null", *arguments)

    def wait_for(pattern):
        wait_until(lambda: re.search(pattern, tmux("capture-pane", "-p"), re.S), pattern)
        return tmux("capture-pane", "-p")

    workload = start("threads", "pair", 600)
    workload.go()
    script = f"""trap : INT; echo before; stty -g > old; {TGPROF} top -p {workload.pid}
        echo status $?; stty -g > new; sleep 600"""
    tmux("new-session", "-d", "-x", 100, "-y", 20, "sh", "-c", script)
    cleanup.callback(tmux, "kill-server")
    assert "before" not in wait_for(r"(?=.*% .* hot )(?=.*% .* other_hot )")
    tmux("send-keys", "t")
    wait_for(r"(?=.*left-\d+ +hot)(?=.*right-\d+ +other_hot)")
    tmux("send-keys", "Down", "Enter")
    assert len(re.findall(r"hot +threads", wait_for(r"only thread.*FUNCTION"))) == 1
    for columns, rows in (10, 2), (60, 8):
        tmux("resize-window", "-x", columns, "-y", rows)
        time.sleep(0.3)
    tmux("send-keys", "Escape")
    wait_for(r"(?=.*% .* hot )(?=.*% .* other_hot )")
    tmux("resize-window", "-x", 100, "-y", 20)
    tmux("send-keys", key_to_leave)
    assert "FUNCTION" not in wait_for("status 0")
    wait_until(lambda: Path("new").exists() and Path("new").read_text(), "stty")
    assert Path("old").read_text() == Path("new").read_text()


@pytest.mark.unprivileged
@in_browser
def test_the_page_adds_waits_to_a_clock_whatever_its_name(browser):
    lines = [
        sample("f", event="cpu-clock", unit="count"),
        sample("f", event="mem_loads", mem={"op": "load", "source": "timer"}),
        sample("f", event="cpu", unit="ns"),
        sample("f", event="waits", unit="ns", fields={"state": "sleeping"}),
    ]
    report(save(lines), "-o", "page.html")
    browser.get(Path("page.html").absolute().as_uri())
    last_choice = "return eventChoices().pop().map(event => event.name)"
    assert browser.execute_script(last_choice) == ["cpu", "waits"]


@pytest.mark.unprivileged
@in_browser
def test_the_page_counts_waiting_only_for_the_sleepers_functions(browser):
    lines = waits()
    lines[2]["stack"].insert(0, {"ip": "0xffffffff81000000", "sym": "schedule"})
    report(save(lines), "-o", "page.html")
    browser.get(Path("page.html").absolute().as_uri())
    rows = [row.split() for row in browser.find("#functions").text.splitlines()]
    assert {row[-1]: row[:2] for row in rows} == {
        "lock": ["65.0%", "65.0%"],
        "read": ["15.0%", "15.0%"],
        "poll": ["10.0%", "10.0%"],
        "sort": ["10.0%", "10.0%"],
        "main": ["0.0%", "100.0%"],
        "schedule": ["0.0%", "15.0%"],
    }
    leftmost = "return flame.rows.flat().filter(at => !at.x).map(at => nameOfBox(at.box)).join()"
    sleeper, waker = "all,main,lock,[sleeping]", "woken by db,unlock,commit,main"
    assert browser.execute_script(leftmost) == f"{sleeper},{waker}"
    browser.find("#inverted").click()
    assert browser.execute_script(leftmost) == "all,[sleeping],lock,main"


@pytest.mark.needs("tmux")
def test_top_shows_states_wakers_and_calls(cleanup):
    def tmux(*arguments):
        return output_of("tmux", "-S", "socket", "-f", "/dev/null", *arguments)

    def wait_for(pattern):
        wait_until(lambda: re.search(pattern, screen(tmux), re.S), pattern)

    sleeper = subprocess.Popen([sys.executable, "-c", "import time\nwhile 1: time.sleep(0.01)"])
    cleanup.callback(sleeper.wait), cleanup.callback(sleeper.kill)
    options = ["-p", sleeper.pid, "-e", "off-cpu,syscall:*", "--by", "syscall,waker"]
    tmux("new-session", "-d", "-x", 100, "-y", 20, TGPROF, "top", *options)
    cleanup.callback(tmux, "kill-server")
    wait_for(r"STATE +SYSCALL +WAKER .* sleeping +\w+ +\[interrupt\].* runqueue +\w+ +\[none\]")
    tmux("send-keys", "t")
    wait_for(rf"STATE +THREAD .* sleeping +\S+-{sleeper.pid} .* runqueue +\S+-{sleeper.pid} ")
    tmux("send-keys", "e", "f")
    wait_for(r", calls .* MEAN +CALL .* \d\d\.\d ms +syscall:(clock_nanosleep|pselect6)")
    tmux("send-keys", "e")
    wait_for("STATE +FUNCTION")


@pytest.mark.needs("tmux")
def test_top_groups_and_filters(start, cleanup):
    def tmux(*arguments):
        return output_of("tmux", "-S", "socket", "-f", "/dev/null", *arguments)

    workload = start("threads", "pair", 600)
    workload.go()
    options = ["-p", workload.pid, "--by", "comm,sym", "--ignore", "other_*", "--where", "cpu>=0"]
    tmux("new-session", "-d", "-x", 100, "-y", 20, TGPROF, "top", *options)
    cleanup.callback(tmux, "kill-server")
    wait_until(lambda: re.search(r"\d\d samples.*% .* left  hot", screen(tmux), re.S), "a row")
    assert "COMM  SYM" in screen(tmux) and "other_hot" not in screen(tmux)


def screen(tmux):
    return tmux("capture-pane", "-p")


@in_browser
@pytest.mark.unprivileged
def test_a_large_page_keeps_its_totals_and_its_spikes(browser):
    def lines():
        yield from steady_server(400_000)
        for tick in range(100):
            yield {**BARE, "time": 1300 + tick / 100, "tid": 1, "sym": "spike"}

    report(save(lines()), "-o", "page.html")
    browser.get(Path("page.html").resolve().as_uri())
    weights = """choice.range = arguments[0] && arguments[0].map(part => part * data.buckets | 0);
        const sums = sumStacks();
        return [sums.total[0], sumFunctions(sums).self[data.names.indexOf("spike")]]"""
    assert browser.execute_script("return hasMergedCells")
    assert browser.execute_script(weights, None) == [400_100, 100]
    assert browser.execute_script(weights, [0.7, 0.8]) == approx([40_000, 100], rel=0.05)
    assert browser.execute_script(weights, [0.2, 0.7]) == approx([200_000, 0], rel=0.05)


def test_top_needs_a_terminal():
    assert "needs a terminal" in refusal("top", "-a", status=2)
