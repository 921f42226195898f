"""The load circuits that appliance models are made of.

A circuit's current is `envelope(age) * cycle(phase) + inrush(closing phase, age)`, in units of the current
that a resistor of the same watts would draw. Nothing here is in ohms or farads, so that one description
serves any rated voltage.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from hil.messages import Floats
from hil.settings import Settings
from hil.sim.settings import HarmonicOrder
from hil.sim.wave import ANGLES

_CREST = math.sqrt(2)


@dataclass(frozen=True, slots=True)
class Closing:
    """How a contact closed: at this angle of the voltage, which turns at `speed` radians a second."""

    angle: float
    speed: float
    sample_period: float

    def angle_at(self, age: Floats) -> Floats:
        return self.angle + self.speed * age


class BaseCircuit(Settings):
    regulated: ClassVar[bool] = False
    """Whether it holds its watts when the voltage moves. Otherwise they follow the voltage squared."""
    inrush_seconds: ClassVar[float] = 0
    """The seconds after the contact closes in which its inrush is over."""

    watts: float = Field(ge=0.01, le=50_000)
    """Steady active power at the rated voltage."""
    overshoot: float = Field(default=1, ge=1, le=1000)
    """Power at the first instant over steady power, apart from any inrush."""
    settles: float = Field(default=0.1, ge=0.001, le=600)
    """Seconds in which 95% of the overshoot goes."""
    flutter: float = Field(default=0, ge=0, le=0.1)
    """How much the power differs from cycle to cycle: rms, as a share of itself."""
    restless: float = Field(default=0, ge=0, le=0.5)
    """How much the power varies over tenths of a second to seconds: rms, as a share of itself."""
    sway: float = Field(default=0, ge=0, le=0.5)
    """How much the power varies over tens of seconds: rms, as a share of itself."""
    ramp: float | None = Field(default=None, ge=0.02, le=3600)
    """Makes it a variable load, which a `set` step moves by its whole `watts` in so many seconds."""

    def __hash__(self) -> int:
        """Return a hash of a few fields, since some of the others are mappings, which have none."""
        return hash((type(self), self.watts))

    @abstractmethod
    def cycle(self) -> Floats | None:
        """Return the steady current at `ANGLES`, on any scale; None if it is a copy of the voltage."""

    def scaled(self, factor: float) -> Self:
        """Return the same circuit with so many times the watts."""
        return self.model_copy(update={"watts": self.watts * factor})

    def envelope(self, age: Floats, surge: float) -> Floats:
        """Return power over steady power, `age` seconds into a start with `surge` times the overshoot."""
        return 1 + surge * (self.overshoot - 1) * _fade(age / self.settles)

    def inrush(self, closing: Closing, age: Floats) -> Floats | float:
        """Return the extra current that depends on where in the cycle the contact closed."""
        return 0.0

    def settling_time(self, within: float) -> float:
        """Return the seconds until the envelope of a usual start is within this share of steady."""
        return self.settles * self._fades_needed(within)

    def _fades_needed(self, within: float) -> float:
        return math.log(max((self.overshoot - 1) / within, 1)) / 3


class Resistive(BaseCircuit):
    """A heating element or filament. Cold, it conducts `overshoot` times better."""

    kind: Literal["resistive"]

    def cycle(self) -> None:
        return None


class HalfWave(BaseCircuit):
    """An element behind one diode, as on a hair dryer's low setting."""

    kind: Literal["half_wave"]

    def cycle(self) -> Floats:
        return np.maximum(np.sin(ANGLES), 0)


class PhaseCut(BaseCircuit):
    """An element behind a leading-edge dimmer."""

    kind: Literal["phase_cut"]
    firing_angle: float = Field(default=90, ge=0, le=170)
    """Degrees into each half cycle at which it starts to conduct."""

    def cycle(self) -> Floats:
        return np.where(math.radians(self.firing_angle) <= ANGLES % np.pi, np.sin(ANGLES), 0)


class Converter(BaseCircuit):
    """Regulated electronics, whose capacitor charges as the contact closes."""

    regulated = True
    inrush_seconds = 0.025

    hold_up: float = Field(default=0.03, ge=0, le=1)
    """Seconds of `watts` that the capacitor stores, and so must take in at the start."""

    def inrush(self, closing: Closing, age: Floats) -> Floats:
        # The spike may be shorter than a sample: differencing the charge keeps its area at any rate.
        before = np.maximum(age - closing.sample_period, 0)
        taken = self._charged(closing, age) - self._charged(closing, before)
        polarity: Floats = np.sign(np.sin(closing.angle_at(age)))
        return polarity * taken * (_CREST * self.hold_up / closing.sample_period)

    @staticmethod
    def _charged(closing: Closing, age: Floats) -> Floats:
        """Return the capacitor's share of the crest voltage. It follows the highest voltage so far."""
        first_crest = closing.angle + (np.pi / 2 - closing.angle) % np.pi
        reached = np.abs(np.sin(np.minimum(closing.angle_at(age), first_crest)))
        return np.maximum(reached, abs(math.sin(closing.angle))) * _rise(age / 0.0005)


class Rectifier(Converter):
    """A diode bridge and capacitor that feed a regulated converter: one pulse near each voltage crest."""

    kind: Literal["rectifier"]
    conduction: float = Field(default=45, ge=10, le=120)
    """Width of the pulse in degrees."""
    lead: float = Field(default=15, ge=0, le=40)
    """Degrees by which the pulse's centre precedes the crest."""
    reactive: float = Field(default=0, ge=0, le=5)
    """Leading vars per watt, drawn by the filter ahead of the bridge."""
    half_wave: bool = False
    """Whether one diode stands for the bridge, so that only the positive crests have a pulse."""

    def cycle(self) -> Floats:
        width = math.radians(self.conduction)
        onset = math.radians(90 - self.lead) - 0.4 * width  # the pulse is centred 0.4 of the way along
        along = np.minimum((ANGLES - onset) % np.pi / width, 1)
        pulse: Floats = -np.expm1(-along / 0.12) * (1 - along)
        pulse[(ANGLES - onset) % (2 * np.pi) >= np.pi] *= 0 if self.half_wave else -1
        in_phase = 2 * float(np.mean(pulse * np.sin(ANGLES)))
        return pulse + self.reactive * in_phase * np.cos(ANGLES)


class Harmonic(Settings):
    """Adds `share * sin(order * angle + phase)`, where the voltage is `sin(angle)`."""

    share: float = Field(ge=0, le=2)
    """Amplitude over the fundamental's."""
    phase: float = Field(default=0, ge=-360, le=360)
    """Phase in degrees."""


class Distorted(BaseCircuit):
    """A circuit whose current lags and has harmonics, as that of a winding on iron does."""

    lag: float = Field(default=0, ge=-85, le=85)
    """Degrees by which the current's fundamental follows the voltage."""
    harmonics: dict[HarmonicOrder, Harmonic] = Field(default={})
    """The current's harmonics, by order."""

    def cycle(self) -> Floats | None:
        return self._sines()

    def _sines(self) -> Floats:
        current: Floats = np.sin(ANGLES - math.radians(self.lag))
        for order, harmonic in self.harmonics.items():
            current += harmonic.share * np.sin(order * ANGLES + math.radians(harmonic.phase))
        return current


class Motor(Distorted):
    """A motor, which holds its `overshoot` until it gathers speed."""

    inrush_seconds = 0.3

    kind: Literal["motor"]

    def envelope(self, age: Floats, surge: float) -> Floats:
        return 1 + surge * (self.overshoot - 1) * _fade((age / self.settles) ** 2)

    def inrush(self, closing: Closing, age: Floats) -> Floats | float:
        """Return the decaying offset that cancels the first current, since a winding's cannot jump."""
        if self.lag <= 0:
            return 0.0
        lag = math.radians(self.lag)
        jump = self.overshoot * _CREST * math.sin(closing.angle - lag) / math.cos(lag)
        return -jump * _fade(age * closing.speed / math.tan(lag) / 3)

    def settling_time(self, within: float) -> float:
        return self.settles * math.sqrt(self._fades_needed(within))


class Transformer(Distorted):
    """A lightly loaded transformer. Closed near a zero crossing, its core saturates for a few cycles."""

    inrush_seconds = 0.2

    kind: Literal["transformer"]
    saturation: float = Field(default=10, ge=0, le=200)
    """The worst inrush pulse, over the crest current of a resistor of the same watts."""

    def inrush(self, closing: Closing, age: Floats) -> Floats:
        trapped = math.cos(closing.angle) * _fade(age / 0.1)
        # Winding resistance brings each pulse ahead of the voltage's zero, which is why it costs power.
        swing = -np.cos(closing.angle_at(age) + 0.5)
        excess = np.maximum(np.abs(swing + trapped) - 1, 0)
        pulses: Floats = np.sign(swing) * excess**2
        return pulses * _rise(age / 0.005) * (_CREST * self.saturation)


class Magnetron(Distorted):
    """What a magnetron adds to its transformer's current, ever faster as its cathode starts to emit."""

    kind: Literal["magnetron"]
    rise: float = Field(default=0.24, ge=0.001, le=10)
    """Seconds from the first emission to full power."""

    def envelope(self, age: Floats, surge: float) -> Floats:
        along = np.minimum(age / self.rise, 1)
        return along * (0.3 + 0.7 * along * along) * super().envelope(np.maximum(age - self.rise, 0), surge)

    def settling_time(self, within: float) -> float:
        return self.rise + super().settling_time(within)


class FittedCircuit(Distorted):
    """A current that is described as it was measured, not by the parts that draw it."""

    lag: float = Field(default=0, ge=-89, le=89)
    """Degrees by which the current's fundamental follows the voltage."""
    direct: float = Field(default=0, ge=-2, le=2)
    """Direct current over the fundamental's amplitude."""
    course: dict[Annotated[float, Field(ge=0, le=86_400)], Annotated[float, Field(ge=0, le=1e6)]] = Field(
        default={}, max_length=200
    )
    """Watts at these seconds into a start, joined by straight lines. After the last it draws `watts`."""
    half_cycles: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(default=(), max_length=200)
    """The relative power of consecutive half cycles, from a positive one. `watts` is their mean."""

    @field_validator("half_cycles")
    @classmethod
    def _conducts_sometimes(cls, shares: tuple[float, ...]) -> tuple[float, ...]:
        if shares and not any(shares):
            raise ValueError("should have a half cycle above 0")
        return shares

    @model_validator(mode="after")
    def _has_like_halves(self) -> Self:
        if self.half_cycles and (self.direct or any(order % 2 == 0 for order in self.harmonics)):
            raise ValueError(
                "`half_cycles` alone says how its halves differ: drop `direct` and even harmonics"
            )
        return self

    def bursts(self, phase: Floats) -> Floats:
        """Return power over its mean in the `half_cycles` at these phases, which count cycles."""
        shares = np.array(self.half_cycles) / np.mean(self.half_cycles)
        own: Floats = shares[np.floor(2 * phase).astype(np.intp) % len(shares)]
        return own

    def cycle(self) -> Floats | None:
        if not (self.lag or self.harmonics or self.direct):
            return None
        return self._sines() + self.direct

    def scaled(self, factor: float) -> Self:
        course = {age: watts * factor for age, watts in self.course.items()}
        return super().scaled(factor).model_copy(update={"course": course})

    def envelope(self, age: Floats, surge: float) -> Floats:
        usual = super().envelope(age, surge)
        if not self.course:
            return usual
        ages, watts = np.array(sorted(self.course.items())).T
        excess = np.interp(age, ages, watts / self.watts - 1, right=0)
        traced: Floats = usual * (1 + np.where(excess > 0, surge * excess, excess))
        return traced

    def settling_time(self, within: float) -> float:
        return max(super().settling_time(within), max(self.course, default=0))


class Traced(FittedCircuit):
    """A measured current whose watts follow the voltage squared."""

    kind: Literal["traced"]


class TracedRectifier(FittedCircuit, Converter):
    """A measured current that holds its watts, and starts with a capacitor's spike."""

    kind: Literal["traced_rectifier"]


class Solar(Distorted):
    """Panels behind a grid-tied inverter, whose power is negative and follows the sunlight."""

    regulated = True

    kind: Literal["solar"]
    watts: float = Field(ge=-50_000, le=-0.01)
    """Active power at a clear noon, which is below 0."""
    rise: float = Field(default=10, ge=0.001, le=600)
    """Seconds from a start to full power."""
    daylight: float = Field(default=13, ge=1, le=24)
    """Hours from sunrise to sunset, centred on noon."""
    clouds: float = Field(default=0.4, ge=0, le=0.99)
    """The share of the time in shade, over many days."""

    def envelope(self, age: Floats, surge: float) -> Floats:
        return np.minimum(age / self.rise, 1) * super().envelope(age, surge)

    def settling_time(self, within: float) -> float:
        return max(self.rise, super().settling_time(within))


Circuit = Annotated[
    Resistive
    | HalfWave
    | PhaseCut
    | Rectifier
    | Motor
    | Transformer
    | Magnetron
    | Traced
    | TracedRectifier
    | Solar,
    Field(discriminator="kind"),
]


def _fade(progress: Floats) -> Floats:
    """Return a decay from 1, to 5% at a progress of 1. The cap keeps `exp` off its slow underflow path."""
    capped: Floats = np.minimum(progress, 20)
    return np.exp(-3 * capped)


def _rise(progress: Floats) -> Floats:
    return 1 - _fade(progress)
