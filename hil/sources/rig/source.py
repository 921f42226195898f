"""The source for one acquisition on a rig, with its switching: a rehearsal, or the run itself."""

import asyncio
import math
import sys
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from hil.errors import RigError
from hil.graph import Stream
from hil.messages import Block, BusVoltage, Calibration, Cycles, Draw, Frame, Gap, StreamInfo, Truth
from hil.nilm.identify.library import Library
from hil.nilm.power.cycles import CycleMeter
from hil.rig.ni.acquisition import open_daq
from hil.rig.protocols import Acquisition
from hil.runtime import Graph, Inbox
from hil.scenario.loading import Scenario
from hil.sim.appliance import SimulatedAppliance, join_currents
from hil.sim.behaviour import Timeline
from hil.sim.supply import Supplied, TimelineCursor
from hil.sources.rig.reference import ReferenceWatts
from hil.sources.rig.schedule import is_quick, reference_watts, schedule
from hil.sources.rig.sequencer import HeldRig, Sequencer
from hil.sources.rig.switch_verification import CurrentHistory, SwitchVerifier
from hil.sources.simulation import add_appliances, timelines, true_edges
from hil.text import plain

_DEAD_SECONDS = 1.0
_OUTAGE = 0.1  # seconds of samples without a cycle, after which the mains counts as dead
_NOTICEABLE_WAIT = 2.0
_REMEMBERED_BLOCKS = 1200
_BACKLOG = 50
"""Blocks that may wait for the pipeline before the DAQ's own buffer has to."""


class RigSource:
    """The DAQ's samples with the simulated appliances' current added, and the truth as it becomes known.

    The DAQ is read beyond the scenario's end, until the last off has been seen in the current.
    """

    def __init__(self, scenario: Scenario, rig: HeldRig, library: Library | None) -> None:
        self.scenario, self._rig = scenario, rig
        self.daq: Acquisition | None = None
        self.commands = self.unverified_commands = self.gaps = 0
        self.max_lateness = 0.0
        self._real = [name for name in scenario.models if name in rig.switches]
        self._watts = {name: reference_watts(name, scenario.models[name], library) for name in self._real}
        self._simulated = timelines(scenario, set(scenario.models) - set(self._real))
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED_BLOCKS)
        self._ended = False

    async def open(self, graph: Graph) -> Stream:
        await self._rest()
        settings = self._rig.settings.daq
        daq = self.daq = graph.resources.enter_context(open_daq(settings, self.scenario.settings.sensor.rate))
        graph.resources.enter_context(self._halting_on_failure())  # in case no actor starts
        self._rate, self._length = daq.rate, max(round(self.scenario.duration * daq.rate), 1)
        commands = {name: schedule(self.scenario, name) for name in self._real}
        self._sequencer = Sequencer(self._rig, commands, daq.now)
        measured = graph.actor("DAQ", lambda: self._acquire(daq))
        supply = graph.transform("supply", self._supply, measured)
        renderers = {each.name: SimulatedAppliance(each, daq.rate).draw for each in self._simulated}
        draws = list(add_appliances(graph, supply, renderers).values())
        bus = graph.zip("bus", _add_simulated_currents, supply, draws, _BACKLOG)
        inbox = Inbox[Frame | Draw]([measured, *draws])
        truth = graph.actor("switch verifier", lambda: self._verify(inbox), inbox)
        calibration = Calibration(daq.rate, settings.model_dump(mode="json", exclude={"grpc"}))
        info = StreamInfo(daq.rate, self._length, live=True, marks_clipping=True, calibration=calibration)
        return Stream(replace(info, now=daq.now, buffering=self._buffering), [bus], [truth])

    async def _rest(self) -> None:
        """Wait until every appliance will have rested by its first step."""
        interlock, switchings = self._rig.interlock, self.scenario.switchings
        firsts = {name: switchings[name][0].at for name in self._real if switchings[name]}
        waits = {name: interlock.rest_left(name) - at for name, at in firsts.items()}
        for name, wait in waits.items():
            if wait > _NOTICEABLE_WAIT:
                print(f"Waiting {wait:.0f} s for the min_off of {plain(name)}.", file=sys.stderr, flush=True)
        rested = time.monotonic() + max(waits.values(), default=0)
        while time.monotonic() < rested:
            interlock.check()
            await asyncio.sleep(0.05)

    @contextmanager
    def _halting_on_failure(self) -> Iterator[None]:
        """Start switching off when the block fails, since closing a sink or a lost DAQ takes seconds."""
        try:
            yield
        except BaseException:
            self._rig.interlock.halt()
            raise

    async def _acquire(self, daq: Acquisition) -> AsyncGenerator[Frame, None]:
        meter, dead_samples = CycleMeter(daq.rate), 0
        with self._halting_on_failure(), self._sequencer.running():  # any actor's failure cancels this one
            while not self._ended:
                samples = await daq.read()
                self._arrivals.append((samples.stop / daq.rate, daq.now()))
                cycles = meter.measure(samples)
                if isinstance(samples, Gap):
                    self.gaps += 1
                else:
                    dead_samples = 0 if len(cycles) else dead_samples + len(samples.voltage)
                if dead_samples > _DEAD_SECONDS * daq.rate:
                    raise RigError(
                        "there is no mains voltage: check the supply and the probe with `hil rig check`"
                    )
                yield Frame(samples, cycles)

    async def _supply(self, measured: Inbox[Frame]) -> AsyncGenerator[Supplied, None]:
        supply = MeasuredSupply(self._simulated, self._rate)
        async for frame in measured:
            if isinstance(samples := frame.samples, Block | Gap) and samples.start < self._length:
                yield supply.follow(samples.cut(samples.start, min(samples.stop, self._length)), frame.cycles)

    async def _verify(self, inbox: Inbox[Frame | Draw]) -> AsyncGenerator[Truth, None]:
        duration, planned = self.scenario.duration, deque(true_edges(self._simulated))
        history = CurrentHistory(self._rate)
        reference = ReferenceWatts(sorted(self.scenario.models), self._watts)
        quick = {name for name in self._real if is_quick(self._rig.settings.appliances[name])}
        verifier = SwitchVerifier(history, self._watts, quick)
        async for message in inbox:
            if not isinstance(message, Frame):
                reference.meter(message.usage)
                continue
            assert isinstance(message.samples, Block | Gap)
            finished, now = self._sequencer.finished(), message.samples.stop / self._rate
            if isinstance(message.samples, Block):
                history.add(message.samples, message.cycles)
            while self._sequencer.given:
                verifier.waiting.append(self._sequencer.given.popleft())
            while planned and planned[0].earliest <= now:
                yield planned.popleft()
            for verified in verifier.verify(now):
                command = verified.command
                self.commands += 1
                self.unverified_commands += not verified.seen
                self.max_lateness = max(self.max_lateness, command.earliest - command.scheduled.at)
                reference.change(command.scheduled.appliance, verified.changes)
                for edge, change in zip(verified.edges, verified.changes, strict=True):
                    if max(command.earliest, change.at) < duration:
                        yield edge
            if usage := reference.take(min(math.floor(verifier.known_until(now)), duration)):
                yield usage
            self._ended = finished and not verifier.waiting and message.samples.stop >= self._length
        if rest := reference.take(duration):
            yield rest

    def _buffering(self, time: float) -> float:
        """Return how long the sample of this time waited in the DAQ before it reached us."""
        arrived = min((arrived for stop, arrived in self._arrivals if stop >= time - 1e-9), default=time)
        return max(arrived - time, 0.0)


class MeasuredSupply:
    """The measured mains as the simulated appliances' supply, extrapolated from the last whole cycle."""

    def __init__(self, timelines: Sequence[Timeline], rate: float) -> None:
        self._rate = rate
        self._cursors = {timeline.name: TimelineCursor(timeline) for timeline in timelines}
        self._last = np.array([[0.0], [1 / 50], [0.0]])  # a cycle's end, length and rms
        self._alive_at = 0.0

    def follow(self, samples: Block | Gap, cycles: Cycles) -> Supplied:
        """Return the supply during these samples. Through a gap, the voltage is taken to go on as before."""
        time = np.arange(samples.start, samples.stop) / self._rate
        fresh = np.stack([cycles.end, cycles.end - cycles.start, np.abs(cycles.voltage[:, 1])])
        if len(cycles) or isinstance(samples, Gap):
            self._alive_at = samples.stop / self._rate
        elif samples.stop / self._rate - self._alive_at > _OUTAGE:
            self._last[2] = 0
        known = fresh if len(cycles) and not self._last[2, 0] else np.hstack([self._last, fresh])
        self._last = known[:, -1:]
        end, length, rms = known[:, np.maximum(known[0].searchsorted(time) - 1, 0)]
        phase = (time - end) / length
        voltage = (
            samples.voltage if isinstance(samples, Block) else math.sqrt(2) * rms * np.sin(math.tau * phase)
        )
        demands = {name: cursor.advance(time) for name, cursor in self._cursors.items()}
        frequency = 50 if known[1, -1] > 1 / 55 else 60
        return Supplied(
            {"L1": BusVoltage(samples.start, voltage, phase, rms)}, frequency, demands, {"L1": samples}
        )


def _add_simulated_currents(supplied: Supplied, draws: list[Draw]) -> Block | Gap:
    measured = supplied.measured["L1"]
    if isinstance(measured, Block):
        return replace(measured, current=measured.current + join_currents("L1", supplied, draws).current)
    assert measured
    return measured
