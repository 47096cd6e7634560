"""Components that a program registers itself."""

import pytest
from harness import TIME_ALL, build_linked, instrument, record
from parallel import MPICH


@pytest.fixture
def program():
    return build_linked("own_components.c")


def items(outputs):
    return {name: it["items"] for name, it in outputs.values.items() if "items" in it}


def test_each_region_has_its_own_part_among_traced_functions(program):
    traced = instrument(program, "10", flags=TIME_ALL)
    assert (traced.status, traced.summary["losses"]) == (0, {})
    taken, invalid = traced.stdout.splitlines()
    assert "'items'" in taken
    assert "'../x'" in invalid
    assert items(traced) == {"outer": 74, "inner": 60}
    rows = [(it["LABEL"].split()[-1], it["COUNT"]) for it in traced.rows("items")]
    assert rows == [("outer", "1"), ("|_inner", "10")] * 2
    own = traced.hatchet("items").dataframe.groupby("name")["sum.items"].sum()
    assert own.to_dict() == {"outer": 14, "inner": 60}


def test_a_component_does_not_take_the_place_of_another_output(program):
    recorded = record(program, "10")
    names = {path.name.partition("-")[0] for path in recorded.directory.rglob("*.json")}
    assert {"summary", "own_summary"} <= names
    assert recorded.values["outer"]["own_summary"] == 8 * 74


def test_a_flight_recorder_keeps_their_totals(program):
    recorded = record(program, "300000", flags=["--flight-recorder-mb", "1"])
    assert recorded.summary["timeline_from_ns"] > 0
    assert items(recorded) == {"outer": 1_800_014, "inner": 1_800_000}


def test_they_add_up_over_the_ranks_of_a_job(program):
    job = MPICH.record(3, program, "10").succeeded()
    assert items(job) == {"outer": 3 * 74, "inner": 3 * 60}
