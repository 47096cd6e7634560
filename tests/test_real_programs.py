"""Debian's programs with every function patched, and call counts from independent sources."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import PROGRAMS, Toolchain, build, instrument, output_of, record, rewrite, run, trace
from parallel import OPEN_MPI

MELT = "/usr/share/lammps/examples/melt/in.melt"
WATER = """
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
Water
[ molecules ]
"""
PYTHON = """
import decimal, hashlib, json, re, threading, zlib
def work(n):
    text = json.dumps({str(i): [i / 7, None] for i in range(n)})
    try:
        int(text)
    except ValueError:
        print(len(re.findall(r"\\d+\\.\\d", text)), zlib.crc32(zlib.compress(text.encode())))
for n in (10, 300):
    thread = threading.Thread(target=work, args=(n,))
    thread.start()
    thread.join()
print(sorted({i * i % 97 for i in range(500)}), sum(x for x in map(abs, range(-99, 9))))
"""
SQL = """
CREATE TABLE t(n INTEGER PRIMARY KEY, word TEXT);
WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 3000)
INSERT INTO t SELECT n, printf('%x', n * n) FROM c;
CREATE INDEX words ON t(word);
SELECT substr(word, 1, 1) AS initial, count(*), avg(n), json_group_array(n % 3) FROM t
WHERE word LIKE '%a%' GROUP BY initial ORDER BY 2 DESC, 1;
"""
PERL = r"""
my %counts;
$counts{$_}++ for map { sprintf("%x", $_ * $_) =~ /([a-f]+)/g } 1 .. 3000;
eval { die "oops\n" };
print $@, join(",", map { "$_=$counts{$_}" } sort { $a cmp $b } keys %counts), "\n";
"""


def check_coverage(traced):
    large = [entry for entry in traced.listed("available") if entry["num_instructions"] >= 20]
    selected = [entry for entry in large if entry["heuristics"]["is_selected"]]
    # libcrypto's hand-written ciphers jump into one another, so the higher bound is for the rest.
    compiled = [entry for entry in selected if "libcrypto" not in entry["module"]]
    for entries, bound in [(selected, 0.995), (compiled, 0.998)]:
        patched = sum(entry["heuristics"]["should_instrument"] for entry in entries)
        assert patched >= bound * len(entries) > 500


def rewritten_whole(program):
    """A copy that loads a copy of the library of its own name, if it has one."""
    name = Path(program).name
    stem = {"lmp": "lammps"}.get(name, name)
    for library in re.findall(rf"(lib{stem}\S*) => ", output_of("ldd", program)):
        rewrite(library, name=f"copies/{library}")
    return rewrite(program, name=f"copies/{name}")


@pytest.fixture(autouse=True)
def copies_come_first(monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "copies"))


def check(*command, **options):
    traced = trace(*command, flags=["--trace-max-slices", "20000"], **options)
    assert traced.status == 0
    assert len(traced.stdout) > 100
    assert len(traced.totals) > 100
    check_coverage(traced)
    assert traced.query(
        "SELECT count(*) AS n FROM slice WHERE category IN ('host', 'pthread')"
    ) == [[{"n": traced.summary["slices"]}]]
    copy = rewritten_whole(command[0])
    assert output_of(copy, *command[1:], **options) == traced.stdout
    recorded = record(copy, *command[1:], flags=["--trace", "off"], **options)
    assert recorded.stdout == traced.stdout
    assert len(recorded.totals) > 100


def test_python():
    check("/usr/bin/python3", "-c", PYTHON)


def test_sqlite():
    check("/usr/bin/sqlite3", input=SQL)


def test_perl():
    check("/usr/bin/perl", "-e", PERL)


def test_git():
    git = ["/usr/bin/git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    shutil.copytree(PROGRAMS, "repository")
    for words in ["init", "add *.c", "commit -m first", "add .", "commit -m second"]:
        output_of(*git, *words.split(), cwd="repository")
    check(*git, "-C", "repository", "log", "--patch", "--stat", "--graph", "--word-diff")


def test_zstd():
    with open("/usr/bin/perl", "rb") as large, open("input", "wb") as part:
        part.write(large.read(400_000))
    check("/usr/bin/zstd", "-9", "-T2", "--stdout", "input", encoding="latin-1")


def thermodynamics(text):
    return re.search(r"^ *Step .*?(?=^Loop time)", text, re.MULTILINE | re.DOTALL)[0]


def test_lammps():
    command = ["/usr/bin/lmp", "-in", MELT, "-log", "none"]
    traced = instrument(*command, flags=["--follow-children", "off", "--max-paths", "0"])
    assert (traced.status, traced.summary["losses"]) == (0, {})
    assert thermodynamics(traced.stdout) == thermodynamics(output_of(*command))
    check_coverage(traced)
    assert traced.summary["functions"]["patched"] > 13_000
    # One evaluation of the forces to set up, and one for each of 250 steps.
    assert traced.totals["LAMMPS_NS::PairLJCut::compute"] == 251
    (slices,) = traced.query("SELECT name, count(*) AS n FROM slice WHERE depth > 0 GROUP BY name")
    assert {row["name"]: row["n"] for row in slices} == traced.totals
    frame = traced.hatchet().dataframe
    assert frame["count"].sum() == traced.summary["calls"]["recorded"] + 1
    assert frame.nlargest(1, "sum.wall_clock")["name"].item() in traced.stderr

    command[0] = rewritten_whole(command[0])
    recorded = record(*command)
    assert thermodynamics(recorded.stdout) == thermodynamics(traced.stdout)
    assert thermodynamics(output_of(*command)) == thermodynamics(traced.stdout)
    assert recorded.totals["LAMMPS_NS::PairLJCut::compute"] == 251


def test_lammps_on_four_ranks():
    command = ["/usr/bin/lmp", "-in", MELT, "-log", "none"]
    job = OPEN_MPI.record(4, *command, verb="instrument", flags=["-R", "::compute$"]).succeeded()
    assert thermodynamics(job.stdout) == thermodynamics(OPEN_MPI.alone(4, *command).stdout)
    assert job.count("LAMMPS_NS::PairLJCut::compute") == dict.fromkeys(range(4), 251)
    sent = job.totals["MPI_Send"] + job.totals["MPI_Sendrecv"]
    assert job.summary["job"]["messages"] == {"matched": sent, "unmatched": 0, "backwards": 0}
    assert len(job.flows()) == sent > 8000


@pytest.mark.long
def test_gromacs_with_openmp():
    Path("topol.top").write_text(WATER)
    Path("grompp.mdp").write_text(
        "nsteps = 20\nnstcalcenergy = 5\nnstlog = 5\nconstraints = all-bonds\n"
    )
    output_of(
        "gmx", "solvate", "-cs", "spc216.gro", "-box", "2.5", "-o", "conf.gro", "-p", "topol.top"
    )
    output_of("gmx", "grompp", "-maxwarn", "9")
    command = ["gmx", "mdrun", "-ntmpi", "1", "-ntomp", "2", "-reprod", "-pin", "off", "-c"]
    output_of(*command, "alone.gro")
    traced = instrument(*command, "traced.gro", verb="run")
    assert (traced.status, traced.summary["losses"]) == (0, {})
    assert Path("traced.gro").read_text() == Path("alone.gro").read_text()
    (teams,) = traced.query("""
        SELECT count() AS n FROM slice WHERE name LIKE 'ompt_implicit_task [%' GROUP BY track_id
    """)
    assert len(teams) == 2
    assert min(it["n"] for it in teams) > 100


def test_call_paths_equal_those_of_the_compilers_hooks():
    unoptimised = Toolchain(level="-O0")
    flags = ["-finstrument-functions", "-rdynamic", PROGRAMS / "call_log.c"]
    log = run(build("workload.c", *flags, toolchain=unoptimised, name="hooked")).stderr
    expected = Counter(tuple(line.split()) for line in log.splitlines())
    assert expected.total() > 10_000
    assert trace(build("workload.c", toolchain=unoptimised)).calls() == expected


def callgrind_counts(*command, **options):
    """The calls of each function that has a name, tail calls included."""
    flags = ["--compress-strings=no", "--separate-recs=1", "--callgrind-out-file=calls"]
    output_of("valgrind", "--tool=callgrind", *flags, *command, **options)
    counts = Counter()
    with open("calls") as file:
        for name, calls in re.findall(r"^cfn=(.*)\ncalls=(\d+)", file.read(), re.MULTILINE):
            counts[name] += int(calls)
    return counts


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_counts_of_optimised_code_equal_callgrinds(compiler):
    program = build("workload.c", "-fno-inline", toolchain=Toolchain(compiler))
    totals, expected = trace(program).totals, callgrind_counts(program)
    assert len(totals) == 9
    assert totals == {name: expected[name] for name in totals}


def test_counts_in_sqlite_equal_callgrinds():
    totals = trace(
        "/usr/bin/sqlite3", input=SQL, flags=["-R", r"^sqlite3\w", "--trace", "off"]
    ).totals
    expected = callgrind_counts("/usr/bin/sqlite3", input=SQL)
    # It loops back to its entry, which callgrind takes for a call.
    assert 0 < totals.pop("sqlite3WhereSplit") <= expected["sqlite3WhereSplit"]
    assert len(totals) > 300
    assert totals == {name: expected[name] for name in totals}
