"""A rig as a testbed: the rehearsals and the run, all under the rig's guard."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from hil.nilm.identify.library import Library
from hil.rig.alarms import stuck_on, warn
from hil.rig.guard import guarded
from hil.rig.protocols import Devices
from hil.runs.testbed import Testbed
from hil.scenario.derived import rehearsal_of
from hil.scenario.loading import Scenario
from hil.scoring.matching import latency_uncertainty, widest_window
from hil.scoring.result import Result, RigFacts
from hil.sinks.scorer import Scorer
from hil.sources.rig.rehearsal_check import unlike_models
from hil.sources.rig.sequencer import HeldRig
from hil.sources.rig.source import RigSource

_LATE = 0.25
_STRAY_WATTS = 200.0  # more than a bench's own instruments draw
_DRY = "A dry run: the virtual bench played the rig file, and no device was switched or measured."


class RigTestbed(Testbed):
    """A testbed on a rig. If its set-up fails, the run raises; if it breaks later, the verdict is `error`."""

    rehearses_live = True

    def __init__(self, scenario: Scenario, devices: Devices) -> None:
        super().__init__(scenario)
        self._devices, rig = devices, devices.settings
        # What else is wired goes off too, but nobody is asked about an appliance that has no part.
        self._switches = {
            name: switch
            for name, switch in devices.switches().items()
            if name in scenario.models or not rig.appliances[name].manual
        }
        self.interactive = not devices.dry and any(rig.appliances[name].manual for name in self._switches)
        self._rehearsals: list[RigSource] = []
        self._run: RigSource | None = None
        self._idle_watts = 0.0
        self._alarmed: tuple[str, ...] = ()
        self._doubts: list[str] = []
        """Warnings that the result keeps as notes."""

    @property
    def started(self) -> bool:
        return any(source and source.daq for source in (*self._rehearsals, self._run))

    @contextmanager
    def held(self) -> Iterator[None]:
        with guarded(self._devices, self._switches) as interlock:
            self._rig = HeldRig(self._devices, self._switches, interlock)
            for warning in interlock.warnings:
                warn(warning)
            stuck = self._devices.markers(self._devices.settings.appliances, stuck=True)
            for warning in stuck.warnings().values():
                self._doubt(warning)
            try:
                yield
            except Exception as error:
                self._alarmed = stuck_on(error)
                raise
            off = self._surely_off()
            self._devices.markers(filter(off.get, off), stuck=True).keep_only(())

    def rehearsal(self, name: str, number: int) -> Scenario:
        switch = self._switches.get(name)
        return rehearsal_of(self.scenario, name, switch.delay if switch else None, number)

    def rehearsal_source(self, rehearsal: Scenario) -> RigSource:
        self._rehearsals.append(RigSource(rehearsal, self._rig, None, self._check_idle, rehearsal=True))
        return self._rehearsals[-1]

    def source(self, library: Library | None) -> RigSource:
        if library and self._rehearsals:
            rehearsals = [each.scenario for each in self._rehearsals if each.commands]
            # Beside other loads, what was taught may be their drift.
            for warning in unlike_models(rehearsals, self._devices.settings, library, 2 * self._idle_watts):
                self._doubt(warning)
        self._run = RigSource(self.scenario, self._rig, library, self._check_idle)
        return self._run

    def _doubt(self, warning: str) -> None:
        warn(warning)
        self._doubts.append(f"{warning}.")

    def _surely_off(self) -> dict[str, bool]:
        sources = filter(None, (*self._rehearsals, self._run))
        return {name: sure for source in sources for name, sure in source.surely_off.items()}

    def _check_idle(self, watts: float) -> None:
        """Warn of power at the very start that no load of the scenario accounts for."""
        if len(self._rehearsals) + bool(self._run) > 1:  # something may run on after a rehearsal
            return
        models, wirings = self.scenario.models, self._devices.settings.appliances
        unwired = sum(abs(model.watts) for name, model in models.items() if name not in wirings)
        self._idle_watts = max(abs(watts), unwired)
        if abs(watts) > _STRAY_WATTS + 2 * unwired:
            self._doubt(
                f"{abs(watts):,.0f} W flow with every switch off. Unless a load outside the rig draws that, "
                "an appliance is on: its contact is stuck, or its `active` is wrong"
            )

    def simulated(self) -> Iterable[str]:
        wirings = self._devices.settings.appliances
        return (
            name for name in self.scenario.models if name in wirings and wirings[name].kind == "simulated"
        )

    def volts(self) -> Mapping[str, float]:
        return self._run.volts if self._run else {}

    def annotated(self, result: Result, scorer: Scorer, taught: bool) -> Result:
        result, run = super().annotated(result, scorer, taught), self._run
        daqs = [source.daq for source in (*self._rehearsals, run) if source and source.daq]
        wirings = self._devices.settings.appliances
        facts = RigFacts(
            device=self._devices.settings.daq.device,
            switches={name: wirings[name].kind for name in self.scenario.models if name in wirings},
            reference_watts="estimated from the library" if taught else "estimated from the rehearsal",
            widest_window=widest_window(result.truth),
            latency_uncertainty=latency_uncertainty(result.truth),
            buffering_max=max(scorer.buffering, default=None),
            clipped_samples=sum(daq.clipped_samples for daq in daqs),
            commands=run.commands if run else 0,
            unverified_commands=run.unverified_commands if run else 0,
            command_lateness_max=run.max_lateness if run else 0.0,
            dry_run=self._devices.dry,
        )
        gapped = (name for source in self._rehearsals if source.gaps for name in source.scenario.models)
        lost = (
            f"Samples were lost in the rehearsal of {name}, so it may be taught badly."
            for name in dict.fromkeys(gapped)
        )
        misplaced = (
            f"The current also followed {name}'s switch on {' and '.join(lines)}, "
            f"but its `phase` is {self.scenario.settings.appliances[name].phase}."
            for name, lines in (run.elsewhere if run else {}).items()
        )
        unsure = [name for name, sure in self._surely_off().items() if not (sure or name in self._alarmed)]
        notes = (
            *[_DRY] * facts.dry_run,
            *self._doubts,
            *(f"Make sure that {name} is off: the current could not confirm it." for name in unsure),
            *lost,
            *misplaced,
            *result.notes,
            *(() if result.error else _notes(self.scenario, result, facts)),
        )
        return replace(result, rig=facts, rate=daqs[-1].rate, notes=notes)


def _notes(scenario: Scenario, result: Result, facts: RigFacts) -> Iterator[str]:
    real = [name for name, kind in facts.switches.items() if kind != "simulated"]
    if ignored := list(_ignored(scenario, real)):
        yield f"A {'real ' * facts.dry_run}rig ignores the scenario's {', '.join(ignored)}."
    if unwired := [name for name in scenario.models if name not in facts.switches]:
        yield f"Taken to be running on the bench, and neither switched nor simulated: {', '.join(unwired)}."
    matches = result.matching.matches
    timed = sum(pair.timed for pair in matches)
    if timed and facts.latency_uncertainty:
        yield (
            f"Latencies count from the change in the current, not from the command, and are uncertain by "
            f"up to {facts.latency_uncertainty * 1000:.1f} ms."
        )
    if timed < len(matches):
        yield (
            f"Left out of the latencies: {len(matches) - timed} of {len(matches)} edges, "
            f"whose true times are windows up to {facts.widest_window:.2f} s wide."
        )
    if facts.buffering_max is not None:
        yield f"Wall latencies leave out up to {facts.buffering_max * 1000:.0f} ms of buffering in the DAQ."
    real = [name for name in real if name not in scenario.settings.unmetered]
    if real and result.energy:
        yield f"The true watts of {', '.join(real)} are {facts.reference_watts}, not metered."
        if untaught := [name for name in real if name not in result.library.appliances]:
            yield f"For want of that, the models give the watts of {', '.join(untaught)}."
    if facts.unverified_commands:
        yield (
            f"The current could not confirm {facts.unverified_commands} of {facts.commands} commands, "
            "which are taken as carried out."
        )
    if facts.command_lateness_max > _LATE:
        yield f"Commands went out up to {facts.command_lateness_max:.2f} s late, as the truth shows."
    if facts.clipped_samples > (result.metrics["clipped_samples"] or 0):  # the voltage's, or in a rehearsal
        yield (
            f"{facts.clipped_samples} samples were clipped, which falsifies watts and signatures: "
            "raise the input's range, or use a less sensitive probe."
        )


def _ignored(scenario: Scenario, real: Sequence[str]) -> Iterator[str]:
    settings = scenario.settings
    if "phases" in (keys := settings.mains.model_fields_set):
        yield from (f"mains.{key}" for key in sorted(keys - {"phases"}))
    elif "mains" in settings.model_fields_set:
        yield "mains"
    yield from (f"sensor.{key}" for key in sorted(settings.sensor.model_fields_set - {"rate"}))
    if pinned := [name for name in real if any(each.stages for each in scenario.switchings[name])]:
        yield f"stage times for {' and '.join(pinned)}"
