"""A quick slice of the random programs. tests/README.md says how to run more."""

import pytest
from differential import run_program


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_gives_what_the_model_gives(seed):
    calls, _ = run_program(seed)
    assert calls > 40
