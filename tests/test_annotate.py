"""`rocsys annotate`, and the same listings in the page."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from browser import opened
from harness import ROCSYS, instrument, output_of, run

pytestmark = pytest.mark.usefixtures("perf")
ROUNDS = 100_000_000
SOURCE = f"""__attribute__((noipa)) double mixed(double x, long count) {{
    for (long at = 0; at < count; at++) {{
        x = 3 / (x + 1); /* </pre><script>alert(1)</script> \x1b[2J */
        if (at % 1000 == 0) __asm__ volatile("nop");
    }}
    return x;
}}
int main(void) {{ return mixed(1, {ROUNDS}) < 0; }}
"""


def recorded(*flags, verb="sample"):
    Path("mixed.c").write_text(SOURCE)
    output_of("gcc", "-g", "-O1", "mixed.c", "-o", "mixed")
    result = instrument("./mixed", verb=verb, flags=flags)
    assert result.status == 0, result.stderr
    return result


def rows(directory, *flags):
    text = output_of(ROCSYS, "annotate", directory, "mixed", "--format", "csv", *flags)
    return list(csv.DictReader(text.splitlines()))


def test_lines_and_instructions_have_their_samples_and_counts_on_another_machine():
    result = recorded("--count-work", verb="instrument")
    samples = result.summary["code"]["functions"][0]["samples"]
    shutil.move(result.file("*.rocsys"), "moved.rocsys")
    Path("mixed").unlink()
    Path("mixed.c").unlink()

    instructions, lines = rows("moved.rocsys"), rows("moved.rocsys", "--lines")
    runs = {it["instruction"].split()[0]: int(it["executions"]) for it in instructions}
    assert (runs["divsd"], runs["nop"]) == (ROUNDS, ROUNDS // 1000)
    for table in (instructions, lines):
        assert sum(int(it["samples"]) for it in table) == samples > 20
    assert "3 / (x + 1)" in next(it["source"] for it in lines if it["place"].endswith("mixed.c:3"))
    listed = json.loads(output_of(ROCSYS, "annotate", "moved.rocsys", "--format", "json"))
    assert len(listed["rows"]) == len(instructions)


def test_source_stays_text_on_the_terminal_and_the_page():
    result = recorded()
    text = output_of(ROCSYS, "annotate", result.directory)
    assert ("divsd" in text, "<script>" in text, "\x1b" in text) == (True, True, False)
    with opened(result.file("report.html")) as page:
        listing = page.value("""[...document.querySelectorAll('details')]
            .find(it => it.textContent.startsWith('mixed')).textContent""")
        assert ("divsd" in listing, "</pre><script>alert(1)" in listing) == (True, True)


def test_an_unknown_function_is_told_with_the_nearest():
    result = run(ROCSYS, "annotate", recorded().directory, "mixxed")
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert "mixed" in result.stderr


def test_a_recording_can_be_kept_free_of_code():
    result = recorded("--keep-code", "off")
    assert all(
        b"divsd" not in it.read_bytes() for it in result.directory.rglob("*.*") if it.is_file()
    )
    refused = run(ROCSYS, "annotate", result.directory)
    assert refused.returncode != 0
    assert "KEEP_CODE" in refused.stderr


def test_a_part_of_several_names_gives_the_hottest_and_names_the_others():
    loop = "__attribute__((noipa)) void {}(void) {{ for (volatile int at = 0; at < {}; at++); }}\n"
    source = loop.format("solve_fine", 40_000) + loop.format("solve_coarse", 10_000)
    main = "int main(void) { while (clock() < 500000) solve_fine(), solve_coarse(); }"
    Path("two.c").write_text(f"#include <time.h>\n{source}{main}")
    output_of("gcc", "-O1", "two.c", "-o", "two")
    directory = instrument("./two", verb="sample").directory
    part, whole = (run(ROCSYS, "annotate", directory, name) for name in ("solve", "solve_fine"))
    assert part.stdout == whole.stdout != ""
    assert ("also fits solve_coarse" in part.stderr, whole.stderr) == (True, "")
