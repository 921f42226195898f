"""Hand-made mains signals, for the faults that the simulator's appliances do not show."""

import numpy as np

from hil.graph import run_graph
from hil.messages import Block, StreamInfo, Usage
from hil.nilm.identify.overlap import examples_alone
from hil.pipeline.chain import Pipeline
from hil.pipeline.settings import PipelineSettings
from hil.protocols import Sink
from hil.sinks.collectors import FrameCollector, Teacher
from hil.sources.playback import Playback


def frames(settings, rate, blocks, triggered=False, library=None):
    collector = FrameCollector()
    run_graph(Playback(StreamInfo(rate), blocks), Pipeline(settings, library, triggered), [collector])
    return collector.frames


def cut_edges(blocks, rate, settings, triggered=False):
    teacher = Teacher()
    run_graph(Playback(StreamInfo(rate), blocks), Pipeline(settings, None, triggered), [teacher])
    return teacher.windows["L1"]


def learn(name, blocks, rate, settings, triggered=False):
    return examples_alone(name, cut_edges(blocks, rate, settings, triggered))


class Listener(Sink):
    """Keeps all that a source gives."""

    def __init__(self, source):
        self.samples, self.edges, self.usages = [], [], []
        run_graph(source, None, [self])

    def on_start(self, stream):
        self.length = stream.length

    def on_samples(self, samples, phase):
        self.samples.append(samples)

    def on_truth(self, truth):
        (self.usages if isinstance(truth, Usage) else self.edges).append(truth)


class Bus:
    """Loads are added as envelopes of watts: numbers, or arrays over `time`."""

    def __init__(self, seconds=6, rate=6250, hertz=50, volts=230, seed=0):
        self.rate, self.rng = rate, np.random.default_rng(seed)
        self.time = np.arange(int(seconds * rate)) / rate
        self.phase = 2 * np.pi * hertz * self.time + 1
        self.volts = volts
        self.sag = np.ones_like(self.time)
        self.current = self.rng.normal(0, 0.01, len(self.time))

    def on(self, start, stop=np.inf):
        return ((self.time >= start) & (self.time < stop)).astype(float)

    def ramp(self, start, stop):
        return np.clip((self.time - start) / (stop - start), 0, 1)

    def flutter(self, share, seconds=0.02):
        held = (self.time / seconds).astype(int)
        return 1 + share * self.rng.standard_normal(held[-1] + 1)[held]

    def linear(self, watts, lag=0.0):
        lag = np.radians(lag)
        self.current += np.sqrt(2) * watts / self.volts / np.cos(lag) * np.cos(self.phase - lag) * self.sag
        return self

    def rectifier(self, watts, shares=(1, 0.93, 0.8, 0.63, 0.45, 0.28, 0.13), lead=0.0):
        for order, share in zip(range(1, 15, 2), shares, strict=True):
            self.current += (
                np.sqrt(2) * watts / self.volts * share * np.cos(order * (self.phase + lead)) / self.sag
            )
        return self

    @property
    def voltage(self):
        return np.sqrt(2) * self.volts * self.sag * np.cos(self.phase)

    def blocks(self, size=10_000):
        voltage = self.voltage
        return [
            Block(start, voltage[start : start + size], self.current[start : start + size])
            for start in range(0, len(voltage), size)
        ]

    def edges(self, blocks=None, **settings):
        found = frames(PipelineSettings(**settings), self.rate, blocks or self.blocks())
        return [edge for frame in found for edge in frame.edges]


def assert_edges(edges, *expected, within=0.025):
    assert [edge.direction for edge in edges] == [direction for direction, _ in expected]
    np.testing.assert_allclose([edge.time for edge in edges], [time for _, time in expected], atol=within)
