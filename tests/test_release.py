"""The scripts that pack and check a release, on small stand-ins for its files."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ROOT, build, output_of, run

NAME = "rocsys-1.2.3-linux-x86_64"
INSTALLER = f"dist/{NAME}.sh"


@pytest.fixture
def packed():
    Path("tree/bin").mkdir(parents=True)
    shutil.copy("/bin/echo", "tree/bin/rocsys")
    Path("tree/bin/omnitrace-avail").symlink_to("rocsys")
    Path("tree/share/doc/rocsys").mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", "tree/share/doc/rocsys")
    output_of(ROOT / "scripts/pack", "tree", "1.2.3", "2.28", "dist")


def assert_installed(prefix):
    output_of("diff", "--recursive", "--no-dereference", "tree", prefix)
    assert os.access(f"{prefix}/bin/omnitrace-avail", os.X_OK)


@pytest.mark.parametrize(
    ("flags", "answers", "place"),
    [
        (["--prefix=a b", "--exclude-subdir", "--skip-license"], "", "a b"),
        (["--skip-license", "--prefix", "a/b"], "", "a/b"),
        (["--prefix=~/a", "--exclude-subdir"], "", "home/a"),
        (["--include-subdir"], "", NAME),
        (["--prefix=a"], "y\n\n", f"a/{NAME}"),
        (["--prefix=a"], "y\nn\n", "a"),
    ],
)
def test_the_installers_flags_and_questions(packed, flags, answers, place):
    variables = {"HOME": Path("home").absolute(), "PATH": os.defpath}
    for _ in ("new", "again"):
        said = output_of(INSTALLER, *flags, input=answers, env=variables)
        assert ("MIT License" in said) == bool(answers)
        assert_installed(place)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"echo n | {INSTALLER} --prefix=a", "not accepted"),
        (f"{INSTALLER} --prefix=a", "add --skip-license"),
        (f"{INSTALLER} --prefix=a --skip-licence", "no flag"),
        (f"{INSTALLER} --skip-license --prefix", "needs a directory"),
        (f"{INSTALLER} --skip-license --prefix=/proc/a", "cannot write"),
        (f"{INSTALLER} --skip-license --prefix=theirs", "another installation"),
        (f"head -c -9 {INSTALLER} > cut; sh cut --skip-license --prefix=a", "damaged"),
    ],
)
def test_the_installer_refuses(packed, command, cause):
    Path("theirs/bin").mkdir(parents=True)
    Path("theirs/bin/omnitrace-avail").touch()
    refused = run("sh", "-c", command)
    assert (refused.returncode, cause in refused.stderr) == (1, True), refused.stderr
    assert not any(Path(it).exists() for it in ("a", "bin", "theirs/share"))


def test_the_tarball_and_the_deb_hold_the_tree(packed):
    output_of("tar", "-xf", f"dist/{NAME}.tar.gz")
    assert_installed(NAME)
    deb = "dist/rocsys_1.2.3_amd64.deb"
    output_of("dpkg-deb", "--extract", deb, "root")
    assert_installed("root/opt/rocsys")
    assert "libc6 (>= 2.28)" in output_of("dpkg-deb", "--field", deb, "Depends")


@pytest.mark.parametrize(
    ("call", "flags", "fault"),
    [
        ("getrandom", [], None),
        ("gettid", [], "needs GLIBC_2.30"),
        ("of_a_later_glibc", [], "needs of_a_later_glibc"),
        ("getrandom", ["-Wl,-rpath,/there"], "looks for libraries in /there"),
    ],
)
def test_the_check_of_glibc_sees_a_library_inside_another_file(call, flags, fault):
    Path("use.c").write_text(f"int {call}(), getpid(); int f() {{ return {call}() + getpid(); }}")
    library = build(Path("use.c").absolute(), "-shared", *flags)
    Path("carrier").write_bytes(b"before" + library.read_bytes() + b"after")
    checked = run(ROOT / "scripts/check-glibc.py", "2.28", "carrier")
    assert checked.returncode == bool(fault)
    assert checked.stderr.startswith(f"carrier at 0x6 {fault}" if fault else "")
