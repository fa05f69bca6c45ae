"""A small invented trial. Expected values in these tests are the cells that the tests themselves write."""

import numpy as np
import pandas as pd
import pytest

import trialwright as tw


@pytest.fixture
def clean():
    return pd.DataFrame(
        {
            "ID": [1, 1, 1, 2, 2, 2, 10, 10, 10],
            "TIME": [0, 1.5, 4] * 3,
            "ARM": ["Placébo"] * 3 + ["Drug"] * 3 + ["Placébo"] * 3,
            "WT": [70.5] * 3 + [81.25] * 3 + [64.1] * 3,
            "DV": [20, 18, 17, 22, np.nan, 0, 19, 21, 16],
        }
    )


@pytest.fixture
def assert_clean(clean):
    """Asserts that data hold the clean trial."""

    def check(data):
        assert data.subjects.tolist() == [1, 2, 10]
        np.testing.assert_array_equal(data.times, clean["TIME"])
        np.testing.assert_array_equal(data.scores("DV", 0, 35, True), clean["DV"])
        np.testing.assert_array_equal(data.numbers("WT"), clean["WT"])
        codes, levels = data.labels("ARM")
        assert [levels[code] for code in codes] == clean["ARM"].tolist()

    return check


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file and gives its path."""

    def save(content, name="trial.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    """Reads the file that has this content."""
    return lambda content, **options: tw.read(saved(content), **options)
