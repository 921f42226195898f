"""A peer for meter files: a sequence-to-point network (Zhang and others, 2018) of dilated convolutions.

It needs PyTorch, which `hil` does not install.
"""

from typing import Any, Self

import numpy as np
import torch

import hil
from hil.messages import Floats

_CHANNELS = 36
_DILATIONS = [2**layer for layer in range(9)]
_REACH = sum(_DILATIONS)
_CROP, _BATCH = 1024, 8


def _network(appliances: int) -> Any:
    layers = [torch.nn.Conv1d(_CHANNELS, _CHANNELS, 3, padding=each, dilation=each) for each in _DILATIONS]
    first, last = torch.nn.Conv1d(3, _CHANNELS, 1), torch.nn.Conv1d(_CHANNELS, appliances, 1)
    return torch.nn.ModuleList([first, *layers, last])


def _kilowatts(network: Any, inputs: Any) -> Any:
    first, *layers, last = network
    hidden = first(inputs)
    for layer in layers:
        hidden = hidden + layer(hidden).relu()
    return last(hidden)


def _inputs(mains: Floats) -> Any:
    steps = np.diff(mains, prepend=mains[0])
    rows = mains / 1000, np.arcsinh(mains / 100) - 2, np.arcsinh(steps / 20)
    return torch.tensor(np.array(rows), dtype=torch.float32)


class Seq2Point:
    """Each reading's watts come from the 511 readings on either side, so it reads only files."""

    def __init__(self, household: hil.Household, steps: int = 1200) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self._appliances, self._network = household.appliances, _network(len(household.appliances))
        inputs = _inputs(household.mains.watts)
        targets = torch.tensor(np.nan_to_num(household.watts).T / 1000, dtype=torch.float32)
        optimiser = torch.optim.AdamW(self._network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
        crop = min(_CROP, len(household.mains))
        for _ in range(steps):
            rows = torch.randint(len(household.mains) - crop + 1, (_BATCH, 1)) + torch.arange(crop)
            errors = _kilowatts(self._network, inputs[:, rows].transpose(0, 1)) - targets[:, rows].transpose(
                0, 1
            )
            optimiser.zero_grad()
            (errors.abs() + errors.square()).mean().backward()  # by the first alone, a rare load stays at 0
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1)
            optimiser.step()
            schedule.step()

    def estimate_all(self, readings: hil.Readings) -> hil.Estimate:
        with torch.no_grad():
            padded = _kilowatts(self._network, _inputs(np.pad(readings.watts, _REACH, mode="edge")))
        watts = (1000 * padded.numpy().T[_REACH:-_REACH].astype(float)).clip(
            0, readings.watts.clip(0)[:, None]
        )
        other = readings.watts - watts.sum(axis=1)
        return hil.Estimate(readings.time, readings.period, self._appliances, watts, (watts > 10) * 1, other)

    def estimate(self, readings: hil.Readings | None) -> hil.Estimate | None:
        raise NotImplementedError(f"it looks {_REACH} readings ahead, so it cannot stream")

    def save(self) -> dict[str, Any]:
        weights = {name: each.tolist() for name, each in self._network.state_dict().items()}
        return {"appliances": self._appliances, "weights": weights}

    @classmethod
    def restore(cls, saved: Any) -> Self:
        method = cls.__new__(cls)
        method._appliances, method._network = tuple(saved["appliances"]), _network(len(saved["appliances"]))
        method._network.load_state_dict({name: torch.tensor(each) for name, each in saved["weights"].items()})
        return method
