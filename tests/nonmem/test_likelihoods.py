"""The OFV of each kind of Y, against SciPy's densities; and which of them become families."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import trialwright as tw

LOG_2PI = np.log(2 * np.pi)
DATA = pd.DataFrame(
    {
        "ID": [1, 1, 1, 1, 2, 2, 2],
        "TIME": [0, 1, 2, 3, 0, 1, 2],
        "OCC": [1, 1, 2, 2, 1, 2, 2],
        "DV": [1, 2, 0, 2, 1, 0, 3],
    }
)
TIME, OCC, DV = (DATA[name].to_numpy() for name in ("TIME", "OCC", "DV"))


@pytest.fixture
def pred(read):
    def run(code, records, data=DATA):
        lines = [
            "$PROB",
            f"$INPUT {' '.join(data)}",
            "$DATA data.csv IGNORE=@",
            "$PRED",
            *code.split(";"),
            *records.split(";"),
        ]
        return read("\n".join(lines), data)

    return run


@pytest.fixture
def ofv(converted):
    def of(run):
        found = tw.evaluate(run.model, run.data, run.method).ofv
        assert tw.evaluate(converted(run), run.data, run.method).ofv == pytest.approx(found, abs=1e-9)
        return found

    return of


def families(run):
    return {name: type(family).__name__ for name, family in run.model.structure.endpoints.items()}


def gaussian_ofv(mean, covariance):
    within = DATA["ID"].to_numpy()[:, None] == DATA["ID"].to_numpy()
    return -2 * stats.multivariate_normal(mean + 0 * DV, covariance * within).logpdf(DV) - len(DV) * LOG_2PI


def test_a_combined_error_with_correlated_and_exponential_terms(pred, ofv):
    run = pred("F=THETA(1)+TIME;Y=F*EXP(EPS(1))+EPS(2)", "$THETA 1;$SIGMA BLOCK(2) 0.1 0.05 0.4")
    mean = 1 + TIME
    assert ofv(run) == pytest.approx(gaussian_ofv(mean, np.diag(0.1 * mean**2 + 0.1 * mean + 0.4)))
    assert families(run) == {"DV": "Normal"}


@pytest.mark.parametrize(("test", "effects"), [("OCC.EQ.2", 2), ("TIME+ID.GE.3", 3)], ids=["by an item", "by code"])
def test_occasions_share_one_variance(pred, ofv, test, effects):
    code = f"IOV=ETA(2);IF ({test}) IOV=ETA(3);Y=THETA(1)+ETA(1)+IOV+EPS(1)"
    run = pred(code, "$THETA 1;$OMEGA 0.3;$OMEGA BLOCK(1) 0.2;$OMEGA BLOCK SAME;$SIGMA 0.5;$EST METHOD=1")
    assert ofv(run) == pytest.approx(gaussian_ofv(1, 0.3 + 0.2 * (OCC[:, None] == OCC) + 0.5 * np.eye(7)))
    assert (len(run.model.structure.effects), len(run.model.estimated)) == (effects, 4)


def test_the_records_of_one_l2_share_their_errors(pred, ofv):
    data = DATA.assign(L2=OCC, REPLICATE=[1, 2, 1, 2, 1, 1, 2])
    code = "E=EPS(2);IF (REPLICATE.EQ.2) E=EPS(3);Y=THETA(1)+ETA(1)+(1+TIME)*EPS(1)+E"
    run = pred(code, "$THETA 1;$OMEGA 0.3;$SIGMA 0.2;$SIGMA BLOCK(2) 0.5 0.1 0.4;$EST METHOD=1", data)
    own = np.array([[0.5, 0.1], [0.1, 0.4]])[np.ix_(data["REPLICATE"] - 1, data["REPLICATE"] - 1)]
    assert ofv(run) == pytest.approx(
        gaussian_ofv(1, 0.3 + (OCC[:, None] == OCC) * (0.2 * np.outer(1 + TIME, 1 + TIME) + own))
    )


def test_without_sigma_the_etas_are_one_subjects_errors(pred, ofv):
    assert ofv(pred("Y=THETA(1)+ETA(1)", "$THETA 1;$OMEGA 0.5")) == pytest.approx(gaussian_ofv(1, 0.5 * np.eye(7)))


def test_a_mixture_of_three(pred, ofv):
    mix = "$MIX;NSPOP=3;P(1)=THETA(1);P(2)=0.3;P(3)=0.7-THETA(1)"
    run = pred("Y=MIXNUM+EPS(1)", f"{mix};$THETA (0,0.2,0.7);$SIGMA 1 FIX")
    densities = pd.DataFrame({k: stats.norm.pdf(DV, k) for k in (1, 2, 3)}).groupby(DATA["ID"]).prod()
    assert ofv(run) == pytest.approx(-2 * np.log(densities @ [0.2, 0.3, 0.5]).sum() - 7 * LOG_2PI)


@pytest.mark.parametrize("tail", ["PHI((0.5-F)/W)", "1-PHI((F-0.5)/W)"])
def test_values_below_a_limit_become_censored(pred, ofv, tail):
    code = f"F=THETA(1)+TIME;W=THETA(2);Y=F+W*EPS(1);IF (BLQ.EQ.1) THEN;F_FLAG=1;Y={tail};ENDIF"
    run = pred(code, "$THETA 1 (0,2);$SIGMA 1 FIX", DATA.assign(BLQ=(DV == 0) * 1))
    terms = np.where(DV == 0, stats.norm.logcdf(0.5, 1 + TIME, 2), stats.norm.logpdf(DV, 1 + TIME, 2) + LOG_2PI / 2)
    assert ofv(run) == pytest.approx(-2 * terms.sum())
    assert families(run) == {"DV": "Censored"}


def test_a_measured_value_below_the_limit_stays_measured(pred, ofv):
    code = "Y=THETA(1)+THETA(2)*EPS(1);IF (BLQ.EQ.1) THEN;F_FLAG=1;Y=PHI((1.5-THETA(1))/THETA(2));ENDIF"
    run = pred(code, "$THETA 1 (0,2);$SIGMA 1 FIX", DATA.assign(BLQ=(DV == 0) * 1))
    terms = np.where(DV == 0, stats.norm.logcdf(1.5, 1, 2), stats.norm.logpdf(DV, 1, 2) + LOG_2PI / 2)
    assert ofv(run) == pytest.approx(-2 * terms.sum())
    assert families(run) == {"DV": "Censored"}
    assert any("2 values below the limit" in note for note in run.notes)


NORMAL = stats.norm(1 + TIME, 2)
RANGES = {
    "YLO=-0.5": NORMAL.logpdf(DV) + LOG_2PI / 2 - NORMAL.logsf(-0.5),
    "IF (OCC.EQ.2) YUP=4": NORMAL.logpdf(DV) + LOG_2PI / 2 - (OCC == 2) * NORMAL.logcdf(4),
    "CTLO=DV-0.5;CTUP=DV+0.5": np.log(NORMAL.cdf(DV + 0.5) - NORMAL.cdf(DV - 0.5)),
}


@pytest.mark.parametrize("code", RANGES)
def test_truncated_and_interval_observations(pred, ofv, code):
    run = pred(f"{code};Y=THETA(1)+TIME+EPS(1)", "$THETA 1;$SIGMA 4;$EST METHOD=1 LAPLACE")
    assert ofv(run) == pytest.approx(-2 * RANGES[code].sum())


def test_a_y_without_error_only_simulates(pred):
    run = pred("Y=THETA(1)*TIME+EPS(1)", "$THETA 2;$SIGMA 0 FIX;$SIMULATION (1) ONLYSIM")
    assert tw.simulate(run.model, run.data, seed=1).observed("DV").tolist() == (2 * TIME).tolist()


def test_scores_that_share_a_category_are_simulated_as_the_one_seen(pred, ofv):
    data = DATA.assign(DV=np.where(DV == 2, 1, DV))
    code = "Y=THETA(1);IF (DV.EQ.1.OR.DV.EQ.2) Y=0.5;IF (DV.GE.3) Y=0.5-THETA(1)"
    run = pred(code, "$THETA (0,0.2,0.5);$EST METHOD=1 LAPLACE LIKE", data)
    assert ofv(run) == pytest.approx(-2 * np.log([0.2**2 * 0.5**4 * 0.3]).sum())
    assert set(tw.simulate(run.model, run.data, seed=1).observed("DV")) <= {0, 1, 3}


def test_a_variable_with_an_eta_fixed_at_zero_is_still_random_and_so_not_kept(pred, ofv):
    run = pred("IF (OCC.EQ.1) B=THETA(1)+ETA(1);Y=B+EPS(1)", "$THETA 1;$OMEGA 0 FIX;$SIGMA 0.5")
    assert ofv(run) == pytest.approx(gaussian_ofv(1 * (OCC == 1), 0.5 * np.eye(7)))


def test_a_tail_with_another_spread_is_not_taken_for_censoring(pred):
    code = "Y=THETA(1)+THETA(2)*EPS(1);IF (DV.LT.0.5) THEN;F_FLAG=1;Y=PHI((0.5-THETA(1))/THETA(2));ENDIF"
    assert sorted(families(pred(code, "$THETA 1 (0,2);$SIGMA 0.5")).values()) == ["Likelihood", "Normal"]


ORDINAL = "L=THETA(1)*TIME;" + ";".join(f"C{k}=EXP(L-{k})/(1+EXP(L-{k}))" for k in range(4))
ORDINAL += ";Y=1-C0;IF (DV.EQ.1) Y=C0-C1;IF (DV.EQ.2) Y=C1-C2;IF (DV.EQ.3) Y=C2-C3;IF (DV.GE.4) Y=C3"
ABOVE = expit(0.5 * TIME[:, None] - np.array([-np.inf, 0, 1, 2, 3]))[np.arange(7)[:, None], DV[:, None] + [0, 1]]
COUNTS = "M=EXP(THETA(1)*TIME);R=3;"
DISCRETE = {
    "Categorical": (ORDINAL, "LIKE", np.log(ABOVE[:, 0] - ABOVE[:, 1])),
    "Poisson": (f"{COUNTS}Y=-2*(DV*LOG(M)-M-GAMLN(DV+1))", "-2LL", stats.poisson.logpmf(DV, np.exp(0.5 * TIME))),
    "NegativeBinomial": (
        f"{COUNTS}Y=EXP(GAMLN(DV+R)-GAMLN(R)-GAMLN(DV+1))*(R/(R+M))**R*(M/(R+M))**DV",
        "LIKELIHOOD",
        stats.nbinom.logpmf(DV, 3, 3 / (3 + np.exp(0.5 * TIME))),
    ),
    "Likelihood": (f"{COUNTS}Y=-2*(DV*LOG(M)-M)", "-2LL", DV * 0.5 * TIME - np.exp(0.5 * TIME)),
}


@pytest.mark.parametrize("family", DISCRETE)
def test_likelihoods_written_by_hand(pred, ofv, family):
    code, option, terms = DISCRETE[family]
    run = pred(code, f"$THETA 0.5;$EST METHOD=1 LAPLACE {option}")
    assert ofv(run) == pytest.approx(-2 * terms.sum())
    assert families(run) == {"DV": family}
    if family == "Likelihood":
        assert "cannot be simulated" in run.notes[-1]
        with pytest.raises(tw.InputError, match="cannot be simulated"):
            tw.simulate(run.model, run.data, seed=1)


def test_a_markov_model_simulates_from_its_own_scores(pred):
    data = pd.DataFrame({"ID": np.repeat(np.arange(100), 20), "TIME": np.tile(np.arange(20), 100), "DV": [0, 1] * 1000})
    code = "IF (NEWIND.LT.2) LAST=0;P=THETA(1);IF (LAST.EQ.1) P=THETA(2);Y=DV*P+(1-DV)*(1-P);LAST=DV"
    run = pred(code, "$THETA (0,0.1,1) (0,0.9,1);$EST METHOD=1 LAPLACE LIKE", data)
    scores = tw.simulate(run.model, run.data, seed=1).observed("DV").reshape(100, 20)
    assert families(run) == {"DV": "Bernoulli"}
    assert (scores[:, 1:] == scores[:, :-1]).mean() == pytest.approx(0.9, abs=0.03)


def test_each_dvid_is_an_endpoint(pred, ofv):
    code = "Y=THETA(1)+EPS(1);IF (DVID.EQ.2) Y=THETA(2)+EPS(2)"
    run = pred(code, "$THETA 1 2;$SIGMA 0.5 0.7", DATA.assign(DVID=OCC))
    assert ofv(run) == pytest.approx(gaussian_ofv(OCC, np.diag(0.3 + 0.2 * OCC)))
    assert run.data.endpoints == ("DV_DVID1", "DV_DVID2")
