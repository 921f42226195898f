import numpy as np
import pywt
from hypothesis import given, strategies as st

from hil.nilm.detect.wavelet import Approximation


@given(
    wavelet=st.sampled_from(["haar", "db2", "db4", "sym4", "coif1"]),
    level=st.integers(1, 6),
    cuts=st.lists(st.integers(0, 1500), max_size=8),
    columns=st.sampled_from([(), (3,)]),
)
def test_the_streamed_approximation_equals_wavedec(wavelet, level, cuts, columns):
    signal = np.random.default_rng(level).normal(size=(1500, *columns))
    approximation = Approximation(wavelet, level)
    streamed = np.concatenate([approximation.push(part) for part in np.split(signal, sorted(cuts))])
    whole = pywt.wavedec(signal, wavelet, "constant", level, axis=0)[0]
    np.testing.assert_allclose(streamed, whole[: 1500 // 2**level], atol=1e-12)


def test_gain_and_delay_put_a_coefficient_back_on_the_signal():
    approximation = Approximation("db4", 5)
    ramp = approximation.push(np.arange(2000.0)) / approximation.gain
    ready = approximation.span * (np.arange(len(ramp)) + 1) - 1
    np.testing.assert_allclose(ramp[8:], ready[8:] - approximation.delay)
