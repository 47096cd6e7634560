"""Runs a Rust test program for cargo: as an ordinary user, and with what this machine allows.

A test that asks something of the machine is marked `#[ignore = "needs A and B"]`, with keys of
`NEEDS`. It runs here if the machine has them. Otherwise it is reported as ignored.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from gpus import CUDA_HEADERS, HIP, has_gpu
from harness import ROOT, TARGET, output_of, run
from kernel import libc, perf_refusal
from ordinary_user import NOBODY, STARTED_AS_ROOT, keep_tools, without_root

CLOSE_RANGE = 436


def succeeds(*command):
    return run("env", *command).returncode == 0


def has_header_of_bindings(crate, header, version):
    """`version` finds the two numbers that the first line of the bindings names."""
    heading = (ROOT / "rocsys-hw/sys" / crate / "src/bindings.rs").read_text().splitlines()[0]
    found = header.exists() and re.search(version, header.read_text(), re.DOTALL)
    return found and f" {found[1]}.{found[2]}," in heading


NEEDS = {
    "root": lambda: STARTED_AS_ROOT,
    "two cores": lambda: len(os.sched_getaffinity(0)) > 1,
    "perf events": lambda: perf_refusal("task-clock") is None,
    "a PMU": lambda: perf_refusal("instructions") is None,
    "reads of counters in user space": lambda: any(
        it.read_text() != "0\n" for it in Path("/sys/bus/event_source/devices").glob("cpu*/rdpmc")
    ),
    "close_range": lambda: libc.syscall(CLOSE_RANGE, 1 << 30, 1 << 30, 0) == 0,
    "unshare": lambda: libc.unshare(0) == 0,
    "mount namespaces": lambda: succeeds("unshare", "--mount", "--map-root-user", "true"),
    "32-bit programs": lambda: succeeds("/lib/ld-linux.so.2", "--version"),
    "no GPU": lambda: not has_gpu(),
    "conda-forge's GPU libraries": CUDA_HEADERS.exists,
    "conda-forge's HIP": HIP.exists,
    "the same PAPI": lambda: has_header_of_bindings(
        "papi-sys", Path("/usr/include/papi.h"), r"define PAPI_VERSION\s.*?\((\d+),(\d+)"
    ),
    "the same ROCm SMI": lambda: has_header_of_bindings(
        "rocm_smi_lib-sys",
        ROOT / ".gpu/include/rocm_smi/rocm_smi64Config.h",
        r"VERSION_MAJOR (\d+).*?VERSION_MINOR (\d+)",
    ),
}


def needs_of_tests(program):
    """The test harness gives its reasons only when it is asked to run ignored tests."""
    names = re.findall(r"(?m)^(.+): test$", output_of(program, "--list", "--ignored"))
    said = output_of(program, "--exact", *names) if names else ""
    found = re.findall(r"(?m)^test (\S+) \.\.\. ignored, needs (.+)$", said)
    return {name: needs.split(" and ") for name, needs in found}


def passes(*command):
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(command, env=os.environ | {"HOME": home}, check=False).returncode == 0


def main(program):
    keep_tools()
    if STARTED_AS_ROOT:
        # Tests build their programs there.
        (TARGET / "tmp").mkdir(exist_ok=True)
        os.chown(TARGET / "tmp", NOBODY.pw_uid, NOBODY.pw_gid)
    with without_root():
        needs = needs_of_tests(program)
        possible = [name for name in needs if all(NEEDS[need]() for need in needs[name])]
        of_root = [name for name in possible if "root" in needs[name]]
        of_users = [name for name in possible if name not in of_root]
        results = [passes(program, "--exact", *(f"--skip={name}" for name in possible))]
        if of_users:
            results.append(passes(program, "--ignored", "--exact", *of_users))
    if of_root:
        results.append(passes(program, "--ignored", "--exact", *of_root))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
