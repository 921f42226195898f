import numpy as np

from hil.messages import Block, Frame
from hil.nilm.power.cycles import NO_CYCLES
from hil.pipeline.plugins.slicing import Slicer


def test_every_slice_keeps_the_phase_of_its_frame():
    slicer, block = Slicer(1000), Block(0, np.zeros(25), np.zeros(25))
    slices = [each for samples in (block, None) for each in slicer.cut(Frame(samples, NO_CYCLES, phase="L2"))]
    assert [each.phase for each in slices] == ["L2"] * 4
