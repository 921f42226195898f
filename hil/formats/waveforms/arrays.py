"""A recording that is held in arrays."""

from dataclasses import dataclass

from hil.messages import Floats
from hil.text import ShortRepr


@dataclass(frozen=True, eq=False, repr=False)
class Recording(ShortRepr):
    """Samples of the mains, which may stand wherever a recording's path may. NaN is a lost sample."""

    voltage: Floats
    """Volts: one sample after another, or a row for each line of the supply."""
    current: Floats
    """Amperes, in the same shape."""
    rate: float
    """Samples a second."""
