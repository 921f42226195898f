import numpy as np
from hypothesis import given, strategies as st

from hil.sim.rng import join, knots


@given(st.integers(0, 10**10), st.integers(1, 2000), st.sampled_from([0.02, 0.1, 10]))
def test_joining_knots_is_linear_interpolation(start, samples, step):
    time = np.arange(start, start + samples) / 1000
    knot_times = np.array(knots(time, step)) * step
    values = np.random.default_rng(start).normal(size=len(knot_times))
    np.testing.assert_allclose(
        join(time, knot_times, values), np.interp(time, knot_times, values), atol=1e-12
    )
