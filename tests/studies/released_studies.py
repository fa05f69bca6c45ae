"""Small studies of simulated data, whose checkpoints release 0.1.0 wrote into `released/`. Never write those again."""

from scipy import stats

import trialwright as tw


@tw.model
def scale(m, time, TRT):
    latent = m.individual("base", 0, sd=0.4) + (m.parameter("shift", -0.1) + m.parameter("drug", -0.3) * TRT) * (
        time > 0
    )
    return {"DV": tw.BoundedInteger(latent, m.parameter("noise", 0.3, lower=0), low=0, high=35)}


def design(**options):
    return tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [0, 2, 4], **options)


def trial():
    return tw.simulate(scale, design(), 30, seed=1)


def power(checkpoint, replicates=2):
    analyses = [tw.LikelihoodRatio(scale, "drug"), tw.Wald(scale, "drug"), tw.MMRM("DV"), tw.ANCOVA("DV")]
    plan = design(dropout=0.1, covariates={"age": stats.norm(60, 8)})
    study = tw.power(
        scale, plan, analyses, [30, 40], replicates, seed=1, null={"drug": 0}, workers=1, checkpoint=checkpoint
    )
    return study.replicates["p_value"]


def pilot(checkpoint, replicates=2):
    study = tw.power(scale, trial(), tw.MMRM("DV"), 30, replicates, seed=1, workers=1, checkpoint=checkpoint)
    return study.replicates["p_value"]


def bootstrap(checkpoint, replicates=20):
    return tw.bootstrap(tw.fit(scale, trial()), replicates, seed=1, workers=1, checkpoint=checkpoint).draws["drug"]


def permutations(checkpoint, replicates=9):
    options = {"permutations": replicates, "seed": 1, "workers": 1, "checkpoint": checkpoint}
    return [tw.randomization_test(scale, trial(), permute=["TRT"], null={"drug": 0}, **options).p_value]
