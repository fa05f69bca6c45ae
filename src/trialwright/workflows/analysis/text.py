"""What an analysis found, in the sentences and tables that the terminal and the page share."""

import pandas as pd

from trialwright.data.names import counted, listed
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.output.text import number, p_clause, p_text, printable
from trialwright.studies.analyses.imputation.sensitivity import Sensitivity
from trialwright.workflows.analysis.choice import ChosenFit
from trialwright.workflows.analysis.effect_text import (
    DIFFERENCES,
    arm_name,
    effect_lines,
    primary_sentences,
    shown_differences,
)
from trialwright.workflows.analysis.effects import Effects
from trialwright.workflows.analysis.parts import AnalysisParts
from trialwright.workflows.analysis.testing import acts_through_doses
from trialwright.workflows.informative_dropout import sensitivity_sentences
from trialwright.workflows.joint import JointFit
from trialwright.workflows.visit_fit import VisitFit

FAMILY_WORDS = {
    "bounded-integer": "bounded integer",
    "ordinal": "ordered categories",
    "normal": "continuous, normal",
    "bernoulli": "yes/no",
    "negative-binomial": "negative binomial",
}


def model_sentence(analysis: AnalysisParts) -> str:
    choice = analysis.choice
    if choice is None:
        return f"Model: {analysis.fit.model.name}, as given."
    family = FAMILY_WORDS.get(choice.family, choice.family)
    if isinstance(choice, VisitFit):
        return f"Model of the scores: {family}; free at each visit, and dependent on the earlier scores."
    family = f"joint {family}" if isinstance(choice, JointFit) else family
    varies = isinstance(choice, ChosenFit) and "sd_noise" in choice.fit.values
    sentence = (
        f"Model of the scores: {family}; time course {choice.course}{'; noise varies between subjects' * varies}."
    )
    if isinstance(choice, JointFit) and rests_on_model(analysis):
        sentence += (
            " The scores share one latent effect, so the model's effect on each rests on all of them. MMRM's rests on "
            "that score alone."
        )
    return sentence


def rests_on_model(analysis: AnalysisParts) -> bool:
    return not analysis.effects or any(own.model for own in analysis.effects.values())


def test_sentences(analysis: AnalysisParts) -> list[str]:
    test, arms = analysis.test, analysis.arms
    if arms is None:
        return ["There are no arms, so there is no treatment effect."] if not analysis.omitted else []
    if analysis.observational:
        return ["The arms were not randomised, so there is no p-value, and a difference may be due to confounding."]
    if test is None:
        return []
    count = test.extras["permutations"]
    least = ", the least that they can give" if test.p_value * (count + 1) < 1.5 else ""
    each = [f"{arm_name(arms.column, row.arm)}, {p_clause(row.p_value)}" for row in test.table.iloc[1:].itertuples()]
    presumes = (
        "It presumes randomised arms. It is exact if the drug changes neither the scores nor who drops out; if it "
        "changes dropout, the test holds in large trials, provided that dropout is at random."
        if analysis.choice or acts_through_doses(analysis.fit, arms)
        else "It presumes randomised arms, and a model that was chosen without sight of them. It is exact, even if "
        "that model is wrong, if the drug changes neither the scores nor who drops out. A drug that changes only "
        "dropout can make it significant."
    )
    return [
        f"Randomisation test of no difference between the arms at any time: {p_clause(test.p_value)} "
        f"({counted(count, 'permutation')}{least}).",
        *([f"Each against the control, allowing for their number: {'; '.join(each)}."] if each else []),
        presumes,
    ]


def dropout_sentence(analysis: AnalysisParts) -> list[str]:
    if analysis.dropout is None:
        return []
    if not analysis.dropout["left"].sum():
        return ["Every subject reached the last visit."]
    each = [
        f"{row.left:,} of {row.subjects:,} ({row.share:.0%})"
        + (f" in {arm_name(analysis.arms.column, row.Index)}" if analysis.arms else "")
        for row in analysis.dropout.itertuples()
    ]
    if events := events_of(analysis.fit.model.structure):
        return [f"Left before the last visit: {listed(each)}. The model has a hazard for {listed(events)}."]
    return [
        f"Left before the last visit: {listed(each)}. The estimates assume that dropout is at random: it may depend on "
        "the scores seen, but not on those that would have followed.",
        *sensitivity_sentences({own.score: own.informative for own in analysis.effects.values()}),
    ]


def missing_title(effects: Effects) -> str:
    return f"Difference in {effects.score} if dropout is not at random"


def missing_table(effects: Effects, missing: Sensitivity) -> pd.DataFrame:
    """The primary contrast, by imputation at random and by jump to reference."""
    rows = missing.table.sort_values("arm", key=lambda arms: arms.map(list(arms).index), kind="stable")
    estimates, intervals = shown_differences(effects, rows)
    columns = [rows["arm"], rows["strategy"].str.replace("-", " "), estimates, intervals, rows["p_value"].map(p_text)]
    names = [effects.arm, "Missing scores", DIFFERENCES.get(effects.measure, "Difference"), "95% interval", "p"]
    return pd.DataFrame(dict(enumerate(map(list, columns)))).set_axis(names, axis=1)


def tipping_sentences(missing: Sensitivity) -> list[str]:
    return [f"Tipping point: {own.sentence}" for own in missing.tipping_points.values()]


def missing_method(missing: Sensitivity) -> str:
    covariance = [note for note in missing.notes if note.startswith("The covariance is") and "unstructured" not in note]
    failures = [note for note in missing.notes if "has no result" in note or note.startswith("Left out")]
    method = (
        "Over a tenth of the subjects left. Here their scores are imputed by conditional means from an MMRM, and the "
        "intervals are the jackknife's. Jump to reference supposes that they lost the drug's whole effect on leaving. "
        "The tipping point starts from imputation at random, and is of each comparison alone."
    )
    return " ".join([method, *covariance, *failures])


def cautions(analysis: AnalysisParts) -> list[str]:
    """What a reader must know before trusting the estimates."""
    found = [*analysis.omitted, *(model_remarks(analysis) if rests_on_model(analysis) else ())]
    if analysis.test and (lost := analysis.test.extras["failed"]):
        found.append(f"{counted(lost, 'permutation')} could not be fitted, which can only raise the p-value.")
    return found


def model_remarks(analysis: AnalysisParts) -> list[str]:
    """What is wrong with the model."""
    fit, found = analysis.fit, []
    kinds = {fit.model.structure.parameters[name].kind for name in fit.status.parameters.get("unidentified", ())}
    harmless = {"cutpoint"} if analysis.choice else set()  # of empty categories, in a family that the user did not pick
    if not fit.converged or kinds - harmless:
        found.append(str(fit.status))
    if isinstance(analysis.choice, JointFit):
        found += analysis.choice.cautions
    if failed := analysis.checks.failed():
        advice = " Weigh its effect against MMRM's." if analysis.effects and rests_on_model(analysis) else ""
        found.append(f"The model fails these checks: {listed(failed)}.{advice}")
    if found and not rests_on_model(analysis):
        found.append("The treatment effect and its tests do not rest on this model.")
    return found


def title_of(analysis: AnalysisParts) -> str:
    return f"Analysis of {listed(map(analysis.data.title, analysis.fit.model.structure.endpoints), 4)}"


def size_of(analysis: AnalysisParts) -> str:
    what = "record" if events_of(analysis.fit.model.structure) else "score"
    return f"{counted(analysis.fit.observations, what)} of {counted(analysis.fit.subjects, 'subject')}"


def population_sentence(analysis: AnalysisParts) -> str:
    chosen = " ".join(analysis.data.population) or f"All {counted(len(analysis.data.subjects), 'subject')} in the data."
    return f"Population: {chosen}"


def roles(analysis: AnalysisParts) -> list[str]:
    """Of each score's contrast."""
    return ["Primary contrast", *["Further contrast"] * len(analysis.effects)][: len(analysis.effects)]


def as_text(analysis: AnalysisParts) -> str:
    blocks = [[f"{title_of(analysis)}: {size_of(analysis)}", population_sentence(analysis)]]
    for effects, role in zip(analysis.effects.values(), roles(analysis), strict=True):
        opening, *arms = primary_sentences(effects, role)
        blocks.append([opening, *(f"  {line}" for line in arms)])
    blocks.append(test_sentences(analysis))
    for effects in analysis.effects.values():
        blocks.append(effect_lines(effects))
    blocks += [[own.title, own.table().to_string(index=False), *own.sentences()] for own in analysis.events.values()]
    blocks.append(dropout_sentence(analysis))
    for name, missing in analysis.sensitivity.items():
        shown = missing_table(analysis.effects[name], missing).to_string(index=False)
        blocks.append(
            [missing_title(analysis.effects[name]), shown, *tipping_sentences(missing), missing_method(missing)]
        )
    blocks.append([model_sentence(analysis)])
    if not analysis.effects:
        estimates = analysis.fit.estimates.rename_axis(None).drop(columns="rse")
        blocks.append([estimates.to_string(float_format=number, na_rep="-")])
    checks = analysis.checks.table.assign(p_value=lambda rows: rows["p_value"].map(p_text))
    blocks[-1].append(checks.drop(columns=["endpoint"] * (checks["endpoint"].nunique() == 1)).to_string(index=False))
    blocks.append(cautions(analysis) + ([] if rests_on_model(analysis) else model_remarks(analysis)))
    return printable("\n\n".join("\n".join(block) for block in blocks if block))
