import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trialwright as tw


@pytest.fixture(scope="module")
def rows():
    """Simulated: 60 subjects at three sites, with a baseline and three visits, and nothing missing."""
    rng, ids = np.random.default_rng(1), np.arange(60).repeat(4)
    each = {"site": rng.choice([701, 705, 718], 60), "age": rng.integers(40, 80, 60), "sex": rng.choice(["F", "M"], 60)}
    each |= {"group": np.array(["PBO", "low", "high"] * 20), "dose": np.array([0, 10, 40] * 20)}
    frame = pd.DataFrame({"ID": ids, "week": [0, 2, 4, 8] * 60} | {name: own[ids] for name, own in each.items()})
    return frame.assign(y=rng.normal(20, 3, 60)[ids] + rng.normal(0, 2, 240) + (frame["site"] == 705) * 4)


def least_squares(rows, *columns):
    """The high dose's difference at week 8."""
    last, first = (rows[rows["week"] == week].set_index("ID") for week in (8, 0))
    terms = [last.assign(baseline=first["y"]).eval(text, engine="python") for text in columns]
    x = np.column_stack([np.ones(60), *terms, last["dose"] == 10, last["dose"] == 40]).astype(float)
    return np.linalg.lstsq(x, last["y"])[0][-1]


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("baseline + site", ["baseline", "site == 705", "site == 718"]),
        ("I(site)", ["site"]),
        ("log(age) + I(age >= 65)", ["log(age)", "age >= 65"]),
        ("sex * age", ["age", "sex == 'M'", "(sex == 'M') * age"]),
        ("(age + baseline)**2 + {baseline^2}", ["age", "baseline", "age * baseline", "baseline ** 2"]),
        ("sex:age", ["(sex == 'F') * age", "(sex == 'M') * age"]),
        ("`AGE` + sex - sex + C(age > 60)", None),
    ],
)
def test_with_every_term_by_visit_and_nothing_missing_it_is_least_squares(rows, terms, columns):
    analysis = tw.MMRM("y", "group", formula=f"y ~ ({terms} + group) * week")
    if columns is None:
        with pytest.raises(tw.InputError, match="cannot be worked out"):
            analysis(rows)
    else:
        found = analysis(rows).table.query("arm == 'high'")["estimate"].iloc[-1]
        assert found == pytest.approx(least_squares(rows, *columns))


def test_the_arm_is_found_by_its_placebo_and_the_table_says_what_is_a_factor(rows):
    result = tw.MMRM("y", formula="age + site + group * visit")(rows)
    assert "against group PBO" in result.title
    assert "Factors: site, group, week. Continuous: age." in result.study_table().notes


@pytest.mark.parametrize(
    "term",
    ["open('made', 'w')", "{open('made', 'w')}", "I(age.to_csv('made'))", "log(open('made', 'w'))", "{[age][0]}"],
)
def test_a_formula_is_not_run(rows, term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tw.InputError, match="cannot be"):
        tw.MMRM("y", formula=f"{term} + group * week")(rows)
    assert not list(tmp_path.iterdir())


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"+-*:/^~(){}`.,01 ", "age", "sex", "group", "week", "log", "C", "y", "**"]), max_size=9)
)
def test_any_text_gives_a_result_or_a_message(rows, words):
    try:
        result = tw.MMRM("y", "group", formula="".join(words) + " + group")(rows)
    except tw.InputError:
        return
    assert result.failure or 0 <= result.p_value <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "agee + group * week"}, "'agee' names no column. Did you mean 'age'"),
        ({"formula": "y + group * week"}, "y is the score"),
        ({"formula": "z ~ group * week"}, "The formula is of z"),
        ({"formula": "age + week"}, "does not have the arm"),
        ({"formula": "group * week + us(week | ID)"}, "covariance="),
        ({"formula": "log(dose) + group * week"}, r"log\(dose\) has no finite value"),
        ({"formula": "(age + sex + site + dose + group)**99"}, "more than 2,000 terms"),
        ({"formula": "group", "covariates": ["age"]}, "not both"),
        ({"covariance": ["unstructured", "toeplits"]}, "Did you mean 'toeplitz'"),
        ({"df": "kr"}, "kenward-roger"),
        ({"at": 6}, "6"),
        ({"strategy": "jump-to-reference"}, "tw.Imputation"),
    ],
)
def test_mistakes_are_named(rows, options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.MMRM("y", "group", **options)(rows)


@pytest.mark.parametrize("kind", [tw.MMRM, tw.Imputation])
def test_an_empty_cell_is_named(rows, kind):
    with pytest.raises(tw.InputError, match=r"empty cell: no score has (?=.*site 705)(?=.*week 8)"):
        kind("y", formula="(site + group) * week")(rows.query("not (site == 705 and week == 8)"))
    with pytest.raises(tw.InputError, match=r"empty cell: no score has (?=.*group low)(?=.*week 4)"):
        kind("y", formula="group * week")(rows.query("not (dose == 10 and week == 4)"))


def test_a_contrast_that_cannot_be_estimated_has_no_number(rows):
    result = tw.MMRM("y", "group")(rows.query("not (dose == 10 and week == 8)"))
    lost, known = result.contrast({"high": 1, "low": -1}), result.contrast({"high": 1, "low": -1}, at=4)
    assert "cannot be estimated" in str(lost)
    assert lost.table.drop(columns="contrast").isna().all(axis=None)
    assert np.isnan([lost.estimate, lost.p_value, result.trend("dose").estimate]).all()
    assert np.isfinite(known.estimate)
    assert result.table["estimate"].isna().tolist() == [False] * 5 + [True]


def test_the_first_covariance_that_fits_is_used_and_named(rows):
    few = rows.query("ID < 6")
    result = tw.MMRM("y", "group", covariance=["unstructured", "compound-symmetry", "ar1"])(few)
    assert result.covariance == result.summary()["covariance"] == "compound-symmetry"
    assert "The unstructured covariance could not be fitted" in str(result)
    assert result.table.equals(tw.MMRM("y", "group", covariance="compound-symmetry")(few).table)
    assert tw.MMRM("y", "group", covariance=["unstructured", "ar1"])(rows).covariance == "unstructured"


@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from(["unstructured", "heterogeneous-ar1"]))
def test_neither_the_units_nor_the_order_of_rows_matter(rows, seed, unit, covariance):
    kept, analysis = rows.sample(frac=0.9, random_state=seed), tw.MMRM("y", "group", covariance=covariance)
    other = analysis(kept.assign(y=unit * (kept["y"] + 1000), ID=-kept["ID"]))
    assert other.p_value == pytest.approx(analysis(kept.sort_index()).p_value, rel=1e-4)
