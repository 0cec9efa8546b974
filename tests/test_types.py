"""The types and members of memory samples, from DWARF."""

import platform
import re
import shutil

import pytest

from harness import build, output_of
from profiling import tgprof

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the timer method is x86-64's"
)

LOADS = ["-e", "mem_loads", "--mem-source", "timer", "-F", 2999]

# What each function of structs.c reads, with the offsets in the cache line.
STRUCTS = {
    "stepped": {"order.header.flags": [4], "order.price": [8], "order.quantity": [16]},
    "indexed": {
        "order.urgent|kind": [24],
        "order.discount.{whole|real}": [32],
        "order.history[]": range(40, 56, 2),
    },
    "indirect": {"line_t.weight": [0], "line_t.order": [8], "order.price": [8]},
    "hashed": {"entry.key": [0], "entry.next": [8], "entry.value": [16]},
    "intrusive": {"entry.value": [16], "entry.link.next": [24], "link.next": [24]},
    "global": {"(anonymous).misses": [8]},
}
CONTAINERS = {
    "in_vector": r"shop::Item\.(price|stock)|std::vector<.*\._M_(start|finish)",
    "in_map": r"std::_Rb_tree_node.*\._M_(left|right|storage\.(first|second\.price))"
    r"|std::_Rb_tree_node_base \*|std::map<.*",
    "in_hash": r"std::__detail::_Hash_node.*\._M_(nxt|storage\.(first|second\.price))"
    r"|std::__detail::_Hash_node_base \*|std::unordered_map<.*",
    "in_list": r"std::_List_node<shop::Item>\._M_(next|storage\.stock)"
    r"|std::__detail::_List_node_base\._M_next|std::__cxx11::list<.*",
    "in_shapes": r"shop::(Shape|Box)\.(_vptr|scale|width)|std::(unique_ptr|vector)<.*",
}


def name_of(sample):
    return ".".join(filter(None, [sample["type"], sample["member"]]))


def loads_in(result, function):
    return [s for s in result.of(sym=function) if not (s["region"] or "").startswith("[stack")]


def check_structs(result):
    for function, truth in STRUCTS.items():
        samples = loads_in(result, function)
        typed = [sample for sample in samples if sample["type"]]
        assert len(typed) >= 0.9 * len(samples) > 10, function
        for sample in typed:
            assert name_of(sample) in truth and sample["type_source"] == "dwarf", sample
            assert not sample["addr"] or int(sample["addr"], 16) % 64 in truth[name_of(sample)]
    casts = loads_in(result, "cast") + loads_in(result, "past_the_end")
    assert casts and {sample["type"] for sample in casts} <= {None, "message"}


@pytest.mark.needs("clang")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-4 -gz -fno-pie -no-pie"])
def test_structs(start, profile, compiler, flags):
    workload = start(build("structs", *flags.split(), compiler=compiler), 0.04)
    check_structs(profile(workload, *LOADS, "--types"))


@pytest.mark.needs("clang")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_containers(start, profile, compiler):
    result = profile(start(build("containers", compiler=compiler), 0.06), *LOADS, "--types")
    named = total = 0
    for function, truth in CONTAINERS.items():
        for sample in loads_in(result, function):
            assert sample["type_source"] != "dwarf" or re.fullmatch(truth, name_of(sample)), sample
            named += sample["type_source"] == "dwarf" and bool(sample["member"])
            total += 1
    assert named >= 0.9 * total > 100


@pytest.mark.needs("dwz", optional=True)
def test_a_separate_compressed_file_that_shares_its_types(start, profile, tmp_path):
    for name in "ab":
        shutil.copy(build("structs", "-gdwarf-5"), name)
    output_of("dwz", "-m", tmp_path / "shared.debug", "a", "b")
    output_of("objcopy", "--only-keep-debug", "--compress-debug-sections=zstd", "a", "a.debug")
    output_of("objcopy", "--strip-debug", "--add-gnu-debuglink=a.debug", "a")
    check_structs(profile(start(tmp_path / "a", 0.04), *LOADS, "--types"))


def test_a_cache_line_lists_its_members(start, profile):
    result = profile(start(build("structs", "-gdwarf-5"), 0.02), *LOADS, "--types")
    table = tgprof("report", "-", "--by", "cacheline", input=result.text.encode()).text
    assert "MEMBERS" in table and "order.header.flags +4" in table
    table = tgprof("report", "-", "--by", "type,member", input=result.text.encode()).text
    assert re.search(r"entry +value\n", table) and re.search(r"\[unknown\] +\[unknown\]", table)


def test_without_dwarf_nothing_has_a_type(start, profile):
    result = profile(start(build("structs", "-g0"), 0.02), *LOADS, "--types")
    assert {sample["type"] for sample in result.of(sym="stepped")} == {None}
