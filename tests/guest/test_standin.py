"""PEBS and IBS end to end, through the kernel's perf core and the stand-in driver of standin/."""

import base64
import functools
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx

from guests import Guest
from harness import output_of
from outcomes import files_of, in_guests, outcome_of
from profiling import has_chain, is_kernel

pytestmark = [
    pytest.mark.unprivileged,
    in_guests(Guest("amd64", "6.1", has_standin=True), Guest("amd64", "6.12", has_standin=True)),
]
outcome = functools.partial(outcome_of, "standin.sh")
SOURCES = {"skylake": "pebs", "sapphire-rapids": "pebs", "alder-lake": "pebs", "zen": "ibs"}
on_each_model = pytest.mark.parametrize("model", SOURCES)

# What the driver sends for each line of the target's data: instruction, level, latency, the rest.
SENT = [
    ("load", "L1", 5, {"tlb": "hit"}),
    ("load", "L2", 14, {"tlb": "hit"}),
    ("load", "RAM", 310, {"tlb": "miss"}),
    ("load", "L3 miss", 200, {}),
    ("store", "L1", None, {}),
    ("update", "L3", 90, {"snoop": "hitm"}),
    ("locked", "L3", 120, {"locked": True}),
]
LOADED, STORED = {0, 1, 2, 3, 5, 6}, {4, 5, 6}
LOADERS = {"load", "update", "locked"}


def target_of(guest, model):
    return json.loads(files_of("standin.sh", guest)[f"{model}.target"])


def in_user_code(samples):
    return [sample for sample in samples if not is_kernel(sample)]


def lines_of(guest, model, samples, op):
    """Checks that each sample is as it was sent, and returns the lines that were accessed."""
    target, lines = target_of(guest, model), set()
    assert {sample["pid"] for sample in samples} == {target["pid"]}
    for sample in in_user_code(samples):
        line, offset = divmod(int(sample["addr"], 16) - target["lines"], 64)
        instruction, level, latency, rest = SENT[line]
        assert (offset, sample["data"]) == (0, f"lines+{line * 64:#x}")
        assert (sample["ip"], sample["sym"]) == (hex(target[instruction]), "spin")
        assert sample["mem"] == {
            "op": op,
            "source": SOURCES[model],
            "level": level,
            "latency": latency if op == "load" else None,
            "tlb": None,
            "snoop": None,
            "locked": False,
            **rest,
        }
        lines.add(line)
    return lines


def check_stacks(samples):
    for sample in samples:
        assert sample["stack"][0]["ip"] == sample["ip"]
    for sample in in_user_code(samples):
        assert not any(is_kernel(frame) for frame in sample["stack"])
    assert sum(has_chain(sample, "main", "spin") for sample in samples) > 0.9 * len(samples)


def check_group(guest, model, result):
    loads = result.of(event="MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=3")
    assert lines_of(guest, model, loads, "load") == LOADED
    assert lines_of(guest, model, result.of(event="MEM_UOPS_RETIRED:ALL_STORES"), "store") == STORED


@on_each_model
def test_loads_come_out_as_sent(guest, model):
    result = outcome(guest, f"{model}.loads")
    assert lines_of(guest, model, result.samples, "load") == LOADED
    assert ", 0 lost" in result.stderr and "bypassed" not in result.stderr


@on_each_model
def test_a_stack_starts_at_the_precise_ip(guest, model):
    samples = outcome(guest, f"{model}.stacks").samples
    assert lines_of(guest, model, samples, "load") == LOADED
    check_stacks(samples)


@on_each_model
def test_the_load_and_store_group(guest, model):
    result = outcome(guest, f"{model}.group")
    check_group(guest, model, result)
    check_stacks(result.samples)


def test_a_small_core_has_its_own_events(guest):
    result = outcome(guest, "alder-lake.small-core")
    check_group(guest, "alder-lake", result)
    assert set(result.count("cpu")) == {1}


@pytest.mark.parametrize("model", ["skylake", "zen"])
def test_a_threshold_keeps_slow_loads(guest, model):
    assert lines_of(guest, model, outcome(guest, f"{model}.slow-loads").samples, "load") == {2, 3}


def box_names(svg):
    titles = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}title")
    return {title.text.split()[0] for title in titles}


def test_flame_graphs_show_the_precise_ips_and_the_data(guest):
    assert box_names(outcome(guest, "skylake.svg").text) >= {"main", *LOADERS}
    boxes = box_names(outcome(guest, "skylake.data-svg").text)
    start = target_of(guest, "skylake")["lines"]
    assert {name for name in boxes if name.startswith("0x")} == {
        hex(start + 64 * line) for line in LOADED
    }


@pytest.mark.needs("go")
def test_pprof_shows_the_precise_ips(guest, tmp_path):
    Path("loads.pprof").write_bytes(base64.b64decode(outcome(guest, "skylake.pprof").text))
    top = output_of(
        *"go tool pprof -symbolize=none -top -nodefraction=0 loads.pprof".split(),
        env={**os.environ, "GOCACHE": str(tmp_path.parent / "go-cache")},
    )
    rows = re.findall(r"^ *\d+ +([\d.]+)%.* (\S+)$", top, re.M)
    own = {name: float(share) for share, name in rows}
    assert all(own[name] > 0 for name in LOADERS) and own["load"] > own["update"]
    assert own.get("spin", 0) == own.get("getppid", 0) == 0


@pytest.mark.needs("go")
def test_flame_graphs_and_pprof_show_levels_and_latencies(guest, tmp_path):
    files, start = files_of("standin.sh", guest), target_of(guest, "skylake")["lines"]
    sent = {(hex(start + 64 * line), SENT[line][1], str(SENT[line][2])) for line in LOADED}
    for value in set().union(*sent):
        assert f"<title>{value} " in files["skylake.memory-svg"]
    Path("memory.pprof").write_bytes(base64.b64decode(files["skylake.memory-pprof"]))
    raw = output_of(
        *"go tool pprof -symbolize=none -raw memory.pprof".split(),
        env={**os.environ, "GOCACHE": str(tmp_path.parent / "go-cache")},
    )
    labels = re.findall(r"addr:\[(0x\w+)\] mem.latency:\[(\d+)\] mem.level:\[(.*?)\]", raw)
    assert {(address, level, latency) for address, latency, level in labels} == sent


def test_ibs_takes_an_update_for_a_store(guest):
    assert lines_of(guest, "zen", outcome(guest, "zen.stores").samples, "store") == STORED


def test_ibs_is_given_a_period_that_it_takes(guest):
    assert set(outcome(guest, "zen.period").count("period")) == {1000000}


def test_precise_cycles_on_amd(guest):
    user, best = outcome(guest, "zen.user-cycles"), outcome(guest, "zen.best-cycles")
    precise = {hex(target_of(guest, "zen")[name]) for name in ("store", *LOADERS)}
    assert set(user.count("ip")) == precise
    check_stacks(user.samples)
    assert {sample["ip"] for sample in in_user_code(best.samples)} == precise


def test_counting_ignores_precision(guest):
    cycles, clock = outcome(guest, "skylake.counts").lines
    assert cycles["count"] == approx(clock["count"], rel=0.1)


def test_refusals_are_explained(guest):
    assert "use ':P'" in outcome(guest, "sapphire-rapids.too-precise", 1).stderr
    assert "remove 'G'" in outcome(guest, "skylake.guests", 1).stderr


def test_throttling_that_only_the_auxiliary_leader_logs_is_told(guest):
    said = outcome(guest, "sapphire-rapids.throttled").stderr
    assert "mem_loads: the kernel throttled it" in said


def test_doctor_tries_the_load_event(guest):
    assert re.search(r"^ok +memory .*pebs", outcome(guest, "skylake.doctor").text, re.M)
    assert re.search(r"^limited +memory .*timer", outcome(guest, "kvm-guest.doctor").text, re.M)


def test_a_kvm_guest_without_the_load_event_uses_the_timer(guest):
    result = outcome(guest, "kvm-guest.both")
    assert "on the timer" in result.stderr
    assert {sample["mem"]["source"] for sample in result.samples} <= {"timer"}
    assert "--mem-source auto" in outcome(guest, "kvm-guest.insisted", 1).stderr


def test_an_event_that_small_cores_lack_runs_on_the_big_ones(guest):
    result = outcome(guest, "alder-lake.misses")
    assert result.of(cpu=0) and "does not exist on 1 of the 2 CPUs" in result.stderr
    misses, cycles = outcome(guest, "alder-lake.small-core-counts").lines
    assert (misses["count"], misses["time_running"]) == (None, 0) and cycles["count"] > 0


def test_a_limit_that_falls_between_two_cpus_is_followed_and_told(guest):
    result, limit = outcome(guest, "lowered"), int(files_of("standin.sh", guest)["limit"])
    assert limit < 20000 and result.of(cpu=1, sym="hot")
    assert f"lowered its highest rate to {limit} Hz" in result.stderr
    assert "perf_event_max_sample_rate=100000" in result.stderr
