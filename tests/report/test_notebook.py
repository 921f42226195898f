"""Results in a notebook's cell."""

import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import hil

NAME = 'a<i>"&'


@pytest.fixture(scope="module")
def cells():
    steps = [{"at": 2, "turn_on": NAME}, {"at": 3, "turn_on": "fan"}, {"at": 5, "turn_off": NAME}]
    scenario = {"name": "a<script>", "appliances": {NAME: "kettle", "fan": "fan"}, "steps": steps}
    result, time = hil.run(scenario), np.arange(16_000) / 4000
    volts = 325 * np.sin(100 * np.pi * time)
    recording = hil.Recording(volts, np.where(abs(time - 3) < 0.2, np.nan, -volts / 50 * (time > 1.5)), 4000)
    watts = 2000.0 * (np.arange(3000) % 200 > 190)
    home = pd.DataFrame(
        {"mains": watts + 100, NAME: watts}, pd.date_range("2024-01-01", periods=3000, freq="30s")
    )
    sweep = hil.sweep(scenario, vary={"sensor.snr_db": [40, 10]}, seeds=2, workers=1)
    training = hil.train(home)
    shown = (
        *(result, result.usage, recording, hil.detect(recording, negative="export"), sweep),
        *(hil.detect(home), training, hil.disaggregate(home, training.model), result.events, result.truth),
    )
    return {type(each).__name__: each._repr_html_() for each in shown}


def test_cells_are_small_and_users_text_stays_text(cells):
    for kind, cell in cells.items():
        images = [ElementTree.fromstring(b64decode(each)) for each in re.findall(r'base64,([^"]*)', cell)]
        assert len(cell) < 100_000 and "<i>" not in cell and "<script" not in cell
        assert bool(images) == (kind not in ("Events", "TrueEdges"))
        texts = " ".join(text for image in images for text in image.itertext())
        assert (NAME in texts) == (kind in ("Result", "Estimate", "Training", "Disaggregation"))
        assert ("-1,000" in texts) == (kind == "Detection")  # export is drawn below zero


def test_a_browser_draws_every_plot_offline(cells, browser):
    page = browser.new_context(offline=True).new_page()
    page.set_content("\n".join(cells.values()))
    widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
    assert len(widths) > 10 and min(widths) > 600
