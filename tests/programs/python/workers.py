"""Starts two workers in each way, and each checks its arguments."""

import multiprocessing
import os
import subprocess
import sys


def work():
    assert sys.argv[1:] == ["a", "b"]


def start(method):
    workers = [multiprocessing.get_context(method).Process(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0


if "IS_WORKER" in os.environ:
    work()
elif __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        start(method)
    for _ in range(2):
        subprocess.run([sys.executable, *sys.argv], env={"IS_WORKER": "1"}, check=True)
