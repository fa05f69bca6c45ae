"""A plan from what a user states, and from a pilot."""

import math
from dataclasses import asdict
from typing import Any

from trialwright.errors import InputError
from trialwright.rates.checks import within
from trialwright.rates.comparison.comparison import BINOMIAL_WARNING, Comparison
from trialwright.rates.distributions.clustered import ClusteredBinomial
from trialwright.rates.distributions.sizes import ObservedSizes, PairedSizes, as_sizes
from trialwright.rates.inference.analysis import Analysis
from trialwright.rates.planning.plan import Plan


def make_plan(
    *,
    control: float | None = None,
    treated: float | None = None,
    difference: float | None = None,
    cluster_size: Any = None,
    icc: float | None = None,
    treated_cluster_size: Any = None,
    treated_icc: float | None = None,
    paired: bool | None = None,
    true_correlation: float | None = None,
    allocation: float = 1.0,
    alpha: float = 0.05,
    pilot: Comparison | None = None,
    **analysis: Any,
) -> Plan:
    """The options that `sample_size`, `power`, `screening` and `simulate` share.

    Args:
        control, treated: The true rates. `difference` may stand for `treated`.
        cluster_size: A subject's number of trials (in each half, if paired): a distribution, a pilot's list of
            sizes, one fixed size, or `PairedSizes`.
        icc: The intraclass correlation. It has no default, since a wrong 0 can halve the power.
        treated_cluster_size, treated_icc: For the treated arm, if it differs.
        paired: Whether every subject is in both arms.
        true_correlation: The correlation of a pair's true rates; needed if the design is paired and `icc` is not 0.
        allocation: Treated subjects to each control.
        alpha: The level of the test.
        pilot: A result of `compare`, which supplies whatever else is not given.
        analysis: `estimator`, `variance`, `scale`, `alternative`, `margin` and `minimum_size`, as in `compare`.
    """
    notes = []
    if treated is not None and difference is not None:
        raise InputError("Give the treated rate or the difference, not both.")
    if pilot is not None:
        if not isinstance(pilot, Comparison):
            raise InputError("pilot= takes a result of compare. To plan from a table, use sample_size_from_pilot.")
        seen, counts = pilot.arms, pilot.sample.counts
        paired = pilot.paired if paired is None else paired
        analysis = _inherited(pilot.analysis, analysis)
        if treated is None and difference is None:
            treated = within("The pilot's treated rate", seen["rate"].iloc[1], 0, 1)
            notes.append(
                "The effect is the pilot's own, which is uncertain. It is safer to state the one that matters."
            )
        if control is None:
            control = within("The pilot's control rate", seen["rate"].iloc[0], 0, 1)
        # Where every subject had one trial, the icc cannot be seen, and does not matter to more subjects like them.
        single = cluster_size is None and (seen["trials"] == seen["subjects"]).all()
        if cluster_size is None and paired and pilot.paired:
            cluster_size = PairedSizes(counts.control.trials, counts.treated.trials)
        elif cluster_size is None:
            cluster_size = counts.control.trials
            if treated_cluster_size is None and not paired:
                treated_cluster_size = ObservedSizes(counts.treated.trials)
        if icc is None:
            estimates = seen["icc"].fillna(0.0 if single else pilot.icc).clip(0, 0.99)
            if estimates.notna().all():
                icc, treated_icc = estimates.iloc[0], estimates.iloc[1] if treated_icc is None else treated_icc
        if true_correlation is None and paired and not math.isnan(pilot.true_correlation):
            true_correlation = pilot.true_correlation
        notes.extend(f"Pilot: {note}" for note in pilot.sample.notes)

    if control is None or (treated is None and difference is None):
        raise InputError("State the true rates: control= and either treated= or difference=.")
    control = within("The control rate", control, 0, 1)
    treated = control + within("difference", difference, -1, 1) if treated is None else treated
    treated = within("The treated rate", treated, 0, 1)
    if cluster_size is None:
        raise InputError("State cluster_size: a distribution such as ZeroTruncatedPoisson(6.5), or a pilot's sizes.")
    if icc is None:
        raise InputError(
            "State icc, the correlation between two trials of one subject. It has no default: planning with 0 when "
            "it is 0.2 can turn 80% power into 45%. compare() estimates it from a pilot."
        )

    halves = cluster_size if paired and isinstance(cluster_size, PairedSizes) else None
    if paired and (allocation != 1 or treated_cluster_size is not None):
        raise InputError(
            "allocation and treated_cluster_size are for parallel arms. "
            "For pairs whose halves differ in size, pass cluster_size=PairedSizes(control, treated)."
        )
    sizes = halves.control if halves else as_sizes(cluster_size)
    other = halves.treated if halves else sizes if treated_cluster_size is None else as_sizes(treated_cluster_size)
    arms = (
        ClusteredBinomial(sizes, control, icc),
        ClusteredBinomial(other, treated, icc if treated_icc is None else treated_icc),
    )

    if true_correlation is None and paired and arms[0].icc and arms[1].icc:
        raise InputError(
            "State true_correlation, the correlation of a subject's true rates in the two arms: 1 if subjects keep "
            "their rank, which needs the fewest pairs, and 0 if pairing gains nothing."
        )
    if true_correlation is not None and not paired:
        raise InputError("true_correlation is for a paired design; pass paired=True too.")
    chosen = Analysis(**analysis)
    plan = Plan(
        *arms,
        paired=bool(paired),
        halves=halves,
        true_correlation=within("true_correlation", true_correlation or 0, -1, 1, "[]"),
        allocation=within("allocation", allocation, 0.001, 1000, "[]"),
        analysis=chosen,
        alpha=within("alpha", alpha, 0, 0.5),
        notes=(*notes, BINOMIAL_WARNING) if chosen.binomial else tuple(notes),
    )
    return plan.at_least(max(chosen.minimum_size, min(sizes.minimum, other.minimum)))


def _inherited(pilot: Analysis, given: dict[str, Any]) -> dict[str, Any]:
    """The pilot's analysis with the given changes, less what was chosen only to go with something changed."""
    inherited = asdict(pilot)
    if pilot.margin is not None and given.get("scale", pilot.scale) != pilot.scale and "margin" not in given:
        raise InputError("The pilot's margin is on another scale. State the margin for this one.")
    if given.get("variance") == "t":
        del inherited["estimator"]
    return inherited | given
