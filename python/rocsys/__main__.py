"""`python -m rocsys`, which is `rocsys python` with this interpreter."""

import os
import sys

from ._session import find_command, has_upstreams_name


def main() -> None:
    command = find_command()
    words = sys.argv[1:]
    if words and not words[0].startswith("-"):
        words.insert(0, "--")
    if has_upstreams_name():
        words.insert(0, "--root-rows=off")
    try:
        os.execvp(command, ["rocsys", "python", f"--python-exe={sys.executable}", *words])
    except OSError as error:
        sys.exit(f"rocsys: cannot run '{command}': {error.strerror}; install rocsys again")


if __name__ == "__main__":
    main()
