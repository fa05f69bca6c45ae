"""A stream as its records, each with its numbered lines."""

import re
from dataclasses import dataclass

from trialwright.nonmem.remarks import Remarks, shortened

Line = tuple[int, str]

MOST_CHARACTERS = 500_000

# Any three or more first letters name a record. Where two names begin alike, the earlier one has the short forms.
_NAMES = (
    "PROBLEM INPUT DATA INFILE SUBROUTINES MODEL ABBREVIATED PK PRED ERROR DES MIX INFN THETA OMEGA SIGMA ESTIMATION "
    "COVARIANCE TABLE SCATTERPLOT SIMULATION SIZES TOL CONTR WARNINGS DEFAULT FORMAT PRIOR MSFI NONPARAMETRIC LEVEL "
    "AES AESINITIAL BIND CHAIN ANNEAL DESIGN ETAS PHIS INCLUDE INDEX OMIT SUPER RCOV RCOVI THETAI THETAR THETAP "
    "THETAPV OMEGAP OMEGAPD SIGMAP SIGMAPD OLKJDF SLKJDF OVARF SVARF TTDF"
)
_ALIASES = {
    "INFILE": "DATA",
    "SUBS": "SUBROUTINES",
    "THTA": "THETA",
    "THETAS": "THETA",
    "OMEGAS": "OMEGA",
    "SIGMAS": "SIGMA",
    "INPT": "INPUT",
    "ESTM": "ESTIMATION",
    "ESTIMATE": "ESTIMATION",
    "COVR": "COVARIANCE",
    "SIML": "SIMULATION",
    "SIMULATE": "SIMULATION",
    "SCATTERS": "SCATTERPLOT",
    "SCATTERGRAMS": "SCATTERPLOT",
    "SCATTERPLOTS": "SCATTERPLOT",
    "TABLES": "TABLE",
    "THI": "THETAI",
    "THR": "THETAR",
    "AES0": "AESINITIAL",
}
_UNSUPPORTED = {
    "LEVEL": "nests subjects in larger groups, and random effects here belong to a subject or its occasions",
    "AES": "gives algebraic equations, which are not solved",
    "AESINITIAL": "gives algebraic equations, which are not solved",
    "BIND": "changes the data items that further doses see",
    "INCLUDE": "reads another file. Paste its text here",
    "INDEX": "serves user-written Fortran",
    "OMIT": "changes which records NONMEM groups together",
    "SUPER": "repeats several problems",
    "THETAI": "transforms the initial values. Write them as the code uses them",
    "THETAR": "transforms the reported estimates. Remove it",
}
_OF_THE_MODEL = ("INPUT", "PRED", "PK", "DES", "ERROR", "MIX")
_RECORD = re.compile(r"\s*\$([A-Za-z]+0?)")
_INCLUDE = re.compile(r"\s*INCLUDE +(?!.*NONMEM_RESERVED)[^\s=]+(?: +[0-9]+)? *", re.IGNORECASE)
_END_OF_STREAM = re.compile(r"\s*(NM-TRAN MESSAGES|WARNINGS AND ERRORS \(IF ANY\)|1NONLINEAR MIXED|License Registered)")


@dataclass(frozen=True)
class Record:
    name: str
    lines: list[Line]  # the first is what follows the record's name

    @property
    def line(self) -> int:
        return self.lines[0][0]


@dataclass(frozen=True)
class Stream:
    """The records of the first problem."""

    records: list[Record]
    is_listing: bool  # a listing begins with a copy of its stream

    def all(self, *names: str) -> list[Record]:
        return [record for record in self.records if record.name in names]

    def lines(self, name: str) -> list[Line]:
        """Records of one name count as one."""
        return [line for record in self.all(name) for line in record.lines]

    def differences(self, other: "Stream") -> list[str]:
        """The records of the model that the two word differently, whatever their layout and comments."""

        def words(stream: Stream, name: str) -> str:
            return re.sub(r"[\s,&]", "", "".join(text.partition(";")[0] for _, text in stream.lines(name))).upper()

        return [f"${name}" for name in _OF_THE_MODEL if words(self, name) != words(other, name)]


def spelt_out(word: str, names: str, least: int = 3) -> str | None:
    """The first of the names that this word is, or else that it abbreviates."""
    word, known = word.upper(), names.split()
    if word in known:
        return word
    return next((name for name in known if name.startswith(word)), None) if len(word) >= least else None


def read_stream(remarks: Remarks) -> Stream:
    end = next((k for k, text in enumerate(remarks.lines) if _END_OF_STREAM.match(text)), None)
    lines = remarks.lines[:end]
    if sum(map(len, lines)) + len(lines) > MOST_CHARACTERS:
        remarks.refuse(0, f"A stream can have at most {MOST_CHARACTERS:,} characters.")
        raise remarks.error()
    records: list[Record] = []
    for number, written in enumerate(lines, start=1):
        text = re.sub(r"[\x00-\x1f\xa0]", " ", written)
        if not (start := _RECORD.match(text)):
            if _INCLUDE.fullmatch(text.partition(";")[0]):
                remarks.refuse(number, f"INCLUDE {_UNSUPPORTED['INCLUDE']}.")
            elif records:
                records[-1].lines.append((number, text))
            continue
        word = start[1].upper()
        name = spelt_out(word, _NAMES) or word
        name = _ALIASES.get(name, name)
        if name == "PROBLEM" and any(record.name == name for record in records):
            remarks.note(f"Only the first $PROBLEM is read, up to line {number - 1}.")
            break
        if name in _UNSUPPORTED:
            remarks.refuse(number, f"${name} {_UNSUPPORTED[name]}.")
        elif name not in _NAMES.split():
            remarks.refuse(number, f"NM-TRAN has no record ${shortened(word)}.")
        records.append(Record(name, [(number, text[start.end() :])]))
    if not records:
        remarks.refuse(0, "It is not a control stream: no line begins a record, as $PROBLEM does.")
        raise remarks.error()
    return Stream(records, end is not None)
