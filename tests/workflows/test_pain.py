import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialwright as tw
from examples import pain_diaries, pain_power

TRUTH = tw.pain.markov(covariates=["PARACETAMOL"]).update(tw.pain.PUBLISHED)
# The start of the TMB program in benchmarks/peer_programs.
START = tw.pain.markov(covariates=["PARACETAMOL"]).update(
    beta_PARACETAMOL=0.3, sd_move_1=2**0.5, sd_move_2=0.5**0.5, corr_stay_move_1=0.5**0.5, corr_move_1_move_2=0.5
)
DESIGN = tw.Design(arms={"placebo": tw.Arm(), "active": tw.Arm()}, times=range(-7, 60))


@pytest.fixture(scope="module")
def diary():
    return tw.simulate(tw.pain.ar1(), DESIGN, n=60, seed=1)


def by_formula(day, paracetamol, last):
    """A typical subject's probabilities, from the model's control stream (DDMORE model 194) and its estimates."""
    level = 6.20667 * (1 - 0.18986 * (1 - 2 ** (-day / 27.7045)))
    mean = 10 * special.expit(special.logit(level / 10) + 0.36374 * paracetamol)
    d = -0.99286 * mean / (10 - mean)
    plain = np.array([(mean * (1 - d) + d * k) ** (k - 1) * math.exp(-d * k) / math.factorial(k) for k in range(11)])
    extra = np.zeros(11)
    if last is not None:
        a, b, c = special.expit(special.logit([0.554617, 0.119517, 0.443759]) + 0.00643534 * day)
        extra[last] = ((9 - last) * a + last * b) / 9 if last <= 9 else c
        for size, share in enumerate([0.359302, 0.00472972, 0.000403033], start=1):
            extra[[k for k in (last - size, last + size) if 0 <= k <= 10]] = share / 2 * (1 - extra.sum())
    return extra + (1 - extra.sum()) * plain / plain.sum()


def test_the_markov_model_is_the_published_formula():
    random = np.random.default_rng(1)
    days, taken, scores = np.arange(0, 400, 2), random.integers(0, 2, 200), random.integers(0, 11, 200)
    rows = zip(days, taken, [None, *scores], scores, strict=False)
    expected = sum(np.log(by_formula(day, dose, last)[score]) for day, dose, last, score in rows)
    typical = TRUTH.fix(*TRUTH.values).fix({name: 0 for name in TRUTH.values if name.startswith("sd_")})
    frame = pd.DataFrame({"ID": 1, "TIME": days, "PARACETAMOL": taken, "PAIN": scores})
    assert tw.fit(typical, frame).loglik == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", tw.pain.READY)
def test_each_finds_a_treatment_effect(diary, name):
    truth = tw.pain.READY[name](diary, "pain", (), "placebo").update(drug=-0.5, shift=-0.2)
    trial = tw.simulate(truth, DESIGN, n=60, seed=2)
    fit = tw.fit(tw.pain.READY[name](trial, "pain", (), "placebo"), trial, tolerance=1.0)
    drug = fit.estimates.loc["drug"]
    assert fit.converged
    assert drug["upper"] < 0
    assert abs(drug["estimate"] + 0.5) < 3 * drug["se"]


@pytest.mark.parametrize("build", tw.pain.READY.values())
def test_the_starts_follow_the_unit_of_time(diary, build):
    logliks = []
    for data in (diary, diary.with_columns(TIME=diary.times * 24)):
        model = build(data, "pain", (), "placebo")
        logliks.append(tw.fit(model.fix(*model.values), data, "laplace").loglik)
    assert logliks[0] == pytest.approx(logliks[1], abs=1e-4)


def test_a_single_arm_needs_no_control():
    trial = tw.simulate(tw.pain.ar1(), tw.Design(times=range(5)), n=5, seed=1)
    assert not {"drug", "shift"} & set(tw.pain.wiener(trial).values)


def test_a_yes_or_no_counts_from_no_and_a_measurement_from_its_mean(diary):
    data = diary.with_columns(age=50.0 + diary.row_subjects % 3, TREATED=diary.times % 2)
    text = str(tw.pain.ar1(data, "PAIN", ["TREATED", "age"], "placebo"))
    assert "(TREATED - 0)" in text
    assert "(age - 51)" in text


@pytest.mark.parametrize(
    ("times", "scores", "message"),
    [
        ([0, 1, 2], [1, 11, 3], "11"),
        ([0, 1, 2], [4, 4, 4], "nothing to model"),
        ([0, 1, 2], [4, None, None], "repeated"),
    ],
)
def test_unsuitable_data_are_refused(times, scores, message):
    with pytest.raises(tw.InputError, match=message):
        tw.pain.markov(pd.DataFrame({"ID": 1, "TIME": times, "PAIN": scores}))


@pytest.fixture(scope="module")
def reference(trial_file):
    return tw.read(trial_file("pain_simulated.csv"), time="DAY")


def check_errors(fit):
    assert fit.converged
    assert "move_3" in fit.status.parameters["boundary"]
    assert (fit.estimates["se"].drop("move_3") > 0).all()


def test_laplace_reaches_the_prototypes_maximum(reference):
    """The prototype's value has the search's floor on the curvature, which `loglik` does not."""
    fit = tw.fit(START, reference, "laplace")
    assert -fit.solution.optimum.point.value == pytest.approx(-27586.25, abs=0.3)
    assert "without the floor" in " ".join(fit.notes)
    check_errors(fit)


def test_the_default_method_does_not_reject_the_values_simulated_from(reference):
    """Both values are a NumPy program's, with 8,000 draws a subject (error 0.5): at our estimates, and at the truth."""
    fit, truth = tw.fit(START, reference), tw.fit(TRUTH.fix(*TRUTH.values), reference)
    assert [fit.loglik, truth.loglik] == pytest.approx([-27550.4, -27559.5], abs=1.5)
    assert stats.chi2.sf(2 * (fit.loglik - truth.loglik), fit.parameters) > 0.05
    check_errors(fit)


def test_a_search_that_ends_at_a_cliff_looks_further():
    """On this diary Laplace's first end is 8 below the maximum, which a start beside it reaches."""
    diary = pain_diaries.simulated_diary(231, 126)
    model = tw.pain.wiener(diary, "PAIN", ["PARACETAMOL"])
    beside = model.update(placebo=0.33, half_life=260, sd_half_life=3, noise=0.07, diffusion=0.17)
    assert tw.fit(model, diary).loglik == pytest.approx(tw.fit(beside, diary).loglik, abs=1)


def test_the_simulation_study_runs(tmp_path):
    pain_power.main(["--quick", "--output", str(tmp_path)])
    shares = pd.read_csv(tmp_path / "pain_shares.csv", index_col=0)
    assert shares.loc["ordinal"].to_numpy() == pytest.approx(shares.loc["simulated"].to_numpy(), abs=3)
    assert pd.read_csv(tmp_path / "pain_power.csv")["power"].tolist() == [1, 1, 1]


def test_the_diary_example_runs(tmp_path):
    pain_diaries.main(["--quick", "--output", str(tmp_path)])
    inside = pd.read_csv(tmp_path / "pain_transitions.csv", index_col=0)["steps"]
    assert (pd.read_csv(tmp_path / "pain_models.csv")["fall in OFV"] > 50).all()
    assert inside["pain-markov"] > 0.75 > inside["no memory"]
    assert len(list(tmp_path.glob("*.png"))) == 4
