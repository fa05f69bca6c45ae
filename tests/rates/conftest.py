import pandas as pd
import pytest

from trialwright import rates

# Weil (1970), Food and Cosmetics Toxicology 8, 177-182: rat pups alive at 21 days, of those alive at 4, by litter.
WEIL = {
    "placebo": "13/13 12/12 9/9 9/9 8/8 8/8 12/13 11/12 9/10 9/10 8/9 11/13 4/5 5/7 7/10 7/10",
    "drug": "12/12 11/11 10/10 9/9 10/11 9/10 9/10 8/9 8/9 4/5 7/9 4/7 5/10 3/6 3/10 0/7",
}


@pytest.fixture(scope="session")
def counts():
    """Makes a table from texts such as "3/5 0/2"; subjects are numbered within each arm."""

    def make(placebo, drug):
        rows = [
            (subject, arm, *map(float, count.split("/")))
            for arm, text in (("placebo", placebo), ("drug", drug))
            for subject, count in enumerate(text.split(), 1)
        ]
        return pd.DataFrame(rows, columns=["id", "group", "alive", "born"])

    return make


@pytest.fixture
def weil(counts):
    return counts(**WEIL)


@pytest.fixture(scope="session")
def compare():
    def run(frame, **options):
        return rates.compare(
            frame, **{"events": "alive", "trials": "born", "arm": "group", "control": "placebo"} | options
        )

    return run
