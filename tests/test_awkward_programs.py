"""Components and the C library, in programs that make measuring hard."""

import os
from pathlib import Path

import pytest
from harness import ROCSYS, Outputs, build, build_linked, instrument, output_of, record, run

# Only PAPI understands the modifier.
PAPI_EVENT = "perf::TASK-CLOCK:u=1"


@pytest.fixture
def program():
    return build_linked("awkward.c")


@pytest.fixture
def papi():
    if (reason := output_of(build("papi_counts.c", "-lpapi"), PAPI_EVENT).strip()) != "counts":
        pytest.skip(f"PAPI cannot count on this machine: {reason}")


def alone(*command, **settings):
    variables = {f"ROCSYS_{name.upper()}": value for name, value in settings.items()}
    result = run(*command, env={**os.environ, "ROCSYS_OUTPUT_PATH": "alone", **variables})
    assert result.returncode == 0, result.stderr
    return Outputs("alone"), result.stderr


def test_a_jump_out_of_a_reading_does_not_end_the_measuring(program):
    flags = ["--timemory-components", "minor_page_faults"]
    values = instrument(program, "jumps_out_of_handlers", flags=flags).values["afterwards"]
    assert list(values.values()) == pytest.approx([100], abs=5)


def test_clocks_leave_out_the_readings_of_slower_components(program):
    flags = ["--timemory-components", "read_char", "monotonic_clock", "page_rss", "wall_clock"]
    recorded = record(program, "empty_regions", flags=flags)
    whole, empty = (float(row["MIN"]) for row in recorded.rows("wall_clock")[:2])
    shortest = min(region["monotonic_clock"] for region in recorded.annotations("empty"))
    assert empty <= shortest + 1e-6
    assert shortest < whole / 2000 / 10


@pytest.mark.usefixtures("papi")
def test_papi_can_be_opened_again_and_with_several_events(program):
    output_of(program, "reopens_papi")
    events = [PAPI_EVENT, "perf::PAGE-FAULTS:u=1"]
    assert set(events) <= set(
        record(program, "empty_regions", flags=["-C", *events]).values["empty"]
    )


@pytest.mark.usefixtures("papi")
def test_papi_neither_reads_the_programs_files_nor_overruns_its_stack(program):
    flags = ["--papi-events", PAPI_EVENT]
    closed = instrument(program, "reuses_low_descriptors", flags=flags, verb="run")
    assert (closed.status, closed.values["after"]) == (0, {})
    assert PAPI_EVENT in closed.values["before"]
    small = instrument(program, "small_signal_stack", flags=flags)
    assert (small.status, small.values["leaf"]) == (0, {})


def test_a_stopwatch_is_not_passed_on_to_a_thread_with_the_same_id(program):
    output_of(program, "stopwatch_of_an_ended_thread")


def test_a_recording_outlasts_the_main_thread(program):
    outputs, _ = alone(program, "main_thread_ends_first")
    assert outputs.totals == {"pthread_create": 1, "late": 10}


def test_a_stop_before_init_holds_and_allocations_need_a_launcher(program):
    outputs, stderr = alone(program, "stops_before_init", timemory_components="malloc_gotcha")
    assert (outputs.totals, outputs.summary["losses"]) == ({"wanted": 1}, {})
    assert "leaving out malloc_gotcha" in stderr


def test_a_window_or_category_that_leaves_nothing_is_told(program):
    for flags in (["-w", "100"], ["--disable-categories", "user"]):
        assert "check the window" in record(program, "empty_regions", flags=flags).stderr


def test_avail_takes_a_word_after_a_switch_and_tells_of_a_full_disk():
    assert output_of(ROCSYS, "avail", "-C", "true", "--brief", "false") == output_of(
        ROCSYS, "avail", "-C"
    )
    with Path("/dev/full").open("w") as full:
        assert run(ROCSYS, "avail", stdout=full, capture_output=False).returncode == 1
