import json
import math

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from trialwright.estimation.storage.files import checksum


@tw.model
def small(m, time, arm):
    base = m.individual("base", 0.0, sd=0.5)
    slope = m.individual("slope", -0.1, sd=0.1)
    m.correlate("base", "slope")
    latent = base + slope * time + tw.curves.offset_effect(time, m.parameter("drug", -0.3) * (arm == "active"))
    return {"score": tw.BoundedInteger(latent, m.parameter("noise", 0.4, lower=0), low=0, high=10)}


@pytest.fixture(scope="package")
def rows():
    """Sixty subjects' visits, with IDs that are easy to find in a file."""
    subject, time = np.repeat(np.arange(60), 4), np.tile(np.arange(4.0), 60)
    ids = [f"SECRET-{k:03}" for k in subject]
    return pd.DataFrame({"ID": ids, "time": time, "arm": np.where(subject % 2, "active", "placebo"), "score": 0.0})


@pytest.fixture(scope="package")
def fit(rows):
    """Simulated; one subject has no scores, so that a note names an ID."""
    frame = tw.simulate(small, tw.read(rows, arm="arm"), seed=1).frame
    frame.loc[frame["ID"] == "SECRET-007", "score"] = math.nan
    return tw.fit(small, tw.read(frame, arm="arm"))


@pytest.fixture
def rewritten(fit, tmp_path):
    """Saves the fit, changes its content, and gives it the checksum that a forger would."""

    def rewrite(change, data=False):
        path = tmp_path / "changed.json"
        fit.save(path, data=data)
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content | {"sha256": checksum(content)}))
        return path

    return rewrite
