"""A treatment's effects on one score, in sentences and tables."""

import math

import pandas as pd

from trialwright.data.names import listed
from trialwright.output.text import decimals, fixed, interval_text, number, p_clause, p_text
from trialwright.workflows.analysis.effects import Effects

DIFFERENCES = {"risk": "Risk difference", "rate": "Rate difference"}
_RATIOS = {"risk": "Odds ratio", "rate": "Rate ratio"}


def shown_differences(effects: Effects, rows: pd.DataFrame, prefix: str = "") -> tuple[list[str], list[str]]:
    """Differences and their intervals. Those of risks are in percentage points."""
    unit = 100 if effects.measure == "risk" else 1
    places = decimals(unit * effects.table["se"]) - (effects.measure == "risk")
    estimates, lower, upper = (unit * rows[prefix + name] for name in ("estimate", "lower", "upper"))
    intervals = [interval_text(*ends, places) for ends in zip(lower, upper, strict=True)]
    return [fixed(value, places) for value in estimates], intervals


def _ratios(rows: pd.DataFrame) -> tuple[list[str], list[str]]:
    ratios = [fixed(value, 2) if not (value < 0.1 or value >= 100) else number(value, 2) for value in rows["ratio"]]
    return ratios, [interval_text(*ends, 2, 1) for ends in zip(rows["ratio_lower"], rows["ratio_upper"], strict=True)]


def effect_title(effects: Effects) -> str:
    against = f"{effects.arm} {effects.control}"
    if effects.measure == "risk":
        return f"Risk of {effects.score} against {against}; differences are in percentage points"
    if effects.measure == "rate":
        return f"Rate of {effects.score} against {against}"
    return f"Difference in mean {effects.score} from {against}, in points"


def effect_table(effects: Effects) -> pd.DataFrame:
    """Text for each arm: its visits, then the average over them."""
    averages = [effects.average.assign(visit="average")] if effects.table["visit"].nunique() > 1 else []
    when = f"{effects.primary['visit'].iloc[0]}, informative dropout"
    averages += [effects.informative.table.assign(visit=when)] if effects.informative else []
    rows = pd.concat([effects.table, *averages], ignore_index=True)
    rows = rows.sort_values("arm", key=lambda arms: arms.map(list(arms).index), kind="stable")
    parts = [(DIFFERENCES.get(effects.measure, "Difference"), shown_differences(effects, rows))]
    if "ratio" in rows:
        parts.insert(effects.measure == "risk", (_RATIOS[effects.measure], _ratios(rows)))
    elif rows["mmrm_estimate"].notna().any():
        parts.append(("MMRM", shown_differences(effects, rows, "mmrm_")))
    columns = [(effects.arm, list(rows["arm"])), ("Visit", list(rows["visit"]))]
    for k, (name, (estimates, intervals)) in enumerate(parts):
        columns += [(name, estimates), ("95% interval", intervals)]
        columns += [("p", list(map(p_text, rows["p_value"])))] if not k and rows["p_value"].notna().any() else []
    return pd.DataFrame(dict(enumerate(cells for _, cells in columns))).set_axis([name for name, _ in columns], axis=1)


def primary_sentences(effects: Effects, role: str = "Primary contrast") -> list[str]:
    """What is compared, and then a sentence for each active arm."""
    rows, when = effects.primary, effects.primary["visit"].iloc[0]
    one_visit = when in set(effects.table["visit"])
    when = f"at {when}" if one_visit else f"averaged over {'the visits' if when == 'average' else when}"
    adjusted = f", adjusted for {listed(effects.adjusted_for)}" if effects.adjusted_for else ""
    lines = [f"{role}: {effects.score} {when}, against {effects.arm} {effects.control}{adjusted}."]
    unit = {"risk": " percentage points", "rate": ""}.get(effects.measure, " points")
    name = DIFFERENCES.get(effects.measure, "difference").lower()
    ratios = zip(*_ratios(rows), strict=True) if "ratio" in rows else [("-", "-")] * len(rows)
    for row, estimate, interval, ratio in zip(
        rows.itertuples(), *shown_differences(effects, rows), ratios, strict=True
    ):
        parts = [f"{name} {estimate}{unit} (95% interval {interval})"]
        if ratio[0] != "-":
            parts.insert(
                effects.measure == "risk", f"{_RATIOS[effects.measure].lower()} {ratio[0]} (95% interval {ratio[1]})"
            )
        if not math.isnan(row.p_value):
            parts[0] += f", {p_clause(row.p_value)}"
        if (count := rows["p_value"].count()) > 1:
            parts.append(f"allowing for {count} comparisons, {p_clause(row.adjusted_p_value)}")
        lines.append(f"{arm_name(effects.arm, row.arm)}: {'no estimate' if interval == '-' else '; '.join(parts)}.")
    return lines


def arm_name(column: str, label: str) -> str:
    """A label that is only a number means nothing without its column's name."""
    return label if label[:1].isalpha() else f"{column} {label}"


def method_sentences(effects: Effects) -> list[str]:
    """What the estimates are, and what they assume."""
    is_beside = "ratio" not in effects.table and effects.table["mmrm_estimate"].notna().any()
    compared = " MMRM, beside them, has an unstructured covariance." if is_beside else ""
    if effects.model is not None:
        return [
            "These estimates presume the model, and above all the shape that it gives the effect over time. Their "
            f"intervals are from {effects.model.method}.{compared}"
        ]
    sentences = [
        "No shape is assumed for the effect over time. At each visit the arms are compared by regression, after the "
        "scores that are missing have been predicted from each subject's earlier ones. The intervals allow for those "
        f"predictions and for a spread that differs by arm, and are for one visit at a time.{compared}"
    ]
    if effects.measure == "skewed":
        sentences.append(
            "These scores are skewed, so the estimates gain precision from their ranks. That assumes that the drug "
            "shifts high and low scores alike on the scale of ranks. As far as the data disagree, the estimates move "
            "to the plain difference in means, which --family normal gives."
        )
    return sentences


def effect_lines(effects: Effects) -> list[str]:
    notes = [note for note in effects.notes if effects.model is None or note not in effects.model.notes]
    return [effect_title(effects), effect_table(effects).to_string(index=False), *method_sentences(effects), *notes]
