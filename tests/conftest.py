import os
import resource
import shutil
import signal

import pytest

pytest.register_assert_rewrite("browser", "compat", "gpus", "harness", "parallel", "sampling")

from harness import TOOLCHAINS  # noqa: E402
from parallel import MPIS, OPEN_MPI_VARIABLES  # noqa: E402
from sampling import require_perf  # noqa: E402


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    """Each test has a directory of its own, and none of the user's settings."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("ROCSYS_", "ROCPROFSYS_", "OMNITRACE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ROCSYS_PLAN_CACHE", "off")
    # Most tests compare whole trees, which lack the calls that were only counted.
    monkeypatch.setenv("ROCSYS_MAX_OVERHEAD", "0")
    # Nor are the calls that make and end threads among what they expect.
    for call in ("CREATE", "JOIN", "BARRIERS"):
        monkeypatch.setenv(f"ROCSYS_TRACE_THREAD_{call}", "off")
    for name, value in OPEN_MPI_VARIABLES.items():
        monkeypatch.setenv(name, value)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A shell starts a background job with these ignored, which the programs would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    yield
    # The lists of a large program's functions take tens of megabytes.
    for lists in tmp_path.glob("output-*/*/instrumentation"):
        shutil.rmtree(lists, ignore_errors=True)


@pytest.fixture(params=TOOLCHAINS, ids=str)
def toolchain(request):
    return request.param


@pytest.fixture
def thread_calls(monkeypatch):
    for call in ("CREATE", "JOIN", "BARRIERS"):
        monkeypatch.delenv(f"ROCSYS_TRACE_THREAD_{call}")


@pytest.fixture(params=MPIS, ids=str)
def mpi(request):
    return request.param


@pytest.fixture
def perf():
    require_perf()


@pytest.fixture(params=["perf", "timer"])
def backend(request, monkeypatch):
    if request.param == "perf":
        require_perf()
    monkeypatch.setenv("ROCSYS_SAMPLING_BACKEND", request.param)
    return request.param
