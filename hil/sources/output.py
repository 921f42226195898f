"""A source whose samples leave the DAQ's outputs, and go on to the pipeline once they have."""

from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hil.errors import InputError, RigError, option
from hil.graph import Source, Stream, run_graph
from hil.messages import Block, Floats, Gap, Samples, StreamInfo, TrueEdge, Truth
from hil.protocols import Sink
from hil.rig.output import ramps
from hil.rig.output.holding import GuardedOutput
from hil.rig.output.player import BLOCK_SECONDS
from hil.rig.settings import Output
from hil.runtime import Actor, Channel, Graph, Inbox

_POLL = 0.01
_BACKLOG = 1000  # blocks by which the pipeline may fall behind before the output runs dry


class SignalCheck(Sink):
    """Refuses a signal that the output cannot play, and keeps only its peaks, its start and its end."""

    name, lossless = "signal check", True

    def __init__(self, settings: Output, name: str) -> None:
        self._settings, self._name = settings, name
        self._peaks: dict[int, tuple[float, float]] = {}
        self._first_edge = np.inf

    @classmethod
    def of(cls, source: Source, settings: Output, name: str) -> "SignalCheck":
        run_graph(source, None, [check := cls(settings, name)])
        return check

    def on_start(self, stream: StreamInfo) -> None:
        self.rate, self.phases, self.length = stream.rate, stream.phases, 0
        if len(stream.phases) > (lines := len(self._settings.voltage)):
            raise self._refusal(
                f"its {len(stream.phases)} lines need {2 * len(stream.phases)} analogue outputs, but the rig "
                f"file has {2 * lines}: list one for each line under `output.voltage` and `output.current`"
            )
        self._openings = [np.empty(0)] * 2 * len(stream.phases)
        self._closings = list(self._openings)

    def on_samples(self, samples: Samples, phase: str) -> None:
        if isinstance(samples, Gap):
            raise self._refusal(
                f"has a gap at {samples.start / self.rate:g} s ({samples.cause}), which a wire cannot carry; "
                f"drop any fault that loses samples, as with {option('set', 'faults=[]')}"
            )
        assert isinstance(samples, Block)
        kept, self.length = round(ramps.LONGEST * self.rate), samples.stop
        for row, values in enumerate((samples.voltage, samples.current), 2 * self.phases.index(phase)):
            sizes = np.nan_to_num(np.abs(values), nan=np.inf, posinf=np.inf)
            if sizes[at := int(sizes.argmax())] > self._peaks.get(row, (-1, 0))[0]:
                self._peaks[row] = float(sizes[at]), (samples.start + at) / self.rate
            self._openings[row] = np.concatenate([self._openings[row], values[:kept]])[:kept]
            self._closings[row] = np.concatenate([self._closings[row], values[-kept:]])[-kept:]

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, TrueEdge):
            self._first_edge = min(self._first_edge, truth.earliest)

    def on_end(self) -> None:
        if (quiet := min(self._first_edge, self.length / self.rate)) < ramps.SHORTEST:
            raise self._refusal(
                f"needs {ramps.SHORTEST:g} s without an edge at its start, which the ramp repeats, but has "
                f"{max(quiet, 0):.3g} s; switch later, or make the appliance `running`"
            )
        if excesses := list(self._excesses()):
            raise InputError("\n".join(excesses))
        self.opening = np.array(self._openings)[:, : int(quiet * self.rate)]
        self.closing = np.array(self._closings)[:, -round(ramps.SHORTEST * self.rate) :]

    @property
    def peaks(self) -> dict[str, float]:
        """The most volts that each played output gives."""
        channels = list(self._settings.channels.values())
        return {channels[n].channel: peak / abs(channels[n].scale) for n, (peak, _) in self._peaks.items()}

    def _excesses(self) -> Iterator[str]:
        for row, (name, channel) in enumerate(self._settings.channels.items()):
            peak, at = self._peaks.get(row, (0, 0))
            if (volts := peak / abs(channel.scale)) > channel.most:
                key, unit = "range" if channel.most == channel.range else "limit", "VA"[row % 2]
                yield (
                    f"{self._name}: the {name} reaches {peak:.4g} {unit} at {at:.3f} s, or {volts:.4g} V "
                    f"on {channel.channel}, beyond its `{key}` of {channel.most:g} V; it needs a `scale` "
                    f"over {peak / channel.most:.4g}, to which the meter must be set too"
                )

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{self._name}: {reason}")


class PlayedOut:
    """Another source, played between two ramps. Its time 0 is that source's first sample."""

    def __init__(self, source: Source, signal: SignalCheck, output: GuardedOutput) -> None:
        self._source, self._signal, self._output, self._player = source, signal, output, output.player
        self._scales = np.array([[each.scale] for each in output.settings.channels.values()])
        self._first = ramps.lead_in_length(signal.rate, output.settings.settle)
        self._passed = 0.0
        self.started = False

    def now(self) -> float | None:
        """Return the time of the sample that is leaving the device, or None unless it plays. It blocks."""
        position = self._player.position()
        return None if position is None else (position - self._first) / self._signal.rate

    async def open(self, graph: Graph) -> Stream:
        stream = await self._source.open(graph)
        inboxes = [Inbox([each]) for each in stream.samples]
        ahead = graph.actor("output", partial(self._write, inboxes), *inboxes, capacity=_BACKLOG)
        inbox, lines = Inbox([ahead]), [Channel[Samples]() for _ in inboxes]
        graph.actors.append(Actor("output clock", partial(self._follow, inbox, lines), [inbox], lines))
        # Decisions already bear the output's time. How long the bench then takes is not the meter's latency.
        info = replace(
            stream.info,
            live=self._output.devices.clock.paced,
            now=lambda: self._passed,
            buffering=lambda time: self._passed - time,
        )
        return replace(stream, info=info, samples=lines)

    async def _write(self, inboxes: Sequence[Inbox[Samples]]) -> AsyncGenerator[Sequence[Block], None]:
        signal, rate = self._signal, self._signal.rate
        seconds = (self._first + signal.length) / rate + ramps.HOLD + ramps.RAMP
        with self._output.interlock.halting_on_failure():
            self.started = True
            self._output.turn_on(seconds, rate)
            await self._put(ramps.lead_in(signal.opening, rate, self._output.settings.settle))
            async for first in inboxes[0]:
                lines = [first, *[await anext(each) for each in inboxes[1:]]]
                blocks = [each for each in lines if isinstance(each, Block)]
                if len(blocks) < len(lines):
                    raise RigError("the signal has a gap, which it had not when it was checked")
                for start in range(blocks[0].start, blocks[0].stop, step := round(BLOCK_SECONDS * rate)):
                    parts = [each.cut(start, min(start + step, each.stop)) for each in blocks]
                    await self._put([np.array([row for p in parts for row in (p.voltage, p.current)])])
                    yield parts
            await self._put(ramps.lead_out(signal.closing, rate))
            self._player.finish()

    async def _put(self, stretches: Iterable[Floats]) -> None:
        """Give the player these volts and amperes. Lines that the signal lacks stay at 0 V."""
        for values in stretches:
            while not self._player.has_room:
                await self._wait()
            self._player.put(np.pad(values, [(0, len(self._scales) - len(values)), (0, 0)]) / self._scales)

    async def _follow(self, inbox: Inbox[Sequence[Block]], lines: Sequence[Channel[Samples]]) -> None:
        rate = self._signal.rate
        with self._output.interlock.halting_on_failure():
            async for blocks in inbox:
                await self._wait_for(blocks[0].stop)
                self._passed = blocks[0].stop / rate
                for line, block in zip(lines, blocks, strict=True):
                    await line.send(block)
            await self._wait_for(self._signal.length + round((ramps.HOLD + ramps.RAMP) * rate))

    async def _wait_for(self, index: int) -> None:
        self._output.interlock.check()
        while self._player.generated < self._first + index:
            await self._wait()

    async def _wait(self) -> None:
        self._output.interlock.check()
        clock = self._output.devices.clock
        await clock.wait(_POLL if clock.paced else BLOCK_SECONDS)
