"""Hand-made appliances: each adds itself to a `Bus` between two times."""

from functools import cache

import numpy as np

from hil.nilm.identify.library import Library
from hil.pipeline.settings import PipelineSettings
from tests.signals import Bus, learn


def starting(bus, start, stop, peak, seconds):
    return bus.on(start, stop) * (1 + (peak - 1) * np.exp(-np.maximum(bus.time - start, 0) / seconds))


def lamp(bus, start, stop=np.inf):
    return bus.rectifier(5 * starting(bus, start, stop, 7, 0.02))


def screen(bus, start, stop=np.inf):
    """Its first stage is the lamp without the spike, and it returns there for 0.23 s as it stops."""
    return bus.rectifier(5 * bus.on(start, stop + 0.23) + 11 * bus.on(start + 0.6, stop))


def bulb(bus, start, stop=np.inf):
    return bus.linear(45 * starting(bus, start, stop, 4, 0.015))


def motor(bus, start, stop=np.inf):
    return bus.linear(70 * starting(bus, start, stop, 2, 0.1), lag=45)


def kettle(bus, start, stop=np.inf, watts=2000):
    return bus.linear(watts * bus.on(start, stop))


def dryer(bus, start, stop=np.inf, half_cycles=(-1, 1)):
    return bus.linear(600 * bus.on(start, stop) * np.isin(np.sign(bus.voltage), half_cycles))


def dimmer(bus, start, stop=np.inf, angle=80):
    conducts = np.degrees((bus.phase + np.pi / 2) % np.pi) > angle
    return bus.linear(200 * bus.on(start, stop) * conducts)


def fan(bus, start, stop=np.inf):
    return bus.linear(40 * starting(bus, start, stop, 1.25, 3), lag=-3)


def toaster(bus, start, stop=np.inf):
    return bus.linear(660 * bus.on(start, stop))


def laptop(bus, start, stop=np.inf):
    """Restless, with a wider pulse than the lamp's."""
    watts = 40 * bus.on(start, stop) * bus.flutter(0.04) * bus.flutter(0.12, 0.14)
    for order, share in {1: 1, 3: 0.88, 5: 0.66, 7: 0.42, 9: 0.2}.items():
        bus.current += np.sqrt(2) * watts / bus.volts * share * np.cos(order * (bus.phase - 0.15))
    return bus


def examples(name, bus, triggered=False):
    return learn(name, bus.blocks(), bus.rate, PipelineSettings(), triggered)


@cache
def taught(*loads, rate=6250):
    lessons = (examples(load.__name__, load(Bus(7, rate, seed=99), 1.5, 5.5)) for load in loads)
    return Library(tuple(example for lesson in lessons for example in lesson))
