import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trialwright as tw
from trialwright.estimation.storage import files as saving

DESIGN = tw.Design({"placebo": tw.Arm(), "active": tw.Arm()}, [0, 1, 3])


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    return tmp_path / "fit.json"


def test_a_new_process_prints_and_simulates_without_function_or_data(fit, path):
    program = (
        "import sys, trialwright as tw; fit = tw.load(sys.argv[1]); print(fit, fit.model, sep='\\n');"
        "design = tw.Design({'placebo': tw.Arm(), 'active': tw.Arm()}, [0, 1, 3]);"
        "print(tw.simulate(fit, design, 30, 1, uncertainty=True).frame['score'].tolist())"
    )
    shown = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, check=True).stdout
    scores = tw.simulate(fit, DESIGN, 30, 1, uncertainty=True).frame["score"].tolist()
    assert shown == f"{fit}\n{fit.model}\n{scores}\n".replace(": SECRET-007", "")


def test_numbers_come_back_exactly_and_survive_copies(fit, path, tmp_path):
    loaded = pickle.loads(pickle.dumps(tw.load(path)))
    assert loaded.values == fit.values
    assert (loaded.loglik, loaded.aic, loaded.bic, loaded.ofv) == (fit.loglik, fit.aic, fit.bic, fit.ofv)
    pd.testing.assert_frame_equal(loaded.estimates, fit.estimates, check_exact=True)
    pd.testing.assert_series_equal(loaded.shrinkage, fit.shrinkage, check_exact=True)
    assert tw.derive(loaded, lambda drug: drug).table.equals(tw.derive(fit, lambda drug: drug).table)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == path.read_bytes()


def test_no_id_is_saved_and_the_modes_are_not_in_the_order_of_the_ids(fit, path):
    assert "SECRET-007" in str(fit)
    assert "SECRET" not in path.read_text()
    stored, own = np.array(json.loads(path.read_text())["subjects"]["modes"])[:, 0], fit.individuals["eta_base"]
    assert sorted(stored) == sorted(own)
    assert abs(np.corrcoef(stored, own)[0, 1]) < 0.5


@pytest.mark.parametrize("use", [lambda fit: fit.individuals, lambda fit: fit.predictions, tw.treatment_effect])
def test_what_needs_the_data_says_so(path, use):
    with pytest.raises(tw.InputError, match=r"tw.load\(path, data\)"):
        use(tw.load(path))


def test_the_same_data_in_any_order_and_under_other_ids_bring_back_the_individuals(fit, path, tmp_path):
    frame = fit.data.frame.sample(frac=1, random_state=0).assign(unused=1)
    renamed = {old: f"P{(7 * k) % 60}" for k, old in enumerate(fit.data.subjects)}
    frame.assign(ID=frame["ID"].map(renamed)).to_csv(tmp_path / "trial.csv", index=False)
    loaded = tw.load(path, tmp_path / "trial.csv")
    expected = fit.individuals.rename(index=renamed)
    np.testing.assert_allclose(loaded.individuals.loc[expected.index], expected, atol=1e-9)
    assert loaded.solution.loglik == pytest.approx(fit.loglik, abs=0.01)


@pytest.mark.parametrize(("column", "value"), [("score", 10), ("time", 0.5), ("arm", "active")])
def test_other_data_are_refused(fit, path, column, value):
    frame = fit.data.frame
    frame.loc[frame.index[1], column] = value
    with pytest.raises(tw.InputError, match="not the data that were fitted"):
        tw.load(path, tw.read(frame))


def test_a_changed_model_fails_the_check_of_the_joint_density(fit, rewritten):
    path = rewritten(lambda content: dict(content["model"]["parameters"])["drug"].update(value=0.0))
    with pytest.raises(tw.InputError, match="log joint density"):
        tw.load(path, fit.data)


def test_the_joint_density_is_that_of_scipy(fit, path):
    from scipy import stats

    frame, values = fit.data.frame.dropna().join(fit.individuals, on="ID"), fit.values
    latent = frame["base"] + frame["slope"] * frame["time"]
    latent += values["drug"] * (frame["arm"] == "active") * (frame["time"] > 0)
    above, below = (stats.norm.cdf(stats.norm.ppf((frame["score"] + k) / 11), latent, values["noise"]) for k in (1, 0))
    prior = stats.multivariate_normal(cov=fit.model.covariance()).logpdf(fit.individuals[["eta_base", "eta_slope"]])
    stored = json.loads(path.read_text())["subjects"]["log_joint_density"]
    assert stored == pytest.approx(np.log(above - below).sum() + prior.sum(), abs=1e-3)


def test_data_are_saved_if_asked(fit, tmp_path):
    size = len(fit.data)
    extras = {"day": pd.date_range("2020-01-01", periods=size), "big": 10**17 + np.arange(size), "yes": True}
    tw.fit(fit.model, data := fit.data.with_columns(**extras)).save(tmp_path / "fit.json", data=True)
    loaded = tw.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.data.frame, data.frame, check_index_type=False)
    assert "SECRET-007" in str(loaded)
    np.testing.assert_allclose(loaded.predictions["individual"], fit.predictions["individual"], atol=0.01)
    loaded.save(tmp_path / "without.json")
    assert "SECRET" not in (tmp_path / "without.json").read_text()


def test_the_standard_model_finds_its_own_time_0(fit, tmp_path):
    frame = fit.data.frame.drop(columns="arm")
    frame["time"] += 5 + fit.data.row_subjects
    standard = tw.standard_fit(frame, "score", 0, 10, course="linear").fit
    standard.save(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(tw.load(tmp_path / "fit.json", frame).predictions, standard.predictions)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_another_layout_or_encoding_changes_nothing(fit, path, encoding):
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True), encoding, newline="\r\n")
    assert tw.load(path).values == fit.values


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda raw: b"", "empty"),
        (lambda raw: raw[: len(raw) // 2], "damaged"),
        (lambda raw: raw.replace(b'"loglik": -', b'"loglik": -1'), "checksum"),
        (lambda raw: raw.replace(b'"version": ', b'"version": 9'), "Upgrade"),
        (lambda raw: b"[" * 1_000_000, "not a saved fit"),
        (lambda raw: b'{"loglik": 1}', "not written by fit.save"),
        (lambda raw: pickle.dumps(print), "not a saved fit"),
    ],
)
def test_damage_is_named(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tw.InputError, match=message):
        tw.load(path)


def test_paths_and_sizes(fit, path, tmp_path, monkeypatch):
    for wrong in (tmp_path / "absent.json", tmp_path):
        with pytest.raises(tw.InputError, match="Cannot read"):
            tw.load(wrong)
    with pytest.raises(tw.InputError, match="Cannot write"):
        fit.save(tmp_path / "absent" / "fit.json")
    before = path.read_bytes()
    monkeypatch.setattr(saving, "MOST_BYTES", 100)
    for attempt in (tw.load, fit.save):
        with pytest.raises(tw.InputError, match="limit"):
            attempt(path)
    assert path.read_bytes() == before


def _add_nodes(*nodes):
    return lambda content: content["model"]["nodes"].extend(nodes)


def _chain(content):
    nodes = content["model"]["nodes"]
    nodes += [["constant", 1], *(["negative", len(nodes) + k] for k in range(3000))]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_add_nodes(["save", 0, 0]), "not a node"),  # NumPy has a function of that name
        (_add_nodes(["exp", 10**6]), "whole number"),
        (_add_nodes(["exp", -1]), "whole number"),
        (_add_nodes(["add", 0]), "not a node"),
        (_add_nodes(["parameter", "other"]), "declared parameter"),
        (_chain, "operations deep"),
        (lambda content: content["model"]["endpoints"][0][1].update(family="os.system"), "not a distribution"),
        (lambda content: content["model"]["endpoints"][0][1].update(high=10**12), "limit"),
        (lambda content: content["model"]["effects"].append("other"), "'sd'"),
        (lambda content: content["subjects"]["modes"].pop(), "rows"),
        (lambda content: content.pop("results"), "lacks 'results'"),
    ],
)
def test_a_forged_file_is_refused(rewritten, change, message):
    with pytest.raises(tw.InputError, match=message):
        tw.load(rewritten(change))


def test_text_in_a_file_cannot_drive_the_terminal(rewritten):
    loaded = tw.load(rewritten(lambda content: content["results"].update(status="\x1b[2J<b>")))
    assert "\x1b" not in str(loaded)
    assert "<b>" not in loaded._repr_html_()


JUNK = st.sampled_from([None, True, -1, 0, 3, 10**30, 1e308, 0.5, "nan", "inf", "", "base", [], [[]], {}, {"node": 0}])


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(choices=st.data(), junk=JUNK)
def test_any_value_anywhere_gives_a_usable_fit_or_an_input_error(rewritten, choices, junk):
    def change(content):
        parent, key = content, choices.draw(st.sampled_from(["model", "model", "results", "subjects", "data"]))
        while isinstance(parent[key], dict | list) and parent[key] and choices.draw(st.integers(0, 7)):
            parent = parent[key]
            key = choices.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        parent[key] = copy.deepcopy(junk)

    try:
        loaded = tw.load(rewritten(change, data=True))
        simulated = tw.simulate(loaded, DESIGN, 4, 1)
    except tw.InputError:
        return
    assert len(simulated) == 12
    assert loaded.summary()["model"] == loaded.model.name


def test_saved_data_keep_their_factors_titles_and_population(tmp_path):
    rows = tw.example_trial().frame.assign(site=lambda rows: 701 + rows["id"] % 3, PARAMCD="IPSS", PARAM="Symptoms")
    data = tw.read(rows.rename(columns={"score": "AVAL"}), factors=["site"], where="site < 703")
    mean = tw.model(lambda m: {"IPSS": tw.Normal(m.parameter("mean", 15), m.parameter("sd", 5, lower=0))})
    tw.fit(mean, data).save(tmp_path / "fit.json", data=True)
    loaded = tw.load(tmp_path / "fit.json").data
    assert (loaded.is_factor("site"), loaded.title("IPSS")) == (True, "Symptoms")
    assert "80 of 120 subjects" in loaded.population[0]
