import re
from dataclasses import replace

import numpy as np
import pypdfium2
import pytest

import hil
from hil.experiments.sweep.result import Combination, MeanEstimate, Sweep, SweepRun
from hil.formats.bundled import bundled
from hil.messages import Gap
from hil.report.html.page import html, table, write_page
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
    for _ in range(10):  # on a busy machine, two clicks may come too far apart to be one double click
        if page.get_by_text("Reset zoom").is_visible():
            page.locator("figure[data-name=power] .nsewdrag").first.dblclick(force=True)
            page.wait_for_timeout(350)
    wait_for_range(page, "from == 0 && to == 32768")
    assert page.get_by_text("Reset zoom").is_hidden()
    page.locator("button[data-time]").first.click()
    wait_for_range(page, "Math.abs(to - 3.5) < 0.1")
    page.get_by_text("Reset zoom").click()
    wait_for_range(page, "from == 0 && to == 32768")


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
    assert page.locator("h2").all_inner_texts() == [
        "Power",
        "Appliances",
        "By hour of day",
        "Energy",
        "Against submeters",
    ]
    times = plotted(page, "power", "plot.data[0].x")
    assert times.count(None) == 2
    assert plotted(page, "power", "plot.layout.xaxis.ticktext[0]") == "00:00<br>2024-03-01"
    drag(page, 0.31, 0.9)
    wait_for_range(page, "from > 36000 && to < 110000")


def test_a_sweep_plots_each_mean_with_its_interval(opened, tmp_path):
    def combination(detector, noise):
        estimates = dict.fromkeys(METRICS, MeanEstimate(None, None, None, 0, 1))
        estimates["event_f1"] = MeanEstimate(1 - noise, 0.9 - noise, 1.05 - noise, 3, 0)
        estimates["false_alarms"] = MeanEstimate(10 * noise, 0, 157, 3, 0)
        values, runs = {"detector": detector, "noise": noise}, (SweepRun(1, "pass", {}),)
        return Combination(
            values,
            runs,
            estimates,
            MeanEstimate(1, 0.3, 1, 3, 0),
            {"event_f1": Limit(min=0.5), "false_alarms": Limit(max=1)},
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
    assert page.locator("figure[data-name=event_f1] .textpoint").all_text_contents() == ["0.9", "0.6"] * 2
    assert first["hovertext"][1].endswith("noise=0.4<br><b>0.6</b> (0.5 to 0.65)")
    assert plotted(page, "false_alarms", "plot.layout.yaxis.range[1]") < 10
    assert plotted(page, "false_alarms", "plot.data.at(-1).marker.symbol") == ["arrow-up"] * 2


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


def tooltip(page, name, x, yaxis="yaxis", depth=0.5):
    """Point at a value of the axis, some way down one of a figure's plots, and return the tooltip's lines."""
    page.locator(f"figure[data-name={name}]").scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")
    box, axes = "plot.getBoundingClientRect()", "plot._fullLayout"
    left = f"{box}.left + {axes}.xaxis._offset + {axes}.xaxis.c2p({x})"
    top = f"{box}.top + {axes}.{yaxis}._offset + {depth} * {axes}.{yaxis}._length"
    page.mouse.move(*plotted(page, name, f"[{left}, {top}]"))
    return page.inner_text(".tooltip").splitlines()


def printed(page):
    return "\n".join(sheet.get_textpage().get_text_range() for sheet in pypdfium2.PdfDocument(page.pdf()))


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    """A run that misses every edge of a lamp beside a kettle, and its report."""
    kettle, lamp = (f"ground floor socket {n} beside the kitchen window" for n in (1, 2))
    steps = [{"at": 1.5, "turn_on": kettle}, {"at": 3, "turn_on": lamp}, {"at": 4, "turn_off": lamp}]
    steps += [{"at": 5, "turn_off": kettle}]
    scenario = {"appliances": {kettle: "kettle", lamp: "led_lamp"}, "steps": steps, "duration": 7}
    out, timid = tmp_path_factory.mktemp("failing"), {"pipeline.detector.threshold": 1000}
    return hil.run(scenario, set=timid, out=out), out / "report.html"


def test_a_tooltip_gives_true_and_estimated_watts_anywhere_on_a_bar_at_any_zoom(opened, failing, tmp_path):
    result, name = failing[0], "oven <b>"
    watts = np.where(np.arange(7000) // 1000 == 3, np.float32(1500), np.float32(0))
    spiked = 0.9 * watts
    spiked[3500] = 2000
    sides = {
        "true": {name: Trace(0, 0.001, watts, watts)},
        "estimated": {name: Trace(0, 0.001, spiked, spiked)},
    }
    write_run(tmp_path / "report.html", replace(result, traces=replace(result.traces, **sides)))
    page = opened(tmp_path / "report.html")
    for yaxis in ("yaxis", "yaxis2"):
        for depth in (0.05, 0.95):
            assert tooltip(page, "appliances", 3.3, yaxis, depth)[:3] == [
                name,
                "true 1,500 W",
                "estimated 1,350 W",
            ]
    assert tooltip(page, "appliances", 5)[1:3] == ["true 0.0 W", "estimated 0.0 W"]
    page.evaluate("Plots.zoom(3.495, 3.505)")
    assert tooltip(page, "appliances", 3.5004)[2:] == ["estimated 2,000 W", "3.500 s"]
    assert tooltip(page, "appliances", 3.5014)[2] == "estimated 1,350 W"


def test_a_home_in_unix_time_has_local_hours_across_a_change_of_the_clocks(opened, tmp_path):
    change = 1_729_990_800  # London's clocks go back from 02:00 on 27 October 2024
    time = change + 60 * np.arange(-4 * 1440, 4 * 1440)
    local = (time + 3600 * (time < change)) % 86_400
    watts = 100 + 2000 * ((local >= 7 * 3600 + 600) & (local < 7 * 3600 + 2400))
    table, report = tmp_path / "home.csv", tmp_path / "home.html"
    np.savetxt(table, np.column_stack([time, watts]), "%d", ",", header="time,mains", comments="")
    hil.detect(table, timezone="Europe/London", report=report)
    page = opened(report)
    hours = plotted(page, "hours", "[...plot._fullData[0].y]")
    assert hours == pytest.approx([1000 * (hour == 7) for hour in range(24)], abs=20)
    page.evaluate(f"Plots.zoom({change - 2.5 * 3600}, {change + 7.9 * 3600})")
    ticks = [text[:5] for text in plotted(page, "power", "plot.layout.xaxis.ticktext")]
    assert ticks[:5] == ["00:00", "01:00", "01:00", "02:00", "03:00"]
    for after, shown in ((-0.5, r"01:[23]\d:\d\d BST"), (0.5, r"01:[23]\d:\d\d GMT")):
        mains, when = tooltip(page, "power", 4 * 86_400 + 3600 * after)
        assert mains == "mains 100.0 W" and re.fullmatch(f"2024-10-27 {shown}", when)
    assert tooltip(page, "appliances", 4 * 86_400 + 6.4 * 3600)[:2] == ["load 1", "estimated 2,000 W"]


def test_a_simulated_home_shows_its_time_of_day(opened, tmp_path):
    steps = [{"at": 7200, "turn_on": "kettle"}, {"at": 9000, "turn_off": "kettle"}]
    meter = {"sensor": {"period": 60}, "pipeline": {"disaggregator": "none"}, "duration": 8 * 3600}
    hil.run(
        {"appliances": {"kettle": "kettle"}, "steps": steps, "time_of_day": "23:00", **meter}, out=tmp_path
    )
    page = opened(tmp_path / "report.html")
    assert plotted(page, "power", "plot.layout.xaxis.ticktext")[:2] == ["23:00<br>day 1", "00:00<br>day 2"]
    assert np.nanargmax(np.array(plotted(page, "hours", "[...plot._fullData[0].y]"), float)) == 1


def test_a_print_has_every_row_and_column(opened, tmp_path):
    rows = [[f"r{row}c{column}." for column in range(30)] for row in range(70)]
    write_page(tmp_path / "wide.html", "Wide", "", [html.section("All", "", table(["key"] * 30, rows))])
    page = opened(tmp_path / "wide.html", width=380)
    text = printed(page)
    assert all(text.count(cell) == 1 for row in rows for cell in row[1:]) and text.count("r69c0.") > 1
    assert page.locator("table").count() == 1
    page.locator(".table").evaluate("box => box.scrollTo(900, 0)")
    assert 0 < page.get_by_text("r0c0.").bounding_box()["x"] < 20  # the key stays in sight


def test_a_dark_page_prints_light_with_its_open_panels_and_says_which_are_folded(opened, failing):
    page = opened(failing[1], scheme="dark")
    colours = "[plot._fullLayout.paper_bgcolor, plot._fullData[0].line.color, getComputedStyle(plot).color]"
    dark, light = ["#14181d", "#dde3ea", "rgb(221, 227, 234)"], ["#ffffff", "#26303b", "rgb(38, 48, 59)"]
    assert plotted(page, "power", colours) == dark
    text = printed(page)
    assert (text.count("Seconds from the mistake"), text.count("(folded)")) == (1, 1)
    page.get_by_text("Open all").click()
    sheets = pypdfium2.PdfDocument(page.pdf(print_background=True))
    assert (
        sum(sheet.get_textpage().get_text_range().count("Seconds from the mistake") for sheet in sheets) == 2
    )
    assert min(sheet.render(scale=0.3).to_numpy().mean() for sheet in sheets) > 225
    assert plotted(page, "power", colours) == dark
    page.emulate_media(color_scheme="light")
    page.wait_for_function("() => document.querySelector('figure')._fullLayout.paper_bgcolor == '#ffffff'")
    assert plotted(page, "power", colours) == light


def test_on_a_phone_a_swipe_scrolls_or_zooms_and_the_matrix_keeps_its_labels(opened, failing):
    page = opened(failing[1], width=380)
    ticks = page.locator("figure[data-name=confusion] .xtick text:visible").all_text_contents()
    assert len(set(ticks)) == 3 and ticks[-1] == "missed"
    touch = page.context.new_cdp_session(page)

    def swipe(name, right, down):
        page.locator(f"figure[data-name={name}]").evaluate("plot => plot.scrollIntoView({block: 'center'})")
        before = page.evaluate("scrollY")
        for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
            points = [{"x": 200 + right * step / 5, "y": 450 + down * step / 5}][: kind != "touchEnd"]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            page.evaluate("new Promise(requestAnimationFrame)")
        return before - page.evaluate("scrollY")

    assert swipe("power", 100, 0) == 0
    wait_for_range(page, "from > 2 && to < 6.5")
    assert swipe("power", 0, 150) > 50 and swipe("confusion", 0, 150) > 50
