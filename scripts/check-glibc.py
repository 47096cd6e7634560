#!/usr/bin/env python3
"""check-glibc.py VERSION PATH... fails if an ELF file would not load with that version of glibc.

A path is a directory, a wheel or a file. The libraries that a file carries inside it count too.
"""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

# An executable or a library for x86-64, up to the end of e_version.
HEADER = re.compile(rb"\x7fELF\x02\x01\x01[\0\x03]\0{8}[\x02\x03]\0\x3e\0\x01\0\0\0")
EVERYWHERE = re.compile(r"(lib(c|m|dl|rt|util|pthread|gcc_s)|ld-linux-x86-64)\.so\.\d")


def files(path):
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as wheel:
            yield from ((f"{path}/{name}", wheel.read(name)) for name in wheel.namelist())
    elif path.is_dir():
        for inner in sorted(path.iterdir()):
            if not inner.is_symlink():
                yield from files(inner)
    else:
        yield str(path), path.read_bytes()


def describe(elf):
    with tempfile.NamedTemporaryFile() as file:
        file.write(elf)
        file.flush()
        command = ["readelf", "--wide", "--dynamic", "--dyn-syms", "--version-info", file.name]
        return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})


def numbers(version):
    return [int(part) for part in version.split(".")]


def faults(description, limit):
    if "(NEEDED)" not in description:
        yield "has no list of libraries that can be read"
    for version in sorted(set(re.findall(r"Name: GLIBC_(\S+)", description))):
        if not version[0].isdigit() or numbers(version) > numbers(limit):
            yield f"needs GLIBC_{version}"
    # The linker lets a library use what the old glibc lacks, and then gives it no version.
    for symbol in re.findall(r"GLOBAL +\w+ +UND (\w+)$", description, re.MULTILINE):
        if not symbol.startswith(("Py", "_Py")):
            yield f"needs {symbol}, which no library that it was linked with has"
    for library in re.findall(r"\(NEEDED\).*\[(.*)\]", description):
        if not EVERYWHERE.fullmatch(library):
            yield f"needs {library}"
    for directory in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", description):
        yield f"looks for libraries in {directory}"


def main(limit, *paths):
    count, complaints = 0, []
    for path in paths:
        for name, data in files(Path(path)):
            for start in (header.start() for header in HEADER.finditer(data)):
                count += 1
                place = f"{name} at {start:#x}" if start else name
                complaints += [f"{place} {it}" for it in faults(describe(data[start:]), limit)]
    if complaints or not count:
        sys.exit("\n".join(complaints) or "There is no ELF file to check.")
    print(f"{count} ELF files need no glibc after {limit}")


if __name__ == "__main__":
    main(*sys.argv[1:])
