"""A checkpoint serves only the code that made it, and never loses what it holds. All data are simulated."""

import errno
import io
import json
import runpy
import shutil
import types
from pathlib import Path

import numpy as np
import pytest

import trialwright as tw

HERE = Path(__file__).parent
RELEASED = runpy.run_path(str(HERE / "released_studies.py"))
DESIGN = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [1])
MEANS = tw.model(lambda m, TRT: {"y": tw.Normal(m.parameter("drug", 0.5) * TRT, 1)})
ANCOVA = tw.ANCOVA("y", covariates=[])


def study(checkpoint, truth=MEANS, design=DESIGN, analyses=ANCOVA, n=20, replicates=12):
    return tw.power(truth, design, analyses, n, replicates, seed=1, workers=1, checkpoint=checkpoint)


def family(edited):
    class Counts(tw.Family):
        mean: float

        def log_probability(self, score):
            if edited:
                return score * np.log(self.mean) - (score + 1) * np.log1p(self.mean)
            return score * np.log(self.mean) - self.mean - tw.log_gamma(score + 1)

    return {"truth": tw.model(lambda m, TRT: {"y": Counts(np.exp(1 + m.parameter("drug", 0.5) * TRT))})}


def module(edited):
    helpers = types.ModuleType("helpers")
    helpers.p = lambda trial: 0.9 if edited else 0.001
    return {"analyses": {"own": lambda trial: helpers.p(trial)}}


def setting(edited):
    class Settings:
        least = 0 if edited else -9

    return {"design": DESIGN.update(entry=lambda visit: visit["y"] > Settings.least)}


def one_size_of_many(edited):
    class Test:
        def __call__(self, trial):
            return 0.9 if edited and len(trial) == 16 else 0.001

    return {"analyses": {"own": Test()}, "n": range(4, 20, 2), "replicates": 2}


def as_older(path):
    header, *lines = path.read_text().splitlines()
    header = {key: value for key, value in json.loads(header).items() if key != "release"}
    path.write_text("\n".join([json.dumps(header), *lines, ""]))


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize("make", [family, module, setting, one_size_of_many])
def test_edited_code_does_not_get_the_old_results(tmp_path, make, older):
    first = study(path := tmp_path / "study.jsonl", **make(False))
    if older:
        as_older(path)
    stored = path.read_bytes()
    assert study(path, **make(False)).replicates.equals(first.replicates)
    with pytest.raises(tw.InputError, match="not what the code now gives"):
        study(path, **make(True))
    assert study(tw.AsStored(path), **make(True)).replicates.equals(first.replicates)
    with pytest.raises(tw.InputError, match="adds none"):
        study(tw.AsStored(path), **make(True) | {"replicates": 13})
    assert path.read_bytes() == stored
    assert len(tw.AsStored(path).results) == len(first.replicates)


@pytest.mark.parametrize(("width", "changed", "resumes"), [("1", 1, False), ("2", 2, True), ("2", 3, False)])
def test_only_on_another_processor_may_a_rare_trial_differ(tmp_path, monkeypatch, width, changed, resumes):
    monkeypatch.setenv("TRIALWRIGHT_WIDTH", "1")
    study(path := tmp_path / "study.jsonl", replicates=40)
    header, *lines = map(json.loads, path.read_text().splitlines())
    for _, (numbers, _) in lines[:changed]:
        numbers["__array__"][1] = 0.125
    path.write_text("".join(json.dumps(line) + "\n" for line in (header, *lines)))
    monkeypatch.setenv("TRIALWRIGHT_WIDTH", width)
    if resumes:
        assert (study(path, replicates=41).replicates["p_value"] == 0.125).sum() == changed
    else:
        with pytest.raises(tw.InputError, match="not what the code now gives"):
            study(path, replicates=41)


def test_a_further_value_that_changes_is_pointed_out(tmp_path):
    class Timed:
        seconds = 1.5

    analysis = {"own": lambda trial: {"p_value": 0.5, "seconds": Timed.seconds}}
    study(path := tmp_path / "study.jsonl", analyses=analysis)
    Timed.seconds = 2.5
    with pytest.warns(UserWarning, match="further values"):
        assert set(study(path, analyses=analysis, replicates=13).replicates["seconds"]) == {1.5, 2.5}


@pytest.mark.parametrize(("name", "more"), [("power", 3), ("pilot", 3), ("bootstrap", 21), ("permutations", 10)])
def test_the_first_release_s_checkpoints_resume(tmp_path, name, more):
    path = Path(shutil.copy(original := HERE / "released" / f"{name}.jsonl", tmp_path))
    np.testing.assert_allclose(RELEASED[name](path, more), RELEASED[name](None, more), rtol=2e-3, atol=1e-5)
    assert path.read_bytes().startswith(original.read_bytes())
    assert len(tw.AsStored(path).results) > len(tw.AsStored(original).results)


def test_across_releases_a_truth_may_differ_in_its_last_digits_and_no_more(tmp_path):
    study(path := tmp_path / "study.jsonl")
    as_older(path)
    assert len(study(path, MEANS.update(drug=0.5 + 1e-9), replicates=13).replicates) == 13
    for changes in ({"truth": MEANS.update(drug=0.51)}, {"truth": MEANS.update(drug=0.51), "n": 30}):
        with pytest.raises(tw.InputError, match="different study"):
            study(path, **changes)


def test_results_that_an_earlier_release_computed_otherwise_open_whole(tmp_path):
    study(path := tmp_path / "study.jsonl")
    header, *lines = map(json.loads, path.read_text().splitlines())
    for _, (numbers, _) in lines:
        numbers["__array__"][1] = 0.125
    path.write_text("".join(json.dumps(line) + "\n" for line in (header, *lines)))
    as_older(path)
    with pytest.warns(UserWarning, match="cannot be extended"):
        assert study(path).replicates["p_value"].tolist() == [0.125] * 12
    with pytest.raises(tw.InputError, match=r"has 12 of the 13 results.*cannot be extended"):
        study(path, replicates=13)


def test_a_full_disk_is_named_and_the_study_resumes_after_it(tmp_path, monkeypatch):
    class Filling(io.FileIO):
        def write(self, line):
            if not (room := 900 - self.seek(0, io.SEEK_END)):
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(line[:room])

    path, plain = tmp_path / "study.jsonl", Path.open
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda own, *a, **k: Filling(own, "a+") if own == path else plain(own, *a, **k))
        with pytest.raises(tw.InputError, match=r"No space left.*are kept"):
            study(path)
    assert 0 < len(tw.AsStored(path).results) < 12
    assert study(path).replicates.equals(study(None).replicates)
    assert len(tw.AsStored(path).results) == 12
