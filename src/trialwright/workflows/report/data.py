"""The report's section on the data."""

import math
from collections.abc import Iterator

import pandas as pd

from trialwright.data.names import counted, listed
from trialwright.data.tidy.summary import dose_lines
from trialwright.output.text import decimals, fixed
from trialwright.workflows.analysis import effect_text
from trialwright.workflows.analysis.parts import AnalysisParts
from trialwright.workflows.report.markup import heading, paragraphs, table


def data_section(analysis: AnalysisParts, patients: bool) -> Iterator[str]:
    data, arm = analysis.data, analysis.arms.column if analysis.arms else "Arm"
    start = ", with treatment from 0" if analysis.arms else ""
    start = ", and are counted from each subject's first row" if data.origin.from_first_row else start
    time = f" Times are in the column {data.time}{start}." if data.time else ""
    yield paragraphs([f"{counted(len(data), 'row')}. A subject is identified by {listed(data.subject)}.{time}"])
    yield paragraphs(f"{line}." for line in dose_lines(data))
    yield paragraphs(data.notes if patients else (), "note")
    if len(analysis.characteristics):
        yield heading("Baseline characteristics: mean (sd), or subjects (share)")
        yield _characteristics(analysis)
    for name, observed in analysis.observed.items():
        measure = analysis.effects[name].measure if name in analysis.effects else None
        if measure == "risk":
            risks = observed["mean"] - (analysis.data.observed(name) > 1).any() * math.floor(observed["mean"].min())
            cells = [f"{risk:.1%} of {subjects:,}" for risk, subjects in zip(risks, observed["subjects"], strict=True)]
        else:
            places = _places(observed["sd"])
            cells = [f"{_mean_and_sd(row, places)}, n = {row.subjects:,}" for row in observed.itertuples()]
        rows = observed.assign(cell=cells, order=pd.factorize(observed["visit"])[0])
        wide = rows.pivot(index=["time", "order", "visit"], columns="arm", values="cell").droplevel(["time", "order"])
        yield heading(f"Observed {data.title(name)}: {'share of subjects' if measure == 'risk' else 'mean (sd)'}")
        yield table(_by_arm(wide, analysis).rename_axis("Visit").reset_index(allow_duplicates=True))
    if analysis.dropout is not None:
        yield heading("Dropout")
        shown = analysis.dropout.assign(share=analysis.dropout["share"].map("{:.0%}".format)).reset_index()
        yield table(shown.set_axis([arm, "Subjects", "No score after baseline", "Left early, in all", "Share"], axis=1))


def _characteristics(analysis: AnalysisParts) -> str:
    rows = analysis.characteristics
    places = rows.groupby("characteristic")["sd"].transform(_places)
    cells = [
        _mean_and_sd(row, int(own)) if math.isnan(row.share) else f"{row.subjects:,} ({row.share:.0%})"
        for row, own in zip(rows.itertuples(), places, strict=True)
    ]
    names = rows["characteristic"].where(rows["level"] == "", rows["characteristic"] + ": " + rows["level"])
    wide = rows.assign(cell=cells, name=names).pivot_table("cell", "name", "arm", "first", sort=False)
    if analysis.dropout is not None:
        wide = pd.concat([analysis.dropout["subjects"].map("{:,}".format).to_frame("Subjects").T, wide])
    return table(_by_arm(wide, analysis).rename_axis("").reset_index(allow_duplicates=True))


def _by_arm(wide: pd.DataFrame, analysis: AnalysisParts) -> pd.DataFrame:
    """With the arms' columns in order."""
    if analysis.arms is None:
        return wide.fillna("-")
    names = [effect_text.arm_name(analysis.arms.column, level) for level in analysis.arms.levels]
    return wide.reindex(columns=analysis.arms.levels).astype(object).fillna("-").set_axis(names, axis=1)


def _places(sds: pd.Series) -> int:
    return decimals(sds * 10) - int(sds.median() > 3)


def _mean_and_sd(row: pd.Series, places: int) -> str:
    return f"{fixed(row.mean, places)} ({fixed(row.sd, places)})"
