"""A sample of `scripts/sweep`."""

import pytest
from debian_programs import MODES, commands, examine


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("command", [it for it in commands() if it.is_in_sample], ids=str)
@pytest.mark.long
def test_a_program_of_debian_does_what_it_does_alone(command, mode, tmp_path):
    assert examine(command, tmp_path, MODES[mode]) == (None, {})
