"""All that a stream says, before its data are read."""

from dataclasses import dataclass

from trialwright.nonmem.remarks import Remarks
from trialwright.nonmem.stream.abbreviations import Abbreviations, read_abbreviations
from trialwright.nonmem.stream.code import Code, read_code
from trialwright.nonmem.stream.estimation import Estimation, read_estimation
from trialwright.nonmem.stream.initials import Block, Theta, read_blocks, read_thetas
from trialwright.nonmem.stream.records import Stream
from trialwright.nonmem.stream.subroutines import Kinetics, read_kinetics


@dataclass(frozen=True, eq=False)
class Problem:
    thetas: list[Theta]
    omega: list[Block]
    sigma: list[Block]
    abbreviations: Abbreviations
    kinetics: Kinetics | None
    code: dict[str, Code]  # by record; without statements where the stream has none
    estimation: Estimation | None

    @property
    def calls_at_doses(self) -> bool:
        """Whether $PK also runs at the doses that ADDL adds: CALLFL=-2."""
        code = self.code["PK"]
        return code.calls == -2 or (code.calls is None and code.mentions("DOSTIM", "MTIME"))


def read_problem(stream: Stream, remarks: Remarks) -> Problem:
    abbreviations = read_abbreviations(stream.all("ABBREVIATED"), remarks)
    blocks = ("INFN", "MIX", "PRED", "PK", "DES", "ERROR")
    return Problem(
        read_thetas(stream.all("THETA"), remarks),
        read_blocks(stream.all("OMEGA"), remarks),
        read_blocks(stream.all("SIGMA"), remarks),
        abbreviations,
        read_kinetics(stream, remarks),
        {name: read_code(stream.lines(name), abbreviations.substituted, remarks) for name in blocks},
        read_estimation(stream, remarks),
    )
