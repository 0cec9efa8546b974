"""Classes from vtables, in binaries without DWARF."""

import platform

import pytest

from harness import build
from profiling import run

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the timer method is x86-64's"
)

TYPES = ["-e", "mem_loads", "--mem-source", "timer", "--types"]
STRINGBUF = "std::__cxx11::basic_stringbuf<char, std::char_traits<char>, std::allocator<char> >"


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", "-s"),
        ("clang", "-s -fuse-ld=lld -fsized-deallocation"),
        ("gcc", "-s -fno-pie -no-pie"),
        ("gcc", "-s -static"),
        ("gcc", "-g0 -fno-rtti"),
    ],
)
def test_a_class_is_named_only_where_it_is_certain(start, profile, compiler, flags):
    workload = start(build("classes", *flags.split(), compiler=compiler))
    result = profile(workload, *TYPES, "-F", 9999)
    found = {line["name"]: result.of(addr=hex(line["address"])) for line in result.truth}
    assert {sample["data"] for sample in found.pop("vtable")} == {"vtable for shop::Order+0x18"}
    slots = {sample["data"] for sample in found.pop("GOT")}
    assert slots == {"GOT entry for getppid+0x0"} or "-static" in flags
    assert {name: {(s["type"], s["member"]) for s in some} for name, some in found.items()} == {
        "order": {("shop::Order", "+0x68")},
        "second base": {("Both", "+0x28")},
        "first member": {("Small", "+0x8")},
        "beyond": {(None, None)},
        "lookalike": {(None, None)},
        "library": {
            (
                STRINGBUF,
                "+0x8",
            )
        },
    }
    assert {sample["type_source"] for sample in found["order"]} == {"vtable"}


def test_a_class_of_unknown_size_reaches_as_far_as_it_is_addressed(start, profile):
    """Nothing in this binary tells a member of Small from one of the struct that Small starts."""
    result = profile(start(build("classes", "-s", compiler="clang")), *TYPES, "-F", 9999)
    found = {
        line["name"]: {(s["type"], s["member"]) for s in result.of(addr=hex(line["address"]))}
        for line in result.truth
    }
    assert found["order"] == {("shop::Order", "+0x68")} and found["lookalike"] == {(None, None)}
    assert found["beyond"] == {("Small", "+0x40")}


@pytest.mark.needs("mariadbd", "sysbench")
def test_a_stripped_server_has_classes(database):
    with database.under_load():
        result = run("-p", database.pid, *TYPES, "-d", 2)
    heap = [s for s in result.samples if (s["region"] or "").startswith(("[heap", "[anon"))]
    assert sum(bool(sample["type"]) for sample in heap) > 0.12 * len(heap)
    assert {"THD", "ha_innobase"} <= set(result.count("type"))
