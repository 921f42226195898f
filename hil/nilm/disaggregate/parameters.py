"""The default disaggregator's parameters. docs/disaggregation.md says where each value came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Likeness:
    """How far a start may differ from its example, and what it costs to assume that."""

    size: float
    """As a share."""
    shape: float
    """As a share of what the identifier allows."""
    cost: float
    """In nats."""


@dataclass(frozen=True)
class DisaggregatorParameters:
    likenesses: tuple[Likeness, ...] = (Likeness(0.06, 0.2, 0), Likeness(0.06, 1, 0.7), Likeness(0.4, 3, 3))
    """The same setting on the same supply, on another day, and another setting."""
    course: float = 0.4
    """The share by which a start's transient differs from the taught one."""
    pace: float = 1.4
    """The factor by which it is quicker or slower."""
    least_wander: float = 0.0007
    """The share by which even a steady load is first taken to wander in a second."""
    rise_wander: float = 0.02
    """The same for a variable load, of its gradual rise, as it may have been taught at rest."""
    rise_amperes: float = 0.035
    """The most that this adds, or a steady car charger would hide the small loads."""
    creep: float = 0.0002
    """The share by which each of its harmonics moves in a second, whatever has been learned."""
    sag: float = 0.1
    """The share by which each strays from the load's voltage exponent, per share of a change of voltage."""
    wander_range: tuple[float, float] = (0.25, 20.0)
    """Times its taught wander, between which a load's is learned as it runs."""
    flutter: float = 0.3
    """The share of its wander's variance that a load is first taken to have as white noise too."""
    jump: float = 4.0
    """Times its wander by which a load that is not variable may jump."""
    reach: float = 0.25
    """The share of its usual current within which a load's wander stays."""
    usual_seconds: float = 20.0
    """The time constant with which that follows the load."""
    level_seconds: float = 100.0
    """That with which it returns to the level of its start, or like loads would trade watts for ever."""
    shape: float = 0.03
    """The share of its wander by which each of a load's harmonics wanders alone."""
    unknown_wander: float = 0.02
    """The share by which an unknown load is first taken to wander in a second."""
    unknown_inrush: float = 0.3
    """The share by which it moves as it starts, which falls by a factor of e in half a second."""
    generator: float = 0.002
    """The share of a generator's move by which each harmonic may stray from the shape of its wander."""
    learning: float = 0.1
    """The weight of each step in what is learned of the wander."""
    surprise: float = 60.0
    """The squared deviation of the mains from which something is taken to have switched unseen."""
    evident: float = 12.0
    """The same where a running load's stop or an idle one's start saves this much of it."""
    look_alike: float = 0.06
    """The share within which two appliances draw the same current, so that a stop may name either."""
    same_stage: float = 0.25
    """The share within which a load's current stands for a stage, whichever it is believed to be in."""
    faded: float = 0.15
    """The share of its taught current below which a settled load is off."""
    lowest_setting: float = 0.03
    """The same for a variable load, as long as it keeps its shape."""
    recognised: float = 1.5
    """The squared deviation, per dimension, within which unexplained current is a taught appliance's."""
    roam: float = 3.0
    """Times its wander by which a load lies from its taught level at any time, up to `reach`."""
    better: float = 8.0
    """The squared deviation that another mix of appliances must save to replace the running one."""
    early_part: float = 10.0
    """The seconds by which an appliance's small circuit may start ahead of the rest of its taught start."""
    least_power_factor: float = 0.4
    """That below which `other` is like no load, and so holds a mistake."""
    standing: float = 0.1
    """The share by which `other` is then taken to have moved since the start."""
    standby: float = 0.15
    """The amperes in each harmonic that untaught standby loads may draw beside large ones at the start."""
    large: float = 16.0
    """Times those amperes, from which an appliance is no home's base load."""
    above_mains: float = 0.1
    """The share by which such appliances' levels may exceed the mains, as a standby load gives no power."""
    sure: float = 0.97
    """The confidence from which a named start keeps its name, though it fits no example."""

    # What each explanation costs, in nats, beside its misfit.
    rejected: float = 4.0
    """A candidate that the identifier itself did not accept."""
    unnamed: float = 5.0
    """A change whose edge was missed, or given another's name. A stop at an off-edge costs half."""
    blind: float = 2.0
    """What an unseen start costs less within 1.5 s of an edge, where the detector misses most."""
    renamed: float = 3.0
    """Another name for the latest start, or for loads whose start was not seen."""
    rare_likeness: float = 5.0
    """The most for a likeness that the appliance has seldom had in this run."""
    rare_change: float = 3.0
    """The most for a change of stage that it has seldom made."""
    usual_change: float = 3.0
    """The most by which a change without an edge costs less, if the appliance has often made it."""
    moved: float = 3.5
    """A variable load's jump within its stage."""
    other: float = 4.5
    """A jump of `other` that is smaller than itself, or brings it nearer to zero, or is a generator's."""
    unknown: float = 8.0
    """An untaught load, where the edge was missed or named."""
    fading: float = 7.5
    """A named stop of which only a part has happened so far."""
    false_edge: float = 2.0
    vague: float = 0.5
    """Per natural logarithm of the variance by which a taught explanation is wider than the step."""
    margin: float = 2.0
    """An explanation that costs this much more than the best is dropped."""


PARAMETERS = DisaggregatorParameters()
