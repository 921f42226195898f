"""How an appliance is wired to the supply's lines."""

from dataclasses import dataclass

from hil.messages import LINES


@dataclass(frozen=True, slots=True)
class Connection:
    """An appliance's lines. It draws an equal share from each to neutral, or lies `across` two of them."""

    lines: tuple[str, ...] = LINES[:1]
    across: bool = False

    def __str__(self) -> str:
        return ("-" if self.across else ", ").join(self.lines)

    @property
    def branches(self) -> tuple[tuple[str, ...], ...]:
        """The loads that it consists of, each as its line or as the two lines that it lies across."""
        return (self.lines,) if self.across else tuple((line,) for line in self.lines)


ON_L1 = Connection()
