"""The WDSDM paper's features of an edge, and its noisy copies of an example."""

from dataclasses import dataclass, replace

import numpy as np

from hil.messages import Cycles, Direction, Floats, Phasors
from hil.nilm.identify.evidence import DEADLINE, Evidence
from hil.nilm.power.cycles import HARMONICS

GRID = 32
ORDERS = [1, 3, 5, 7]

_POINTS = 512  # enough to draw an unbroken line
_TURNS = np.exp(2j * np.pi * np.outer(np.arange(_POINTS) / _POINTS, np.arange(HARMONICS + 1)))


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    trajectory: Floats
    """The cells that the V-I trajectory passes through, as a row of ones and zeros."""
    amplitudes: Floats
    """Peak amperes of the `ORDERS`."""
    overshoot: float
    watts: float


def extract(evidence: Evidence, direction: Direction) -> Features | None:
    """Return the features from one cycle on each side; None without one, or if the power disagrees."""
    before = evidence.before
    after = evidence.after[: int(evidence.after.end.searchsorted(evidence.time + DEADLINE, "right"))]
    if not len(after) or (not len(before) and evidence.time > 0):
        return None
    voltage, current, watts = after.voltage[-1], after.current[-1], after.watts
    if len(before):  # a triggered clip has nothing before it
        steady = len(before) // 2  # clear of this edge, should its time be late, and of the last one
        voltage = (voltage + before.voltage[steady]) / 2
        current, watts = current - before.current[steady], watts - before.watts[steady]
    if direction == "off":
        current, watts = -current, -watts
    if watts[-1] <= 0:
        return None
    amplitudes = np.sqrt(2) * np.abs(current[ORDERS])
    return Features(trajectory(voltage, current), amplitudes, watts.max() / watts[-1], float(watts[-1]))


def trajectory(voltage: Phasors, current: Phasors) -> Floats:
    cells = np.zeros((GRID, GRID))
    cells[_cells(current), _cells(voltage)] = 1
    return cells.ravel()


def _cells(phasors: Phasors) -> list[int]:
    """Return the cells that the V-I trajectory crosses. Each axis spans its own waveform's range."""
    wave = (_TURNS @ phasors).real
    cells: list[int] = np.digitize(wave, np.linspace(wave.min(), wave.max(), GRID + 1)[1:-1]).tolist()
    return cells


def with_noise(evidence: Evidence, snr_db: float, generator: np.random.Generator) -> Evidence:
    """Return the evidence as if the current had white noise, `snr_db` below each cycle's rms."""

    def noisy(cycles: Cycles) -> Cycles:
        samples = (cycles.end - cycles.start) * evidence.rate
        variance = (np.abs(cycles.current[:, 1:]) ** 2).sum(axis=1) * 10 ** (-snr_db / 10)
        draws = generator.standard_normal((len(cycles), 2 * (HARMONICS + 1))).view(np.complex128)
        noise = draws * np.sqrt(variance / samples)[:, None]
        noise[:, 0] = 0
        noise[np.arange(HARMONICS + 1) >= samples[:, None] / 2] = 0
        watts = cycles.watts + (cycles.voltage * noise.conj()).real.sum(axis=1)
        return replace(cycles, current=cycles.current + noise, watts=watts)

    return replace(evidence, before=noisy(evidence.before), after=noisy(evidence.after))
