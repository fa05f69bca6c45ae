"""$ESTIMATION, and the other records that say what NONMEM did with the model."""

import re
from dataclasses import dataclass, replace

from trialwright.nonmem.remarks import Refused, Remarks, shortened
from trialwright.nonmem.stream.options import Option, items_of, options_of
from trialwright.nonmem.stream.records import Stream, spelt_out

_OPTIONS = (
    "METHOD INTERACTION NOINTERACTION LAPLACIAN LAPLACE NOLAPLACIAN NOLAPLACE LIKELIHOOD -2LOGLIKELIHOOD -2LLIKELIHOOD "
    "PREDICTION CENTERING NOCENTERING MAXEVALS NOPRIOR FILE LNTWOPI"
)
_METHODS = "ZERO CONDITIONAL HYBRID ITS IMP IMPMAP SAEM BAYES NUTS DIRECT CHAIN"
_SAMPLING = ("IMP", "IMPMAP", "SAEM", "BAYES", "NUTS", "DIRECT")
_PRIORS = ("PRIOR", "OLKJDF", "SLKJDF", "OVARF", "SVARF", "TTDF")
_LEFT_OUT = {
    "SIMULATION": "$SIMULATION is not run: the data are those of the file. tw.simulate draws trials.",
    "NONPARAMETRIC": "$NONPARAMETRIC is not run: the random effects are normal.",
    "DESIGN": "$DESIGN is not run.",
    "CHAIN": "$CHAIN is not run: the initial values are those written in the stream.",
    "ETAS": "The ETAs of $ETAS are not used: each subject's are searched for.",
    "PHIS": "The values of $PHIS are not used: each subject's ETAs are searched for.",
}
PREDICTION, LIKELIHOOD, MINUS_2LL = 0, 1, 2  # what Y is, by the values of F_FLAG


@dataclass(frozen=True)
class Estimation:
    """The last $ESTIMATION. What an earlier one sets holds until it is changed."""

    method: str = "ZERO"
    interaction: bool = False
    laplace: bool = False
    centering: bool = False
    y_is: int = PREDICTION
    evaluates_only: bool = False
    without_prior: bool = False
    with_constant: bool = False  # whether the OFV has log(2 pi) for each normal observation
    file: str = ""  # in place of the .ext

    @property
    def samples(self) -> bool:
        return self.method in _SAMPLING

    @property
    def title(self) -> str:
        name = {"CONDITIONAL": "Laplace" if self.laplace else "FOCE", "ZERO": "FO"}.get(self.method, self.method)
        return name + " with interaction" * self.interaction + " and centering" * self.centering


def read_estimation(stream: Stream, remarks: Remarks) -> Estimation | None:
    found = None
    for record in stream.all("ESTIMATION"):
        found = replace(found or Estimation(), file="", evaluates_only=False)
        for option in options_of(items_of(record.lines, remarks), valued="METH?O?D?|MAX[EVALS]*|NOPRIOR|FILE"):
            with remarks.at(option.name.line):
                found = _with(found, option)
    for record in stream.records:
        if record.name in _LEFT_OUT:
            remarks.note(_LEFT_OUT[record.name])
        elif record.name in _PRIORS and not (found and found.without_prior):
            reason = f"${record.name} adds a prior to the objective function, and fits here are by maximum likelihood."
            remarks.refuse(record.line, f"{reason} Remove it, or add NOPRIOR=1 to $ESTIMATION.")
        elif record.name == "MSFI":
            reason = "$MSFI takes the initial values from a binary file. Write them in $THETA, $OMEGA and $SIGMA."
            remarks.refuse(record.line, reason)
    return found


def read_errors(stream: Stream) -> str:
    """The kind of standard errors that is nearest to those of $COVARIANCE."""
    options = " ".join(text.partition(";")[0] for _, text in stream.lines("COVARIANCE"))
    return "hessian" if re.search(r"\bMAT[RIX]*[ =]+R\b", options, re.IGNORECASE) else "sandwich"


def _with(found: Estimation, option: Option) -> Estimation:
    value = option.value.text if option.value else ""
    match spelt_out(option.name.word, _OPTIONS):
        case "METHOD":
            if not (method := {"0": "ZERO", "1": "CONDITIONAL"}.get(value) or spelt_out(value, _METHODS)):
                raise Refused(f"NONMEM has no METHOD={shortened(value)}.")
            return replace(found, method=method)
        case "INTERACTION" | "NOINTERACTION" as word:
            return replace(found, interaction=word == "INTERACTION")
        case "LAPLACIAN" | "LAPLACE" | "NOLAPLACIAN" | "NOLAPLACE" as word:
            return replace(found, laplace=word[0] == "L")
        case "CENTERING" | "NOCENTERING" as word:
            return replace(found, centering=word == "CENTERING")
        case "PREDICTION" | "LIKELIHOOD" | "-2LOGLIKELIHOOD" | "-2LLIKELIHOOD" as word:
            return replace(found, y_is={"P": PREDICTION, "L": LIKELIHOOD, "-": MINUS_2LL}[word[0]])
        case "MAXEVALS":
            return replace(found, evaluates_only=value == "0")
        case "NOPRIOR":
            return replace(found, without_prior=value == "1")
        case "LNTWOPI":
            return replace(found, with_constant=True)
        case "FILE":
            return replace(found, file=value)
    return found
