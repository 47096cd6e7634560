"""Runs some of CPython's own tests. With an argument, under cProfile, whose counts it prints."""

import cProfile
import gc
import io
import json
import sys
import unittest
from collections import Counter

from test import test_csv, test_fractions, test_ipaddress, test_string, test_textwrap


def run_suite():
    modules = [test_csv, test_fractions, test_ipaddress, test_string, test_textwrap]
    suite = unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromModule, modules))
    assert unittest.TextTestRunner(io.StringIO()).run(suite).wasSuccessful()


# When it runs would depend on the profiler, and it ends generators.
gc.disable()
if sys.argv[1:]:
    peer, counts = cProfile.Profile(builtins=False), Counter()
    peer.runcall(run_suite)
    for entry in peer.getstats():
        code = entry.code
        counts[f"[{code.co_name}][{code.co_filename}:{code.co_firstlineno}]"] += entry.callcount
    print(json.dumps(counts))
else:
    profile.runcall(run_suite)  # noqa: F821
