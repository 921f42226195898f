"""The source for one acquisition on a rig, with its switching: a rehearsal, or the run itself."""

import math
from collections import deque
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hil.errors import RigError
from hil.graph import Stream
from hil.messages import Block, Calibration, Cycles, Draw, Frame, Gap, StreamInfo, Truth
from hil.nilm.identify.library import Library
from hil.nilm.power.cycles import CycleMeter
from hil.nilm.power.mains import is_mains_voltage
from hil.rig import probes
from hil.rig.history import SLACK, CurrentHistory
from hil.rig.interlock import announce_rest
from hil.rig.protocols import Acquisition
from hil.runtime import Graph, Inbox
from hil.scenario.loading import Scenario
from hil.sim.appliance import SimulatedAppliance, join_currents
from hil.sim.supply import Supplied
from hil.sources.rig.reference import ReferenceWatts
from hil.sources.rig.schedule import reference_watts, schedule
from hil.sources.rig.sequencer import HeldRig, Sequencer
from hil.sources.rig.supply import MeasuredSupply
from hil.sources.rig.switch_verification import AFTER, SwitchVerifier
from hil.sources.simulation import add_appliances, timelines, true_edges

_DEAD_SECONDS = 1.0
_REMEMBERED_BLOCKS = 1200
_BACKLOG = 50
"""Blocks that may wait for the pipeline before the DAQ's own buffer has to."""


class RigSource:
    """The DAQ's samples with the simulated appliances' current added, and the truth as it becomes known.

    It gives the scenario's lines, and verifies the switching on all that the rig measures.
    The DAQ is read beyond the scenario's end, until the last off has been seen in the current.
    `on_idle` is given the watts that flow before the first command.
    """

    def __init__(
        self,
        scenario: Scenario,
        rig: HeldRig,
        library: Library | None,
        on_idle: Callable[[float], None],
        rehearsal: bool = False,
    ) -> None:
        self.scenario, self._rig, self._settings = scenario, rig, rig.devices.settings
        self.daq: Acquisition | None = None
        self.commands = self.unverified_commands = self.gaps = 0
        self.max_lateness = 0.0
        self.elsewhere: dict[str, tuple[str, ...]] = {}
        """For a real appliance, the lines other than its own on which the current followed."""
        self.volts: dict[str, float] = {}
        """What each simulated appliance gets, as first measured."""
        self.surely_off: dict[str, bool] = {}
        """For each real appliance that has been switched off, whether the current confirmed that."""
        self._lines, wirings = scenario.settings.mains.lines, self._settings.appliances
        wired = [name for name in scenario.models if name in wirings]
        self._metered = sorted(set(wired) - set(scenario.settings.unmetered))
        self._real = [name for name in wired if name in rig.switches]
        self._watts = {name: reference_watts(scenario, name, library) for name in self._real}
        self._simulated = timelines(scenario, set(wired) - set(self._real))
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED_BLOCKS)
        self._unverified_arrivals: deque[float] = deque()
        self._rehearsal, self._on_idle = rehearsal, on_idle

    async def open(self, graph: Graph) -> Stream:
        await self._rest()
        settings, devices = self._settings.daq, self._rig.devices
        opening = devices.open_daq(self.scenario.settings.sensor.rate, self._rehearsal)
        daq = self.daq = graph.resources.enter_context(opening)
        graph.resources.enter_context(self._rig.interlock.halting_on_failure())  # in case no actor starts
        self._rate, self._length = daq.rate, max(round(self.scenario.duration * daq.rate), 1)
        commands = {name: schedule(self.scenario, name) for name in self._real}
        self._sequencer = Sequencer(self._rig, commands, daq.now)
        measured = graph.actor("DAQ", lambda: self._acquire(daq))
        supply = graph.transform("supply", self._supply, measured)
        renderers = {each.name: SimulatedAppliance(each, daq.rate).draw for each in self._simulated}
        draws = add_appliances(graph, supply, renderers)
        buses = [
            graph.zip(
                f"bus {line}" if len(self._lines) > 1 else "bus",
                partial(_add_simulated_currents, line),
                supply,
                [draws[each.name] for each in self._simulated if line in each.connection.lines],
                _BACKLOG,
            )
            for line in self._lines
        ]
        inbox = Inbox[list[Frame] | Draw]([measured, *(draws[n] for n in draws if n in self._metered)])
        truth = graph.actor("switch verifier", lambda: self._verify(inbox), inbox)
        calibration = Calibration(daq.rate, settings.model_dump(mode="json", exclude={"grpc"}), devices.dry)
        info = StreamInfo(
            daq.rate, self._length, phases=self._lines, marks_clipping=True, calibration=calibration
        )
        if devices.clock.paced:
            info = replace(info, live=True, now=daq.now, buffering=self._buffering)
        return Stream(info, buses, [truth])

    async def _rest(self) -> None:
        """Wait until every appliance will have rested by its first step."""
        interlock, switchings = self._rig.interlock, self.scenario.switchings
        firsts = {name: switchings[name][0].at for name in self._real if switchings[name]}
        waits = {name: interlock.rest_left(name) - at for name, at in firsts.items()}
        for name, wait in waits.items():
            announce_rest(name, wait)
        clock = self._rig.devices.clock
        rested = clock.now() + max(waits.values(), default=0)
        while clock.now() < rested:
            interlock.check()
            await clock.wait(0.05)

    async def _acquire(self, daq: Acquisition) -> AsyncGenerator[list[Frame], None]:
        """Yield a frame of each measured line at a time."""
        meters = {line: CycleMeter(daq.rate) for line in daq.phases}
        dead_samples, unchecked, stop = dict.fromkeys(self._lines, 0), [*self._lines], 0
        # Any actor's failure cancels this one.
        with self._rig.interlock.halting_on_failure(), self._sequencer.running():
            while stop < self._length or self._sequencer.last_move + SLACK + AFTER > stop / daq.rate:
                read = dict(zip(daq.phases, await daq.read(), strict=True))
                first = read[daq.phases[0]]
                stop, arrived = first.stop, daq.now()
                self._arrivals.append((stop / daq.rate, arrived))
                self._unverified_arrivals.append(arrived)
                cycles = {line: meters[line].measure(samples) for line, samples in read.items()}
                self.gaps += isinstance(first, Gap)
                unchecked = [line for line in unchecked if not self._is_mains(line, cycles[line])]
                if not (unchecked or self._sequencer.released):
                    self._on_idle(sum(float(np.median(each.watts)) for each in cycles.values() if len(each)))
                    self._sequencer.released = True
                for line in self._lines if isinstance(first, Block) else ():
                    dead_samples[line] = (
                        0 if len(cycles[line]) else dead_samples[line] + first.stop - first.start
                    )
                if dead := [line for line in self._lines if dead_samples[line] > _DEAD_SECONDS * daq.rate]:
                    where = f" on {' and '.join(dead)}" if len(read) > 1 else ""
                    remedy = "check the supply and the probe with `hil rig check`"
                    raise RigError(f"there is no mains voltage{where}: {remedy}")
                yield [Frame(read[line], cycles[line], phase=line) for line in read]

    def _is_mains(self, line: str, cycles: Cycles) -> bool:
        """Return whether there are cycles, or raise if no supply has their voltage."""
        if len(cycles) and not is_mains_voltage(volts := float(np.median(cycles.voltage[:, 1].real))):
            daq = self._settings.daq
            raise RigError(probes.of_line(daq, line, probes.wrong_scale(daq, line, volts)))
        return bool(len(cycles))

    async def _supply(self, measured: Inbox[list[Frame]]) -> AsyncGenerator[Supplied, None]:
        supply = MeasuredSupply(self._simulated, self._lines, self._rate, self._length)
        self.volts = supply.volts
        async for frames in measured:
            if supplied := supply.follow(frames):
                yield supplied

    async def _verify(self, inbox: Inbox[list[Frame] | Draw]) -> AsyncGenerator[Truth, None]:
        duration, planned = self.scenario.duration, deque(true_edges(self._simulated))
        histories = {line: CurrentHistory(self._rate) for line in self._settings.daq.phases}
        reference = ReferenceWatts(self._metered, self._watts)
        verifier = SwitchVerifier(histories, self._watts, self._settings.appliances)
        self.surely_off = verifier.surely_off
        async for message in inbox:
            if isinstance(message, Draw):
                reference.meter(message.usage)
                continue
            samples = message[0].samples
            assert isinstance(samples, Block | Gap)
            self._sequencer.check()
            now, arrived = samples.stop / self._rate, self._unverified_arrivals.popleft()
            for frame in message:
                if isinstance(frame.samples, Block):
                    histories[frame.phase].add(frame.samples, frame.cycles)
            # Not the later commands, so that no verdict depends on how far the DAQ is ahead.
            while self._sequencer.given and self._sequencer.given[0].earliest <= arrived:
                verifier.waiting.append(self._sequencer.given.popleft())
            while planned and planned[0].earliest <= now:
                yield planned.popleft()
            for verified in verifier.verify(now):
                command = verified.command
                self.commands += 1
                self.unverified_commands += not verified.seen
                self.max_lateness = max(self.max_lateness, command.earliest - command.scheduled.at)
                if verified.elsewhere:
                    self.elsewhere[command.scheduled.appliance] = verified.elsewhere
                reference.change(command.scheduled.appliance, verified.changes)
                for edge, change in zip(verified.edges, verified.changes, strict=True):
                    if max(command.earliest, change.at) < duration:
                        yield edge
            if usage := reference.take(min(math.floor(verifier.known_until(now)), duration)):
                yield usage
        if rest := reference.take(duration):
            yield rest

    def _buffering(self, time: float) -> float:
        """Return how long the sample of this time waited in the DAQ before it reached us."""
        arrived = min((arrived for stop, arrived in self._arrivals if stop >= time - 1e-9), default=time)
        return max(arrived - time, 0.0)


def _add_simulated_currents(line: str, supplied: Supplied, draws: list[Draw]) -> Block | Gap:
    measured = supplied.measured[line]
    if isinstance(measured, Gap):
        return measured
    return replace(measured, current=measured.current + join_currents(line, supplied, draws).current)
