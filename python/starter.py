"""Under the launcher, every interpreter imports this as `sitecustomize`, from an archive at the
front of its path. It loads the package from there, and leaves the path as it would have been.

Any Python must be able to read this file, so it has no annotations.
"""

import os
import sys

archive = os.path.dirname(__file__)
starter = sys.modules[__name__]


def load():  # type: () -> dict[str, str]
    from _frozen_importlib import ModuleSpec
    from _frozen_importlib_external import ExtensionFileLoader

    words = starter.__loader__.get_data(archive + "/settings").decode().split("\0")  # type: ignore[union-attr]
    settings = {words[index]: words[index + 1] for index in range(0, len(words) - 1, 2)}
    name, path = "rocsys._rocsys", settings["extension"]
    with open("/proc/self/maps", "rb") as maps:
        # The module belongs to the interpreter that loaded it, and would hang in another.
        if os.fsencode(os.path.realpath(path)) in maps.read():
            raise ImportError("only the first interpreter of a process is traced")
    loader = ExtensionFileLoader(name, path)
    sys.modules[name] = loader.create_module(ModuleSpec(name, loader, origin=path))
    loader.exec_module(sys.modules[name])
    __import__("rocsys._launched")
    return settings


def customize_as_usual():  # type: () -> None
    sys.path[:] = [entry for entry in sys.path if entry != archive]
    del sys.modules[__name__]
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, starter)


def start():  # type: () -> None
    settings = None
    try:
        is_cpython = getattr(getattr(sys, "implementation", None), "name", "") == "cpython"
        if not is_cpython or sys.hexversion < 0x03090000 or "t" in getattr(sys, "abiflags", ""):
            raise ImportError(
                "it needs CPython 3.9 or later, with the GIL; choose one with --python-exe"
            )
        settings = load()
    except ImportError as error:
        version = sys.version.split()[0]
        sys.stderr.write(
            "rocsys: recording no calls of Python " + version + ": " + str(error) + "\n"
        )
    try:
        customize_as_usual()
    finally:
        if settings:
            sys.modules["rocsys._launched"].start(settings)


start()
