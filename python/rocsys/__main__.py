"""`python -m rocsys`, which is `rocsys python` with this interpreter."""

import os
import sys

from ._session import find_command


def main() -> None:
    command = find_command()
    try:
        os.execvp(command, ["rocsys", "python", f"--python-exe={sys.executable}", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"rocsys: cannot run '{command}': {error.strerror}; install rocsys again")


if __name__ == "__main__":
    main()
