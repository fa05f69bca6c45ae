import numpy as np
import pytest

import trialwright as tw
from trialwright.seeds import checked_seed, generator_from


def test_no_test_depends_on_the_system_s_random_numbers():
    assert np.random.default_rng().random() == np.random.default_rng(0).random()
    assert checked_seed(None) == checked_seed(None)


def test_calls_without_a_seed_differ(new_seeds):
    assert checked_seed(None) != checked_seed(None)
    assert generator_from(None).random() != generator_from(None).random()


@pytest.mark.parametrize("take", [checked_seed, generator_from])
@pytest.mark.parametrize("seed", [-1, 1.5, "one"])
def test_what_is_no_seed_is_refused(take, seed):
    with pytest.raises(tw.InputError, match="seed= is a whole number from 0"):
        take(seed)
