"""Each test runs as an ordinary user, in a directory of its own, with rocsys's defaults."""

import fcntl
import os
import resource
import shutil
import signal
from argparse import BooleanOptionalAction

import pytest

pytest.register_assert_rewrite(
    "browser", "compat", "gpus", "harness", "parallel", "pmu", "sampling"
)

from harness import TESTS, TOOLCHAINS, output_of, session_directory  # noqa: E402
from ordinary_user import STARTED_AS_ROOT, acting_as, keep_tools, without_root  # noqa: E402
from parallel import MPIS, OPEN_MPI_VARIABLES  # noqa: E402
from sampling import require_perf  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    keep_tools()
    if not hasattr(session.config, "workerinput"):
        # The download needs the settings of whoever has started the tests.
        output_of("node", TESTS / "tools" / "perfetto-deps.cjs")
        # Left to xdist, the workers' directories would be root's.
        with without_root():
            session.config._tmp_path_factory.getbasetemp()


@pytest.fixture(scope="session", autouse=True)
def ordinary_user(tmp_path_factory):
    """The user is new to rocsys: the home has no config file, and no cached plans at first."""
    for name in list(os.environ):
        if name.startswith(("ROCSYS_", "ROCPROFSYS_", "OMNITRACE_", "XDG_")):
            del os.environ[name]
    os.environ.update(OPEN_MPI_VARIABLES)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A shell starts a background job with these ignored, which the programs would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    with without_root():
        home = tmp_path_factory.mktemp("home")
        os.environ["HOME"] = str(home)
        # A test about root must not be the one to make it.
        session_directory()
        yield
        shutil.rmtree(home)


def is_alone(test):
    """A starved collector loses samples, and a starved program takes other times than planned."""
    samples = any(name in test.fixturenames for name in ("perf", "backend"))
    return samples or test.get_closest_marker("alone") is not None


def is_long(test):
    marks = test.iter_markers("long")
    return any("but" not in it.kwargs or test.callspec.id not in it.kwargs["but"] for it in marks)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    """A case that a `long` mark names by an outdated id would leave the quick tests unnoticed."""
    made = yield
    cases = [it for it in made if hasattr(it, "callspec")] if isinstance(made, list) else []
    marks = [mark for case in cases for mark in case.iter_markers("long")]
    named = {name for mark in marks for name in mark.kwargs.get("but", ())}
    if unknown := named - {case.callspec.id for case in cases}:
        pytest.fail(f"{cases[0].originalname} has no cases {sorted(unknown)}", pytrace=False)
    return made


def pytest_addoption(parser):
    parser.addoption("--quick", action=BooleanOptionalAction, help="leave out the long cases")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[it for it in items if is_long(it)])
        items[:] = [it for it in items if not is_long(it)]
    # In a row, they need not each wait for the end of another worker's test.
    items.sort(key=is_alone)


@pytest.fixture(autouse=True)
def cpu_lock(request, tmp_path_factory):
    shared = tmp_path_factory.getbasetemp().parent
    mode = fcntl.LOCK_EX if is_alone(request.node) else fcntl.LOCK_SH
    with open(shared / "queue.lock", "w") as queue, open(shared / "cpus.lock", "w") as cpus:
        # While one waits for the CPUs it holds the queue, so no further test gets ahead of it.
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(cpus, mode)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield
        fcntl.flock(cpus, fcntl.LOCK_UN)


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    # The lists of a large program's functions take tens of megabytes.
    for lists in tmp_path.glob("output-*/*/instrumentation"):
        shutil.rmtree(lists, ignore_errors=True)


@pytest.fixture
def as_root(tmp_path, monkeypatch):
    """For a test that is about root. What it runs may start others as `NOBODY`."""
    if not STARTED_AS_ROOT:
        pytest.skip("the test is about root, and another user has started it")
    # Root's plans would be in the way of the other tests.
    monkeypatch.setenv("HOME", str(tmp_path))
    with acting_as(0, 0):
        yield
        output_of("chown", "-R", "--reference", tmp_path.parent, tmp_path)


def toolchain_case(toolchain):
    """The quick ones have both compilers and both placements, with and without optimisation."""
    is_quick = str(toolchain) in ("gcc-O2", "clang-O0-no-pie", "clang-O3")
    return pytest.param(toolchain, marks=() if is_quick else pytest.mark.long)


@pytest.fixture(params=[toolchain_case(it) for it in TOOLCHAINS], ids=str)
def toolchain(request):
    return request.param


@pytest.fixture(params=MPIS, ids=str)
def mpi(request):
    return request.param


@pytest.fixture
def perf():
    require_perf()


@pytest.fixture(params=["auto", "timer"])
def backend(request, monkeypatch):
    if request.param == "auto":
        require_perf()
    monkeypatch.setenv("ROCSYS_SAMPLING_BACKEND", request.param)
    return request.param
