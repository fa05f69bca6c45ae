"""The BPH paper's fits on a simulated trial: Tables I-IV, predictive checks, Figure 4 and the side results."""

import pandas as pd

import trialwright as tw
from examples.bph_models import MODELS, TOTALS, fitted_trial, item_analysis, joint_model, options, patients, show

BANDS = {"mild": (0, 7), "moderate": (8, 19), "severe": (20, 35)}


def drop_in_ofv(fit, **null):
    """What these parameters gain, by the fit's own method."""
    return tw.fit(fit.model.fix(null), fit.data, "laplace").ofv - fit.ofv


def estimates(fits):
    """Each estimate with its relative standard error."""
    columns = {name: fit.estimates for name, fit in fits.items()}
    cell = "{0.estimate:.3g} ({0.rse:.0f}%)".format
    return pd.concat(
        {name: own.apply(cell, axis=1).str.replace(" (nan%)", "") for name, own in columns.items()}, axis=1
    )


def ranking(fits):
    """AIC less the reference model's. The paper sets densities against probabilities; `tw.compare` does not."""
    reference, like_for_like = next(iter(fits)), tw.compare(fits).table["aic"]
    table = pd.DataFrame(
        {"as in the paper": {name: fit.aic for name, fit in fits.items()}, "like for like": like_for_like}
    )
    table = (table - table.loc[reference]).loc[list(fits)]
    return table.assign(drug_ofv=[drop_in_ofv(fit, drug=0) for fit in fits.values()])


def outside_the_scale(fit, replicates):
    raw = pd.concat(tw.simulate(fit, fit.data, seed=seed, recorded=False).frame["IPSS"] for seed in range(replicates))
    return {"below 0": (raw < -0.5).mean(), "above 35": (raw > 35.5).mean(), "least": raw.min(), "most": raw.max()}


def crosswalks(joint, items, folder):
    trial = joint.data
    sources = {"joint": (joint, {}), "items": (items, TOTALS), "true": (patients, TOTALS)}
    walks = {
        (scale, name): tw.crosswalk(source, "IPSS", scale, totals=totals, data=trial)
        for scale in ("QOL", "BII")
        for name, (source, totals) in sources.items()
    }
    show(folder, "bands", pd.concat({key: walk.bands(BANDS) for key, walk in walks.items()}))
    show(folder, "crosswalks", pd.DataFrame({key: walk.table[key[0]] for key, walk in walks.items()}))
    print(*(f"{name}: {walks['QOL', name].criterion(at_least=13)}" for name in sources), sep="\n")
    others = {f"{scale}, {name}": walk for (scale, name), walk in walks.items() if name == "items"}
    return walks["QOL", "joint"].plot(walks["BII", "joint"], **others)


def main(words=None):
    arguments = options(__doc__, "120 patients and few replicates").parse_args(words)
    folder, replicates = arguments.output, 40 if arguments.quick else 1000
    folder.mkdir(parents=True, exist_ok=True)
    trial, fits = fitted_trial(120 if arguments.quick else 403)
    print("Simulated data, from illustrative values.", *trial.notes[1:])

    by_scale = [{name: fits[name] for name in own} for own in MODELS.values()]
    for number, own in enumerate(by_scale, start=1):
        show(folder, f"table_{number}", estimates(own))
    show(folder, "table_4", pd.concat(map(ranking, by_scale)))
    gains = {
        "IPSS: noise varies": fits["IPSS-B"].ofv - fits["IPSS-C"].ofv,
        "IPSS: drift, where noise varies": fits["IPSS-D"].ofv - fits["IPSS-C"].ofv,
        "IPSS: combined error": fits["IPSS-A, additive"].ofv - fits["IPSS-A"].ofv,
        "QOL: noise varies": fits["QoL-B"].ofv - fits["QoL-C"].ofv,
    }
    outside = {name: outside_the_scale(fits[name], replicates // 10) for name in ("IPSS-A", "IPSS-A-2")}
    show(folder, "outside_the_scale", pd.DataFrame(outside).T)

    fits["joint"] = joint = tw.fit(joint_model(), trial, "laplace")
    gains["joint: BII's own noise"] = tw.fit(joint_model(own_bii_noise=False), trial, "laplace").ofv - joint.ofv
    gains["joint: drug"] = drop_in_ofv(joint, drug=0)
    show(folder, "drops_in_ofv", pd.Series(gains))
    show(folder, "joint", joint.estimates)
    figures = {"figure_4": crosswalks(joint, tw.fit(item_analysis, trial, "laplace"), folder)}

    checks = {name: tw.vpc(fit, replicates=replicates) for name, fit in fits.items()}
    show(folder, "checks", pd.concat({name: check.overview for name, check in checks.items()}))
    drawn = ["joint"] if arguments.quick else checks
    figures |= {f"vpc_{name.lower().replace(', ', '-')}": checks[name].plot() for name in drawn}

    search = tw.search_covariates(
        joint, {"base": ["AGE", "VOLUME"], "pmax": ["AGE", "VOLUME"]}, workers=1, progress=False
    )
    show(folder, "covariates", search.table)
    exact = tw.fit(MODELS["IPSS"]["IPSS-C"], trial)
    show(folder, "laplace_and_exact", pd.DataFrame({"Laplace": fits["IPSS-C"].values, "exact": exact.values}))
    for name, figure in figures.items():
        figure.savefig(folder / f"bph_{name}.png", dpi=90)


if __name__ == "__main__":
    main()
