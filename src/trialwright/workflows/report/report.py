"""An analysis as one HTML file that needs nothing else."""

import os
import platform
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from trialwright import __version__
from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.results.fit import METHOD_NAMES
from trialwright.estimation.results.uncertainty import ERRORS
from trialwright.modeling.description import equations
from trialwright.output.files import check_folder, whole_file
from trialwright.output.text import fixed, number
from trialwright.workflows.analysis import effect_text
from trialwright.workflows.analysis import text as words
from trialwright.workflows.analysis.choice import ChosenFit
from trialwright.workflows.analysis.parts import AnalysisParts
from trialwright.workflows.analysis.plots import headline_figure
from trialwright.workflows.joint import JointFit
from trialwright.workflows.outcomes import OUTCOMES
from trialwright.workflows.report.checks import MOST_DRAWN, checks_section
from trialwright.workflows.report.data import data_section
from trialwright.workflows.report.markup import folded, heading, key_lines, page, paragraphs, picture, table, verbatim
from trialwright.workflows.standard import StandardFit
from trialwright.workflows.visit_fit import VisitFit

_LIBRARIES = ("numpy", "scipy", "pandas", "casadi", "llvmlite", "matplotlib")


def write_report(
    analysis: AnalysisParts, path: str | os.PathLike[str], title: str | None, patients: bool, command: str | None
) -> None:
    check_destination(path)
    sections = {
        "Summary": _summary(analysis),
        "Data": data_section(analysis, patients),
        **({"Candidates": parts} if analysis.choice and (parts := list(_candidates(analysis.choice))) else {}),
        "Model": _model(analysis, patients),
        "Checks": checks_section(analysis, patients),
        "Reproduction": _reproduction(analysis, command),
    }
    size = f"{words.size_of(analysis)} in {analysis.data.origin.name}."
    simulated = [note for note in analysis.data.notes if "are simulated" in note]
    text = page(title or words.title_of(analysis), " ".join([size, *simulated]), sections)
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def check_destination(path: str | os.PathLike[str]) -> None:
    """Before any long work. The suffix keeps a slip of the hand from replacing the data."""
    if (target := Path(path)).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so its name must end in .html, which {target} does not.")
    check_folder(target)


def _summary(analysis: AnalysisParts) -> Iterator[str]:
    for effects, role in zip(analysis.effects.values(), words.roles(analysis), strict=True):
        yield key_lines(effect_text.primary_sentences(effects, role))
    yield paragraphs(words.cautions(analysis), "caution")
    tested = [" ".join(words.test_sentences(analysis))]
    yield paragraphs([*filter(None, tested), words.population_sentence(analysis), *words.dropout_sentence(analysis)])
    for k, (name, effects) in enumerate(analysis.effects.items()):
        yield heading(effect_text.effect_title(effects))
        if k < MOST_DRAWN:
            caption = (
                "First, each arm's course: the estimated one is of all subjects as if none had left, and the observed "
                "one of those who stayed. Then each arm against the control."
            )
            yield picture(headline_figure(analysis, name), caption)
        shown = effect_text.effect_table(effects)
        yield table(shown, 2, shown.iloc[:, 1] == effects.primary["visit"].iloc[0])
        yield paragraphs([" ".join([*effect_text.method_sentences(effects), *effects.notes])], "note")
        if missing := analysis.sensitivity.get(name):
            yield heading(words.missing_title(effects)) + table(words.missing_table(effects, missing), 2)
            yield paragraphs(words.tipping_sentences(missing))
            if k < MOST_DRAWN:
                yield picture(missing.plot(), "The p-value when each arm's imputed scores are shifted by so much.")
            yield paragraphs([words.missing_method(missing)], "note")
    for own in analysis.events.values():
        yield heading(own.title)
        if own.model:
            yield picture(own.model.plot(), "The model's share of each arm free of the event, with 95% intervals.")
        yield table(own.table(), 2) + paragraphs([" ".join(own.sentences())], "note")


def _candidates(choice: StandardFit | VisitFit) -> Iterator[str]:
    if isinstance(choice, VisitFit):
        if len(choice.families):
            yield paragraphs(["The family with the least AIC is kept, and marked."]) + _families(choice.families)
        return
    blind = " None of these steps saw the arms." if choice.terms.arm else ""
    yield paragraphs([f"Each step keeps the candidate with the least AIC, which is marked.{blind}"])
    yield heading("Time course")
    note = "A course whose shape the data do not determine is passed over, if another is within 10 of the least AIC."
    yield _ranking(choice.candidates, "Course", choice.course) + paragraphs([note], "note")
    if isinstance(choice, ChosenFit) and len(choice.families):
        yield heading("Family, on that course")
        yield _families(choice.families)
    if isinstance(choice, ChosenFit) and len(choice.noises):
        yield heading("Noise, last")
        note = "Varying noise can stand in for a missing term, so it is tried last, and no earlier term is dropped."
        yield _ranking(choice.noises, "Noise", None) + paragraphs([note], "note")
    if isinstance(choice, JointFit):
        yield heading("Scales, on one latent course")
        scales = choice.scales.round(2).reset_index()
        yield table(scales.set_axis(["Scale", "Low", "High", "Cutpoints", "Reversed", "Rank correlation"], axis=1))


def _families(families: pd.DataFrame) -> str:
    note = (
        "The continuous model is rounded to the nearest score, so that every AIC is from the probability of the "
        "recorded scores. The ordered model estimates where the categories are cut."
        if "bounded-integer" in families.index
        else "Many scores are not whole, so the candidates are continuous."
    )
    return _ranking(families.rename(words.FAMILY_WORDS), "Family", None) + paragraphs([note], "note")


def _ranking(candidates: pd.DataFrame, what: str, chosen: str | None) -> str:
    aics = {"AIC": "aic", "Above the least": "delta_aic"}
    columns = {what: candidates.index, "Status": candidates["status"], "Parameters": candidates["parameters"]}
    columns |= {label: candidates[name].map(lambda value: fixed(value, 1)) for label, name in aics.items()}
    return table(pd.DataFrame(columns), 2, candidates.index == (chosen or candidates.index[0]))


def _model(analysis: AnalysisParts, patients: bool) -> Iterator[str]:
    fit, choice = analysis.fit, analysis.choice
    remarks = [] if words.rests_on_model(analysis) else words.model_remarks(analysis)
    yield paragraphs([" ".join([words.model_sentence(analysis), *remarks])])
    notes = ["Each eta_<name> is normal between subjects, with standard deviation sd_<name>."] * len(fit.shrinkage[:1])
    if isinstance(choice, VisitFit):
        notes.append(
            f"Behind each score is a normal latent value. At each visit, named by its usual {analysis.data.time}, that "
            "has a mean among the controls, a difference for each drug, a slope on the baseline and a noise, which a "
            "drug's spread multiplies. A share of the noise is lasting, and of that a share is kept from one visit to "
            "the next."
        )
        notes += [note for note in fit.data.notes if note not in analysis.data.notes]
    else:
        yield verbatim(equations(fit.model.structure))
    if isinstance(choice, StandardFit) and choice.terms.drugs:
        notes.append(
            f"Each arm's offset ({listed(choice.terms.drugs)}) is its effect averaged over the scores after baseline, "
            f"in {OUTCOMES[choice.family].unit}; any terms with _by_ let the effect vary about it. The changes that "
            "all arms share keep a misfit of the time course from passing as an effect."
        )
    yield paragraphs([" ".join(notes)], "note")
    estimates, shrinkage = (
        fit.estimates,
        fit.shrinkage.dropna().rename(lambda name: fit.model.structure.effect(name).sd),
    )
    lower, upper = (estimates[end].map(lambda value: number(value, 3)) for end in ("lower", "upper"))
    columns = {
        "Parameter": [f"{name} (fixed)" if name in fit.model.fixed else name for name in estimates.index],
        "Estimate": estimates["estimate"].map(number),
        "Standard error": estimates["se"].map(lambda value: number(value, 3)),
        "95% interval": (lower + " to " + upper).where(lower != "-", "-"),
        "Shrinkage": [f"{round(100 * shrinkage[name])}%" if name in shrinkage else "" for name in estimates.index],
    }
    shown = pd.DataFrame(columns).drop(columns=[] if len(shrinkage) else ["Shrinkage"])
    parameters = table(shown, 1, estimates.index.isin(list(choice.terms.drugs if choice else ())))
    yield folded(f"Its {len(shown)} parameters", parameters) if isinstance(choice, VisitFit) else parameters
    about = (
        f"Fitted by {METHOD_NAMES[fit.method]}: log-likelihood {fit.loglik:.2f}, AIC {fit.aic:.2f}, OFV {fit.ofv:.2f}. "
        f"Standard errors are from {ERRORS[fit.errors]}. {fit.status}"
    )
    yield paragraphs([about, *(fit.notes if patients else ())], "note")


def _reproduction(analysis: AnalysisParts, command: str | None) -> Iterator[str]:
    versions = [f"trialwright {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    yield verbatim(
        [
            *([command, ""] if command else []),
            f"Seed       {analysis.seed}",
            f"Data hash  {analysis.data_hash}",
            f"Versions   {', '.join(versions)}",
        ]
    )
    meaning = (
        "The hash is the SHA-256 of the numbers that the model reads, whatever the file's format or order of rows."
    )
    yield paragraphs([meaning, *(analysis.test.notes if analysis.test else ())], "note")
