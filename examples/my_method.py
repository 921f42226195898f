import numpy as np

import hil


class Lookup:
    """Gives each appliance the median watts that it drew while the mains was at a like level."""

    def __init__(self, household: hil.Household, levels: int = 40) -> None:
        mains, watts = household.mains.watts, np.nan_to_num(household.watts)
        self.appliances = household.appliances
        self.bounds = np.unique(np.quantile(mains, np.arange(levels) / levels, method="lower"))
        level = self.bounds[1:].searchsorted(mains, "right")
        self.table = np.array([np.median(watts[level == each], axis=0) for each in range(len(self.bounds))])

    def estimate(self, readings: hil.Readings | None) -> hil.Estimate | None:
        if readings is None:
            return None
        watts = self.table[self.bounds[1:].searchsorted(readings.watts, "right")]
        other = readings.watts - watts.sum(axis=1)
        return hil.Estimate(readings.time, readings.period, self.appliances, watts, watts > 10, other)

    def save(self) -> dict:
        return {"appliances": self.appliances, "bounds": self.bounds.tolist(), "table": self.table.tolist()}

    @classmethod
    def restore(cls, saved: dict) -> "Lookup":
        method = cls.__new__(cls)  # without learning
        method.appliances = saved["appliances"]
        method.bounds, method.table = np.array(saved["bounds"]), np.array(saved["table"])
        return method
