"""Compares what rocsys records on a real GPU with what the vendor's own tools say.

usage: accept.py ROCSYS nvidia|amd PROGRAM [ARGUMENT ...]
"""

import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

rocsys, vendor, *program = sys.argv[1:]
failures = []


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def check(what, found, expected, tolerance=None):
    is_right = found == expected if tolerance is None else abs(found - expected) <= tolerance
    print(f"{'ok    ' if is_right else 'FAILED'} {what}: {found}, expected {expected}")
    failures.extend([] if is_right else [what])


def record(*command, flags=()):
    """The words that it prints, the summary, and the profile of the GPU."""
    with tempfile.TemporaryDirectory() as directory:
        printed = output_of(rocsys, "run", "--output-path", directory, *flags, "--", *command)
        summary = json.loads(next(Path(directory).rglob("summary*.json")).read_text())
        profiles = Path(directory).rglob("cupti*.txt" if vendor == "nvidia" else "roctracer*.txt")
        check("losses", summary["losses"], {})
        return printed.split(), summary, "".join(path.read_text() for path in profiles)


def small_program():
    (launches, mean_ns, size, address), summary, profile = record(*program, flags=["-D"])
    gpu, launches, mean_ns = summary["gpu"], int(launches), float(mean_ns)
    kernel = gpu["kernels"].get("solve", {"count": 0, "total_ns": 0})
    check("kernels", kernel["count"], launches)
    check("nanoseconds of a kernel", kernel["total_ns"] / launches, mean_ns, 0.05 * mean_ns)
    check("bytes copied", gpu["copies"].get("Copy host to device", {}).get("bytes"), int(size))
    check("device", [it["pci"] for it in gpu["devices"]][:1], [address.lower()])
    above = [it for it in profile.partition("|_solve")[0].splitlines()[:-1] if "|_" not in it][-1:]
    check("the kernel is below its launch", ["Launch" in line for line in above], [True])
    return summary, launches


def sensors_of_nvidia(summary):
    query = ["--query-gpu=pci.bus_id,temperature.gpu,power.limit", "--format=csv,noheader,nounits"]
    rows = sorted(line.split(", ") for line in output_of("nvidia-smi", *query).splitlines())
    check("GPUs", len(summary["devices"]["gpus"]), len(rows))
    for gpu, (_, celsius, limit) in zip(summary["devices"]["gpus"], rows, strict=False):
        check("temperature", gpu["temperature"]["mean"], float(celsius), 10)
        check("power is within the limit", 5 < gpu["power"]["mean"] < 1.1 * float(limit), True)


def counters_of_amd(launches):
    _, summary, _ = record(*program, flags=["-G", "SQ_WAVES"])
    waves = summary["gpu"]["counters"].get("solve", {}).get("SQ_WAVES", {"launches": 0})
    check("kernels with counters", waves["launches"], launches)


def training():
    command = [sys.executable, str(Path(__file__).with_name("training.py"))]
    plain = float(output_of(*command))
    peer, count, total_ns = map(float, output_of(*command, "profile").split())
    (own,), summary, _ = record(*command)
    kernels = summary["gpu"]["kernels"].values()
    check("kernels of PyTorch", sum(it["count"] for it in kernels), count)
    check("their nanoseconds", sum(it["total_ns"] for it in kernels), total_ns, 0.05 * total_ns)
    slowdowns = f"{float(own) / plain:.3f} is at most torch.profiler's {peer / plain:.3f}"
    check(f"the slowdown {slowdowns}", float(own) <= 1.02 * peer, True)


summary, launches = small_program()
sensors_of_nvidia(summary) if vendor == "nvidia" else counters_of_amd(launches)
training() if importlib.util.find_spec("torch") else print("skipped: PyTorch is not installed")
sys.exit(f"failed: {', '.join(failures)}" if failures else 0)
