"""The expected value of sample information (EVSI), by regressing net benefit on a simulated trial's summaries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import as_list
from trialwright.decision.checks import count
from trialwright.decision.draws import by_strategy, predictor, same_draws
from trialwright.decision.graphs.sampling import stream
from trialwright.decision.voi.perfect_information import gains_over_best
from trialwright.decision.voi.studies import Study, as_designs
from trialwright.errors import InputError
from trialwright.output.text import Printed, printable, table
from trialwright.seeds import checked_seed


@dataclass(frozen=True, repr=False)
class SampleValue(Printed):
    """EVSI for each patient treated later. `table` has a row for each design and size: design, n, evsi, se, failed.

    `notes` say where the regression left a value in doubt.
    """

    table: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def value(self) -> float:
        """The EVSI, where there is only one design and size."""
        return self._only("evsi")

    @property
    def se(self) -> float:
        """Its standard error."""
        return self._only("se")

    def _only(self, name: str) -> float:
        if len(self.table) > 1:
            raise InputError("There are several designs or sizes; their values are in .table.")
        return float(self.table[name].iloc[0])

    def __str__(self) -> str:
        idle = {"design": self.table["design"].nunique() == 1, "failed": not self.table["failed"].any()}
        shown = self.table.drop(columns=[name for name, unused in idle.items() if unused])
        lines = ["Expected value of sample information, per patient", table(shown, index=False)]
        return "\n".join([*lines, *map(printable, self.notes)])

    def plot(self) -> Any:
        """EVSI against n, with 95% bands for the Monte Carlo error."""
        from trialwright.decision.plots import plot_sample_value

        return plot_sample_value(self.table)


def evsi(
    net_benefit: Any,
    inputs: Any,
    study: Study | Mapping[str, Study],
    n: int | Sequence[int],
    *,
    strata: Any = None,
    seed: int | None = None,
) -> SampleValue:
    """The EVSI of a study, or of several named designs, at each total size `n`.

    A study is a `BinaryStudy`, a `NormalStudy`, or a function `(inputs, n, random)` that simulates one trial for each
    row of `inputs` and returns its summaries, a row for each. See `evsi_from_summaries` for `strata`.
    """
    benefit = by_strategy(net_benefit)
    frame = same_draws(benefit, inputs, "inputs")
    sizes, seed = sorted({count(size, "The size of a study") for size in as_list(n)}), checked_seed(seed)
    if not sizes:
        raise InputError("Give at least one size in n=.")
    # Each size starts the same stream afresh, so that their errors are alike and the curve is smooth.
    found = [
        evsi_from_summaries(benefit, {(name, size): design(frame, size, stream(seed, None, "study"))}, strata=strata)
        for name, design in as_designs(study).items()
        for size in sizes
    ]
    notes = tuple(note for one in found for note in one.notes)
    return SampleValue(pd.concat([one.table for one in found], ignore_index=True), notes)


def evsi_from_summaries(net_benefit: Any, summaries: Mapping[Any, Any], *, strata: Any = None) -> SampleValue:
    """The EVSI of trials simulated elsewhere, one for each draw.

    `summaries` maps each `n`, or each `(design, n)`, to a table of what the trials found, such as their estimates,
    with a row for each draw. A row with a gap is a trial that failed: it is counted, and taken to teach nothing.

    `strata` gives each draw's kind of patient. Each kind then has its own choice, before the trial and after it.
    """
    frame = by_strategy(net_benefit)
    benefit = frame.to_numpy().T
    kinds = np.zeros(len(frame), np.intp)
    if strata is not None:
        kinds = pd.factorize(same_draws(frame, strata, "strata").iloc[:, 0], use_na_sentinel=False)[0]
    if not isinstance(summaries, Mapping) or not summaries:
        raise InputError("The summaries must map each n, or each (design, n), to a table with a row for each draw.")
    records, notes = [], []
    for key, found in summaries.items():
        design, size = key if isinstance(key, tuple) else ("study", key)
        trials = same_draws(frame, found, f"summaries for n={size}")
        whole = trials.notna().all(axis=1).to_numpy()
        seen = [predictor(values[whole]) for _, values in trials.items()]
        parts = [
            _stratum_value(
                benefit[:, kinds == kind], whole[kinds == kind], [values[kinds[whole] == kind] for values in seen]
            )
            for kind in range(kinds.max() + 1)
        ]
        weighted = np.array([part[:2] for part in parts]) * (np.bincount(kinds) / len(kinds))[:, None]
        error = np.sqrt((weighted[:, 1] ** 2).sum())
        records.append((design, count(size, "The size of a study"), weighted[:, 0].sum(), error, int((~whole).sum())))
        where = f"{design}, n = {size}" + (", in one stratum" if kinds.any() else "")
        notes += [f"{where}: {note}" for *_, note in parts if note]
    return SampleValue(pd.DataFrame(records, columns=["design", "n", "evsi", "se", "failed"]), tuple(notes))


def _stratum_value(benefit: np.ndarray, whole: np.ndarray, seen: Sequence[np.ndarray]) -> tuple[float, float, str]:
    """Value, error and note. After a failed trial the choice stays as it is, so those draws gain nothing."""
    from trialwright.decision.regression.expected_gain import value_of_knowing  # SciPy's splines take a while to import

    if not whole.any():
        return 0.0, 0.0, ""
    means = benefit[:, whole].mean(axis=1)
    gain = value_of_knowing(gains_over_best(benefit[:, whole]), seen)
    # Trials that succeed may favour another strategy than all draws do; switching to it is part of their value.
    switch = means.max() - means[benefit.mean(axis=1).argmax()]
    return (gain.value + switch) * whole.mean(), gain.se * whole.mean(), gain.note
