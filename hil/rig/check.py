"""`hil rig check`: measures a rig's inputs, reaches its switches, and says what is wrong."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hil.errors import InputError, option
from hil.rig import probes
from hil.rig.alarms import moved_by, reasons
from hil.rig.guard import guarded
from hil.rig.interlock import Interlock, in_parallel
from hil.rig.probes import LEAST_WATTS, Measurement
from hil.rig.protocols import Acquisition, Devices
from hil.rig.settings import Daq, RigFile, SwitchKind
from hil.rig.trial import Trial, measure_after, time_on
from hil.sim.settings import Sensor
from hil.text import unknown


@dataclass(frozen=True, slots=True)
class SwitchCheck:
    """Whether one appliance's switch answers, and what it drew if it was tried."""

    appliance: str
    kind: SwitchKind
    reachable: bool | None
    """Whether it answers; None for a person, a simulated appliance or a plain plug, which cannot be asked."""
    watts: float | None
    """What it drew, if it was switched."""
    phases: tuple[str, ...] = ()
    """The lines whose clamps showed it."""


@dataclass(frozen=True, slots=True)
class WatchdogProof:
    """Whether the device switched a lamp off after a kill. What was not measured is None."""

    appliance: str
    proved: bool = False
    watts: float | None = None
    promised: float | None = None
    """The seconds after the kill within which it should go off."""
    stayed_on: float | None = None
    """The seconds after the kill at which its current ended."""


@dataclass(frozen=True, slots=True)
class RigCheck:
    """What a check of a rig measured, and its problems."""

    device: str
    rate: float
    skew: float
    """Seconds from one channel's sample to the next one's, which acquisition corrects."""
    watchdog: bool | None
    """Whether the DAQ has a watchdog; None unless the rig has digital lines and all were reached."""
    measurement: Measurement
    """That of L1."""
    switches: tuple[SwitchCheck, ...]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]
    """The problems, each with its remedy. A rig is ready if there are none."""
    phases: Mapping[str, Measurement]
    """The measurement of each line."""
    dry_run: bool = False
    """Whether the virtual bench was checked, and no device."""
    proof: WatchdogProof | None = None


@dataclass(frozen=True, slots=True)
class Unsettled:
    """Those of a check's warnings that switching an appliance on and off can settle."""

    idle: str | None
    """That no load has shown a clamp's direction."""
    left_on: Mapping[str, str]
    """By appliance, that an earlier run did not confirm it off."""


def check_rig(devices: Devices, switch: Sequence[str]) -> tuple[RigCheck, Unsettled]:
    """Check a rig, and try the appliances in `switch`. Raises `RigError` if the DAQ cannot be read at all."""
    rig = devices.settings
    for name in switch:
        _refuse_unless_switchable(devices, name)
    with devices.holding(), devices.open_daq(Sensor().rate) as acquisition:
        seen = measure_after(acquisition)
        unreached, watchdog, warnings = _reach(devices)
        left_on = devices.markers(rig.appliances).warnings()
    problems = [*_clipping(rig, acquisition), *probes.probe_problems(rig.daq, seen)]
    # A person is prompted in a run's terminal, which need not be this one.
    problems += reasons({name: why for name, why in unreached.items() if not rig.appliances[name].manual})
    drawn: dict[str, dict[str, complex]] = {}
    if switch and problems:
        warnings.append("nothing was switched, because of the problems below")
    elif switch:
        with (
            guarded(devices, made := devices.switches()) as interlock,
            devices.open_daq(Sensor().rate) as acquisition,
        ):
            for name in dict.fromkeys(switch):
                (trial := Trial(devices, acquisition, name, made[name].delay)).run(interlock)
                if trial.fell:
                    problems.append(
                        f"the power {moved_by(sum(trial.steps.values()).real)} while {name} was on: "
                        "make sure that it is off now, check its `active`, and try again with other loads off"
                    )
                else:
                    drawn[name] = trial.steps
                if trial.unconfirmed:
                    warnings.append(f"other loads hide whether {name} went off: make sure that it is off")
                elif trial.went_off:
                    devices.markers([name], stuck=True).keep_only(())
        problems += [*_clipping(rig, acquisition), *dict.fromkeys(_load_problems(rig.daq, seen, drawn))]
    idle = None
    if drawn or not switch:
        loads = [probes.powers_of(seen), *drawn.values()]
        warnings += probes.rotation_doubts(seen)
        warnings += dict.fromkeys(doubt for powers in loads for doubt in probes.clamp_doubts(seen, powers))
        idle = _idle(seen, loads)
    # Trying an appliance switches everything off.
    unsettled = Unsettled(idle, {} if drawn else left_on)
    warnings += filter(None, (idle, *unsettled.left_on.values()))
    warnings += devices.markers(rig.appliances, stuck=True).warnings().values()
    answering = ("line", "tasmota", "shelly")
    checks = tuple(
        SwitchCheck(
            name,
            wiring.kind,
            None if wiring.manual else False if name in unreached else wiring.kind in answering or None,
            sum(step.real for step in drawn[name].values()) if name in drawn else None,
            tuple(line for line, step in drawn.get(name, {}).items() if abs(step) >= LEAST_WATTS),
        )
        for name, wiring in rig.appliances.items()
    )
    device, first = (rig.daq.device, acquisition.rate, acquisition.skew, watchdog), seen[rig.daq.phases[0]]
    return RigCheck(*device, first, checks, tuple(warnings), tuple(problems), seen, devices.dry), unsettled


def _refuse_unless_switchable(devices: Devices, name: str) -> None:
    rig = devices.settings
    if name not in rig.appliances:
        raise InputError(unknown("appliance", name, rig.appliances))
    wiring = rig.appliances[name]
    if wiring.simulated:
        raise InputError(f"{name} is simulated, so there is nothing to switch")
    if wiring.max_on < (needed := time_on(devices.switches()[name].delay)):
        raise InputError(f"trying {name} takes {needed:.2g} s, but its max_on is {wiring.max_on:g} s")


def _reach(devices: Devices) -> tuple[dict[str, Exception], bool | None, list[str]]:
    """Return the error of each unreachable switch, whether there is a watchdog, and the warnings."""
    rig, made = devices.settings, devices.switches()
    try:
        errors = in_parallel(lambda name: made[name].connect(), made)
        lines = [name for name in made if rig.appliances[name].line]
        probed = bool(lines) and errors.keys().isdisjoint(lines)
        watchdog = all(getattr(made[name], "fail_safe", False) for name in lines) if probed else None
        known = {name: each for name, each in made.items() if probed or name not in lines}
        warnings = Interlock(devices, known).warnings
    finally:
        in_parallel(lambda name: made[name].close(), made)
    return errors, watchdog, warnings


def _clipping(rig: RigFile, acquisition: Acquisition) -> Iterator[str]:
    for key, inputs, column in (("voltage", rig.daq.voltage, 1), ("current", rig.daq.current, 0)):
        for line, given, count in zip(rig.daq.phases, inputs, acquisition.clipped[:, column], strict=True):
            if count:
                problem = (
                    f"the {key} clips, in {count:,} samples: raise `daq.{key}.range` from {given.range:g} V "
                    "if the device allows, or use a less sensitive probe"
                )
                yield probes.of_line(rig.daq, line, problem)


def _load_problems(
    daq: Daq, seen: Mapping[str, Measurement], drawn: Mapping[str, Mapping[str, complex]]
) -> Iterator[str]:
    for name, steps in drawn.items():
        yield from probes.clamp_problems(daq, seen, steps)
        if all(abs(step.real) < LEAST_WATTS for step in steps.values()):
            yield (
                f"{name} drew nothing: check the appliance, its relay, that the clamp is round one conductor "
                "only, and `daq.current.scale`"
            )


def _idle(seen: Mapping[str, Measurement], loads: Sequence[Mapping[str, complex]]) -> str | None:
    """Return a warning of the lines on which none of the `loads` drew power."""
    idle = [line for line in seen if all(abs(each.get(line, 0).real) < LEAST_WATTS for each in loads)]
    if not idle:
        return None
    where, what = (
        (f" on {', '.join(idle)}", "direction and line are") if len(seen) > 1 else ("", "direction is")
    )
    return f"nothing draws power{where}, so the clamp's {what} unchecked: try {option('switch', 'NAME')}"
