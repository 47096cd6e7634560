"""Mocks of the vendors' runtimes, and what the real ones need."""

from pathlib import Path

import pytest
from harness import ROOT, TESTS, build, run

CUDA_HEADERS = ROOT / ".gpu/targets/x86_64-linux/include"
HIP = ROOT / ".hip"
# The source of each, the name of its library, and its version.
MOCKS = {
    "cuda": ("mock_cuda.c", "libcuda.so.1", "-DCUDA"),
    "sdk-6.2": ("mock_rocm.c", "librocprofiler-sdk.so", "-DVERSION=400"),
    "sdk-6.3": ("mock_rocm.c", "librocprofiler-sdk.so", "-DVERSION=500"),
    "sdk-7.0": ("mock_rocm.c", "librocprofiler-sdk.so", "-DVERSION=10000"),
    "hook-5.7": ("mock_hip.c", "libamdhip64.so.5", "-DMAJOR=5"),
    "hook-6.1": ("mock_hip.c", "libamdhip64.so.6", "-DMAJOR=6"),
    "hook-7.1": ("mock_hip.c", "libamdhip64.so.7", "-DMAJOR=7"),
}


def installed(path):
    if not path.exists():
        pytest.skip("scripts/test installs conda-forge's libraries only where there is micromamba")
    return path


def has_gpu():
    return any(Path(it).exists() for it in ["/dev/kfd", "/dev/nvidiactl", "/dev/dxg"])


def fake(*flags):
    """What goes before a command that is to see made-up GPUs of AMD."""
    launcher = [TESTS / "tools" / "fake-amdgpu", *flags, "--"]
    if run(*launcher, "true").returncode == 77:
        pytest.skip("namespaces are refused, so no GPU can be made up")
    return launcher


def mock(route, *flags):
    source, name, flag = MOCKS[route]
    if route == "cuda":
        flag = f"-I{installed(CUDA_HEADERS)}"
        Path("libcupti.so.13").symlink_to(name)
    return build(
        f"gpu/{source}", "-shared", "-fPIC", flag, *flags, f"-Wl,-soname,{name}", name=name
    )


def program_for(route):
    return build("gpu/program.c", mock(route))
