"""A simulation that would not fit in memory is refused before it starts."""

import tracemalloc

import pytest

import trialwright as tw
from trialwright.simulation import memory, trials

DESIGN = tw.Design(times=range(8))
COUNTS = tw.model(lambda m: {"y": tw.Poisson(m.individual("mean", 3, lower=0), 0, 10)})


def test_the_limit_follows_what_the_simulation_really_takes(monkeypatch):
    expected = tw.simulate(COUNTS, DESIGN, 60_000, seed=1)
    tracemalloc.start()
    tw.simulate(COUNTS, DESIGN, 60_000, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(memory, "usable_bytes", lambda: 1.2 * peak)
    assert tw.simulate(COUNTS, DESIGN, 60_000, seed=1).frame.equals(expected.frame)
    for n in (90_000, 20_000_000):
        with pytest.raises(tw.InputError, match="GB of memory"):
            tw.simulate(COUNTS, DESIGN, n)
    with pytest.raises(tw.InputError, match="GB of memory"):
        trials.simulate_scores(COUNTS, expected, 100)


def test_running_out_all_the_same_is_named(monkeypatch):
    def exhausted(*arguments):
        raise MemoryError

    monkeypatch.setattr("trialwright.simulation.cohorts.draw_scores", exhausted)
    with pytest.raises(tw.InputError, match="not enough memory"):
        tw.simulate(COUNTS, DESIGN, 10)


def test_a_container_s_limit_counts(monkeypatch, tmp_path):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text("1000000\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [tmp_path / name for name in ("none", "limit", "absent")])
    assert memory.usable_bytes() == 800_000
