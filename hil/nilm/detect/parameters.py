"""The default detector's parameters. docs/detection.md says where each value came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DetectorParameters:
    """Each one but `threshold` switches its rule off at 0."""

    threshold: float = 5.25
    """Standard deviations from which a step is an edge."""
    brief: float = 2.5
    """Cycles. The threshold is `1 + brief / scale` times as high, since brief outliers are common."""
    any_shape: float = 0.7
    """The share of its Mahalanobis distance that a step counts at least, even if it is like no load."""
    few_samples: float = 4.0
    """Variances grow by this over the number of independent details that they were measured from."""
    tails: float = 6.0
    """Times its variance that is added for a variable load, which jumps further than it has lately."""
    variable: float = 0.05
    """The share of the current from which any noise counts as a variable load's, not only a rectifier's."""
    shrinkage: float = 0.01
    """The share of each harmonic's variance that is taken to be independent of the others."""
    lull: float = 2.0
    """A fall is judged by the noise that it leaves, times this, if that is less."""
    burst: float = 1.0
    """The weight of white noise that sets in with the step."""
    alternating: float = 0.004
    """The share of the even harmonics' swing between cycles by which a hob's control moves its current."""
    trend: float = 0.25
    """The share by which a generator's trend may change within a step."""
    sag: float = 2.0
    """The share by which running loads may move, per share of an unusual change of voltage."""
    impedance: float = 0.5
    """Ohms of a household supply, through which a step may itself have moved the voltage."""
    settling: float = 0.1
    """The share of a jump by which the current may move just after it."""
    settling_cycles: float = 10.0
    """Cycles in which that falls by a factor of e."""
    lasting: float = 0.3
    """The share of the step by which both halves of its later side clear both of its earlier side."""
    begun: float = 0.17
    """The share of its last cycle that a step's height must reach, or that cycle begins another."""
    drift: float = 0.03
    """The share of the running current that a gradual change may be."""
    doubtful: float = 4.0
    """Standard deviations below which a step's watts are those of the shape of load that fits it best."""
    least_watts: float = 2.0
    """Watts below which lie sensor drift and standby circuits."""
    soft_start: float = 1.0
    """Times the running current, from which a rise too slow for any scale is a start."""
    start_cycles: int = 50
    """Cycles after an edge in which a ramp may go on, or a start winding drop out."""
    ramp: float = 0.05
    """The share of a step by which the power was already moving, if the step is part of a ramp."""
    abrupt: float = 0.15
    """The share of a step's steepest cycle by which the power must have been moving too."""
    fade: float = 0.3
    """The share of a fall by which it still moves, from which it is followed to its end."""
    run_up: float = 1.0
    """A start's steady fall is no noise, if this many times that fall exceeds its settled current."""
    hidden_start: float = 0.15
    """The share of a fall, or of a step across a gap, that settles as a jump does: a start may hide in it."""
    start_winding: float = 3.0
    """Times the power that it leaves, from which a fall soon after a start is that start's end."""


PARAMETERS = DetectorParameters()
