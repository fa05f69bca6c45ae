"""The level of each prespecified test, in trials that NumPy drew under that test's own assumption.

python -m benchmarks.mmrm_level [TRIALS [mmrm|imputation]]      With 2,000 trials a true 5% gives 4.0% to 6.0%.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, special
from threadpoolctl import threadpool_limits

import trialwright as tw

VISITS = 4
LAGS = np.abs(np.subtract.outer(range(VISITS), range(VISITS)))
GROWING = np.linspace(1, 2, VISITS)
CORRELATIONS = {
    "toeplitz": linalg.toeplitz([1, 0.6, 0.5, 0.3]),
    "ar1": 0.6**LAGS,
    "compound-symmetry": 0.5 ** (LAGS > 0),
    "antedependence": np.exp(-np.abs(np.subtract.outer(*[[0, 0.8, 1.3, 1.5]] * 2))),
}
COVARIANCES = CORRELATIONS | {f"heterogeneous-{k}": np.outer(GROWING, GROWING) * v for k, v in CORRELATIONS.items()}
UNSTRUCTURED = COVARIANCES["heterogeneous-antedependence"] + np.outer(*[[1, 0.2, 0.8, 0.5]] * 2)
EFFECT = -np.linspace(0.5, 1.5, VISITS)
REFERENCE = ["at-random", "jump-to-reference", "copy-reference", "copy-increments"]


@dataclass
class Trials:
    """Simulated. A high score raises the chance of stopping before the next visit, and about 30% stop."""

    sizes: tuple[int, ...]
    covariance: np.ndarray
    spread: float = 1.0  # of the active arms, over the control's
    effect: np.ndarray | float = 0.0
    after: str = "at-random"  # how the scores go on after stopping
    followed: float = 0.0  # the share still seen then
    selection: float = 0.4  # the log odds of stopping, for each point of the score

    def scores(self, rng):
        arm = np.repeat(range(len(self.sizes)), self.sizes)
        base, visits, active = rng.normal(size=(len(arm), 1)), np.arange(VISITS), (arm > 0)[:, None]
        root, effect = np.linalg.cholesky(self.covariance), np.broadcast_to(self.effect, VISITS)
        y = rng.normal(size=(len(arm), VISITS)) @ root.T * np.where(active, self.spread, 1) + active * effect
        stops = rng.random(y.shape) < special.expit(-2.1 + self.selection * y)
        stops[:, -1] = True
        firsts = stops.argmax(axis=1) + 1
        for k in range(1, VISITS):  # Carpenter, Roger and Kenward (2013), for one covariance
            kept = {
                "at-random": effect[k:],
                "jump-to-reference": 0,
                "copy-increments": effect[k - 1],
                "copy-reference": self.covariance[k:, :k] @ np.linalg.solve(self.covariance[:k, :k], effect[:k]),
            }[self.after]
            y[(firsts == k) & (arm > 0), k:] += kept - effect[k:]
        return arm, np.hstack([base, 0.5 * base + y]), firsts, visits >= firsts[:, None]

    def truth(self, outcome=lambda y, off: y[:, -1]):
        arm, y, _, off = Trials(**vars(self) | {"sizes": (1_000_000,) * 2}).scores(np.random.default_rng(0))
        return outcome(y, off)[arm == 1].mean() - outcome(y, off)[arm == 0].mean()

    def draw(self, count):
        data = None
        for k in range(count):
            arm, y, firsts, off = self.scores(rng := np.random.default_rng([20, k]))
            y[:, 1:][off & (rng.random((len(y), 1)) >= self.followed)] = np.nan
            columns = {"y": y.ravel(), "stop": np.where(firsts < VISITS, firsts + 0.5, np.nan).repeat(VISITS + 1)}
            if data is None:
                ids = np.arange(len(y)).repeat(VISITS + 1)
                rows = {"ID": ids, "week": np.tile(range(VISITS + 1), len(y)), "arm": arm[ids], "group": ids % 2}
                data = tw.read(pd.DataFrame(rows | columns), arm="arm")
            yield data.with_columns(**columns)


def show(names, rejections):
    """`rejections` has a row for each trial, NaN where the analysis failed."""
    for name, own in zip(names, np.array(rejections, dtype=float).T, strict=True):
        print(f"{name:78} {100 * np.nanmean(own):5.1f}%   {np.isnan(own).sum()} failed", flush=True)


def rejects(finding, truth=None):
    if finding.failure:
        return np.nan
    if truth is None:
        return finding.p_value < 0.05
    return abs(finding.estimate - truth) > special.stdtrit(finding.extras["df"], 0.975) * finding.se


def mmrm(count):
    def each(trials, title, analyses):
        names = [f"{name}; {title}, {' and '.join(map(str, trials.sizes))} patients" for name in analyses]
        show(names, [[rejects(own(data)) for own in analyses.values()] for data in trials.draw(count)])

    def by(*methods, **options):
        return {df: tw.MMRM("y", df=df, **options) for df in methods}

    each(Trials((15, 15), UNSTRUCTURED), "unstructured", by("satterthwaite", "kenward-roger", "sandwich"))
    each(Trials((50, 50), UNSTRUCTURED), "unstructured", by("satterthwaite", "kenward-roger", "sandwich"))
    for name, covariance in COVARIANCES.items():
        each(Trials((25, 25), covariance), name, by("kenward-roger", covariance=name))
    unequal = Trials((60, 30), UNSTRUCTURED, spread=2)
    each(unequal, "by arm, one twice as wide", by("kenward-roger", covariance_by_arm=True))
    unselected = Trials((60, 30), UNSTRUCTURED, spread=2, selection=0)
    each(unselected, "the same, dropout completely at random", by("kenward-roger", covariance_by_arm=True))
    each(Trials((50, 50), UNSTRUCTURED, followed=1), "a wrong covariance", by("sandwich", covariance="ar1"))

    def several(data):
        result = tw.MMRM("y", df="kenward-roger", adjust="dunnett")(data)
        together = result.contrast([{arm: 1, 0: -1} for arm in (1, 2, 3)])
        interaction = result.subgroups("group").tests["p_value"][0]
        return [
            *map(rejects, (result, together, result.trend())),
            np.where(interaction >= 0, interaction < 0.05, np.nan),
        ]

    names = [f"{name}; four arms of 25" for name in ("Dunnett", "F", "trend", "interaction with a subgroup")]
    show(names, list(map(several, Trials((25,) * 4, UNSTRUCTURED).draw(count))))


def imputation(count):
    """With an effect, so that the assumptions differ, and the test is of its true size. 100 patients an arm."""
    events = tw.Intercurrent("stop")

    def each(title, trials, truth, methods=(None, 50), **options):
        analyses = [tw.Imputation("y", imputations=method, events=events, **options) for method in methods]
        rng = np.random.default_rng(1)
        found = [[rejects(own.replicate(data, rng, 0.05), truth) for own in analyses] for data in trials.draw(count)]
        show([f"{title}; {'Rubin' if method else 'jackknife'}" for method in methods], found)

    for name in REFERENCE:
        trials = Trials((100, 100), UNSTRUCTURED, effect=EFFECT, after=name)
        each(name, trials, trials.truth(), strategy=name)
    each("jump-to-reference, no effect", Trials((100, 100), UNSTRUCTURED), 0, strategy="jump-to-reference")
    trials = Trials((100, 100), UNSTRUCTURED, effect=EFFECT, after="jump-to-reference", followed=0.5)
    each("treatment-policy, half followed", trials, trials.truth(), strategy="treatment-policy")
    trials = Trials((100, 100), UNSTRUCTURED, effect=EFFECT)
    share = (
        Trials(**vars(trials) | {"sizes": (1_000_000,) * 2}).scores(np.random.default_rng(0))[3][1_000_000:, -1].mean()
    )
    each("a shift of 1", trials, EFFECT[-1] + share, shift=1)
    at_baseline = trials.truth(lambda y, off: np.where(off[:, -1], y[:, 0], y[:, -1]))
    each("non-responder", trials, at_baseline, [None], strategy="non-responder")
    each("responders", trials, trials.truth(lambda y, off: y[:, -1] < -1), [50], responder="score < -1")


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[2:] or ("mmrm", "imputation"):
            {"mmrm": mmrm, "imputation": imputation}[part](int(sys.argv[1]) if sys.argv[1:] else 2000)
