import itertools
import os
from pathlib import Path

import pytest
from hypothesis import settings
from numpy.random import bit_generator

from benchmarks import models

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def trial_file():
    """Finds a published data set by name. They belong to others, so they are not part of the project."""
    folder = Path(os.environ.get("TRIALWRIGHT_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def find(name):
        if not (folder / name).exists():
            pytest.skip(f"{name} is not distributed with the project; set TRIALWRIGHT_DATA to the folder that has it")
        return folder / name

    return find


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Tests compile their own kernels, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRIALWRIGHT_CACHE", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_chance():
    """NumPy takes a new seed from the system by this name. With 0 in its place, every run of a test is the same."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bit_generator, "randbits", lambda bits: 0)
        yield


@pytest.fixture
def new_seeds(monkeypatch):
    """For a test that calls without a seed differ: they get 1, 2, 3 and so on."""
    seeds = itertools.count(1)
    monkeypatch.setattr(bit_generator, "randbits", lambda bits: next(seeds))


@pytest.fixture(scope="session")
def ipss():
    return models.ipss


@pytest.fixture(scope="session")
def ipss_truth():
    return dict(models.IPSS_TRUTH)
