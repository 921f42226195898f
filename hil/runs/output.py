"""A rig's analogue output as a testbed, which plays another testbed's signal into a physical meter."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from hil.formats.waveforms.run_messages import RunHeader
from hil.nilm.identify.library import Library
from hil.rig.alarms import warn
from hil.rig.output.holding import GuardedOutput
from hil.rig.output.meter import Meter
from hil.rig.protocols import Devices
from hil.runs.testbed import Testbed
from hil.scoring.matching import latency_uncertainty, widest_window
from hil.scoring.result import Result, RigFacts
from hil.sinks.scorer import Scorer
from hil.sources.output import PlayedOut, SignalCheck

_DRY = "A dry run: virtual outputs played the signal, and hil's own pipeline stood in for the meter."


class OutputTestbed(Testbed):
    """Refuses a signal that the rig cannot play. Without a `meter`, as in a dry run, our pipeline is judged.

    Rehearsals are simulated, and never leave the outputs.
    """

    def __init__(self, played: Testbed, devices: Devices, meter: Meter | None) -> None:
        super().__init__(played.scenario)
        self._played, self._output, self._meter = played, GuardedOutput(devices), meter
        self.library, self.exact_truth = played.library, played.exact_truth
        self._run: PlayedOut | None = None
        with played.held():
            self._signal = SignalCheck.of(played.source(None), self._output.settings, played.name)
        if devices.markers(self._output.switches).marked():
            with self._output.held():  # a meter may not answer its call while a killed run's DC is on it
                pass

    @property
    def started(self) -> bool:
        return bool(self._run and self._run.started)

    def header(self) -> RunHeader:
        return self._played.header()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._played.held(), self._output.held():
            for warning in self._output.warnings:
                warn(warning)
            yield

    def source(self, library: Library | None) -> PlayedOut:
        self._run = PlayedOut(self._played.source(library), self._signal, self._output)
        if self._meter:
            self._meter.prepare(self._run.now, library)
        return self._run

    def volts(self) -> Mapping[str, float]:
        return self._played.volts()

    def annotated(self, result: Result, scorer: Scorer, taught: bool) -> Result:
        result = self._played.annotated(result, scorer, taught)
        device = self._output.devices.settings.daq.device
        facts = RigFacts(
            device=device,
            switches={},
            reference_watts="those of the signal that was played",
            widest_window=widest_window(result.truth),
            latency_uncertainty=latency_uncertainty(result.truth),
            buffering_max=None,
            clipped_samples=0,
            commands=0,
            unverified_commands=0,
            command_lateness_max=0.0,
            dry_run=self._output.devices.dry,
        )
        peaks = ", ".join(f"{volts:.3g} V on {channel}" for channel, volts in self._signal.peaks.items())
        notes = [f"Played out of {device}, with peaks of {peaks}."]
        if facts.dry_run:
            notes.insert(0, _DRY)
        return replace(result, rig=facts, notes=(*notes, *result.notes))
