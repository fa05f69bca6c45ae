"""Prints the first table of docs/validation.md: other software's fits beside ours."""

import trialwright as tw
from benchmarks.peers import DATA
from benchmarks.references import READING, REFERENCES


def main():
    print("| Model | Data | Peer | Its log-likelihood | Ours | Largest gap in an estimate | In a standard error |")
    print("|---|---|---|---|---|---|---|")
    for name, reference in REFERENCES.items():
        fit = tw.fit(reference.model, tw.read(DATA / reference.file, **READING[reference.file]), reference.method)
        ours, errors = fit.values, fit.standard_errors
        theirs = {key: item if isinstance(item, tuple) else (item, None) for key, item in reference.estimates.items()}
        estimate = max(abs(ours[key] - value) / errors[key] for key, (value, _) in theirs.items())
        gaps = [abs(errors[key] / se - 1) for key, (_, se) in theirs.items() if se]
        print(
            f"| {name} | {reference.file.removesuffix('.csv')} | {reference.peer} | {reference.loglik} "
            f"| {fit.loglik:.4f} | {estimate:.3f} SE | {f'{max(gaps):.1%}' if gaps else ''} |"
        )


if __name__ == "__main__":
    main()
