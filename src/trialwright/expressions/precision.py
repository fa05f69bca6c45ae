"""The formats of IEEE 754 that a kernel may compute in. Data and results in memory are always double."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Precision:
    name: str  # LLVM's
    bits: int
    fraction: int  # the bits of the significand that are stored

    @property
    def bias(self) -> int:
        """Of the exponent. It is also the largest exponent."""
        return (1 << (self.bits - self.fraction - 2)) - 1

    @property
    def least(self) -> float:
        """The least normal number. Those below it have fewer digits, and are slow."""
        return 2.0 ** (1 - self.bias)

    @property
    def rounding(self) -> float:
        """The largest relative error of one operation."""
        return 0.5 ** (self.fraction + 1)


DOUBLE, SINGLE = Precision("double", 64, 52), Precision("float", 32, 23)
