import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialwright as tw

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(41)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def fitted(model, frame, seed=1, **options):
    return tw.fit(model, tw.simulate(model, tw.read(frame, arm="TRT", **options), seed=seed))


def test_a_linear_models_effect_is_its_coefficient(mixed):
    result = tw.treatment_effect(mixed)
    expected = mixed.estimates.loc["drug", ["estimate", "se", "lower", "upper"]].to_numpy(dtype=float)
    assert result.table["time"].tolist() == [1, 2, 4]
    np.testing.assert_allclose(result.table.iloc[:, 2:], [expected] * 3, rtol=1e-6)
    np.testing.assert_allclose(result.average.iloc[0, 1:].astype(float), expected, rtol=1e-6)
    assert result.means["change"].iloc[1] == pytest.approx(mixed.values["shift"])
    sample = tw.bootstrap(mixed, 40, seed=1)
    np.testing.assert_allclose(
        tw.treatment_effect(sample).table.iloc[0, 3:].astype(float), sample.table.loc["drug"][2:]
    )


def test_responder_rates_match_the_normal_distribution_of_a_change(mixed):
    rules = {"better": lambda baseline, score: score <= baseline - 3, "low": lambda score: score < 15}
    table = tw.treatment_effect(mixed, times=4, responders=rules).responders.set_index(["responder", "arm"])

    def better(shift, drug, sd):
        return special.ndtr((-3 - shift - drug * np.array([0, 1])) / (np.sqrt(2) * sd))

    expected = tw.derive(mixed, better, gain=lambda shift, drug, sd: np.diff(better(shift, drug, sd))[0]).table
    np.testing.assert_allclose(table.loc["better", "rate"], expected["estimate"][:2], atol=0.008)
    np.testing.assert_allclose(table.loc["better", "rate_lower"], expected["lower"][:2], atol=0.012)
    assert table.loc[("better", "1"), "estimate"] == pytest.approx(expected.loc["gain", "estimate"], abs=0.008)
    assert table.loc[("better", "1"), "se"] == pytest.approx(expected.loc["gain", "se"], rel=0.1)
    v = mixed.values
    low = stats.norm(v["base"] + v["shift"], np.hypot(v["sd_base"], v["sd"])).cdf(15)
    assert table.loc[("low", "0"), "rate"] == pytest.approx(low, abs=0.008)


def test_a_bounded_score_is_averaged_over_all_patients_whoever_dropped_out(visits):
    """The probit integrates in closed form. The drug acts through exposure, and the old leave after baseline."""

    @tw.model
    def model(m, time, AUC, age, root):
        latent = m.individual("base", 0.5, sd=0.6) + m.parameter("slope", 0.02) * (age - 50)
        latent += m.parameter("drug", -0.3) * AUC * root
        return {"y": tw.BoundedInteger(latent, m.parameter("noise", 0.4, lower=0), low=1, high=20)}

    frame = visits().assign(AUC=lambda own: own["TRT"] * 2 * own["noise"], root=lambda own: np.sqrt(own["time"]))
    fit = fitted(model, frame[(frame["age"] < 65) | (frame["time"] == 0)])
    everyone = frame[frame["time"] == 4]
    ages, exposures = everyone["age"].to_numpy()[:, None], everyone.query("TRT == 1")["AUC"].to_numpy()

    def mean(v, auc):
        latent = v["base"] + v["slope"] * (ages - 50) + v["drug"] * auc * 2
        cuts = special.ndtri(np.arange(1, 20) / 20)[:, None, None]
        return 1 + special.ndtr((latent - cuts) / np.hypot(v["sd_base"], v["noise"])).sum(axis=0).mean()

    expected = tw.derive(fit, lambda v: mean(v, exposures) - mean(v, 0)).table.iloc[0]
    result = tw.treatment_effect(fit)
    assert result.table["estimate"].iloc[-1] == pytest.approx(expected["estimate"], abs=0.1 * expected["se"])
    assert result.table["se"].iloc[-1] == pytest.approx(expected["se"], rel=0.03)
    assert result.means["estimate"].iloc[3] == pytest.approx(mean(fit.values, 0), abs=0.03)
    assert "each with the AUC" in str(result)


def test_a_markov_model_is_followed_through_its_chain(visits):
    @tw.model
    def model(m, time, TRT):
        logit = (
            m.parameter("a", -1.0)
            + m.parameter("stay", 2.5) * m.previous("y")
            + m.parameter("b", -1.0) * TRT * (time > 0)
        )
        return {"y": tw.Bernoulli(tw.expit(logit))}

    def chain(a, stay, b):
        share = special.expit(a)
        for _ in range(5):
            share = share * special.expit(a + stay + b) + (1 - share) * special.expit(a + b)
        return share

    frame = visits(range(6))
    fit = fitted(model, frame[(frame["ID"] > 40) | (frame["time"] < 2)])
    expected = tw.derive(fit, lambda a, stay, b: chain(a, stay, b) - chain(a, stay, 0)).table.iloc[0]
    found = tw.treatment_effect(fit, times=[5]).table.iloc[0]
    assert found["estimate"] == pytest.approx(expected["estimate"], abs=0.008)
    assert found["se"] == pytest.approx(expected["se"], rel=0.1)


def test_dose_rows_drive_the_effect_between_visits(visits):
    @tw.model
    def model(m, AMT):
        amount = m.state("amount", 0) * 2 ** (-m.elapsed / 2) + AMT
        m.carry("amount", amount)
        return {"y": tw.Normal(m.individual("base", 0.0) + m.parameter("drug", 0.1) * amount, 0.5)}

    frame = visits([0, 0.5, 1, 2, 2.5, 4])
    frame = frame.assign(EVID=1 * (frame["time"] % 1 > 0)).assign(AMT=lambda own: 10 * own["TRT"] * own["EVID"])
    fit = fitted(model, frame)
    amounts = np.array([10 * 2**-0.25, 10 * 2**-1.25 + 10 * 2**-0.25])
    np.testing.assert_allclose(tw.treatment_effect(fit, times=[1, 3]).table["estimate"], fit.values["drug"] * amounts)


def test_a_mixture_is_averaged_over_its_classes(visits):
    @tw.model
    def model(m, time, TRT):
        responds = m.mixture("responds", m.parameter("share", 0.4, 0, 1))
        return {"y": tw.Normal(m.individual("base", 0.0) + m.parameter("drug", -3.0) * responds * TRT * (time > 0), 1)}

    fit = fitted(model, visits())
    expected, found = tw.derive(fit, lambda share, drug: share * drug).table.iloc[0], tw.treatment_effect(fit).table
    assert found["estimate"][0] == pytest.approx(expected["estimate"], abs=0.15 * expected["se"])
    assert found["se"][0] == pytest.approx(expected["se"], rel=0.1)


def test_items_add_up(visits):
    @tw.model
    def model(m, time, TRT):
        trait = m.individual("base", 0.0, sd=1) + m.parameter("drug", -1.0) * TRT * (time > 0)
        return {"y": tw.Bernoulli(tw.expit(trait)), "z": tw.Binomial(tw.expit(trait), 3)}

    fit = fitted(model, visits().assign(z=0))
    logits = fit.values["base"] + fit.values["sd_base"] * NODES
    expected = 4 * WEIGHTS @ (special.expit(logits + fit.values["drug"]) - special.expit(logits))
    assert tw.treatment_effect(fit, score=["y", "z"]).table["estimate"][0] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(tw.InputError, match="which endpoint"):
        tw.treatment_effect(fit)


def test_the_standard_model_with_text_arms_is_near_the_observed_difference(mixed):
    frame = mixed.data.frame.assign(
        group=lambda own: own["TRT"].map({0: "usual", 1: "$new^{$"}), y=lambda own: own["y"].round()
    )
    standard = tw.standard_fit(tw.read(frame, arm="group"), "y", 0, 40, control="usual", course="step")
    result = tw.treatment_effect(standard, responders=lambda baseline, score: score < 0.8 * baseline)
    assert result.average["estimate"][0] == pytest.approx(mixed.values["drug"], abs=0.2)
    assert result.summary()["control"] == "usual"
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_a_columns_course_through_missed_visits_is_shown_by_the_data_or_asked_for():
    """No two patients share a time after baseline. The effect is drug x the column's mean, worked out by hand."""
    rng = np.random.default_rng(0)
    times = np.arange(5.0) + rng.uniform(-0.3, 0.3, (60, 5)) * (np.arange(5) > 0)
    frame = pd.DataFrame({"ID": np.arange(60).repeat(5), "TIME": times.ravel(), "TRT": np.arange(60).repeat(5) % 2})
    frame = frame[(frame["ID"] < 30) | (frame["TIME"] < 2.5)]  # half leave after the third visit
    model = tw.model(lambda m, TRT, X: {"y": tw.Normal(m.parameter("drug", 2) * TRT * X, m.parameter("sd", 1, 0))})

    season = fitted(model, frame.assign(X=frame["TIME"].between(1.5, 2.5) * 1.0))
    effects = tw.treatment_effect(season, times=[2, 4]).table["estimate"]
    assert effects.tolist() == pytest.approx([season.values["drug"], 0])

    own = fitted(model, frame.assign(X=rng.integers(2, size=len(frame)) * (frame["TIME"] > 0)))
    with pytest.raises(tw.InputError, match=r"too few patients share a time.*courses=\{'X': 'carried'\}"):
        tw.treatment_effect(own, times=5)
    effect = tw.treatment_effect(own, times=5, courses={"X": "carried"}).table["estimate"].item()
    assert effect == pytest.approx(own.values["drug"] * own.data.frame.groupby("ID")["X"].last().mean(), rel=0.01)


def test_a_column_that_may_be_a_treatment_is_not_guessed_at(visits):
    model = tw.model(lambda m, level: {"y": tw.Normal(m.parameter("drug", 1.0) * level, 1)})
    frame = visits().assign(level=lambda own: own["TRT"] + own["noise"])
    fit = fitted(model, frame)
    with pytest.raises(tw.InputError, match="treatment or a covariate"):
        tw.treatment_effect(fit)
    expected = fit.values["drug"] * frame.groupby("TRT")["level"].mean().diff().iloc[1]
    assert tw.treatment_effect(fit, columns=["level"]).table["estimate"][0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": "site"}, "which site is the control"),
        ({"arm": "site", "control": "north", "columns": []}, "would not differ"),
        ({"arm": "age"}, "120 levels"),
        ({"arm": "time"}, "changes within a subject"),
        ({"score": "yy"}, "Did you mean 'y'"),
        ({"times": [-1]}, "after 0"),
        ({"responders": 0.5}, "function of `score`"),
        ({"responders": lambda score: score / 2}, "whether it is a response"),
        ({"responders": lambda score: score < 2 or score > 30}, "gets arrays"),
    ],
)
def test_mistakes(mixed, options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.treatment_effect(mixed, **options)
