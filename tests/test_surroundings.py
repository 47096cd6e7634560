"""The tests themselves run as a user does."""

import os

from harness import output_of


def test_programs_run_without_root_capabilities_or_settings():
    status = dict(line.split(":", 1) for line in output_of("cat", "/proc/self/status").splitlines())
    assert "0" not in status["Uid"].split()
    assert int(status["CapPrm"], 16) == 0
    assert [name for name in os.environ if name.startswith("ROCSYS_")] == []
