"""The bootstrap and its kin on one core, in units of one TMB fit of the same trial: python -m benchmarks.uncertainty"""

import os

from benchmarks.peers import DATA, ONE_CORE, time_peer, timed

os.environ |= ONE_CORE


def main():
    import tempfile
    import time
    from pathlib import Path

    import trialwright as tw
    from benchmarks.models import ipss

    peer = time_peer("ipss")
    data = tw.read(DATA / "ipss_simulated.csv", arm="TRT")
    laplace, default = tw.fit(ipss, data, "laplace"), tw.fit(ipss, data)
    print(f"One TMB fit: {peer['seconds']:.2f} s, log-likelihood {peer['loglik']:.2f} (ours {laplace.loglik:.2f})")

    def once(work):
        start = time.perf_counter()
        result = work()
        return time.perf_counter() - start, result

    def show(name, measured, target=""):
        print(f"{name:<46}{measured[0]:>9.3f}{measured[0] / peer['seconds']:>10.3f}{target:>8}", flush=True)
        return measured[1]

    print(f"{'':<46}{'seconds':>9}{'TMB fits':>10}{'target':>8}")
    alone = {"workers": 1, "progress": False}
    for parametric in (False, True):
        work = once(lambda parametric=parametric: tw.bootstrap(laplace, 1000, parametric=parametric, seed=1, **alone))
        name = f"1,000 Laplace fits, {'parametric' if parametric else 'stratified'} bootstrap"
        if failed := show(name, work, "" if parametric else "4").failed:
            print(f"  {failed} failed")
    show("Profile of all 10 parameters, Laplace", once(lambda: tw.profile(laplace, **alone)))
    show("Profile of the drug effect, default method", once(lambda: tw.profile(default, "drug", **alone)))
    show("Importance resampling, Laplace", once(lambda: tw.sir(laplace, seed=1, **alone)))
    show("Importance resampling, default method", once(lambda: tw.sir(default, seed=1, **alone)))
    show("Treatment effect in points", timed(lambda: tw.treatment_effect(default)))
    rule = {"responders": lambda baseline, score: score <= 0.75 * baseline}
    show("The same, with responder rates", timed(lambda: tw.treatment_effect(default, **rule)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fit.json"
        show("Save", timed(lambda: default.save(path)))
        show("Load, and check against the data", timed(lambda: tw.load(path, data)))


if __name__ == "__main__":
    main()
