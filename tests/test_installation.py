"""The one file is the whole installation, and `rocsys install` makes a tree of it."""

import ctypes
import json
import os
import re
import shutil
import struct
import tempfile
from pathlib import Path

import pytest
from harness import PROGRAMS, ROCSYS, ROOT, TARGET, Outputs, build, by_name, output_of, run, tree

OWN_MOUNTS = ["unshare", "--mount", "--map-current-user", "--keep-caps"]
NO_CAPABILITIES = "setpriv --ambient-caps=-all --inh-caps=-all"
PATH = "/usr/bin:/bin"
PYTHON = "/usr/bin/python3"
UPSTREAM_VERBS = ["run", "sample", "instrument", "avail", "causal", "python", "attach"]
MARKED = tree("main 1\n  marked 1\n    f 10")
TRACE = "rocsys instrument -R '^(main|f)$'"


class User:
    """Somebody without privileges, who has a directory and cannot see the checkout."""

    def __init__(self, directory):
        self.directory = directory
        self.prefix = directory / "moved here" / "the tree"

    def run(self, script, mounts=""):
        """`$tree` is the prefix, and the current directory is the home."""
        hide = 'for it in "$1" "$2"; do mount -t tmpfs hidden "$it"; done; shift 2'
        confine = f'{hide}\n{mounts}\nexec {NO_CAPABILITIES} bash -ec "$1"'
        variables = {"PATH": PATH, "HOME": Path.cwd(), "tree": self.prefix}
        words = [*OWN_MOUNTS, "sh", "-ec", confine, "sh", TARGET, ROOT, script]
        result = run(*words, env=variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def use(self, script, **options):
        return self.run(f'source "$tree/share/rocsys/setup-env.sh"\n{script}', **options)


@pytest.fixture(scope="module")
def owner():
    """Has installed rocsys from a copy that is now gone, and has then moved the tree."""
    if (refusal := run(*OWN_MOUNTS, "true")).returncode != 0:
        pytest.skip(f"there are no mount namespaces: {refusal.stderr}")
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        user = User(Path(name).resolve())
        patch.chdir(name)
        shutil.copy(ROCSYS, "download")
        user.run("""
            ./download install --prefix "first place"
            rm download
            mkdir "moved here"
            mv "first place" "$tree"
        """)
        patch.undo()
        yield user


@pytest.fixture
def user(owner, monkeypatch):
    home = tempfile.mkdtemp(dir=owner.directory)
    monkeypatch.chdir(home)
    shutil.copy(PROGRAMS / "installed.c", home)
    return owner


def test_a_copy_under_the_name_of_a_verb_needs_nothing_else():
    shutil.copy(ROCSYS, "rocsys-instrument")
    output_of("./rocsys-instrument", "--", build("cold.c"), env={})
    assert Outputs("rocsys-cold-output").totals["split"] == 100


def test_every_command_has_help_and_a_man_page(user):
    verbs = [*UPSTREAM_VERBS, "stat", "report", "diff", "scale", "merge", "install"]
    verbs += ["roofline", "annotate"]
    names = {"rocsys", *(f"rocsys-{verb}" for verb in verbs)}
    for stem in ("rocprof-sys", "omnitrace"):
        names |= {stem, *(f"{stem}-{verb}" for verb in UPSTREAM_VERBS)}
    assert set(os.listdir(user.prefix / "bin")) == names
    each = f'for name in {" ".join(names)}; do $name --help; test -s "$(man -w $name)"; done'
    assert user.use(each).stdout.count("Usage:") == len(names)
    page = user.use("man omnitrace-sample")
    assert ("--sampling-freq" in page.stdout, page.stderr) == (True, "")


def test_bash_completes_verbs_and_settings(user):
    completed = user.run("""
        source "$tree/share/bash-completion/completions/rocsys"
        complete_words() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _rocsys rocsys "${@: -1}" "${@: -2:1}"
            echo "${COMPREPLY[@]}"
        }
        complete_words rocsys inst
        complete_words rocsys sample --output-pa
    """)
    assert completed.stdout == "instrument install\n--output-path\n"


def test_no_file_or_link_names_the_place_of_the_tree(user):
    for path in user.prefix.rglob("*"):
        if path.is_symlink():
            assert path.resolve(strict=True).parent == path.parent
        elif path.is_file():
            assert os.fsencode(user.directory) not in path.read_bytes()


def test_cmake_finds_upstreams_packages(user):
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.15)
        project(installed C)
        find_package(rocsys 99 QUIET)
        find_package(omnitrace QUIET COMPONENTS nonsense)
        if(rocsys_FOUND OR omnitrace_FOUND)
          message(FATAL_ERROR "found what is not there")
        endif()
        find_package(rocprofiler-systems REQUIRED COMPONENTS user)
        find_package(omnitrace 1.11 REQUIRED COMPONENTS user)
        find_package(omnitrace REQUIRED)
        function(program name target)
          add_executable(${name} installed.c)
          target_compile_definitions(${name} PRIVATE ${name})
          target_link_libraries(${name} PRIVATE ${target})
        endfunction()
        program(ROCPROFSYS rocprofiler-systems::rocprofiler-systems-user-library)
        program(OMNITRACE omnitrace::omnitrace)
    """)
    user.use(f"""
        cmake -B build
        cmake --build build
        for name in ROCPROFSYS OMNITRACE; do {TRACE} --output-path $name -- build/$name; done
    """)
    for name in ("ROCPROFSYS", "OMNITRACE"):
        assert Outputs(name).calls() == MARKED


def loaded_by_lmod(user):
    """What Lmod's `module load` evaluates. Lmod itself is in the checkout, which the user lacks."""
    lmod = ROOT / ".lmod/lmod/lmod/libexec/lmod"
    if not lmod.exists():
        pytest.skip("conda-forge's Lmod is not installed")
    variables = {"MODULEPATH": user.prefix / "share/modulefiles", "PATH": PATH, "HOME": Path.cwd()}
    return output_of(lmod, "bash", "load", "omnitrace", env=variables)


@pytest.mark.parametrize("system", ["setup-env.sh", "environment-modules", "lmod"])
def test_a_program_is_built_and_traced_in_each_environment(user, system):
    if system == "setup-env.sh":
        load = "set -u\n" + 2 * 'source "$tree/share/omnitrace/setup-env.sh"\n'
    elif system == "lmod":
        load = loaded_by_lmod(user)
    else:
        # Under the version that a site's scripts ask for.
        load = """
            mkdir -p site/omnitrace
            ln -s "$tree"/share/modulefiles/omnitrace/*[0-9] site/omnitrace/1.11.2
            source /usr/share/modules/init/bash
            module use "$PWD/site"
            module load omnitrace/1.11.2
        """
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.15)
        project(installed C)
        find_package(rocsys REQUIRED)
        add_executable(installed installed.c)
        target_link_libraries(installed rocsys::rocsys)
    """)
    user.run(f"""
        {load}
        test "$omnitrace_ROOT" = "$tree"
        test "$LD_LIBRARY_PATH" = "$tree/lib"
        {PYTHON} -c "import omnitrace"
        cmake -B build
        cmake --build build
        {TRACE} --output-path cmake -- build/installed
        eval "cc installed.c $(pkg-config --cflags --libs rocsys)"
        {TRACE} --output-path pkg-config -- ./a.out
    """)
    assert Outputs("cmake").totals == Outputs("pkg-config").totals == by_name(MARKED)


@pytest.mark.parametrize(
    ("prefix", "sonames"),
    [
        ("ROCPROFSYS", ["librocprof-sys-user.so.0.1"]),
        ("ROCPROFSYS", ["librocprof-sys-user.so.1", "librocprof-sys-dl.so.1"]),
        ("OMNITRACE", ["libomnitrace-user.so.1.12", "libomnitrace.so.1"]),
    ],
)
def test_a_program_that_was_linked_with_upstream_records_its_regions(user, prefix, sonames):
    functions = [
        f"int {prefix.lower()}_user_{it}_region() {{ return 0; }}" for it in ("push", "pop")
    ]
    Path("theirs.c").write_text("\n".join(functions))
    theirs = [
        build(Path("theirs.c").absolute(), "-shared", f"-Wl,-soname,{name}", name=name)
        for name in sonames
    ]
    flags = [f"-D{prefix}", f"-I{user.prefix}/include", "-Wl,--no-as-needed"]
    program = build("installed.c", *flags, *theirs)
    for library in theirs:
        library.unlink()
    assert re.findall(r"NEEDED +(.*)", output_of("objdump", "-p", program))[0] == sonames[0]
    user.use("./installed; rocsys instrument --output-path traced -- ./installed")
    # No function of the library is among them.
    assert Outputs("traced").calls() == MARKED


def test_a_copy_is_rewritten_and_run_with_no_search_paths(user):
    Path("plain.c").write_text("int f() { return 0; } int main() { for (int n = 10; n--;) f(); }")
    user.run("""
        cc plain.c
        "$tree/bin/rocsys" instrument -o copy -- ./a.out
        ./copy
        "$tree/bin/rocsys" run --output-path traced -- ./copy
    """)
    assert Outputs("traced").totals == {"main": 1, "f": 10}


def test_python_imports_the_package_which_finds_its_command(user):
    for name in ("importing.py", "plain.py"):
        shutil.copy(PROGRAMS / "python" / name, name)
    user.use(f"""
        PATH=/nowhere {PYTHON} importing.py
        {PYTHON} -m omnitrace -o launched -- plain.py
    """)
    assert Outputs("rocsys-importing-output").totals["main_loop"] == 5
    assert Outputs("launched").totals["fib"] == 5
    installed, sources = user.prefix / "lib/python3/site-packages", ROOT / "python"
    for package in ("rocsys", "rocprofsys", "omnitrace"):
        assert {it.name for it in (sources / package).glob("*py*") if it.is_file()} <= set(
            os.listdir(installed / package)
        )


def test_a_read_only_home_and_temporary_directories_that_run_nothing(user):
    shutil.copy(PROGRAMS / "python" / "plain.py", "plain.py")
    build("cold.c")
    Path("outputs").mkdir()
    mounts = f"""
        mount --bind "{user.directory}" "{user.directory}"
        mount --bind "$HOME/outputs" "$HOME/outputs"
        for it in /tmp /var/tmp /dev/shm "$HOME"; do
            mount --rbind "$it" "$it"
            [ "$it" = "$HOME" ] && option=ro || option=noexec
            mount -o remount,bind,$option "$it"
        done
        cd "$HOME/outputs"
    """
    busy = "while __import__('time').process_time() < 0.1: pass"
    script = f"""
        if touch ~/file; then exit 1; fi
        copy=$(mktemp); trap 'rm $copy' EXIT; install /bin/true $copy
        if $copy; then exit 1; fi
        rocsys instrument --timemory-components wall_clock peak_rss --output-path traced -- ~/cold
        rocsys --sampling-backend timer --output-path sampled -- {PYTHON} -c "{busy}"
        rocsys python --python-exe {PYTHON} -o python -- ~/plain.py
    """
    assert "preloaded" not in user.use(script, mounts=mounts).stderr
    assert Outputs("outputs/traced").totals["split"] == 100
    assert "peak_rss" in Outputs("outputs/traced").values["split"]
    assert Outputs("outputs/sampled").summary["samples"]["running"] > 0
    assert Outputs("outputs/python").totals["fib"] == 5


def test_64_launches_at_once_share_a_new_cache_and_a_directory(user):
    # Small files are not worth caching.
    Path("large.c").write_text("const char large[1 << 17] = {1};")
    build("cold.c", "large.c")
    launches = user.use("""
        export ROCSYS_SAMPLING_BACKEND=timer
        for n in {1..64}; do
            rocsys instrument --use-sampling -v -1 --output-path out -- ./cold &
            pids+=($!)
        done
        for pid in ${pids[@]}; do wait $pid; done
    """)
    # A sample from a program's last moment, or from within `execve`, can find its stack gone.
    cut_stacks = re.compile(r"rocsys: lost: \d+ stacks-cut( \(in .*\))?")
    assert [line for line in launches.stderr.splitlines() if not cut_stacks.fullmatch(line)] == []
    totals = [json.loads(it.read_text())["totals"] for it in Path("out").rglob("summary*.json")]
    assert [row["calls"] for it in totals for row in it if row["name"] == "split"] == 64 * [100]
    assert len([it for it in Path(".cache").rglob("*") if it.is_file()]) == 2


def test_the_libraries_that_are_loaded_on_demand_export_only_their_entries():
    """The guest, the timer and librocsys.so have tests of their own."""
    data, exports = ROCSYS.read_bytes(), []
    for header in re.finditer(rb"\x7fELF\x02\x01\x01.{9}\x03\0\x3e\0", data[1:], re.DOTALL):
        start = header.start() + 1
        # The headers of the sections come last.
        offset, size, count = struct.unpack_from("<Q10xHH", data, start + 40)
        Path("library").write_bytes(data[start : start + offset + size * count])
        exports.append(set(output_of("nm", "-D", "--defined-only", "-j", "library").split()))

    def having(name):
        return sorted((it for it in exports if name in it), key=len)

    assert len(exports) == 10
    assert {"rocsys_meter"} in exports
    assert {"PyInit__rocsys"} in exports
    of_nvidia = {"InitializeInjection", "InitializeInjectionNvtx2", "rocsys_trace_cuda"}
    assert of_nvidia | {"OnLoad", "rocsys_register_rocm", "rocsys_trace_hip"} in exports
    kokkos, _ = having("kokkosp_init_library")
    assert all(name.startswith("kokkosp_") for name in kokkos)
    guest, mapping, counting = having("rocsys_guest_1")
    assert mapping == guest | {"mmap", "mmap64", "munmap", "mremap", "dlsym"}
    aligning = {"aligned_alloc", "memalign", "posix_memalign", "pvalloc", "valloc"}
    assert counting == mapping | aligning | {"malloc", "calloc", "realloc"}
    (timer,), (causal,) = having("rocsys_timer_call_path"), having("rocsys_causal_visit")
    libc = ctypes.CDLL("libc.so.6")
    assert {name for name in causal - timer if not hasattr(libc, name)} == {"rocsys_causal_visit"}


def test_an_installation_replaces_itself_but_not_upstream():
    for command in (ROCSYS, "tree/bin/rocsys"):
        output_of(command, "install", "--prefix", "tree")
    assert Path("tree/bin/rocsys").read_bytes() == ROCSYS.read_bytes()
    assert not list(Path("tree").rglob(".*"))

    Path("theirs/bin").mkdir(parents=True)
    Path("theirs/bin/omnitrace-run").write_text("theirs")
    for prefix, cause in [("theirs", "another installation"), ("/proc/rocsys", "cannot write")]:
        refused = run(ROCSYS, "install", "--prefix", prefix)
        assert (refused.returncode, cause in refused.stderr) == (1, True)
    assert list(Path("theirs").rglob("*")) == [Path("theirs/bin"), Path("theirs/bin/omnitrace-run")]
