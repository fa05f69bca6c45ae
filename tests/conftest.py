import os
from pathlib import Path

import pytest
from hypothesis import settings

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
