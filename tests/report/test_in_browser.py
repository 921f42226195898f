from dataclasses import replace

import numpy as np
import pytest

import hil
from hil.experiments.sweep.result import Combination, MeanEstimate, Sweep, SweepRun
from hil.formats.bundled import bundled
from hil.messages import Gap
from hil.report.html.runs import write_run
from hil.report.html.sweeps import write_sweep
from hil.scoring.metrics import METRICS, Limit
from hil.scoring.result import Trace
from hil.sinks.traces import POWER_BINS

SCRIPT = "x</script><img src=x onerror=hacked=1>"
MARKUP = "a<b>%{x}&lt;</b>"


def plotted(page, name, expression):
    return page.locator(f"figure[data-name='{name}']").evaluate(f"plot => {expression}")


def drag(page, start, stop):
    area = page.locator("figure[data-name=power] .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start * box["width"], middle)
    page.mouse.down()
    page.mouse.move(box["x"] + stop * box["width"], middle, steps=3)
    page.mouse.up()


def wait_for_range(page, condition):
    plot = "document.querySelector('figure[data-name=appliances]')"
    page.wait_for_function(f"() => {{ const [from, to] = {plot}.layout.xaxis.range; return {condition} }}")


def test_names_stay_text_in_the_page_and_its_plots_on_a_narrow_window(opened, scenario_file, tmp_path):
    appliances = {SCRIPT: "incandescent_bulb", MARKUP: "hair_dryer"}
    steps = [{"at": 1.5, "turn_on": SCRIPT}, {"at": 3, "turn_on": MARKUP}]
    result = hil.run(scenario_file(appliances=appliances, steps=steps), out=tmp_path)
    gaps = (Gap(100, 200, SCRIPT),)
    write_run(tmp_path / "report.html", replace(result, scenario=SCRIPT, notes=(SCRIPT,), gaps=gaps))
    page = opened(tmp_path / "report.html", width=380)
    assert page.inner_text("h1") == SCRIPT
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]
    for name in ("appliances", "confusion", "trajectory", "energy"):
        assert MARKUP in "".join(page.locator(f"figure[data-name={name}] text").all_text_contents())
    plotted(page, "power", "Plotly.Fx.hover(plot, [{curveNumber: 1, pointNumber: 1}], 'xy2')")
    assert page.text_content(".hovertext").startswith(f"{MARKUP} on at 3.0")
    assert plotted(page, "power", "plot.data.at(-1).x") == [0.04, 0.04, 0.08, 0.08, None]


def test_a_long_run_shows_its_spike_and_its_plots_zoom_together(opened, scenario_file, tmp_path):
    result = hil.run(scenario_file(tolerance=1e-6), out=tmp_path)
    low, high = np.full((2, POWER_BINS), 100, np.float32)
    high[40_001] = 2500
    traces = replace(result.traces, power=Trace(0, 0.5, low, high))
    write_run(tmp_path / "report.html", replace(result, duration=POWER_BINS / 2, traces=traces))
    page = opened(tmp_path / "report.html")

    def spike_width():
        return np.ptp(plotted(page, "power", "plot.data[0].x.filter((x, n) => plot.data[0].y[n] == 2500)"))

    assert page.inner_text(".verdict").startswith("FAIL")
    assert plotted(page, "power", "plot.layout.yaxis2.ticktext")[-2:] == ["Missed", "False"]
    coarse = spike_width()
    drag(page, 0.55, 0.65)
    wait_for_range(page, "from > 17500 && to < 22000")
    assert spike_width() < coarse / 5
    page.locator("figure[data-name=power] .nsewdrag").first.dblclick(force=True)
    wait_for_range(page, "from == 0 && to == 32768")
    page.locator("button[data-time]").first.click()
    wait_for_range(page, "Math.abs(to - 3.5) < 0.1")


def test_each_line_is_drawn_with_export_below_zero_and_zooms_with_the_rest(opened, scenario_file, tmp_path):
    roof = {"model": "solar_inverter", "running": True, "phase": "L2"}
    appliances = {"IB": "incandescent_bulb", "HD": "hair_dryer", "roof": roof}
    hil.run(scenario_file(mains={"phases": 3}, appliances=appliances), out=tmp_path)
    page = opened(tmp_path / "report.html")
    least = "plot.data.map(line => Math.min(...line.y) < -100)"
    assert plotted(page, "lines", least) == [False, True, False]
    assert plotted(page, "power", least)[0] and any(plotted(page, "appliances", least))
    drag(page, 0.5, 0.75)
    wait_for_range(page, "from > 2.5")
    assert plotted(page, "lines", "plot.layout.xaxis.range") == pytest.approx([3, 4.5], abs=0.1)


def test_a_home_keeps_its_own_dates_in_any_time_zone_and_shows_its_holes(opened, tmp_path):
    minutes = np.delete(np.arange(2000), slice(900, 1100))
    dates, kettle = np.datetime64("2024-03-01T00:00:00") + 60 * minutes, 2000 * (minutes % 50 < 4)
    rows = (f"{date},{watts + 80},{watts}" for date, watts in zip(dates, kettle, strict=True))
    table, model, report = (tmp_path / name for name in ("home.csv", "home.model", "home.html"))
    table.write_text("\n".join(["time,mains,kettle", *rows]))
    hil.detect(table, report=report)
    assert "<h2>Loads</h2>" in report.read_text(encoding="utf-8")
    hil.train(table, model)
    hil.disaggregate(table, model, report=report)
    page = opened(report)
    assert page.locator("h2").all_inner_texts() == ["Power", "Appliances", "Energy", "Against submeters"]
    times = plotted(page, "power", "plot.data[0].x")
    assert times.count(None) == 2
    assert plotted(page, "power", "plot.layout.xaxis.ticktext[0]") == "00:00<br>2024-03-01"
    drag(page, 0.31, 0.9)
    wait_for_range(page, "from > 36000 && to < 110000")


def test_a_sweep_plots_each_mean_with_its_interval(opened, tmp_path):
    def combination(detector, noise):
        estimates = dict.fromkeys(METRICS, MeanEstimate(None, None, None, 0, 1))
        estimates["event_f1"] = MeanEstimate(1 - noise, 0.9 - noise, 1.05 - noise, 3, 0)
        values, runs = {"detector": detector, "noise": noise}, (SweepRun(1, "pass", {}),)
        return Combination(
            values, runs, estimates, MeanEstimate(1, 0.3, 1, 3, 0), {"event_f1": Limit(min=0.5)}
        )

    varied = {"detector": (SCRIPT, "ours"), "noise": (0.1, 0.4)}
    combinations = tuple(combination(name, noise) for name in varied["detector"] for noise in varied["noise"])
    write_sweep(tmp_path / "report.html", Sweep("noisy", varied, {}, (1, 2, 3), combinations))
    page = opened(tmp_path / "report.html")
    limit, first, _ = plotted(page, "event_f1", "plot.data")
    assert (limit["y"], first["y"]) == ([0.5, 0.5], pytest.approx([0.9, 0.6]))
    assert first["error_y"]["array"] + first["error_y"]["arrayminus"] == pytest.approx([0.05, 0.05, 0.1, 0.1])
    assert page.locator("figure[data-name=event_f1] .yerror").count() == 4
    assert page.locator(".key li").all_inner_texts() == [f"detector={SCRIPT}", "detector=ours"]


def test_a_models_page_has_its_power_and_each_stages_current_and_trajectory(opened, tmp_path):
    model = tmp_path / "model.yaml"
    text = bundled("appliance_models")["air_conditioner"].read_text(encoding="utf-8")
    model.write_text(text.replace("description: ", f"description: {SCRIPT} "), encoding="utf-8")
    hil.show(model, report=tmp_path / "model.html")
    page = opened(tmp_path / "model.html", width=380)
    names = page.locator("figure").evaluate_all("all => all.map(each => each.dataset.name)")
    assert names == ["power", "power", *["current", "trajectory"] * 2]
    assert SCRIPT in page.inner_text("body") and "1,100" in page.inner_text("table")


def test_a_mistakes_plots_are_drawn_when_it_is_opened(opened, scenario_file, tmp_path):
    timid = {"pipeline.detector": {"name": "wdsdm", "threshold": 1e6}}
    hil.run(scenario_file(), set=timid, out=tmp_path / "run")
    page = opened(tmp_path / "run/report.html")
    first, second = page.locator("details").nth(0), page.locator("details").nth(1)
    assert "IB's on-edge, missed" in first.inner_text() and not second.locator(".js-line").count()
    second.locator("summary").click()
    second.locator("figure[data-name=harmonics] .point").first.wait_for(state="attached")
    watts = second.locator("figure[data-name=around]").evaluate("plot => [...plot._fullData[0].y]")
    assert watts[-1] - watts[-60] > 500
