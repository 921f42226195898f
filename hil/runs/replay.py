"""A run's recording as a testbed, to judge it again with a scenario's pipeline and expectations."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from hil.errors import InputError, RigError, option
from hil.formats.in_memory import is_path, name_of
from hil.formats.labels import AnyLabels
from hil.formats.meters.reading import is_table
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.reading import AnyRecording, OpenRecording, open_recording, reading
from hil.formats.waveforms.run_messages import RunHeader
from hil.formats.waveforms.runs import RECORDING, RecordedRun, read_run
from hil.messages import READING_PERIOD, Block, Gap, Usage
from hil.nilm.identify.library import Library
from hil.runs.testbed import Testbed
from hil.scenario.loading import Scenario
from hil.scoring.labels import labels_of
from hil.scoring.result import Result
from hil.sim.sensor import clipped_samples
from hil.sinks.scorer import Scorer
from hil.sources.playback import Playback


class _RecordedTestbed(Testbed):
    _recording: OpenRecording

    def __init__(self, scenario: Scenario, given: AnyRecording) -> None:
        super().__init__(scenario)
        self._path = name_of(given, "replay")
        if is_path(given) and self._path.is_dir():
            self._path /= RECORDING
        if scenario.settings.sensor.period:
            raise InputError(
                f"{scenario.name} has a smart meter, and {option('replay')} takes waveforms; "
                "give its table to `hil disaggregate`"
            )

    @property
    def name(self) -> str:
        return str(self._path)

    @property
    def phases(self) -> tuple[str, ...]:
        return self._recording.phases


class ReplayTestbed(_RecordedTestbed):
    """A testbed that plays a run's recording or folder. It refuses a recording of another scenario."""

    def __init__(
        self, scenario: Scenario, given: AnyRecording, start: float | None = None, stop: float | None = None
    ) -> None:
        super().__init__(scenario, given)
        self._between = start, stop, scenario.settings.tolerance
        path, run = self._path, None
        if is_path(given):
            with open_recording(path, RecordingLayout()) as recording, reading(path):
                run = read_run(path) if path.suffix.lower() == ".tdms" else None
        if run is None:
            raise InputError(
                f"{path}: holds no truth, as `hil run --out` did not record it; "
                f"give its labels with {option('truth', 'FILE')}, "
                "or score it with `hil detect --truth LABELS.csv`"
            )
        if difference := _difference(run.header, scenario):
            raise InputError(f"{path}: is not a recording of this scenario: {difference}")
        self._maker = "a dry run" if run.calibration and run.calibration.dry_run else "a rig"
        if run.calibration and scenario.settings.faults:
            raise InputError(
                f"{path}: {self._maker} recorded it, and a replay cannot add the scenario's faults"
            )
        self._run, self._recording, self.library = run, recording, run.library or Library()
        self._same_conditions = not run.calibration and run.header.conditions == scenario.header().conditions

    @property
    def seed(self) -> int:
        return self._run.header.seed

    def header(self) -> RunHeader:
        return replace(self._run.header, rate=self._recording.rate)

    @contextmanager
    def held(self) -> Iterator[None]:
        with open_recording(self._path, RecordingLayout()) as whole:
            self._recording = whole.between(*self._between)
            yield
        if fault := self._fault():
            raise RigError(fault)

    def source(self, library: Library | None) -> Playback:
        run, recording = self._run, self._recording
        edges = [edge for edge in run.truth if not self._fault() or edge.earliest < recording.duration]
        played = Playback.of_recording(
            recording, [*edges, *_reference(run, self.scenario.settings.unmetered)]
        )
        if recording.listed_clipped is None:
            if not self._same_conditions:
                return played
            played = replace(played, samples=self._marked())
        return replace(played, info=replace(played.info, marks_clipping=True))

    def volts(self) -> Mapping[str, float]:
        return {} if self._run.calibration else super().volts()

    def annotated(self, result: Result, scorer: Scorer, taught: bool) -> Result:
        run = self._run
        notes = [
            f"Replayed from {self._path}" + (f", which {self._maker} recorded." if run.calibration else ".")
        ]
        if not (run.calibration or self._same_conditions):
            notes.append(
                "It was recorded with other mains, faults or sensor; a replay cannot change the signal."
            )
        if names := _remodelled(run.header, self.scenario.header()):
            notes.append(
                f"It was recorded with another model, `watts` or `phase` for {', '.join(names)}; "
                "a replay cannot change the signal or the truth."
            )
        unmetered = self.scenario.settings.unmetered
        if known := [name for name in unmetered if name in result.library.appliances]:
            notes.append(f"Its library knows {', '.join(known)}, unlike that of a run with them `unmetered`.")
        lacking = [name for name in run.header.appliances if name not in (*unmetered, *run.usages)]
        if lacking and run.usages:
            notes.append(f"It holds no true watts of {', '.join(lacking)}, so energy is not measured.")
        notes += result.notes
        if run.ending and run.ending.notes:  # which may name another detector, or a meter
            notes += (f"Of the recorded run: {note}" for note in run.ending.notes)
            notes.append(
                f"The replay judged {', '.join(each.name for each in result.provenance.algorithms)}."
            )
        duration = self._recording.duration if result.error else run.header.duration
        return replace(result, seed=self.seed, duration=duration, notes=tuple(notes))

    def _marked(self) -> Iterator[Block | Gap]:
        """Mark the clipped samples by the scenario's sensor, since the first release listed none."""
        sensor, faults = self.scenario.settings.sensor, self.scenario.settings.faults
        for each in self._recording.blocks:
            yield (
                each
                if isinstance(each, Gap)
                else replace(each, clipped=clipped_samples(each, sensor, faults))
            )

    def _fault(self) -> str | None:
        ending, held, planned = self._run.ending, self._recording.duration, self._run.header.duration
        extent = f"{held:.1f} s of {planned:g} s"
        if ending is None:
            return f"{self._path} was cut short: it holds {extent}, and its run never ended"
        if ending.error:
            short = f" was cut short at {extent}" if held < planned - 1 else ""
            return f"{self._path}{short}: its run ended in an error: {ending.error}"
        return None


class LabelledTestbed(_RecordedTestbed):
    """A testbed that plays any recording, with labels as its truth. The scenario's steps have no part.

    The recording stays open among `files`, since opening a CSV file parses all of it.
    """

    exact_truth = False

    def __init__(self, scenario: Scenario, given: AnyRecording, truth: AnyLabels, files: ExitStack) -> None:
        super().__init__(scenario, given)
        try:
            opened = files.enter_context(
                open_recording(self._path if is_path(given) else given, RecordingLayout(), "replay")
            )
            self._recording, summary = opened.inspected()
        except InputError as error:
            hint = "options for reading go to `hil detect --save COPY.npz`, whose copy a replay takes"
            helps = self._path.is_file() and not is_table(self._path)
            raise InputError(f"{error}\n{hint}" if helps else str(error)) from error
        labels, warnings = labels_of(self._path, self._recording.duration, truth, scenario.models)
        self._edges, self._warnings = [each.edge for each in labels], (*summary.warnings, *warnings)

    def header(self) -> RunHeader:
        rate, duration = self._recording.rate, self._recording.duration
        return replace(super().header(), rate=rate, duration=duration, conditions="", models={})

    def source(self, library: Library | None) -> Playback:
        return Playback.of_recording(self._recording, self._edges)

    def volts(self) -> Mapping[str, float]:
        return {}

    def annotated(self, result: Result, scorer: Scorer, taught: bool) -> Result:
        note = f"Replayed from {self._path}, with its labels in place of the scenario's steps."
        return replace(
            result, duration=self._recording.duration, notes=(note, *self._warnings, *result.notes)
        )


def _difference(recorded: RunHeader, scenario: Scenario) -> str | None:
    given, played = scenario.header(), f"it played {recorded.scenario!r}"
    if recorded.appliances != given.appliances:
        return f"{played}, with the appliances {', '.join(recorded.appliances) or 'none'}"
    if recorded.steps != (scenario.first_digest() if recorded.models is None else given.steps):
        hint = f"; if they are random, give {option('seed', recorded.seed)}"
        return f"{played}, with other steps{hint if recorded.seed != given.seed else ''}"
    # A duration that is not stated follows from the models, and a real appliance's may have been refitted.
    if recorded.duration != given.duration and (
        scenario.settings.duration or not _remodelled(recorded, given)
    ):
        return f"{played} for {recorded.duration:g} s, not {given.duration:g} s"
    return None


def _remodelled(recorded: RunHeader, given: RunHeader) -> list[str]:
    """Return the appliances that are known to have had another model."""
    now = given.models or {}
    return [name for name, digest in (recorded.models or {}).items() if now.get(name) != digest]


def _reference(run: RecordedRun, unmetered: Collection[str]) -> list[Usage]:
    """Return the true watts, if the recording has every metered appliance's from start to end."""
    usages = [run.usages.get(name) for name in run.header.appliances if name not in unmetered]
    whole = [
        usage
        for usage in usages
        if usage and np.array_equal(np.rint(usage.time / READING_PERIOD), np.arange(len(usage.time)))
    ]
    rows = min((len(usage.time) for usage in whole), default=0)
    if not whole or len(whole) < len(usages) or (rows + 2) * READING_PERIOD < run.header.duration:
        return []
    return [Usage.side_by_side([usage[:rows] for usage in whole])]
