"""The Hypothesis strategies behind `hil stress`, for property tests of your own."""

from hil.experiments.stress.cases import Case
from hil.experiments.stress.limits import Limits
from hil.experiments.stress.strategies import cases
from hil.runs.learning import rehearse

__all__ = ["Case", "Limits", "cases", "rehearse"]
