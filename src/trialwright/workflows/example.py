"""The trial that ships with the package."""

from importlib.resources import as_file, files
from typing import Any

from trialwright.data import Data, read


def example_trial() -> Data:
    """A simulated trial: 120 patients, placebo and an active arm, and a 0-35 score at weeks 0 to 24."""
    return read_example()


def read_example(arm: str | None = None, **options: Any) -> Data:
    """With the options of `tw.read`."""
    with as_file(files("trialwright") / "simulated_trial.csv") as path:
        return read(path, arm=arm or "arm", **options).noting("These data are simulated.")
