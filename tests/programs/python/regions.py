"""Imports the package, and stops tracing in the fourth of five passes."""

import rocprofsys
from plain import run

with rocprofsys.profile():
    for turn in range(5):
        with rocprofsys.user.region("main_loop"):
            if turn == 3:
                rocprofsys.user.stop_trace()
            run(5)
