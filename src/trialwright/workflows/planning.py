"""From a fit of pilot data to the size of the next trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.model import Model
from trialwright.output.text import Printed, number, printable, table
from trialwright.simulation.design import Arm, Design
from trialwright.simulation.trials import simulate
from trialwright.studies.analyses.ancova import ANCOVA
from trialwright.studies.analyses.mmrm import MMRM
from trialwright.studies.analyses.visit_analysis import VisitAnalysis
from trialwright.studies.power.results import PowerStudy
from trialwright.studies.power.study import power as power_study
from trialwright.studies.subjects import is_per_subject
from trialwright.workflows.pilot.basis import Basis, columns_read, of_model, of_visits
from trialwright.workflows.pilot.likeness import Likeness, likeness
from trialwright.workflows.standard import StandardFit
from trialwright.workflows.visit_fit import VisitFit, visit_fit_if_suited

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Printed):
    pilot: Fit
    effects: Mapping[str, float]  # the true values of the parameters that set the arms apart
    design: Design
    study: PowerStudy
    target: float
    notes: tuple[str, ...]
    truth: Model  # that the trials are simulated from
    likeness: Likeness | None  # of such trials to the pilot
    _effect: Sequence[str]

    @property
    def table(self) -> pd.DataFrame:
        """For each analysis, the n to randomise for the target power, with `lower` and `upper`."""
        return self.study.sample_size(self.target)

    def plot(self) -> "Figure":
        """Power and type I error against n."""
        return self.study.plot()

    def summary(self) -> dict[str, Any]:
        """The plan as plain values."""
        study = self.study.summary()
        sizes = {"target": self.target, "sample_size": self.table.to_dict("records")}
        pilot: dict[str, Any] = {
            "loglik": self.pilot.loglik,
            "values": dict(self.pilot.values),
            "subjects": self.pilot.subjects,
        }
        pilot["likeness"] = self.likeness and self.likeness.summary()
        return study | sizes | {"pilot": pilot, "notes": [*self.notes, *study["notes"]]}

    def __str__(self) -> str:
        sizes = self.table
        lines = [
            *self._effect,
            "",
            *([str(self.likeness), ""] if self.likeness else []),
            str(self.design),
            "",
            str(self.study),
            "",
            f"Subjects to randomise for {100 * self.target:g}% power",
            table(sizes if sizes["calibrated"].any() else sizes.drop(columns="calibrated"), index=False),
            *([""] if self.notes else []),
            *self.notes,
        ]
        return printable("\n".join(lines))


def plan_trial(
    pilot: StandardFit | VisitFit | Fit,
    n: Sequence[int],
    *,
    null: Mapping[str, float] | None = None,
    control: Any = None,
    power: float = 0.8,
    effect_sizes: Sequence[float] = (1.0,),
    allocation: Mapping[str, float] | None = None,
    times: Sequence[float] | None = None,
    dropout: Any = None,
    visit: str | None = None,
    at: Any = None,
    strata: Sequence[str] = (),
    assurance: bool = False,
    method: str = "auto",
    **options: Any,
) -> Plan:
    """Simulates trials like the pilot, and analyses each as `tw.analyze` would, by MMRM and by ANCOVA.

    The pilot of a standard fit is simulated from the visit model, matched to it. A model of your own, one whose course
    or effect was stated, and one of a diary or of several scores is simulated from as it is, and tests each trial too.

    null: for a model of your own, its values without an effect.
    power: the power for which a sample size is given.
    effect_sizes: the true effects to try, as multiples of the pilot's.
    allocation: the weight of each arm that the trial has; by default the pilot's arms in their proportions.
    times, dropout: as in a design; by default the pilot's own visits, gaps and dropout.
    at: the visit to test, by default the last; a list, or "average", for the mean over visits.
    strata: columns that the analyses adjust for. The trials' subjects have them as the pilot's do.
    options: for `tw.power`.
    """
    if not options.get("alpha", 0.05) < power < 1:
        raise InputError(f"The target power is between alpha and 1, such as 0.8, not {power:g}.")
    if assurance and list(effect_sizes) != [1]:
        raise InputError("Assurance draws the effect from the pilot's uncertainty, so it takes no other effect size.")
    if dropout is not None and times is None:
        raise InputError("The pilot's visits already have its dropout. For another, give the planned visits (--times).")
    pilot = _by_visit(pilot, visit) if isinstance(pilot, StandardFit) else pilot
    if isinstance(pilot, VisitFit):
        basis = of_visits(pilot, at if times is None else None, strata)
    else:
        basis = of_model(pilot, null, control, method, strata, visit=visit, at=at if times is None else None)
    fit, truth, null = basis.fit, basis.truth, basis.null
    classical, notes = _classical(basis, basis.like_pilot, basis.options)
    shown = None
    if basis.schedule is not None:
        shown = likeness(truth, basis.like_pilot, basis.data, basis.schedule, classical.get("MMRM"))
    design, analyses = basis.like_pilot, dict(basis.analyses)
    if times is not None:
        design = basis.planned(times, dropout)
        classical, notes = _classical(basis, design, {**basis.options, "visit": None, "at": at})
        analyses |= {name: replace(own, at=at) for name, own in analyses.items() if isinstance(own, VisitAnalysis)}
        if basis.schedule and max(times) > (last := basis.schedule.times[-1]):
            stays = "keeps the scores' distribution as it was then" if isinstance(pilot, VisitFit) else "extrapolates"
            notes.append(f"The pilot ends at {fit.data.time} {number(last)}. After that, the model {stays}.")
    notes += shown.notes if shown else []
    if idle := [name for name in basis.strata if name not in columns_read(fit)]:
        notes.append(
            f"The model has no term for {listed(idle)}, so the simulated trials gain nothing by the adjustment."
        )
    if not assurance:
        notes.append("Power takes the effect as known. Assurance (--assurance) allows for the pilot's uncertainty.")

    truths = {
        f"{size:g} x pilot": truth.update(
            {name: null[name] + size * (truth.values[name] - null[name]) for name in null}
        )
        for size in effect_sizes
    }
    design, uncertainty = _allocated(design, fit, allocation), assurance and basis.uncertainty()
    source = truths if list(effect_sizes) != [1] else fit if uncertainty is True else truth
    study = power_study(source, design, analyses | classical, n, null=null, uncertainty=uncertainty, **options)
    effects = {name: truth.values[name] for name in null if name in truth.estimated}
    return Plan(fit, effects, design, study, power, tuple(notes), truth, shown, basis.effect)


def _by_visit(pilot: StandardFit, visit: str | None) -> StandardFit | VisitFit:
    """The visit model of the same scores, where it can stand in."""
    terms, family = pilot.terms, pilot.family if "family" in pilot.stated else None
    if pilot.scale is None or not terms.drugs or pilot.stated & {"course", "effect"}:
        return pilot
    options = {"control": terms.control, "covariates": terms.columns, "errors": pilot.fit.errors}
    return visit_fit_if_suited(pilot.fit.data, pilot.scale, family, terms.exposure, visit, **options) or pilot


def _allocated(design: Design, fit: Fit, allocation: Mapping[str, float] | None) -> Design:
    if allocation is None:
        return design
    if (arm := fit.data.arm) is None:
        raise InputError("An allocation needs the column of arms (--arm).")
    weights = {fit.data.labels(arm)[1][fit.data.level(arm, name)]: weight for name, weight in allocation.items()}
    if lacking := [name for name in design.arms if name not in weights]:
        raise InputError(
            f"The allocation lacks {arm} {listed(lacking)}. To plan without an arm, leave it out with --where."
        )
    return design.update(arms={name: Arm(weights[name], **own.columns) for name, own in design.arms.items()})


def _classical(basis: Basis, design: Design, options: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """MMRM and ANCOVA of the first endpoint, if they can be run on a large trial of this design."""
    score, found, notes = next(iter(basis.truth.structure.endpoints)), {}, []
    if basis.data.arm and not is_per_subject(basis.data, basis.data.arm):
        return {}, ["Subjects cross over, as in the pilot. MMRM and ANCOVA are left out, since they compare arms."]
    if basis.has_exposure:
        return {}, ["MMRM and ANCOVA are left out, since they take no exposure."]
    trial = simulate(basis.truth, design, max(basis.fit.subjects, 200), seed=0)
    scored = ~np.isnan(trial.observed(score)) & (trial.times > 0)
    if not (options.get("visit") or trial.visit or options.get("at")) and scored.any():
        last = trial.times == trial.times[scored].max()
        if np.count_nonzero(scored & last) < 0.2 * len(trial.subjects):
            return {}, ["MMRM and ANCOVA are left out, since few subjects share a last visit. Give --visit or --times."]
    covariates = options.get("covariates") or basis.strata or (None if trial.has_baseline(score) else [])
    for kind in (MMRM, ANCOVA):
        analysis = kind(score, control=basis.control, **{**options, "covariates": covariates})
        try:
            reason = analysis(trial).failure
        except InputError as error:
            reason = str(error)
        if reason:
            notes.append(f"{kind.name} is left out. {reason}")
        else:
            found[kind.name] = analysis
    return found, notes
