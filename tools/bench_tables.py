"""The comparisons that the benchmark's rows are made of, printed as Markdown tables."""

from __future__ import annotations

import contextlib
import functools
import statistics
from dataclasses import replace
from typing import Callable, Iterator, Sequence

from harness import Workload, build
from measure import Cost, Tool, alternate, measure, median, on_and_off, paired, ratio, slowdown


def table(title: str, headings: str, lines: Sequence[Sequence[object]]) -> None:
    rule = ["---"] * len(headings.split("|"))
    body = "".join(f"| {' | '.join(map(str, line))} |\n" for line in [rule, *lines])
    print(f"### {title}\n\n| {headings.replace('|', ' | ')} |\n{body}", flush=True)


def starter(name: str, *arguments: object) -> Callable[[], Workload]:
    return lambda: Workload([build(name), *arguments])


@contextlib.contextmanager
def started(name: str, *arguments: object) -> Iterator[Workload]:
    workload = starter(name, *arguments)()
    try:
        yield workload
    finally:
        workload.end()


def added(costs: Sequence[Cost], alone: Sequence[Cost]) -> str:
    """For a count of events, the time for each. For one long piece of work, a share."""
    if median(alone, "target") < 0.01:
        return (
            f"{statistics.median(paired(costs, alone, 'target', lambda a, b: a - b)) * 1e9:.0f} ns"
        )
    return f"{100 * (ratio(costs, alone, 'target') - 1):.1f}%"


def own_columns(own: Sequence[Cost], first: Sequence[Cost]) -> list[str]:
    return [
        f"{median(own, 'cpu') * 1e3:.0f} ms",
        f"{ratio(own, first):.1f}",
        f"{median(own, 'peak_mb'):.0f} MB",
    ]


def compare(title: str, start: Callable[[], Workload], tools: dict[str, Tool]) -> None:
    contenders: dict[str, Callable[[], Cost]] = {"alone": lambda: measure(None, start)}
    for name, tool in tools.items():
        contenders[name] = functools.partial(measure, tool, start)
        contenders[f"beside {name}"] = functools.partial(measure, tool, start, True)
    costs = alternate(contenders)
    first = next(iter(tools))

    def line(label: str, own: Sequence[Cost], beside: Sequence[Cost]) -> list[object]:
        return [
            label,
            *own_columns(own, costs[first]),
            added(own, costs["alone"]),
            added(beside, costs["alone"]),
            f"{median(own, 'lost'):.0f}",
        ]

    floor = costs[f"beside {first}"]
    table(
        title,
        "|CPU|Ratio|Peak memory|Added to target|Added to another process|Lost",
        [
            *(line(name, costs[name], costs[f"beside {name}"]) for name in tools),
            line("floor", floor, floor),
        ],
    )


def slowdowns(title: str, pid: int, work: Callable[[], float], tools: dict[str, Tool]) -> None:
    with started("spinner") as idle:
        watchers = {name: (replace(tool, afterwards=()), pid) for name, tool in tools.items()}
        watchers["floor"] = next(iter(tools.values())), idle.pid
        changes = on_and_off(work, watchers)
    table(title, "|Added to target", [[name, slowdown(changes[name])] for name in watchers])
