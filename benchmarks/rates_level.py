"""The level and power of the default test of rates, beside the jackknife's, on trials drawn by plain NumPy.

Run as `python -m benchmarks.rates_level`. For each group of settings it prints the worse tail's error at one-sided
0.025, in percent, and the default's power over the jackknife's at equal icc. A test of the true effect errs exactly
when the interval misses it, so the errors are the intervals' too. The default's constants were fitted on settings like
those of the grids, and on a few with an icc of 0 against 0.6 or with small, large or overdispersed sizes. The other
groups are drawn at random.
"""

import argparse
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.special import betaincinv, ndtr

from trialwright import rates
from trialwright.rates.inference.analysis import DEFAULT_VARIANCE, SCALES, link
from trialwright.rates.inference.contrasts import contrast

TAIL = 0.025
ICCS = [(0, 0), (0.2, 0.2), (0.5, 0.5), (0.03, 0.37), (0.1, 0.5)]
RATES = [0.05, 0.1, 0.3, 0.5, 0.8, 0.9]
ARMS = [(10, 10), (16, 16), (30, 30), (60, 60), (15, 45), (45, 15)]
SCORES = np.linspace(-5, 5, 2001)


@dataclass(frozen=True)
class Setting:
    """Pairs of values are control's and treated's."""

    subjects: tuple[int, int]
    rates: tuple[float, float]
    icc: tuple[float, float]
    size: tuple[float, float] = (9, 9)  # the mean number of trials
    dispersion: float = 1  # the variance over the mean of the trials after a subject's first; 0 for one size
    correlation: float | None = None  # of a pair's normal scores; None for parallel arms
    shape: str = "beta"  # of the true rates: "beta", "probit", "two-point" or "informative"
    estimator: str = "pooled"


def draw_sizes(generator, mean, dispersion, shape):
    if dispersion == 0 or mean == 1:
        return np.full(shape, round(mean))
    if dispersion == 1:
        return 1 + generator.poisson(mean - 1, shape)
    return 1 + generator.negative_binomial((mean - 1) / (dispersion - 1), 1 / dispersion, shape)


@lru_cache
def true_rates(rate, icc, shape):
    """A subject's true rate at each of the normal `SCORES`."""
    if icc == 0:
        return np.full(SCORES.size, rate)
    if shape == "probit":
        return ndtr((np.interp(rate, ndtr(SCORES), SCORES) + np.sqrt(icc) * SCORES) / np.sqrt(1 - icc))
    if shape == "two-point":
        # A few subjects have the rarer outcome in 80% of their trials, and the rest share one rate.
        rare = min(rate, 1 - rate)
        variance = icc * rate * (1 - rate)
        share = min(variance / (variance + (0.8 - rare) ** 2), rare / 0.8)
        values = np.where(ndtr(-SCORES) < share, 0.8, max(rare - 0.8 * share, 0) / (1 - share))
        return values if rate < 0.5 else 1 - values[::-1]
    return betaincinv(rate * (1 / icc - 1), (1 - rate) * (1 / icc - 1), ndtr(SCORES))


def draw(setting, replicates, generator):
    """Simulated trials, and the true rates that their estimator aims at."""
    arms, truth, paired = [], [], setting.correlation is not None
    for n, rate, icc, size in zip(setting.subjects, setting.rates, setting.icc, setting.size, strict=True):
        fresh = generator.standard_normal((replicates, n))
        if not (paired and arms):
            scores, trials = fresh, draw_sizes(generator, size, setting.dispersion, fresh.shape)
        else:
            scores = setting.correlation * scores + np.sqrt(1 - setting.correlation**2) * fresh
            if size != setting.size[0]:
                trials = draw_sizes(generator, size, setting.dispersion, fresh.shape)
        table, weights = true_rates(rate, icc, setting.shape), np.exp(-(SCORES**2) / 2)
        places = np.rint((scores.clip(-5, 5) + 5) * 200).astype(int)
        sizes = trials
        if setting.shape == "informative":
            # Subjects in the upper half of the true rates have twice the trials.
            doubled = 1 + (SCORES > 0)
            sizes, weights = trials * doubled[places], weights * (doubled if setting.estimator == "pooled" else 1)
        arms.append(rates.Arm(generator.binomial(sizes, table[places]), sizes))
        truth.append(np.average(table, weights=weights))
    return rates.Counts(*arms, paired), truth


def rejections(setting, replicates, generator, null_rates=None):
    """The share of trials significant each way: (jackknife and default, scales, below and above).

    The hypothesis is the effect that `null_rates` have, or else the true one.
    """
    shares = np.zeros((2, len(SCALES), 2))
    batch = min(replicates, 2_000)
    for _ in range(replicates // batch):
        counts, truth = draw(setting, batch, generator)
        summary, (control, treated) = counts.summary(rates.Analysis(estimator=setting.estimator)), null_rates or truth
        for (i, variance), (j, scale) in product(enumerate(["jackknife", DEFAULT_VARIANCE]), enumerate(SCALES)):
            if j and abs(treated - control) < 1e-6:
                shares[i, j] = shares[i, 0]  # no effect is one hypothesis on all scales
                continue
            effect = contrast(summary, rates.Analysis(variance=variance, scale=scale))
            verdict = effect.verdict(link(scale, treated) - link(scale, control), TAIL)
            shares[i, j] += np.mean(verdict < 0), np.mean(verdict > 0)
    return shares / (replicates // batch)


def relative_power(settings, generator):
    """The default's mean power over the jackknife's, for superiority and for non-inferiority.

    Each setting gets its lower icc in both arms, and effects of 2.8 standard errors either way.
    """
    totals = np.zeros((2, 2))
    for setting, side in product(settings, (-1, 1)):
        icc, rate = min(setting.icc), setting.rates[0]
        parts = (1 - icc) / np.array(setting.size) + icc * (1 - (setting.correlation or 0))
        angle = np.arcsin(np.sqrt(rate)) + side * 2.8 * np.sqrt(np.sum(parts / setting.subjects)) / 2
        if 0.07 < angle < np.pi / 2 - 0.07:
            same, apart = (rate, rate), (rate, np.sin(angle) ** 2)
            shape = "beta" if setting.shape == "informative" else setting.shape
            like = replace(setting, icc=(icc, icc), shape=shape)
            totals[0] += rejections(replace(like, rates=apart), 300, generator, same)[..., int(side > 0)].mean(1)
            totals[1] += rejections(replace(like, rates=same), 300, generator, apart)[..., int(side < 0)].mean(1)
    return totals[:, 1] / totals[:, 0]


def random_setting(generator, **fixed):
    """Half have no effect. The others have rates up to 0.2 apart, which is a test with a margin."""
    n, size = round(10 * 8 ** generator.random()), round(2 * 8 ** generator.random())
    control = generator.uniform(0.05, 0.95)
    treated = np.clip(control + generator.integers(2) * generator.uniform(-0.2, 0.2), 0.05, 0.95)
    low = generator.choice([0.01, 0.03, 0.1, 0.3])
    icc = generator.permutation([low, low + generator.uniform(0, 0.35)])
    values = {"subjects": (n, n), "rates": (control, treated), "icc": tuple(icc), "size": (size, size)}
    return Setting(**{name: tuple(np.round(pair, 3).tolist()) for name, pair in values.items()} | fixed)


def groups(count, generator):
    def some(**makers):
        return [random_setting(generator, **{key: make() for key, make in makers.items()}) for _ in range(count)]

    def either_way(first, second):
        return tuple(generator.permutation([first, second]).tolist())

    def unequal_arms():
        n = generator.integers(8, 30)
        return either_way(n, round(n * generator.uniform(1.5, 5)))

    def rare_rates():
        rate = 0.005 * 10 ** generator.random()
        return either_way(rate, rate * generator.choice([1, 1, 1.5, 2]))

    def twice(make):
        return lambda: (make(),) * 2

    def one_of(*values):
        return lambda: values[generator.integers(len(values))]

    margins = [(0.05, 0.1), (0.2, 0.1), (0.3, 0.5), (0.8, 0.9), (0.05, 0.2)]
    grid_rates = [(rate, rate) for rate in RATES]
    pairs = one_of(0.3, 0.7, 0.9, 1)
    return {
        "grid": [Setting(*values) for values in product(ARMS, grid_rates, ICCS)],
        "grid, margins": [Setting(*values) for values in product(ARMS, margins, [*ICCS[1::2], (0.5, 0.1)])],
        "grid, pairs": [
            Setting((n, n), both, icc, correlation=correlation)
            for n, both, icc, correlation in product([10, 30, 60], grid_rates[:3] + margins[1:4], ICCS[1:], [0.6, 1])
        ],
        "grid, pairs at icc 0.85": [
            Setting((n, n), both, (0.85, 0.85), (size, size), correlation=1)
            for n, both, size in product([10, 20, 40, 60], grid_rates[1:3] + margins, [1, 2, 9])
        ],
        "equal arms": some(),
        "unequal arms": some(subjects=unequal_arms),
        "4 to 9 subjects": some(subjects=twice(lambda: generator.integers(4, 10))),
        "rates of 0.005 to 0.1": some(rates=rare_rates, subjects=twice(one_of(30, 70, 150))),
        "overdispersed sizes": some(dispersion=one_of(3, 6, 10)),
        "each arm its own size": some(size=lambda: either_way(generator.integers(1, 6), generator.integers(6, 20))),
        "30 to 300 trials": some(size=twice(one_of(30, 100, 300))),
        "mean of rates": some(estimator=one_of("mean"), dispersion=one_of(0, 1, 4)),
        "probit-normal rates": some(shape=one_of("probit")),
        "size related to rate": some(shape=one_of("informative")),
        "pairs": some(correlation=pairs, dispersion=one_of(0, 1, 4)),
        "pairs, unequal halves": some(correlation=pairs, size=lambda: either_way(3, generator.integers(4, 12))),
        "pairs, icc 0.5 to 0.95": some(correlation=one_of(0.9, 1), icc=twice(lambda: generator.uniform(0.5, 0.95))),
        "icc 0 against 0.6": some(icc=lambda: either_way(0, 0.6)),
        "a few extreme subjects": some(shape=one_of("two-point")),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replicates", type=int, default=10_000, help="a multiple of 2,000")
    parser.add_argument("--settings", type=int, default=40, help="in each random group")
    parser.add_argument("--only", default="", help="a part of the names of the groups to run")
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    generator = np.random.default_rng(arguments.seed)
    print(f"{'':26}{'':>9}{'jackknife':>14}{'default':>14}{'relative power':>28}")
    print(f"{'':26}{'settings':>9}{'   mean  worst' * 2}{'superiority':>14}{'with a margin':>14}")
    for name, settings in groups(arguments.settings, generator).items():
        if arguments.only not in name:
            continue
        errors = np.array([rejections(each, arguments.replicates, generator).max((1, 2)) for each in settings])
        # The highest of many noisy estimates is too high, so the leading settings are measured afresh.
        leaders = np.argsort(errors[:, 1])[-5:]
        for place in leaders:
            errors[place] = rejections(settings[place], 6 * arguments.replicates, generator).max((1, 2))
        worst = leaders[errors[leaders, 1].argmax()]
        levels = 100 * np.array([errors[:, 0].mean(), errors[:, 0].max(), errors[:, 1].mean(), errors[worst, 1]])
        columns = [f"{level:7.1f}" for level in levels] + [f"{x:14.3f}" for x in relative_power(settings, generator)]
        print(f"{name:26}{len(settings):9}{''.join(columns)}", flush=True)
        if errors[worst, 1] > 0.031:
            print(f"    worst: {settings[worst]}")


if __name__ == "__main__":
    main()
