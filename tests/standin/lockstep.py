"""Has `hil` step a stand-in's clock, so that a run is unpaced and a busy machine cannot make it late.

The clock moves only when a block is read, and no block is read while a command is due or the analysis is
behind. Between a run's commands several blocks are read as one, since short ones are mostly fixed costs.
Run as a program, this file is the `hil` command in lockstep.
"""

import math
from contextlib import contextmanager
from unittest.mock import patch

import hil.rig.proof  # noqa: F401  # a first import under the patches would keep their values
from hil.__main__ import main
from hil.rig.ni.acquisition import NiAcquisition, _SampleClock
from hil.rig.ni.sampling import BLOCK_SECONDS
from hil.sources.rig.sequencer import Sequencer

AHEAD = 3
"""Blocks that may wait for the analysis."""
JOINED = 10
"""The most blocks that are read as one."""


@contextmanager
def lockstep(joined=JOINED):
    start, wait, pop, take = Sequencer.running, Sequencer._wait, NiAcquisition._pop, NiAcquisition._take
    sequencers, due, asked, starved = [], {}, set(), set()

    def running(sequencer):
        sequencers[:] = [sequencer]
        due.clear()
        return start(sequencer)

    def waiting(sequencer, scheduled, until):
        due[sequencer, scheduled.appliance] = until
        return wait(sequencer, scheduled, until)

    def popping(daq, wake):
        asked.add(daq)
        if not daq._queue:
            starved.add(daq)
        return pop(daq, wake)

    def next_command():
        tasks = [
            (each, name) for each in sequencers for name in tuple(each._unfinished) if not each._failures
        ]
        return min((due.get(task, -math.inf) for task in tasks), default=math.inf)

    def seconds_left(daq):
        if daq in starved and not all(each.released for each in sequencers):  # commands wait for the mains
            return BLOCK_SECONDS
        return next_command() - daq.now()

    def taking(daq, sampling):
        while daq not in asked or len(daq._queue) >= AHEAD or (left := seconds_left(daq)) <= 0:
            if daq._closing.wait(0.002):
                return
        blocks = max(1, int(min(left / BLOCK_SECONDS, joined))) if sequencers else 1
        sampling._count = blocks * round(sampling.rate * BLOCK_SECONDS)
        starved.discard(daq)
        take(daq, sampling)

    with (
        patch.multiple(Sequencer, running=running, _wait=waiting),
        patch.multiple(NiAcquisition, _pop=popping, _take=taking),
        patch.object(_SampleClock, "samples", lambda clock: clock._counts[-1][1]),
        # These count on the wall, which a busy machine lets outrun the stepped clock.
        patch("hil.rig.interlock.MARGIN", 60),
        patch("hil.rig.ni.lines.WATCHDOG_SECONDS", 30),
        patch("hil.rig.ni.device.DEADLINE", 60),
        patch("hil.rig.ni.acquisition.SILENCE_TIMEOUT", 60),
    ):
        yield


if __name__ == "__main__":
    with lockstep():
        main()
