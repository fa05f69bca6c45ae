"""$SUBROUTINES and $MODEL: which of PREDPP's models it is, and its compartments."""

import re
from dataclasses import dataclass, replace

from trialwright.nonmem.remarks import Refused, Remarks, shortened
from trialwright.nonmem.stream.options import Item, bare, count, items_of, options_of, split_number
from trialwright.nonmem.stream.records import Stream, spelt_out

MOST_COMPARTMENTS = 99
GENERAL_LINEAR, DIFFERENTIAL = (5, 7), (6, 8, 9, 13, 14, 15)
# Each ready-made model's compartments, and the TRANS that it has.
_READY = {
    1: ("CENTRAL", (1, 2)),
    2: ("DEPOT CENTRAL", (1, 2)),
    3: ("CENTRAL PERIPHERAL", (1, 3, 4, 5, 6)),
    4: ("DEPOT CENTRAL PERIPHERAL", (1, 3, 4, 5, 6)),
    10: ("CENTRAL", (1,)),
    11: ("CENTRAL PERIPHERAL1 PERIPHERAL2", (1, 4, 6)),
    12: ("DEPOT CENTRAL PERIPHERAL1 PERIPHERAL2", (1, 4, 6)),
}
_ATTRIBUTES = "INITIALOFF NOOFF NODOSE EQUILIBRIUM EXCLUDE DEFOBSERVATION DEFDOSE"
_MODEL_OPTIONS = "COMPARTMENT NCOMPARTMENTS NCOMPS NCM NPARAMETERS NPARAMS NEQUILIBRIUM I_SS"
_USERS_FORTRAN = "PRED PK ERROR DES MODEL INFN MIX CONTR CCONTR CRIT PRIOR AES THETAI THETAR"


@dataclass(frozen=True)
class Compartment:
    name: str = ""
    attributes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Kinetics:
    """Compartments are numbered from 1. The one after the last is the output compartment."""

    advan: int
    trans: int
    compartments: tuple[Compartment, ...]
    line: int

    @property
    def output(self) -> int:
        return len(self.compartments) + 1

    @property
    def default_dose(self) -> int:
        open_to_doses = [k for k, own in enumerate(self.compartments, start=1) if "NODOSE" not in own.attributes]
        return self._marked("DEFDOSE", "DEPOT") or next(iter(open_to_doses), 1)

    @property
    def default_observation(self) -> int:
        return self._marked("DEFOBSERVATION", "CENTRAL") or 1

    def _marked(self, attribute: str, name: str) -> int | None:
        numbered = list(enumerate(self.compartments, start=1))
        found = [k for k, own in numbered if attribute in own.attributes] + [
            k for k, own in numbered if own.name == name
        ]
        return next(iter(found), None)


def read_kinetics(stream: Stream, remarks: Remarks) -> Kinetics | None:
    """None for a stream that does not use PREDPP."""
    chosen, lines = {}, stream.lines("SUBROUTINES")
    for option in map(split_number, options_of(items_of(lines, remarks), valued="ADVAN|TRANS")):
        with remarks.at(option.name.line):
            if (word := option.name.word) in ("ADVAN", "TRANS"):
                value = option.value and replace(option.value, text=option.value.text.upper().removeprefix(word))
                chosen[word] = count(value, 99)
            elif word in _USERS_FORTRAN.split():
                raise Refused(f"{word}= names a routine in Fortran, which is never run.")
    if stream.all("PRED"):
        for record in stream.all("PK", "ERROR", "DES"):
            remarks.refuse(record.line, f"A stream has either $PRED or ${record.name}, not both.")
        return None
    if "ADVAN" not in chosen or not stream.all("PK") or not stream.all("ERROR"):
        remarks.refuse(0, "A stream needs $PRED, or else $SUBROUTINES with an ADVAN, $PK and $ERROR.")
        return None
    advan, trans, line = chosen["ADVAN"], chosen.get("TRANS", 1), lines[0][0]
    names, allowed = _READY.get(advan, ("", (1,)))
    if not names and advan not in (*GENERAL_LINEAR, *DIFFERENTIAL):
        remarks.refuse(line, f"ADVAN{advan} is not supported. ADVAN1 to ADVAN15 are.")
        return None
    if trans not in allowed:
        remarks.refuse(line, f"ADVAN{advan} has no TRANS{trans}.")
        return None
    compartments = tuple(map(Compartment, names.split())) or _compartments(stream, remarks)
    if not compartments:
        remarks.refuse(line, f"ADVAN{advan} needs the compartments of a $MODEL.")
        return None
    return Kinetics(advan, trans, compartments, line)


def _compartments(stream: Stream, remarks: Remarks) -> tuple[Compartment, ...]:
    found: list[Compartment] = []
    declared = 0
    for option in map(split_number, options_of(items_of(stream.lines("MODEL"), remarks), r"N[A-Z]+|I_SS")):
        with remarks.at(option.name.line):
            match spelt_out(option.name.word, _MODEL_OPTIONS):
                case "COMPARTMENT":
                    if len(found) == MOST_COMPARTMENTS:
                        raise Refused(f"A stream can have at most {MOST_COMPARTMENTS} compartments.")
                    found.append(_compartment(option.value))
                    if found[-1].attributes & {"EQUILIBRIUM", "EXCLUDE"}:
                        raise Refused("An equilibrium compartment needs algebraic equations, which are not solved.")
                case "NCOMPARTMENTS" | "NCOMPS" | "NCM":
                    declared = count(option.value, MOST_COMPARTMENTS)
                case "NEQUILIBRIUM" | "I_SS" as word if not option.value or option.value.text != "0":
                    raise Refused(f"{word} is not supported. Give the amounts at the start with A_0.")
                case None if option.name.kind == "WORD" and found and not found[-1].name:  # COMP CENTRAL
                    found[-1] = _compartment(option.name)
                case None:
                    raise Refused(f"{shortened(option.name.written)} is no supported option of $MODEL.")
    return (*found, *[Compartment()] * (declared - len(found)))


def _compartment(value: Item | None) -> Compartment:
    parts = [] if value is None else bare(value.inner) if value.kind == "GROUP" else [value]
    attributes = [spelt_out(part.word, _ATTRIBUTES, least=4) for part in parts]
    names = [part.text.upper() for part, attribute in zip(parts, attributes, strict=True) if not attribute]
    return Compartment(re.sub(r"\W", "_", names[0]) if names else "", frozenset(filter(None, attributes)))
