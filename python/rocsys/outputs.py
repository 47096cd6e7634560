"""Reads the profiles of a run, for notebooks."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

PREFIX = re.compile(r"\|(?:(\d+)\|)?(\d*)>>> (?: *\|_)?(.*)", re.DOTALL)


def _profiles(directory: str | os.PathLike[str], component: str) -> dict[int | None, Path]:
    """Those of the latest run below the directory, by the number at the end of their names."""
    runs = sorted(Path(directory).rglob("*summary*.json"), key=lambda path: path.stat().st_mtime)
    if not runs:
        raise FileNotFoundError(
            f"there is no run in '{directory}'; name the directory that rocsys wrote"
        )
    prefix = runs[-1].name.rpartition("summary")[0]
    name = re.compile(rf"{re.escape(prefix + component)}(?:-(\d+))?\.json")
    found = ((name.fullmatch(path.name), path) for path in sorted(runs[-1].parent.iterdir()))
    profiles = {int(it[1]) if it[1] else None: path for it, path in found if it}
    if not profiles:
        raise FileNotFoundError(f"the run in '{runs[-1].parent}' has no profile of {component}")
    return dict(sorted(profiles.items(), key=lambda item: item[0] or 0))


def _rows(process: int | None, path: Path) -> Iterator[dict[str, Any]]:
    (profile,) = json.loads(path.read_bytes())["timemory"].values()
    for rank in profile["ranks"]:
        callers: list[dict[str, Any]] = []
        for node in rank["graph"]:
            parts = PREFIX.fullmatch(node["prefix"])
            assert parts
            del callers[node["depth"] :]
            total = node["entry"]["repr_data"]
            row = {
                "process": process,
                "rank": rank["rank"],
                "thread": int(parts[2] or 0),
                "depth": node["depth"],
                "name": parts[3],
                "path": (*(callers[-1]["path"] if callers else ()), parts[3]),
                "count": node["entry"]["laps"],
                "total": total,
                "unit": profile["unit_repr"],
            }
            callers.append(row)
            yield row


def read_frame(directory: str | os.PathLike[str], component: str = "wall_clock") -> Any:
    """A pandas frame, with a row for each call path of each thread and process."""
    import pandas

    profiles = _profiles(directory, component).items()
    return pandas.DataFrame([row for process, path in profiles for row in _rows(process, path)])


def _zeroed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _zeroed(item) for key, item in value.items()}
    return [_zeroed(item) for item in value] if isinstance(value, list) else 0


def _joined(paths: list[Path]) -> dict[str, Any]:
    """One profile of all. Hatchet needs every thread of every rank to have every call path."""
    nodes: dict[tuple[int, int, tuple[str, ...]], Any] = {}
    callees: dict[tuple[str, ...], dict[str, Any]] = {}
    for rank, file in enumerate(paths):
        ((stem, profile),) = json.loads(file.read_bytes())["timemory"].items()
        ((top,),) = profile.pop("graph", None) or profile["mpi"]
        pending: list[tuple[tuple[str, ...], Any]] = [((), it) for it in top["children"]]
        for above, entry in pending:
            path = (*above, entry["node"]["prefix"])
            nodes[rank, entry["node"]["tid"][0], path] = entry["node"]
            callees.setdefault(above, {}).setdefault(path[-1], entry["node"])
            pending += [(path, it) for it in entry["children"]]

    def below(rank: int, thread: int, above: tuple[str, ...]) -> Iterator[Any]:
        for name, model in callees.get(above, {}).items():
            blank = {side: _zeroed(model[side]) for side in ("inclusive", "exclusive")}
            node = nodes.get((rank, thread, (*above, name)), {**model, **blank, "tid": [thread]})
            yield {"node": node, "children": list(below(rank, thread, (*above, name)))}

    threads = sorted({thread for _, thread, _ in nodes})
    profile["mpi"] = [
        [{**top, "children": [it for thread in threads for it in below(rank, thread, ())]}]
        for rank in range(len(paths))
    ]
    return {"timemory": {stem: profile}}


def read_graph(
    directory: str | os.PathLike[str],
    component: str = "wall_clock",
    process: int | Literal["all"] | None = None,
) -> Any:
    """Hatchet's graph of one process: by its id or rank, or else the one with the lowest.

    With "all", the graph has every process, and numbers them as ranks in that order.
    """
    import hatchet

    profiles = _profiles(directory, component)
    if process == "all":
        return hatchet.GraphFrame.from_timemory(_joined(list(profiles.values())))
    if process is not None and process not in profiles:
        raise KeyError(f"the run has no process {process}, but {list(profiles)}")
    path = next(iter(profiles.values())) if process is None else profiles[process]
    return hatchet.GraphFrame.from_timemory(str(path))
