"""Workers and checkpoints. A study's results must not depend on how it was run."""

import importlib
import os
import runpy
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import trialwright as tw
from trialwright.kernels.threads import cores
from trialwright.studies.running.fingerprints import fingerprint
from trialwright.studies.running.runner import run

# A plain script, with no guard. Its trials are slowed so that workers are worth starting.
SCRIPT = """
import os, sys, time
import trialwright as tw

@tw.model
def means(m, TRT):
    return {"y": tw.Normal(m.parameter("drug", 0.5) * TRT, m.parameter("sd", 1, lower=0))}

def slowly(trial):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return {"p_value": 0.5, "process": os.getpid()}

def study(**options):
    design = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [1], entry=lambda visit: visit["y"] < 3)
    analyses = {"ratio": tw.LikelihoodRatio(means, "drug"), "slowly": slowly}
    return tw.power(means, design, analyses, [20, 40], 40, seed=1, null={"drug": 0}, **options)

if sys.argv[1:2] == ["--checkpoint"]:
    study(workers=2, checkpoint=sys.argv[2])
"""


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "study.py").write_text(SCRIPT)
    return path


def assert_same(study, other):
    assert study.table.equals(other.table)
    assert study.replicates.drop(columns="process").equals(other.replicates.drop(columns="process"))


@pytest.mark.filterwarnings("ignore:The checkpoint's p-values")  # each trial notes its process
def test_a_study_killed_on_two_workers_resumes(script, tmp_path):
    checkpoint, study = tmp_path / "study.jsonl", runpy.run_path(script)["study"]
    with subprocess.Popen(
        [sys.executable, script, "--checkpoint", checkpoint], env=os.environ | {"PAUSE": "0.3"}
    ) as child:
        while child.poll() is None:
            lines = checkpoint.read_text().splitlines()[1:-1] if checkpoint.exists() else []
            if len({line.split('"process":')[1] for line in lines}) == 2:
                child.kill()
            time.sleep(0.1)
    assert child.returncode != 0
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])  # as if killed while writing
    resumed = study(workers=1, checkpoint=checkpoint)
    assert resumed.replicates["process"].nunique() == 3
    assert_same(resumed, study(workers=1))
    size = checkpoint.stat().st_size
    assert_same(resumed, study(workers=1, checkpoint=checkpoint))
    assert checkpoint.stat().st_size == size


def test_a_dask_cluster_that_loses_a_worker(script, tmp_path):
    distributed = pytest.importorskip("distributed")
    study, checkpoint = runpy.run_path(script)["study"], tmp_path / "progress.jsonl"
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "env": {"PAUSE": "0.02"}}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster) as client:
        victim = min(client.run(os.getpid).values())

        def kill_half_way():
            while not (checkpoint.exists() and checkpoint.read_text().count("\n") > 80) and not running.done():
                time.sleep(0.02)
            os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
            return checkpoint.read_text().count("\n")

        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(study, workers=client, checkpoint=checkpoint)
            assert kill_half_way() < 160
            clustered = running.result()
    assert os.getpid() not in set(clustered.replicates["process"])
    assert_same(clustered, study(workers=1))


def test_a_local_worker_may_die_and_an_error_is_raised_here(tmp_path):
    parent, marker = os.getpid(), tmp_path / "died"

    def task(job):
        if os.getpid() != parent and not marker.exists():
            marker.touch()
            os._exit(1)
        time.sleep(0 if marker.exists() else 0.05)
        return job**2

    assert run(task, range(1000), workers=2) == [job**2 for job in range(1000)]
    assert marker.exists()
    with pytest.raises(ZeroDivisionError):
        run(lambda job: time.sleep(0.05) or 1 / (os.getpid() == parent), range(1000), workers=2)


def test_quick_work_starts_no_workers(capsys):
    assert set(run(lambda job: os.getpid(), range(500), workers=2, progress=True)) == {os.getpid()}
    assert "/500" in capsys.readouterr().err


def test_a_checkpoint_survives_ctrl_c_and_refuses_another_study(tmp_path):
    path, calls = tmp_path / "kept.jsonl", []

    def task(job):
        calls.append(job)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return {"values": np.array([job / 3, np.nan])}

    with pytest.raises(KeyboardInterrupt):
        run(task, range(4), 1, checkpoint=path, study="a")
    results = run(task, range(4), 1, checkpoint=path, study="a")
    assert calls == [0, 1, 2, 1, 0, 2, 3]  # the stored jobs are checked
    np.testing.assert_array_equal(results[1]["values"], [1 / 3, np.nan])
    for text, message in ((path.read_text(), "different study"), ("ID,DV\n", "not a checkpoint")):
        path.write_text(text)
        with pytest.raises(tw.InputError, match=message):
            run(task, range(4), 1, checkpoint=path, study="b")
        assert path.read_text() == text


def stored_study(**options):
    model = tw.model(lambda m, TRT: {"y": tw.Normal(m.parameter("drug", 0.5) * TRT, m.parameter("sd", 1, lower=0))})
    design = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [1])
    return tw.power(model, design, [tw.LikelihoodRatio(model, "drug"), tw.ANCOVA("y", covariates=[])], 20, 3, **options)


def test_a_checkpoint_of_the_first_format_still_resumes(tmp_path):
    """It also holds the seed, which the call does not give."""
    stored = (Path(__file__).parent / "checkpoint_1.jsonl").read_bytes()
    (path := tmp_path / "study.jsonl").write_bytes(stored)
    resumed, fresh = stored_study(checkpoint=path).replicates, stored_study(seed=7).replicates
    assert path.read_bytes() == stored
    np.testing.assert_allclose(resumed[["p_value", "estimate", "sd"]], fresh[["p_value", "estimate", "sd"]], rtol=1e-2)


def test_a_worker_of_the_user_s_own_pool_works_alone():
    code = (
        "import multiprocessing, time; from trialwright.studies.running import runner; runner._START_SECONDS = 0\n"
        "def study(_): return sum(runner.run(lambda job: time.sleep(0.01) or job, range(20), workers=2))\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool: print(pool.map(study, [0]))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[190]\n"


def test_the_cores_are_those_of_the_container_s_quota(monkeypatch):
    monkeypatch.delenv("TRIALWRIGHT_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    monkeypatch.setattr("trialwright.studies.running.runner._START_SECONDS", 0)
    assert cores() == 1
    assert set(run(lambda job: time.sleep(0.01) or os.getpid(), range(10))) == {os.getpid()}


def test_waiting_workers_do_not_run_a_module_as_it_was_before_an_edit(tmp_path, monkeypatch):
    (file := tmp_path / "edited_helper.py").write_text("VALUE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("trialwright.studies.running.runner._START_SECONDS", 0)
    helper = importlib.import_module("edited_helper")

    def values():
        here = os.getpid()  # this process is slow, so that it cannot finish before the other has started
        results = run(
            lambda job: time.sleep(0.3 * (os.getpid() == here)) or (helper.VALUE, os.getpid()), range(100), workers=2
        )
        assert len({process for _, process in results}) == 2
        return {value for value, _ in results}

    assert values() == {1}
    file.write_text("VALUE = 22")
    importlib.reload(helper)
    assert values() == {22}


def test_a_fingerprint_sees_every_change(ipss):
    def entry(least):
        return tw.Design(times=[0], entry=lambda visit: visit["DV"] >= least)

    studies = [ipss, ipss.update(drug=1), ipss.fix("drug"), entry(13), entry(14), tw.MMRM("DV"), tw.ANCOVA("DV")]
    studies += [tw.Design(times=[0], entry=lambda visit: visit["DV"] > 13), tw.MMRM("DV", at=3)]
    assert len(set(map(fingerprint, studies))) == len(studies)
    assert fingerprint(entry(13)) == fingerprint(entry(13))
