"""Dose records worked out apart from the product: by SciPy, with a steady state as a long run of single doses."""

from collections import namedtuple
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.linalg import expm

Arrival = namedtuple("Arrival", "time place amount duration")


def by_expm(matrix, inputs=0.0):
    """Advances y' = matrix @ y + inputs + infusions."""

    def advance(amounts, start, end, infusions):
        whole = np.zeros((len(amounts) + 1,) * 2)
        whole[:-1, :-1], whole[:-1, -1] = matrix, inputs + infusions
        return (expm(whole * (end - start)) @ [*amounts, 1])[:-1]

    return advance


def by_radau(rates):
    """Advances y' = rates(t, y) + infusions."""

    def advance(amounts, start, end, infusions):
        found = solve_ivp(lambda t, y: rates(t, y) + infusions, (start, end), amounts, "Radau", rtol=1e-8, atol=1e-11)
        return found.y[:, -1]

    return advance


def amounts_on_rows(rows, advance, initial, arguments, run=40):
    """One subject's amounts, (rows, compartments), with NaN on the rows of doses.

    `arguments(place)` gives a compartment's lag, bioavailability, rate and duration. SS 2 adds a run's own amounts to
    the others, which is right for a linear system with no inputs.
    """
    initial, found, layers = np.array(initial, dtype=float), np.zeros((len(rows), len(initial))), []
    every = []
    for number, row in enumerate(rows.itertuples()):
        if not number or row.EVID in (3, 4) or row.SS:
            layers = layers if number and row.SS == 2 and row.EVID == 1 else []
            start = row.TIME - (run * row.II if row.SS else 0)
            layers.append((start, initial * (not layers), [], []))
            every.append(layers[-1])
        if row.AMT > 0:
            lag, share, rate, duration = arguments(row.CMT - 1)
            amount = row.AMT * share
            duration = {0: 0, -1: amount / rate, -2: duration}.get(row.RATE, amount / (row.RATE or 1))
            for k in range(-run if row.SS else 0, row.ADDL + 1):
                arrivals = layers[-1 if row.SS else 0][2]
                arrivals.append(Arrival(row.TIME + k * row.II + lag, row.CMT - 1, amount, duration))
        for layer in layers if row.EVID == 0 else []:
            layer[3].append(number)
    for start, amounts, arrivals, sampled in every:
        found[sampled] += _course(advance, start, amounts, arrivals, rows["TIME"].to_numpy()[sampled])
    return np.where((rows["EVID"] == 0).to_numpy()[:, None], found, np.nan)


def _course(advance, start, amounts, arrivals, times):
    changes = {start, *times, *(own.time + after for own in arrivals for after in (0, own.duration))}
    stops, at = sorted(time for time in changes if time <= max(times, default=start)), {}
    for before, now in pairwise([start, *stops]):
        infusions = np.zeros(len(amounts))
        for own in arrivals:
            if own.time < (before + now) / 2 < own.time + own.duration:
                infusions[own.place] += own.amount / own.duration
        amounts = advance(amounts, before, now, infusions) if now > before else amounts.copy()
        for own in arrivals:
            amounts[own.place] += own.amount * (own.time == now and not own.duration)
        at[now] = amounts
    return np.reshape([at[time] for time in times], (len(times), len(amounts)))


def random_records(rng, subjects, places, kinds=("plain", "steady", "added", "reset"), doses=3):
    """Simulated regimens of every kind, with samples at times of their own."""
    rows = []
    for subject in range(subjects):
        time = 0.0
        for _ in range(doses):
            kind, interval, more = rng.choice(kinds), float(rng.choice([6, 12])), int(rng.choice([0, 0, 2]))
            dose = {"AMT": rng.uniform(20, 100), "CMT": int(rng.choice(places)), "ADDL": more}
            dose |= {"RATE": rng.choice([0, 0, -1, -2, rng.uniform(4, 50)]), "EVID": 4 if kind == "reset" else 1}
            dose |= {"SS": {"steady": 1, "added": 2}.get(kind, 0)}
            rows.append({"ID": subject, "TIME": time, "II": interval * bool(more or dose["SS"]), **dose})
            span = more * interval + rng.uniform(1, 10)
            rows += [{"ID": subject, "TIME": time + own, "DV": 1.0} for own in np.sort(rng.uniform(0, span, 3))]
            time += span
    whole = dict.fromkeys(["CMT", "ADDL", "EVID", "SS"], int)
    return pd.DataFrame(rows).fillna(dict.fromkeys(["AMT", "RATE", "II", *whole], 0)).astype(whole)
