"""The flags that choose functions, label them and list them."""

import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import Outputs, build, instrument, output_of, trace

ALL = {
    "main",
    "shapes::Square::area",
    "shapes::Square::length",
    "overloaded(int)",
    "overloaded(double)",
    'operator""_kg',
    "local_function",
    "weak_function",
    "hidden_function",
    "calls_hidden",
    "large",
}


@pytest.fixture
def catalogue():
    # GNU ld drops the visibility of a program's hidden symbols.
    return build("catalogue.cpp", "-g", "-fuse-ld=lld")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ALL),
        ("-R ^shapes:: large", {"shapes::Square::area", "shapes::Square::length", "large"}),
        ("-R overloaded -R main -E main", {"overloaded(int)", "overloaded(double)"}),
        ("-R _Z5largePVi", {"large"}),
        ("-E _function$ -E ^shapes", {n for n in ALL if not re.search("_function|shapes", n)}),
        ("-i 100", {"large"}),
        ("-r 500", {"large"}),
        ("-i 100 -I weak", {"large", "weak_function"}),
        ("-i 100 -I weak -E weak", {"large"}),
        ("-i 100 --caller-include ^hidden_function", {"large", "calls_hidden"}),
        ("-i 100 --caller-include ^printf$", {"large", "main", "shapes::Square::length"}),
        ("-i 100 --dynamic-callsites --traps --allow-overlapping", {"large", "main"}),
        ("-i 100 -MI catalogue.cpp", ALL),
        ("-MR=catalogue.cpp -R large", {"large"}),
        ("--linkage weak", {"weak_function"}),
        ("--linkage local weak -E hidden", {"weak_function", "local_function"}),
        ("--visibility hidden", {"hidden_function"}),
    ],
)
def test_selection(catalogue, flags, expected):
    traced = trace(catalogue, flags=flags.split())
    assert set(traced.totals) == expected
    assert {it["signature"]["signature"] for it in traced.listed("instrumented")} == expected
    patched = len(traced.listed("instrumented"))
    assert traced.summary["functions"] == {"selected": patched, "patched": patched}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-ME liblibrary", {"main", "callback"}),
        ("-MR liblibrary", {"library_start", "library_work", "library_leaf"}),
        ("-i 1000 -MI ^uses_library$", {"main", "callback"}),
    ],
)
def test_selection_by_binary(flags, expected):
    build("library.c", "-shared", "-fPIC", name="liblibrary.so")
    program = build("uses_library.c", "-L.", "-llibrary", "-Wl,-rpath,$ORIGIN")
    assert set(trace(program, flags=flags.split()).totals) == expected


def test_overloads_have_their_parameters_once(catalogue):
    labelled = trace(catalogue, flags=["-R", "overloaded", "--label", "args"])
    assert labelled.calls() == {("overloaded(int)",): 1, ("overloaded(double)",): 1}


@pytest.mark.parametrize(
    ("parts", "label"),
    [
        ("file", "local_function [catalogue.cpp]"),
        ("file line", "local_function [catalogue.cpp:24]"),
        ("return args", "int local_function(int)"),
    ],
)
def test_labels(catalogue, parts, label):
    traced = trace(catalogue, flags=["-R", "local_function", "--label", *parts.split()])
    assert traced.timeline_calls() == {(label,): 1}


def test_every_function_that_is_left_out_has_a_reason(catalogue):
    simulated = instrument(catalogue, flags=["--simulate", "-E", "weak", "--linkage", "global"])
    assert (simulated.status, simulated.stdout) == (0, "")
    assert not list(simulated.directory.rglob("*.rocsys"))
    reasons = {entry["function"]: entry["reason"] for entry in simulated.listed("excluded")}
    assert reasons["weak_function"] == "function-exclude-regex"
    assert reasons["local_function"] == "linkage"
    assert reasons["_start"] == "startup-code"
    assert [reason for name, reason in reasons.items() if "thunk" in name] == ["thunk"]
    lists = {
        name: sorted(entry["start_address"] for entry in simulated.listed(name))
        for name in ["available", "instrumented", "excluded"]
    }
    assert lists["available"] == sorted(lists["instrumented"] + lists["excluded"])
    text = simulated.file("excluded.txt").read_text()
    assert re.search(r"weak_function +function-exclude-regex$", text, re.MULTILINE)
    assert re.search(r"All of /.*libc\.so\.6: it is part of a runtime", text)


def test_transaction_clones_are_left_out_unless_asked_for():
    Path("safe.cpp").write_text("""
        __attribute__((transaction_safe, noinline)) int twice(int *n) { return *n *= 2; }
        int main(int n, char **) { __transaction_atomic { twice(&n); } return n - 2; }
    """)
    output_of("g++", "-O0", "-fgnu-tm", "safe.cpp", "-o", "safe")
    assert trace("./safe").summary["excluded"]["transaction-clone"] == 1
    asked = trace("./safe", flags=["--internal-function-include", "twice"])
    assert "transaction-clone" not in asked.summary["excluded"]


@pytest.mark.parametrize(
    ("style", "pattern"),
    [
        ("modules", r"\[instrumented\] \[catalogue.cpp\]\n"),
        ("functions", r"\[instrumented\] catalogue.cpp:\n\[instrumented\] \[large\]\[\d+\]\n"),
        ("pair+", r"\[instrumented\] \[catalogue.cpp\] --> \[large\(int volatile\*\)\]\[\d+\]\n"),
    ],
)
def test_printed_lists(catalogue, style, pattern):
    flags = ["--simulate", "-R", "large", "--label", "args", "--print-instrumented", style]
    assert re.fullmatch(pattern, instrument(catalogue, flags=flags).stdout)


def test_instructions_and_xml(catalogue):
    flags = ["--simulate", "--print-instructions", "--print-format", "json", "xml"]
    assert instrument(catalogue, flags=[*flags, "--print-dir", "lists"]).status == 0
    lists = Outputs("lists")
    entries = {entry["function"]: entry for entry in lists.listed("available")}
    assert [line.split()[1] for line in entries["weak_function"]["instructions"]] == ["lea", "ret"]
    names = ElementTree.parse(lists.file("available.xml")).iter("function")
    assert {name.text for name in names} == set(entries)


def test_one_function_beside_a_library_of_a_hundred_thousand():
    function = ".globl f{0}\n.type f{0}, @function\nf{0}: mov ${0}, %eax\nret\n.size f{0}, 6\n"
    Path("many.s").write_text("".join(map(function.format, range(100_000))))
    Path("tiny.c").write_text("int f7(), f8(); int main() { return f7() + f8(); }")
    library = build(Path("many.s").absolute(), "-shared", "-z", "noexecstack", name="libmany.so")
    traced = trace(build(Path("tiny.c").absolute(), library), flags=["-R", "^f7$"])
    assert (traced.status, traced.totals) == (15, {"f7": 1})
    assert traced.summary["functions"] == {"selected": 1, "patched": 1}


def test_a_library_is_only_listed():
    library = build("library.c", "-shared", "-fPIC", name="liblibrary.so")
    listed = instrument(library)
    assert "switching to simulation" in listed.stderr
    assert len(listed.listed("instrumented")) == 3


def test_a_cached_plan_gives_the_same_result_and_a_damaged_one_is_made_again(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    shutil.copy("/usr/bin/sqlite3", "sqlite3")
    command = ["./sqlite3", ":memory:", "SELECT 6 * 7"]
    first = trace(*command).totals
    plans = {plan: plan.stat().st_ino for plan in Path("cache/rocsys/plans").iterdir()}
    assert len(plans) >= 2
    assert trace(*command).totals == first
    assert {plan: plan.stat().st_ino for plan in plans} == plans
    for plan in plans:
        content = bytearray(plan.read_bytes())
        content[len(content) // 2] ^= 1
        plan.write_bytes(content)
    assert trace(*command).totals == first
