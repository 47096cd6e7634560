"""Makes tests that root starts run as `nobody`, since root may measure what others may not."""

import ctypes
import os
import pwd
import stat
import sys
from contextlib import contextmanager
from pathlib import Path

NOBODY = pwd.getpwnam("nobody")
# The saved uid stays 0 in the process that has dropped root, and in none that it runs.
STARTED_AS_ROOT = 0 in os.getresuid()
CHECKOUT = Path(__file__).resolve().parent.parent

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE, PR_SET_DUMPABLE = 0x20000, 0x1000, 0x4000, 0x40000, 4
libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind, flags, options=""):
    source, target, kind, options = map(os.fsencode, [source, target, kind, options])
    if libc.mount(source, target, kind, ctypes.c_ulong(flags), options) != 0:
        raise OSError(ctypes.get_errno(), f"cannot mount on {target}")


def closed_directories(paths):
    """The directories that others may not pass, each with its entries that lead to the paths."""
    entries = {}
    for path in filter(os.path.isdir, paths):
        path = Path(path).resolve()
        for directory in [path, *path.parents]:
            if not directory.stat().st_mode & stat.S_IXOTH:
                way = path.relative_to(directory).parts[:1] or os.listdir(directory)
                entries.setdefault(directory, set()).update(way)
    return entries


def cover(directory, names):
    """Puts an open directory in the place of a closed one, with only these of its entries."""
    original = os.open(directory, os.O_PATH)
    mount("open", directory, "tmpfs", 0, "mode=755")
    for name in names:
        source, target = Path(f"/proc/self/fd/{original}", name), directory / name
        if source.is_symlink():
            target.symlink_to(source.readlink())
        else:
            target.mkdir() if source.is_dir() else target.touch()
            mount(source, target, "", MS_BIND | MS_REC)
    os.close(original)


def make_reachable(paths):
    """Opens the way to these directories in a private mount namespace, without a chmod."""
    closed = closed_directories(paths)
    if not closed:
        return
    if libc.unshare(CLONE_NEWNS) != 0:
        raise PermissionError(
            f"the tests run as nobody, who cannot pass {min(closed)}, and mount namespaces are "
            "refused; start them as an ordinary user, or allow the way with `chmod o+x`"
        )
    mount("none", "/", "", MS_REC | MS_PRIVATE)
    for directory in sorted(closed):
        cover(directory, closed[directory])
    os.chdir(os.getcwd())


def switch_to(uid, gid):
    os.setresuid(0, 0, 0)
    os.setgroups([])
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, 0)
    # A change of uid gives the process's files in /proc to root.
    libc.prctl(PR_SET_DUMPABLE, ctypes.c_ulong(1))
    os.environ["USER"] = os.environ["LOGNAME"] = pwd.getpwuid(uid).pw_name


@contextmanager
def acting_as(uid, gid):
    before = os.getuid(), os.getgid()
    switch_to(uid, gid)
    try:
        yield
    finally:
        switch_to(*before)


@contextmanager
def without_root():
    """Nothing changes for a user other than root."""
    if not STARTED_AS_ROOT:
        yield
        return
    with acting_as(NOBODY.pw_uid, NOBODY.pw_gid):
        yield


def keep_tools():
    """The checkout, its builds, Python and Rust stay usable by another user with another home."""
    os.environ.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
    if STARTED_AS_ROOT:
        target = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")
        tools = [sys.prefix, sys.base_prefix, os.environ["RUSTUP_HOME"], *os.get_exec_path()]
        make_reachable([CHECKOUT, target, *tools])
