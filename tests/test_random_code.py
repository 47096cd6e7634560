"""A seeded property of the patch planner: random code, once patched, gives the same results, and
the calls and the loads that an interpreter of that code makes.

The functions have no frames, so any of them may return or make a tail call at any place. They mix
eax, and every backward branch spends one of the units of fuel in edi.
"""

import random
from collections import Counter
from pathlib import Path

import pytest
from harness import output_of, trace

FAMILIES, FAMILY_SIZE, FUEL, STARTS = 60, 6, 4, range(0, 256, 37)
MASK = 0xFFFFFFFF
# Of one to ten bytes.
PLAIN = {
    "nop": lambda value: value,
    "inc eax": lambda value: value + 1,
    "rol eax, 3": lambda value: value << 3 | value >> 29,
    "xor eax, 0x12345678": lambda value: value ^ 0x12345678,
    "imul eax, eax, 1000003": lambda value: value * 1000003,
    "add eax, [rip + number]": lambda value: value + 77,
    "imul ecx, [rip + number], 1000; add eax, ecx": lambda value: value + 77000,
}
KINDS = {
    "plain": 10,
    "branch": 4,
    "loop": 2,
    "table": 1,
    "call": 4,
    "return": 3,
    "tail": 1,
    "conditional tail": 2,
    "indirect tail": 1,
}
ENDINGS = ["return", "return", "tail", "indirect tail"]


def random_function(generator, callees):
    """Items of a kind, an operand, a bit to test and a prefix for the size of a displacement."""
    length = generator.choice([1, 2, 3, 5, 8, 20])
    items = []
    for index in range(length):
        later = range(index + 1, length)
        kind = generator.choices(list(KINDS), list(KINDS.values()))[0]
        kind = kind if later else generator.choice(ENDINGS)
        if not callees and kind.endswith(("call", "tail")):
            kind = "return"
        if kind == "table":
            operand = generator.choices(later, k=4)
        else:
            choices = {"plain": list(PLAIN), "branch": later, "loop": range(index + 1)}
            operand = generator.choice(choices.get(kind, callees or [None]))
        prefix = generator.choice(["", "", "{disp32} "])
        items.append((kind, operand, 1 << generator.randrange(8), prefix))
    return items


def assembly(generator, name, items):
    lines = [f".globl {name}; .type {name}, @function; {name}: .cfi_startproc"]
    lines += generator.choice([[], [], ["endbr64"]])
    for index, (kind, operand, bit, prefix) in enumerate(items):
        here, there = f".L{name}_{index}", f".L{name}_{operand}"
        if kind == "table":
            entries = ", ".join(f".L{name}_{target} - {here}_table" for target in operand)
            lines.append(f".pushsection .rodata; {here}_table: .long {entries}, 0; .popsection")
        code = {
            "plain": operand,
            "branch": f"test al, {bit}; {prefix}jnz {there}",
            "loop": f"dec edi; {prefix}jns {there}",
            "table": f"mov ecx, eax; and ecx, 3; lea rdx, [rip + {here}_table];"
            "movsxd rcx, dword ptr [rdx + 4 * rcx]; add rcx, rdx; jmp rcx",
            "call": f"call {operand}",
            "return": "ret",
            "tail": f"{prefix}jmp {operand}",
            "conditional tail": f"test al, {bit}; {prefix}jnz {operand}",
            "indirect tail": f"lea rcx, [rip + {operand}]; jmp rcx",
        }
        lines.append(f"{here}: {code[kind]}")
    lines.append(f".cfi_endproc; .size {name}, . - {name}")
    return [*lines, generator.choice(["", ".p2align 2", ".p2align 4"])]


class Interpreter:
    def __init__(self, functions, patched):
        self.functions, self.patched, self.calls = functions, patched, Counter()
        self.value = self.fuel = 0
        self.loaded = Counter()

    def call(self, name, callers):
        while name:
            path = (*callers, name) if name in self.patched else callers
            self.calls[path] += name in self.patched
            name = self.run(name, path)

    def run(self, name, path):
        """Returns the target of the tail call, if it ends with one."""
        index, items = 0, self.functions[name]
        while True:
            kind, operand, bit, _ = items[index]
            index += 1
            self.loaded[name] += {"table": 4, "return": 8}.get(kind, 4 * ("rip" in str(operand)))
            if kind == "plain":
                self.value = PLAIN[operand](self.value) & MASK
            elif kind == "branch":
                index = operand if self.value & bit else index
            elif kind == "loop":
                self.fuel -= 1
                index = operand if self.fuel >= 0 else index
            elif kind == "table":
                index = operand[self.value & 3]
            elif kind == "call":
                self.call(operand, path)
            elif kind == "return":
                return None
            elif kind != "conditional tail" or self.value & bit:
                return operand


@pytest.mark.parametrize("seed", range(12))
def test_random_code_keeps_its_results_and_has_the_interpreters_calls(seed):
    generator = random.Random(seed)
    functions, roots = {}, []
    for family in range(FAMILIES):
        names = [f"f{family}_{member}" for member in range(FAMILY_SIZE)]
        roots.append(names[0])
        functions |= {n: random_function(generator, names[i + 1 :]) for i, n in enumerate(names)}
    lines = [".intel_syntax noprefix", ".data; number: .long 77", ".text"]
    for name in generator.sample(list(functions), len(functions)):
        lines += assembly(generator, name, functions[name])
    lines += ['.section .note.GNU-stack, "", @progbits']
    Path("random.s").write_text("\n".join(lines) + "\n")
    calls = "".join(
        f'v = {start}; f = {FUEL}; asm volatile("call {root}" : "+a"(v), "+D"(f) :: "rcx", "rdx");'
        'printf("%u\\n", v);\n'
        for root in roots
        for start in STARTS
    )
    Path("main.c").write_text(f"#include <stdio.h>\nint main() {{ unsigned v, f;\n{calls}}}\n")
    output_of("gcc", "main.c", "random.s", "-o", "random")

    # Every other seed leaves some functions out, which may share a stub with one that is traced.
    traced = trace("./random", flags=["--trace", "off", "-E", "^main$", *["_[14]$"] * (seed % 2)])
    patched = {entry["function"] for entry in traced.listed("instrumented")}
    # Many of these functions are a byte or two, with no padding.
    assert len(patched) > 0.4 * traced.summary["functions"]["selected"]
    interpreter, results = Interpreter(functions, patched), []
    for root in roots:
        for start in STARTS:
            interpreter.value, interpreter.fuel = start, FUEL
            interpreter.call(root, ())
            results.append(interpreter.value)
    assert list(map(int, traced.stdout.split())) == results
    assert traced.profile_calls() == +interpreter.calls

    rows = trace("./random", flags=["--count-work"]).summary["code"]["functions"]
    loaded = {it["name"]: it["work"]["bytes_loaded"] for it in rows if "work" in it}
    counted = loaded.keys() & functions.keys()
    assert len(counted) > 0.4 * len(interpreter.loaded)
    assert {it: loaded[it] for it in counted} == {it: interpreter.loaded[it] for it in counted}
