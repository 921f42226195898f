"""The schema of a scenario's `mains` and `sensor`."""

from typing import Annotated

from pydantic import Field

from hil.settings import Settings

HarmonicOrder = Annotated[int, Field(ge=2, le=50)]


class Mains(Settings):
    """The supply, before any appliance loads it."""

    voltage: float = Field(default=230, ge=100, le=240)
    """Unloaded voltage, in volts rms."""
    frequency: float = Field(default=50, ge=45, le=65)
    """Frequency in hertz."""
    impedance: float = Field(default=0.4, ge=0, le=10)
    """Ohms between the supply and the bus, across which loads sag the voltage."""
    harmonics: dict[HarmonicOrder, Annotated[float, Field(ge=0, le=0.2)]] = Field(
        default={3: 0.003, 5: 0.009, 7: 0.013}
    )
    """Each harmonic's share of the fundamental, by order."""
    wander: float = Field(default=0.002, ge=0, le=0.05)
    """How far the voltage deviates over seconds: rms, as a share of itself."""
    drift: float = Field(default=0.01, ge=0, le=0.05)
    """How far the voltage deviates over hours: rms, as a share of itself. It sets in after ten minutes."""
    frequency_wander: float = Field(default=0.02, ge=0, le=0.5)
    """How far the frequency deviates over tens of seconds: hertz rms."""


class Sensor(Settings):
    """The two-channel digitiser on the bus or, given a `period`, a smart meter."""

    rate: float = Field(default=6250, ge=1000, le=50_000)
    """Samples a second."""
    noise_amps: float = Field(default=0.01, ge=0, le=100)
    """Noise on the current, rms."""
    noise_volts: float = Field(default=0.2, ge=0, le=100)
    """Noise on the voltage, rms."""
    snr_db: float | None = Field(default=None, ge=-20, le=200)
    """More noise on the current, this many decibels below the last cycle's rms current."""
    bits: int = Field(default=16, ge=4, le=32)
    """Resolution of both channels."""
    range: float = Field(default=100, ge=0.01, le=10_000)
    """Amperes at which the current clips, either way."""
    offset: float = Field(default=0.05, ge=-100, le=100)
    """Amperes read when no current flows."""
    period: float | None = Field(default=None, ge=1, le=3600)
    """Seconds over which a smart meter averages each reading."""
    noise_watts: float = Field(default=1, ge=0, le=1000)
    """A smart meter's noise, rms."""
    noise_share: float = Field(default=0.003, ge=0, le=0.2)
    """More noise on a smart meter: rms, as a share of the reading."""
    resolution: float = Field(default=1, ge=0.001, le=1000)
    """A smart meter's readings are multiples of this many watts."""

    @property
    def interval(self) -> float:
        """Seconds from one sample or reading to the next."""
        return self.period or 1 / self.rate
