"""How far EVPPI by regression lies from the truth, and how often its error covers that. All the models are made up.

python -m benchmarks.evppi_accuracy [repeats]

A model gives its inputs, its strategies' gains over doing nothing, and their exact expectations given those inputs,
so the truth is a plain mean over many draws. The two Markov models' truths come from nested Monte Carlo.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.decision import sick_sicker
from trialwright.decision import evpi, evppi, hpv


def adverse_events(random, n):
    """15 side effects: their risks and disutilities are learnt, but not their durations."""
    risks, losses = random.beta(2, 18, (n, 15)), random.gamma(3, 0.1, (n, 15))
    durations = random.gamma(2, 0.5, (n, 15))
    return [risks, losses], [0.47 - (risks * losses * durations).sum(axis=1)], [0.47 - (risks * losses).sum(axis=1)]


def care_cascade(random, n):
    """A patient must pass 12 steps to gain."""
    steps = random.beta(5, 2, (n, 12))
    reach = steps.prod(axis=1) / (5 / 7) ** 12
    return [steps], [reach * random.gamma(4, 0.25, n) - 1.1], [reach - 1.1]


def weakest_part(random, n):
    """An implant lasts as long as the first of its 10 parts."""
    lives = 12 * random.weibull(3, (n, 10))
    gain = lives.min(axis=1) - 5
    return [lives], [gain + random.normal(0, 2, n)], [gain]


def therapeutic_window(random, n):
    """Exposure rests on 16 correlated factors, and the drug pays only near its target."""
    factors = random.uniform(-1, 1, (n, 16)) + 0.2 * random.standard_normal((n, 1))
    gain = np.exp(-((factors @ np.resize([1, -0.8, 0.6, -0.9], 16)) ** 2) / 4) - 0.55
    return [factors], [gain + random.normal(0, 0.2, n)], [gain]


def comedication(random, n):
    """Every pair of 20 drugs, each taken or not, interacts a little."""
    taken = (random.random((n, 20)) < 0.4).astype(float)
    pairs = np.triu(np.random.default_rng(1).normal(0, 0.3, (20, 20)), 1)
    gain = (((taken - 0.4) @ pairs) * (taken - 0.4)).sum(axis=1) + 0.1
    return [taken], [gain + random.normal(0, 0.7, n)], [gain]


def risk_by_response(random, n):
    """Three treatments, whose gains are a risk score of 12 inputs times a response score of 12 more."""
    risk, response = random.standard_normal((2, n, 12))
    chance, score = expit(risk.sum(axis=1) / 2), response @ np.linspace(0.1, 0.4, 12)
    gains = np.array([(chance - 0.5) * score, 0.1 - (chance - 0.4) * score, chance - 0.7])
    return [risk, response], gains + random.normal(0, 0.2, gains.shape), gains


def imbalance(random, n):
    """A service loses by the spread of demand among its 14 sites."""
    demand = random.lognormal(0, 0.5, (n, 14))
    gain = np.abs(demand - demand.mean(axis=1, keepdims=True)).mean(axis=1) - 0.43
    return [demand], [gain + random.normal(0, 0.08, n)], [gain]


def triples(random, n):
    """Twenty products of three of 12 inputs, and nothing else."""
    inputs, picks = random.standard_normal((n, 12)), np.random.default_rng(2).random((20, 12)).argsort()[:, :3]
    gain = inputs[:, picks].prod(axis=2).sum(axis=1) / 20**0.5 + 0.2
    return [inputs], [gain], [gain]


def competing_risks(random, n):
    """Survival to five years, under 18 causes of death whose hazard ratios are uncertain."""
    ratios = random.lognormal(-0.1, 0.7, (n, 18))
    gain = np.exp(-ratios.mean(axis=1)) - 0.33
    return [ratios], [gain * random.gamma(5, 0.2, n) + random.normal(0, 0.05, n)], [gain]


def best_of_menu(random, n):
    """The best of five second-line options, each with its own chance, gain and cost."""
    chances, gains, costs = random.beta(3, 3, (n, 5)), random.gamma(4, 0.5, (n, 5)), random.gamma(4, 0.1, (n, 5))
    gain = (chances * gains - costs).max(axis=1) - 1.5
    return [chances, gains, costs], [gain + random.normal(0, 0.5, n)], [gain]


def budget_cap(random, n):
    """A penalty is paid if the spending on 8 items, each a price times a volume, passes a cap."""
    prices, volumes = random.gamma(9, 1 / 9, (2, n, 8))
    gain = 0.5 - ((prices * volumes).sum(axis=1) > 8.1)
    return [prices, volumes], [gain + random.normal(0, 0.5, n)], [gain]


def concordance(random, n):
    """A graft gains by the match between 12 markers of the donor and of the patient."""
    donor, patient = random.standard_normal((2, n, 12))
    gain = np.tanh((donor * patient).sum(axis=1) / 4) + 0.1
    return [donor, patient], [gain + random.normal(0, 0.4, n)], [gain]


def chain_of_contacts(random, n):
    """Infections over three generations, under a 4 by 4 matrix of contacts."""
    contacts = random.gamma(1, 0.25, (n, 4, 4))
    gain = np.linalg.matrix_power(contacts, 3).sum(axis=(1, 2)) / 4 - 1.2
    return [contacts.reshape(n, -1)], [gain + random.normal(0, 1, n)], [gain]


def tabled(model):
    """The truth, EVPI, and a function that estimates the truth from so many draws."""

    def tables(draws, seed):
        inputs, *gains = model(np.random.default_rng(seed), draws)
        return pd.DataFrame(np.hstack(inputs)), *(np.column_stack([np.zeros(draws), *own]) for own in gains)

    def estimate(draws, seed):
        inputs, benefit, _ = tables(draws, seed)
        return evppi(benefit, inputs.assign(other=benefit[:, 1]), list(inputs))

    _, benefit, expected = tables(400_000, 0)
    return evpi(expected).value, evpi(benefit).value, estimate


def drawn(diagram, wtp, ask):
    """The same for a diagram."""
    results = diagram.simulate(40_000, seed=0, wtp=wtp)
    truth = ask(results, method="nested", outer=10_000, inner=32).value
    return truth, evpi(results.net_benefit).value, lambda draws, seed: ask(diagram.simulate(draws, seed=seed, wtp=wtp))


def main(repeats):
    models = [adverse_events, care_cascade, weakest_part, therapeutic_window, comedication, risk_by_response]
    models += [imbalance, triples, competing_risks, best_of_menu, budget_cap, concordance, chain_of_contacts]
    cases = {model.__name__: tabled(model) for model in models}
    group = ["r_sick", "r_recover", "r_worsen", "hr_sicker", "hr_b", "c_sicker", "u_sick", "u_sicker", "u_a", "c_a"]
    cases["sick_sicker"] = drawn(sick_sicker(), 100_000, lambda results, **how: results.evppi(group, **how))
    cases["hpv"] = drawn(hpv.model(burden=3), None, lambda results, **how: results.individualized_care(**how))
    rows = []
    for name, (truth, whole, estimate) in cases.items():
        for draws in (1000, 5000):
            for seed in range(101, 101 + repeats):
                found = estimate(draws, seed)
                rows.append((draws, name, truth / whole, (found.value - truth) / whole, found.se / whole))
    table = pd.DataFrame(rows, columns=["draws", "model", "truth", "bias", "se"])
    table = table.assign(miss=table["bias"].abs(), covered=table["bias"].abs() < 2 * table["se"])
    print("As shares of EVPI; covered is the share of runs within two errors of the truth.")
    print(
        table.groupby(["draws", "model"]).mean().round(3), table.groupby("draws")[["miss", "covered"]].mean(), sep="\n"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8)
