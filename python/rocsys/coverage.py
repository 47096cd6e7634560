"""Reads, adds up and writes the `coverage.json` of `rocsys instrument --coverage`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path


@dataclass(order=True)
class Details:
    """The visits of one function or basic block."""

    count: int = 0
    address: int = 0
    line: int = 0
    module: str = ""
    function: str = ""
    source: str = ""

    def __add__(self, other: Details) -> Details:
        return replace(self, count=self.count + other.count)


@dataclass
class Data:
    addresses: set[int] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


@dataclass
class Summary:
    """`count` of `size` points were visited."""

    count: int = 0
    size: int = 0
    covered: Data = field(default_factory=Data)
    possible: Data = field(default_factory=Data)

    def get_code_coverage(self) -> float:
        return _share(self.count, self.size)

    def get_module_coverage(self) -> float:
        return _share(len(self.covered.modules), len(self.possible.modules))

    def get_function_coverage(self) -> float:
        return _share(len(self.covered.functions), len(self.possible.functions))

    def get_uncovered_modules(self) -> set[str]:
        return self.possible.modules - self.covered.modules

    def get_uncovered_functions(self) -> set[str]:
        return self.possible.functions - self.covered.functions


def load(filename: str | os.PathLike[str]) -> tuple[Summary, list[Details]]:
    (contents,) = json.loads(Path(filename).read_bytes()).values()
    details = [Details(**row) for row in contents["coverage"]["details"]]
    return get_summary(details), details


def save(summary: Summary, details: Iterable[Details], filename: str | os.PathLike[str]) -> None:
    code = summary.get_code_coverage()
    shares = {"total": code, "addresses": code}
    shares |= {
        "modules": summary.get_module_coverage(),
        "functions": summary.get_function_coverage(),
    }
    contents = {
        "summary": {**asdict(summary), "coverage": shares},
        "details": list(map(asdict, details)),
    }
    Path(filename).parent.mkdir(parents=True, exist_ok=True)
    Path(filename).write_text(
        json.dumps({"rocprofsys": {"coverage": contents}}, indent=2, default=sorted)
    )


def concat(first: Iterable[Details], second: Iterable[Details]) -> list[Details]:
    """The points of both, with their visits added up and the most visited first."""
    points: dict[tuple[str, str, int], Details] = {}
    for point in [*first, *second]:
        key = (point.module, point.function, point.address)
        points[key] = points[key] + point if key in points else replace(point)
    return sorted(points.values(), reverse=True)


def get_summary(details: Iterable[Details]) -> Summary:
    summary = Summary()
    for point in details:
        summary.size += 1
        summary.count += point.count > 0
        for data in [summary.possible, summary.covered] if point.count else [summary.possible]:
            data.addresses.add(point.address)
            data.modules.add(point.module)
            data.functions.add(point.function)
    return summary


def get_top(details: Iterable[Details], n: int = 10) -> list[Details]:
    return sorted(details, reverse=True)[:n]


def get_bottom(details: Iterable[Details], n: int = 10) -> list[Details]:
    return sorted(details)[:n]
