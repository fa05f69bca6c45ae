"""Long work shows progress to a person at a terminal, and to nobody else."""

import io

import pytest

import trialwright as tw
from trialwright.output import progress
from trialwright.reuse import reused, reusing
from trialwright.studies.running.runner import run


class Terminal(io.StringIO):
    def isatty(self):
        return True


@tw.model
def line(m, time):
    return {"score": tw.Normal(m.individual("base", 20, sd=3) + m.parameter("slope", 0) * time, 3)}


WORK = {
    "Fitting": lambda: tw.fit(line, tw.example_trial()).loglik,
    "Standard errors": lambda: tw.fit(line, tw.example_trial()).standard_errors,
    "Simulating trials": lambda: tw.vpc(line, data=tw.example_trial(), replicates=20).inside,
    "Leaving each subject out": lambda: tw.Imputation("score")(tw.example_trial()).se,
    "Imputing": lambda: tw.Imputation("score", imputations=20)(tw.example_trial()).se,
}


def shown(monkeypatch, stream, work, delay=0):
    monkeypatch.setattr(progress, "_DELAY", delay)
    monkeypatch.setattr("sys.stderr", stream)
    return work(), stream.getvalue()


@pytest.mark.parametrize("label", WORK)
def test_a_terminal_sees_progress_and_a_pipe_gets_the_same_result_in_silence(label, monkeypatch):
    result, text = shown(monkeypatch, Terminal(), WORK[label])
    assert label in text
    assert text.endswith("\r")  # the line has been wiped
    assert shown(monkeypatch, io.StringIO(), WORK[label]) == (result, "")


def test_quick_work_and_the_jobs_of_a_study_show_nothing(monkeypatch):
    assert shown(monkeypatch, Terminal(), WORK["Fitting"], delay=600)[1] == ""
    assert shown(monkeypatch, Terminal(), lambda: run(lambda _: WORK["Fitting"](), [0], workers=1))[1] == ""


def test_a_result_is_reused_only_within_the_work_and_nobody_can_change_it_for_the_next():
    made = []

    def ask(key, size=1):
        return reused(lambda: key, size, lambda: made.append(key) or [key])

    with reusing():
        ask("a").clear()
        assert (ask("a"), ask("b"), ask("huge", 10**9), ask("huge", 10**9)) == (["a"], ["b"], ["huge"], ["huge"])
    ask("a")
    assert made == ["a", "b", "huge", "huge", "a"]
