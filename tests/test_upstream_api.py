"""Upstream's user API and the functions of its dl.hpp, under both prefixes."""

import pytest
from harness import THREAD_CALLS, Outputs, build_linked, instrument, output_of, record, tree

CATEGORIES = "SELECT name, category FROM slice WHERE name != 'upstream' ORDER BY ts"


@pytest.fixture(params=["rocprofsys_", "omnitrace_"])
def program(request):
    return build_linked("upstream.c", f"-DPREFIX={request.param}")


def test_annotations_of_every_type_and_points_of_progress(program):
    assert output_of(program, "annotated") == "111111\n"
    recorded = record(program, "annotated")
    assert recorded.stdout == "000000\n"
    assert recorded.calls() == tree("annotated 1\n  plain 1")
    integers = {"size": 2, "i64": -3, "u64": 4, "i32": -7, "u32": 8, "i16": -10, "u16": 65535}
    others = {"cstr": "text", "f64": 5.5, "f32": 9.5, "pointer": 0x60, "at end": "yes"}
    (annotations,) = recorded.annotations("annotated")
    assert annotations == integers | others
    assert recorded.annotations("noted point") == [{"cstr": "text"}]
    (points,) = recorded.query("SELECT name FROM slice WHERE category = 'causal' ORDER BY ts")
    assert [point["name"] for point in points] == ["point", "noted point"]


def test_a_program_edits_the_table_of_callbacks(program):
    assert record(program, "configured").calls() == tree("wrapper 1\n  inner 1")


def test_a_program_that_switches_tracing_starts_with_it_off(program):
    selection = ["-R", "traced$"]
    assert instrument(program, "switches", flags=selection).totals == {
        "traced": 4,
        "while stopped": 1,
        **dict.fromkeys(THREAD_CALLS, 4),
    }
    from_start = instrument(program, "switches", flags=[*selection, "--init-enabled", "on"])
    assert from_start.totals["untraced"] == 2


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ([], ["host", "user", "mpi", "kokkos"]),
        (["--disable-categories", "user", "MPI"], ["host", "kokkos"]),
        (["--enable-categories", "mpi,user"], ["user", "mpi"]),
    ],
)
def test_categories_and_their_filters(program, flags, kept):
    recorded = record(program, "categories", flags=flags)
    assert recorded.query(CATEGORIES) == [[{"name": name, "category": name} for name in kept]]
    assert recorded.totals == dict.fromkeys(kept, 1)


def test_init_and_finalize_need_no_launcher(program):
    output_of(program, "own_recording", env={"OMNITRACE_TRACE": "on"})
    names = ["host", "user", "mpi", "kokkos", "bound"]
    assert Outputs("chosen").totals == dict.fromkeys(names, 1)
