"""Exact counts and nesting, however a function is entered and left."""

import re

import pytest
from harness import PROGRAMS, Toolchain, build, by_name, instrument, output_of, trace, tree

SPLIT_CALLS = """
    main 1
      split 100
        usual 99
        complain 12
"""


def test_recursion(toolchain):
    assert trace(build("recursion.c", toolchain=toolchain)).calls() == tree("""
        main 1
          fibonacci 1
            fibonacci 2
              fibonacci 4
                fibonacci 6
                  fibonacci 2
          is_even 1
            is_odd 1
              is_even 1
                is_odd 1
    """)


@pytest.mark.parametrize(
    "toolchain",
    [Toolchain("gcc", "-O2"), Toolchain("clang", "-O3", is_pie=False), Toolchain("clang", "-Os")],
    ids=str,
)
@pytest.mark.parametrize("linkage", ["-fplt", "-fno-plt"])
def test_a_tail_call_ends_its_caller(toolchain, linkage):
    assert trace(build("tail_calls.c", linkage, toolchain=toolchain)).calls() == tree("""
        main 1
          direct 10
          conditional 10
          indirect 10
          last 25
          into_library 1
    """)


def test_a_cold_part_belongs_to_its_function():
    program = build("cold.c")
    assert "split.cold" in output_of("nm", program)
    assert trace(program).calls() == tree(SPLIT_CALLS)


@pytest.mark.parametrize("is_pie", [True, False])
def test_a_stripped_program_has_the_same_calls_under_addresses(is_pie):
    program = build("cold.c", toolchain=Toolchain(is_pie=is_pie))
    symbols = re.findall(r"^0*(\w+) [TW] (\w+)$", output_of("nm", program), re.MULTILINE)
    labels = {name: f"cold+0x{address}" for address, name in symbols} | {"main": "main"}
    output_of("strip", program)
    expected = {tuple(map(labels.get, path)): calls for path, calls in tree(SPLIT_CALLS).items()}
    assert trace(program).calls() == expected


def test_jump_tables_and_computed_gotos(toolchain):
    assert trace(build("jump_tables.c", toolchain=toolchain)).calls() == tree("""
        main 1
          choose 12
            helper 2
          interpret 1
            helper 3
    """)


@pytest.mark.parametrize("is_pie", [False, True])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_indirect_tail_calls_beside_switches_and_computed_gotos(compiler, is_pie):
    traced = trace(build("mixed_jumps.c", toolchain=Toolchain(compiler, is_pie=is_pie)))
    calls = traced.calls()
    if calls.pop(("main", "interpret"), 0) != 1:
        assert traced.summary["skipped"] == {"unresolved-jump-table": 1}
    assert calls == {("main",): 1, ("main", "dispatch"): 8, ("main", "even"): 4}
    assert traced.summary["calls"]["unwound"] == 0


@pytest.mark.parametrize("is_pie", [False, True])
def test_a_jump_within_a_function_is_no_tail_call(is_pie):
    assert trace(build("inner_jumps.S", toolchain=Toolchain(is_pie=is_pie))).calls() == tree("""
        main 1
          slot_in_frame 1
            work 1
          slot_without_frame 1
            work 1
          variable_slot 1
            work 1
          label_in_register 1
            work 1
          slot_then_tail_call 1
            work 1
          sibling 1
          detour 1
            work 1
    """)


def test_arguments_results_and_errno_pass_unchanged(toolchain):
    traced = trace(build("arguments.c", toolchain=toolchain))
    assert traced.status == 0
    assert traced.calls() == tree("""
        main 1
          eight 9001
          variadic 9001
          extended 9001
          pair 9001
          wide 9001
          swap_errno 9001
          vectors_survive 9001
            vectors 9001
    """)


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_unusual_shapes_of_code(clock):
    traced = trace(build("shapes.c", PROGRAMS / "shapes.S"), flags=["--event-clock", clock])
    assert traced.stdout.endswith("\n20000\n")
    assert traced.calls() == tree("""
        main 1
          conditional_tail_call 2
          triple 2
          cramped_exit 2
          dense_table 16
          loops_to_entry 1
          with_landing 1
          red_zone 20001
          registers_survive 20000
            changes_nothing 20000
    """)
    assert traced.summary["skipped"] == {"calls-into-itself": 1, "unresolved-jump-table": 1}


def test_exceptions(toolchain):
    traced = trace(build("exceptions.cpp", toolchain=toolchain))
    assert traced.calls() == tree("""
        main 1
          outer 3
            middle 3
              inner 3
                thrower 3
                destroyed 3
              destroyed 3
            destroyed 3
          rethrower 1
            thrower 1
            handle 1
          handle 4
    """)
    assert traced.summary["calls"] == {"recorded": 29, "regions": 0, "unwound": 14, "unfinished": 0}


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust_panics(level):
    output_of("rustc", f"-Copt-level={level}", PROGRAMS / "panics.rs")
    assert trace("./panics").summary["calls"]["unwound"] >= 6
    ours = trace("./panics", flags=["-R", "^panics::(work|outer|inner|dropped|report)$"])
    assert ours.calls() == tree("""
        panics::work 1
          panics::outer 6
            panics::inner 6
            panics::dropped 6
          panics::report 6
    """)
    assert ours.summary["calls"]["unwound"] == 6


def test_longjmp(toolchain):
    traced = trace(build("longjmp.c", toolchain=toolchain))
    assert traced.calls() == tree("""
        main 1
          descend 4
            descend 4
              descend 4
                leap 4
          landed 4
    """)
    # The sleep after each landing is not charged to the calls that were left.
    (main,) = [row for row in traced.summary["totals"] if row["name"] == "main"]
    assert main["self_ns"] >= 4 * 5_000_000


def test_fibers(toolchain):
    traced = trace(build("fibers.c", toolchain=toolchain))
    assert traced.calls() == tree("""
        main 1
          resume 15
        fiber_main 3
          step 12
          yield 12
    """)
    assert traced.summary["calls"]["unfinished"] == 0


def test_a_suspended_fiber_is_not_charged_the_schedulers_time(toolchain):
    totals = trace(build("idle_fiber.c", toolchain=toolchain)).summary["totals"]
    own = {row["name"]: row["self_ns"] for row in totals}
    assert own["fiber_main"] < 190_000_000 < own["main"]


def test_fibers_with_their_own_switch(toolchain):
    assert trace(build("own_fibers.c", toolchain=toolchain)).calls() == tree("""
        main 1
          resume 6
            switch_stack 6
        fiber_main 2
          step 6
          yield 6
            switch_stack 6
    """)


def test_signal_handlers(toolchain):
    assert trace(build("signal_handlers.c", toolchain=toolchain)).calls() == tree("""
        main 1
          on_own_stack 5
            handler 5
              tally 5
          on_signal_stack 5
            handler 5
              tally 5
          never_resumed 5
            handler 5
              tally 5
          tally 5
    """)


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
@pytest.mark.parametrize("libc_has_rseq", [1, 0])
def test_signals_that_interrupt_probes(clock, libc_has_rseq, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", f"glibc.pthread.rseq={libc_has_rseq}")
    traced = instrument(build("signal_storm.c"), flags=["--event-clock", clock, "--trace", "off"])
    leaves, signals, broken_traces = map(int, traced.stdout.split())
    assert (broken_traces, traced.summary["losses"]) == (0, {})
    calls = traced.profile_calls()
    assert by_name(calls) == {
        "main": 1,
        "leaf": leaves,
        "handler": signals,
        "outermost_frame": signals + 1,
    }
    assert calls["main", "leaf"] == leaves
    assert calls["main", "handler"] + calls["main", "leaf", "handler"] == signals


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-O3"])
def test_fortran(level):
    flags = ["-fno-inline", "-fno-ipa-sra", "-fno-ipa-cp", "-fno-ipa-pure-const"]
    traced = trace(build("solver.f90", *flags, toolchain=Toolchain(level=level)))
    assert traced.calls() == tree("""
        main 1
          MAIN__ 1
            solver::relax 20
              solver::mean 200
    """)


@pytest.mark.parametrize(
    "flags",
    [
        ["-fuse-ld=lld"],
        ["-fcf-protection=full", "-Wl,-z,now"],
        ["-Wl,-z,pack-relative-relocs"],
        ["-fno-asynchronous-unwind-tables"],
        ["-fstack-protector-all"],
        ["-fsanitize=address"],
    ],
    ids=lambda flags: flags[0],
)
def test_other_ways_to_build(flags):
    traced = trace(build("cold.c", *flags), flags=["-E", "^_sub_[ID]_"])
    assert traced.calls() == tree(SPLIT_CALLS)


def test_a_library_is_traced_from_its_constructor_on():
    build("library.c", "-shared", "-fPIC", name="liblibrary.so")
    build("library.c", "-shared", "-fPIC", name="plugin.so")
    program = build("uses_library.c", "-L.", "-llibrary", "-Wl,-rpath,$ORIGIN")
    calls = trace(program).calls()
    assert calls == tree("""
        library_start 1
          library_leaf 1
        main 1
          library_work 1
            library_leaf 1
            callback 1
    """)
    with_plugin = trace(program, "plugin.so").calls()
    # The plugin's constructor calls the definition that came first.
    assert with_plugin - calls == tree("""
        main 0
          library_start 1
            library_leaf 1
          library_leaf 1
    """)
