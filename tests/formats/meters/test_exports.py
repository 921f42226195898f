"""Tables in the shapes that loggers, portals and utilities write."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import hil
from hil.errors import InputError
from hil.formats.meters.headings import stated_unit
from tests.workbooks import workbook

pytestmark = pytest.mark.usefixtures("flags")
ROW = np.arange(960)
TIME = 1_715_558_400 + 60 * ROW
QUARTERS = 1_715_558_400 + 900 * ROW
KETTLE, FRIDGE = 2000.0 * (ROW % 90 < 5), 110.0 * (ROW % 40 < 15)
LOAD = 150.5 + KETTLE + FRIDGE + np.random.default_rng(0).integers(0, 6, len(ROW))
SWITCH = np.where(KETTLE, "on", "off")
SUN = 900.0 * (ROW % 96 > 60)
BOUGHT, SOLD = np.maximum(LOAD - SUN, 0), np.maximum(SUN - LOAD, 0)


def spelt(spelling, times=QUARTERS):
    return [datetime.fromtimestamp(t, UTC).strftime(spelling) for t in times]


def csv(header, *columns, separator=","):
    rows = zip(*(np.broadcast_to(column, len(columns[0])) for column in columns), strict=True)
    return "".join(f"{line}\n" for line in [header, *(separator.join(map(str, row)) for row in rows)])


def stacked(header, *blocks):
    return header + "".join(csv("", *block) for block in blocks)


@pytest.fixture
def saved(tmp_path):
    def saved(text, encoding="utf-8"):
        (tmp_path / "home.csv").write_text(text, encoding)
        return tmp_path / "home.csv"

    return saved


PREAMBLE = "Name,A PERSON\nInterval UOM,Minute(s)\nReading Start,5/13/2024 00:00\nTotal Usage,41.4\nUOM,kWh\n"
DAY, CLOCK = spelt("%m/%d/%Y"), spelt("%I:%M %p")
FLOWS = csv(
    "time,Imported from Grid (Wh),Exported to Grid (Wh),Solar (Wh)", QUARTERS, BOUGHT / 4, SOLD / 4, SUN / 4
)
REGISTERS = stacked(
    "MPRN,Serial,Read Value,Read Type,Read Date",
    (np.full(960, 10000000001), 20000001, BOUGHT / 1000, "Active Import Interval (kW)", QUARTERS),
    (np.full(960, 10000000001), 20000001, SOLD / 1000, "Active Export Interval (kW)", QUARTERS),
)
CODED = csv("time,mains", TIME, np.where(ROW % 400 == 7, 65535, LOAD))
RIGHT = {
    "home_office": (csv("time,home_office,power", TIME, FRIDGE, LOAD), {}, LOAD, ["home_office"]),
    "words within names": (
        csv(
            "time,Total,feed_pump,Mac Studio Max,guitar_amp,Oven (kitchen)", TIME, LOAD, *[FRIDGE, KETTLE] * 2
        ),
        {},
        LOAD,
        ["feed_pump", "Mac Studio Max", "guitar_amp", "Oven (kitchen)"],
    ),
    "weather": (
        csv(
            "time,use [kW],Tea [kW],Luftdruck,icon,wind",
            TIME,
            LOAD / 1e3,
            KETTLE / 1e3,
            1016.9,
            "fog",
            ROW % 3,
        ),
        {},
        LOAD,
        ["Tea"],
    ),
    "serial numbers": (
        csv("time,Zähler,Zeile,Wert", TIME, 10000000001, ROW, LOAD),
        {"mains": "Wert"},
        LOAD,
        [],
    ),
    "serial beside the only value": (csv("time,Zähler,Wert", TIME, 10000000001, LOAD), {}, LOAD, []),
    "notes and repeated headings": (
        csv("time,mains,note,note", TIME, LOAD, np.where(ROW % 9, "ok", "5 guests"), "x"),
        {},
        LOAD,
        [],
    ),
    "prices": (
        csv("time,Unit rate (p/kWh),Cost (£),Usage (kWh)", QUARTERS, 24.5, 0.1, LOAD / 4e3),
        {},
        LOAD,
        [],
    ),
    "legs": (csv("time,Mains_A (kWhs),Mains_B (kWhs)", QUARTERS, *[LOAD / 8e3] * 2), {}, LOAD, []),
    "comma in a heading": (
        csv("time;P, kW;lamp", TIME, LOAD / 1e3, 0, separator=";"),
        {"mains": "P, kW"},
        LOAD,
        ["lamp"],
    ),
    "preamble": (
        PREAMBLE
        + csv("Meter Number,Date,Start Time,Duration,Consumption", ["01"] * 960, DAY, CLOCK, 15, LOAD / 4e3),
        {"unit": "kWh"},
        LOAD,
        [],
    ),
    "column of units": (
        csv(
            "TYPE,DATE,START TIME,END TIME,USAGE,UNITS",
            ["Electric"] * 960,
            DAY,
            CLOCK,
            "23:59",
            LOAD / 4e3,
            "kWh",
        ),
        {},
        LOAD,
        [],
    ),
    "units that change": (
        csv("time,power,unit", TIME, np.where(KETTLE, LOAD / 1e3, LOAD), np.where(KETTLE, "kW", "W")),
        {},
        LOAD,
        [],
    ),
    "row of units, some unknown": (csv("time,Power,gas\ns,kWatts,therms", TIME, LOAD / 1e3, 3), {}, LOAD, []),
    "intervals": (
        csv("Datum,Zeit,Verbrauch [kWh]", spelt("%d.%m.%Y"), spelt("%H:%M-23:59"), LOAD / 4e3),
        {},
        LOAD,
        [],
    ),
    "import less export": (FLOWS, {}, LOAD - SUN, []),
    "generation added back": (FLOWS, {"mains": "Imported from Grid,-Exported to Grid,Solar"}, LOAD, []),
    "export already negative": (
        csv("time,Bezug (W),Einspeisung (W)", TIME, BOUGHT, -SOLD),
        {},
        LOAD - SUN,
        [],
    ),
    "export blank at night": (
        csv("time,import (W),export (W)", TIME, BOUGHT, np.where(SOLD, SOLD.astype(str), "")),
        {},
        LOAD - SUN,
        [],
    ),
    "registers": (REGISTERS, {}, LOAD - SUN, []),
    "one register": (REGISTERS, {"mains": "Active Import Interval (kW)"}, BOUGHT, []),
    "registers read moments apart": (
        csv(
            "time,flow,W",
            np.c_[TIME, TIME + 1].ravel(),
            ["import", "export"] * 960,
            np.c_[LOAD, 0 * SUN].ravel(),
        ),
        {},
        LOAD,
        [],
    ),
    "numbered devices": (
        stacked("time,Gerät,Leistung", (TIME, 1, LOAD), (TIME, 2, KETTLE)),
        {"mains": "1"},
        LOAD,
        ["2"],
    ),
    "devices with several quantities": (
        stacked(
            "time,device,voltage,power", (TIME, "house", 230 + ROW % 2, LOAD), (TIME, "tea", 231, KETTLE)
        ),
        {},
        LOAD,
        ["tea"],
    ),
    "quantities told apart by unit": (
        stacked(
            "time,name,value,unit",
            (TIME, "house", LOAD, np.where(ROW % 7, "W", "w")),
            (TIME, "house", 230, "V"),
        ),
        {},
        LOAD,
        [],
    ),
    "tariffs in turn": (
        csv("time,register,kWh", QUARTERS, np.where(ROW % 96 < 28, "night", "day"), LOAD / 4e3),
        {"mains": "day,night"},
        LOAD,
        [],
    ),
    "a register's name in either case": (
        stacked("time,kind,W", (TIME, np.where(ROW % 7, "A+", "a+")[::-1], BOUGHT), (TIME, "A-", SOLD)),
        {"mains": "a+,-A-"},
        LOAD - SUN,
        [],
    ),
    "export with no rows at night": (
        stacked(
            "time,register,W",
            (QUARTERS, "import", BOUGHT),
            (QUARTERS[SOLD > 0], "export", 500 + ROW[SOLD > 0] % 2),
        ),
        {},
        BOUGHT - (SOLD > 0) * (500 + ROW % 2),
        [],
    ),
    "date and hour": (
        csv("Date,Hour,kWh", spelt("%F", TIME[0] + 3600 * ROW), ROW % 24 + 1, LOAD / 1e3),
        {},
        LOAD,
        [],
    ),
    "codes beyond doubt": (
        csv("time,kWh", QUARTERS, np.where(ROW % 9, LOAD / 4e3, 999999)),
        {},
        LOAD[ROW % 9 > 0],
        [],
    ),
    "slow watts": (csv("time,power", QUARTERS, LOAD), {}, LOAD, []),
    "error codes named": (CODED, {"missing": 65535}, LOAD[ROW % 400 != 7], []),
}


@pytest.mark.parametrize("shape", RIGHT)
def test_an_export_gives_its_watts_and_submeters(saved, shape):
    text, options, watts, submeters = RIGHT[shape]
    home = hil.read(saved(text), **options)
    np.testing.assert_allclose(home.mains.watts, watts, atol=1e-6)
    assert list(home.appliances) == submeters


WIDE = ",".join(["0.1"] * 48)
REFUSED = {
    "Energy Consumed": csv("time,Energy Consumed (Wh),Imported from Grid (Wh)", QUARTERS, LOAD, BOUGHT),
    "which column is the mains": csv("time,home_office,Wohnung", TIME, FRIDGE, LOAD),
    "ellm, eltm": stacked(
        "time,name,code,value", (TIME, "H", "ellm", LOAD.cumsum()), (TIME[:12], "H", "eltm", 4)
    ),
    "'Wohnung' exceeds the mains.*--mains": csv("time,power,Wohnung", TIME, FRIDGE + 1, LOAD),
    "'kettle' exceeds": csv("time,mains (kW),kettle", TIME, LOAD / 1000, KETTLE),
    "'kettle', which seems to be in kW": csv("time,mains,kettle", TIME, LOAD, KETTLE / 1000),
    "65535 in 3 of its rows.*--missing 65535": CODED,
    "--missing -9999": csv("time,mains", TIME, np.where(ROW % 9, LOAD, -9999)),
    "--missing 65.535": csv("time,mains (kW)", TIME, np.where(ROW % 9, LOAD / 1e3, 65.535)),
    "every 900 s may be energy or power.*--unit": csv("time,usage", QUARTERS, LOAD / 4),
    "every 60 s may be energy": csv("time,usage", TIME, (LOAD / 60).round()),
    "'BTU/h'.*--unit": csv("time,Power (BTU/h),fridge", TIME, LOAD, FRIDGE),
    "'hp'.*--unit": csv("time,power_hp", TIME, LOAD),
    "'MJ'.*--unit": csv("time,value,unit", TIME, LOAD, "MJ"),
    "averages 3.. kW.*--unit": csv("time,mains (kW)", TIME, LOAD),
    "a row for each day with": f"100,NEM12\n200,NMI,kWh,30\n300,20240513,{WIDE},A\n300,20240514,{WIDE},A\n",
    "a row for each day": csv(",".join(["Date", *spelt("%H:%M", QUARTERS[:96:2])]), DAY[::96], WIDE),
    "too small.*--unit kW": csv("time,Power (W)", TIME, LOAD / 1e3),
    "'mains' has no readings": csv("time,mains,kettle", TIME, "", KETTLE),
    "'mains' has no readings, but text": csv("time,mains,kettle", TIME, SWITCH, KETTLE),
    r"'Usage \(kW\)' has the unit W below it": csv("time,Usage (kW)\n,W", TIME, LOAD),
    "rows 31 s apart.*day numbers `Date`": csv("time,Usage (kWh)", [45292, 45323, 45354], 300),
    "has no header": csv("", TIME, LOAD),
    "is XML": '<?xml version="1.0"?>\n<feed><value>7</value></feed>',
    "has no voltage": csv("time,Current (A)", TIME, LOAD / 230),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_doubtful_or_implausible_is_refused_with_its_cause(saved, cause):
    with pytest.raises(InputError, match=cause):
        hil.detect(saved(REFUSED[cause]))


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (csv("time,mains (VA)", TIME, LOAD), "apparent power"),
        (csv("time,mains,Max,humidity", TIME, LOAD, LOAD + 9, 50), "submeters: Max, humidity. --appliances"),
        (FLOWS, "generation: Solar (Wh). --mains"),
        (csv("time,mains,tea", TIME, LOAD, np.where(ROW == 7, 32768, KETTLE)), "32768 in 1 of its rows"),
        (csv("time,mains,oven,tea,flag", TIME, LOAD, "", "unavailable", ""), "as empty: oven, tea."),
        (stacked("time,device,power", (TIME, "mains", LOAD), (TIME, "tea", "unknown")), "as empty: tea."),
        (csv("time,mains,tea,unit", TIME, LOAD, SWITCH, "W"), "as text, which gives no watts: tea."),
        (
            stacked("time,entity_id,state", (TIME, "mains", LOAD), (TIME, "switch.tea", SWITCH)),
            "watts: switch.tea.",
        ),
    ],
    ids=[
        "VA",
        "left out",
        "generation",
        "code in a submeter",
        "empty",
        "empty channel",
        "text",
        "text channel",
    ],
)
def test_what_is_assumed_or_left_out_is_said(saved, text, note):
    assert note in " ".join(hil.detect(saved(text)).notes)


def test_a_report_is_not_taken_for_a_table(saved, tmp_path):
    hil.detect(saved(csv("time,mains", TIME, LOAD)), report=tmp_path / "page.html")
    with pytest.raises(InputError, match="is a report, which no command reads"):
        hil.detect(tmp_path / "page.html")
    (tmp_path / "page.html").write_text("<!doctype html><title>Your usage</title><p>1,2</p>")
    with pytest.raises(InputError, match="is XML, HTML or JSON, not a table"):
        hil.detect(tmp_path / "page.html")


def test_an_empty_column_is_named_as_that(saved):
    with pytest.raises(InputError, match="'Oven' has no readings"):
        hil.read(saved(csv("time,mains,Oven", TIME, LOAD, "")), appliances="oven")
    frame = pl.DataFrame({"time": TIME, "mains": LOAD, "oven": np.nan, "tags": [[1]] * len(ROW)})
    assert hil.detect(frame).notes == ("Left out as empty: oven.",)


def test_a_column_of_states_is_named_as_text(saved):
    with pytest.raises(InputError, match="'tea' has no readings, but text"):
        hil.read(saved(csv("time,mains,tea", TIME, LOAD, SWITCH)), appliances="tea")
    frame = pl.DataFrame({"time": TIME, "mains": LOAD, "tea": KETTLE > 0})
    frame = frame.with_columns(oven=pl.Series(SWITCH, dtype=pl.Categorical))
    assert hil.detect(frame).notes == ("Left out as text, which gives no watts: tea, oven.",)


def test_a_unit_that_is_stated_twice_is_shown_once(saved):
    header = "time,Usage (kWh),Mains [V],Room (°C)\n,KWH,V,"
    found = hil.detect(saved(csv(header, QUARTERS, LOAD / 4e3, 230, "21°C")))
    assert "mains 'Usage (kWh)' in kWh" in found.understood
    assert "submeters: Mains [V], Room (°C). " in found.notes[0]


ENDS, KEPT = QUARTERS + 900, ROW != 7


@pytest.mark.parametrize(
    "text",
    [
        csv("Interval End,Usage (kWh)", spelt("%F %R", ENDS[KEPT]), LOAD[KEPT] / 4e3),
        csv("Date,EndTime,Demand (kW)", spelt("%F", ENDS[KEPT]), spelt("%R", ENDS[KEPT]), LOAD[KEPT] / 1e3),
        csv("Date,End,Demand (kW)", spelt("%F", QUARTERS[KEPT]), spelt("%R", ENDS[KEPT]), LOAD[KEPT] / 1e3),
        csv("Period End,Usage\n,kWh", 25_569 + ENDS[KEPT] / 86_400, LOAD[KEPT] / 4e3),
        csv("end_time,start_time,mains (W)", ENDS[KEPT], QUARTERS[KEPT], LOAD[KEPT]),
        csv("Start - End,mains (W)", spelt("%F %R - 00:00", QUARTERS[KEPT]), LOAD[KEPT]),
    ],
    ids=["energy", "power", "00:00 ends the day", "day numbers", "both times", "interval"],
)
def test_a_reading_has_the_time_of_its_intervals_start(saved, text):
    mains = hil.read(saved(text)).mains
    assert np.array_equal(mains.time, QUARTERS[KEPT]) and mains.watts == pytest.approx(LOAD[KEPT])


@pytest.mark.parametrize(("heading", "rows"), [("Usage (kWh)", 12), ("Meter reading (kWh)", 13)])
def test_months_keep_their_energy(saved, heading, rows):
    values = [300 + 50 * (n % 2) if rows == 12 else 10_000 + 325 * n for n in range(rows)]
    lines = [f"{2025 + n // 12}-{n % 12 + 1:02}-01,{value}\n" for n, value in enumerate(values)]
    assert hil.detect(saved(f"Date,{heading}\n" + "".join(lines))).mains_kwh == pytest.approx(3900, abs=0.01)


@pytest.mark.parametrize(
    ("heading", "step"), [("Date", "M"), ("Month", "M"), ("Read date", "D"), ("Week", "W")]
)
def test_a_spreadsheets_day_numbers_may_be_days_or_months_apart(saved, heading, step):
    days = (np.datetime64("2025-01-02", step) + np.arange(12)).astype("datetime64[D]").astype(int)
    path = saved(csv(f"{heading},Usage (kWh)", 25_569 + days, 300))
    assert hil.read(path).mains.time[0] == 86_400 * days[0]
    assert hil.detect(path).mains_kwh == pytest.approx(3600, abs=0.01)


@pytest.mark.parametrize("hours", [20, 48])
def test_an_hour_ending_1_starts_at_midnight(saved, hours):
    starts = QUARTERS[: 4 * hours : 4]
    text = csv("Date,Hour Ending,Usage (kWh)", spelt("%F", starts), ROW[:hours] % 24 + 1, LOAD[:hours] / 1e3)
    assert np.array_equal(hil.read(saved(text)).mains.time, starts)


def periods(day, counts, heading="Period"):
    """Return a table with so many periods in each day from `day` on."""
    dates = np.repeat(np.datetime64(day) + np.arange(len(counts)), counts)
    numbers = np.concatenate([np.arange(count) + 1 for count in counts])
    return csv(f"Date,{heading},Usage (kWh)", dates, numbers, 1 + np.arange(len(dates)) % 3)


@pytest.mark.parametrize(
    ("day", "counts", "heading", "zone", "first"),
    [
        ("2024-05-13", [48, 48, 7], "Period", None, "2024-05-13T00"),
        ("2024-05-13", [96, 96], "Interval", None, "2024-05-13T00"),
        ("2024-03-30", [48, 46, 48], "Settlement Period", "Europe/London", "2024-03-30T00"),
        ("2024-10-26", [48, 50, 48], "Period", "Europe/London", "2024-10-25T23"),
        ("2024-10-26", [24, 25, 24], "Hora", "Europe/Madrid", "2024-10-25T22"),
    ],
)
def test_numbered_periods_count_from_midnight(saved, day, counts, heading, zone, first):
    mains, rows = hil.read(saved(periods(day, counts, heading)), timezone=zone).mains, np.arange(sum(counts))
    assert np.array_equal(mains.time, np.datetime64(first, "s").astype(int) + 86_400 / counts[0] * rows)
    assert mains.watts == pytest.approx((1 + rows % 3) * 1000 * counts[0] / 24)


def test_billing_periods_and_seconds_of_the_day_are_left_as_they_are(saved):
    months = (np.datetime64("2024-01") + np.arange(24)).astype("datetime64[D]")
    bills = saved(csv("Date,Period,Usage (kWh)", months, ROW[1:25], 300))
    assert hil.detect(bills).mains_kwh == pytest.approx(7200, abs=0.01)
    assert hil.read(saved(csv("Time of day,mains", 40_000 + ROW, LOAD))).mains.period == 1


def test_periods_that_do_not_fit_their_day_ask_for_the_time_zone(saved):
    with pytest.raises(
        InputError, match=r"2024-10-27 has no period 49 unless the clocks go back.*--timezone"
    ):
        hil.detect(saved(periods("2024-10-26", [48, 50, 48])))
    with pytest.raises(InputError, match=r"2024-03-31 has no period 47 in Europe/London.*UTC"):
        hil.detect(saved(periods("2024-03-30", [48, 48, 48])), timezone="Europe/London")
    short = hil.detect(saved(periods("2024-03-30", [48, 46, 48])))
    assert short.mains_kwh == pytest.approx(283) and "1 gap" in short.understood


def test_a_column_may_be_named_by_a_number(saved):
    home = hil.read(saved(csv("time,mains,7", TIME, LOAD, KETTLE)), appliances=[7])
    assert home.appliances == ("7",)
    with pytest.raises(InputError, match="takes numbers"):
        hil.read(saved(CODED), missing=[None])


def test_a_counter_is_read_at_the_end_of_its_interval(saved):
    mains = hil.read(saved(csv("end time,mains (Wh)", ENDS, LOAD.cumsum() / 4))).mains
    assert np.array_equal(mains.time, QUARTERS[1:]) and mains.watts == pytest.approx(LOAD[1:])


@pytest.mark.parametrize("kettle", [-KETTLE, np.where(ROW == 7, "1.2.3", KETTLE.astype(str))])
def test_a_faulty_submeter_stops_only_a_command_that_uses_it(saved, kettle):
    path = saved(csv("time,mains,kettle", TIME, LOAD, kettle))
    assert "'kettle'" in hil.detect(path).notes[0]
    with pytest.raises(InputError, match="'kettle'"):
        hil.train(path)


@pytest.mark.parametrize(
    ("unit", "headings"),
    [
        ("kWh", ["x (kWhs)", "x [KWH]", "x_kw_hr", "x in kilowatt-hours", "usageKwh", "kWh/hh", "x / kW·h"]),
        ("kW", ["x (kWatts)", "x (K W)", "x_k_w", "x, Kilowatt", "x (kWh/h)", "ActivePowerkW"]),
        ("W", ["x (Watts)", "PowerW", "Desk W"]),
        ("kVA", ["x (kVA)", "x_kva"]),
        ("MWh", ["x (MWh)"]),
        ("mW", ["x (mW)"]),
        (None, ["MW", "Va", "x (W/m2)", "x (p/kWh)", "x (Watt-minutes)", "x (kvar)", "washer", "Kwame"]),
    ],
)
def test_units_are_understood_as_people_spell_them(unit, headings):
    assert [stated_unit(heading) for heading in headings] == [unit] * len(headings)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *((encoding, "Küche") for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
        *(("cp1252", name) for name in ("Baño", "Réfrigérateur", "Kjøleskap \N{EN DASH} Süd")),
        *(("utf-8", name) for name in ("Lodówka", "冷蔵庫", "Küche™ «2» ½")),
    ],
)
def test_text_opens_in_the_usual_encodings(saved, encoding, name):
    home = hil.read(saved(csv(f"time\tmains\t{name}", TIME, LOAD, FRIDGE, separator="\t"), encoding))
    assert (home.appliances, home.mains.watts.tolist()) == ((name,), LOAD.tolist())


def test_milliamperes_beside_the_mains_are_read_only_if_they_are_headed_so(saved):
    home = hil.read(saved(csv("time,mains,I (mA)", TIME, LOAD, LOAD / 0.23)), current="I (mA)")
    np.testing.assert_allclose(home.mains.amperes, LOAD / 230)
    with pytest.raises(InputError, match=r"I \(mA\)"):
        hil.read(saved(csv("time,mains,I", TIME, LOAD, LOAD / 0.23)), current="I")


def test_a_workbooks_table_is_found_on_any_sheet_with_its_dates_and_times_apart(tmp_path):
    rows = [
        [(1, 25569 + t // 86400), (2, t % 86400 / 86400), (0, w)] for t, w in zip(QUARTERS, LOAD, strict=True)
    ]
    about = [["About", "this file"], ["Made", "2024-06-01"]]
    path = workbook(tmp_path / "home.xlsx", about, [["My home"], ["Date", "Time", "Power (W)"], *rows])
    mains = hil.read(path).mains
    np.testing.assert_array_equal([mains.time, mains.watts], [QUARTERS, LOAD])
    path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(InputError, match="no workbook"):
        hil.detect(path)


def test_a_large_load_is_not_held_through_an_unusual_silence_unless_it_often_rests_so(saved):
    rests, watts = np.tile([600, 1800, 120, 60], 30), np.tile([100, 210, 2200, 2300], 30)
    watts[5::40], rests[5::40] = 7000, 3000
    true = rests.copy()
    rests[[10, 50, 90]] = 1500, 2400, 3300
    true[[10, 50, 90]] = 60
    found = hil.detect(saved(csv("time,mains", TIME[0] + rests.cumsum() - rests, watts)))
    assert found.mains_kwh == pytest.approx(watts @ true / 3.6e6)
    assert "3 gaps" in found.understood
    assert f"make up {watts @ (true - 60) / 3.6e6:.2f} kWh of" in found.notes[0]


def test_detect_writes_the_unnamed_loads_over_time(saved, tmp_path):
    path = saved(csv("time,mains", TIME, 150 + KETTLE))
    for _ in range(2):  # it may replace its own output
        hil.detect(path, out=tmp_path / "loads.csv")
    loads = pl.read_csv(tmp_path / "loads.csv")
    assert loads.columns == ["time", "base load", "load 1", "other"]
    np.testing.assert_array_equal(loads[5:, :3].to_numpy(), np.c_[TIME, 150 + 0 * ROW, KETTLE][5:])
    np.testing.assert_allclose(loads[:, 1:].sum_horizontal(), 150 + KETTLE)
    with pytest.raises(InputError, match="would replace"):
        hil.detect(path, out=path)


def entities(**columns):
    """Return Home Assistant's history, with a row only on change."""
    changes = {name: np.diff(own, prepend=np.nan) != 0 for name, own in columns.items()}
    blocks = ((TIME[rows], f"sensor.{name}", columns[name][rows]) for name, rows in changes.items())
    return stacked("last_changed,entity_id,state", *blocks)


NOON, NIGHT = 3000.0 * (abs(ROW - 500) < 200), ROW < 400
LONE = 2000.0 * (abs(ROW - 100) < 3)


@pytest.mark.parametrize(
    ("columns", "mains", "watts"),
    [
        (
            {"grid_import": np.maximum(LOAD - NOON, 0), "grid_export": np.maximum(NOON - LOAD, 0)},
            None,
            LOAD - NOON,
        ),
        ({"net": LOAD - NOON, "solar": NOON}, ["net", "solar"], LOAD),
        ({"net": LOAD, "solar": 0 * NOON}, ["net", "solar"], LOAD),
        ({"mains_l1_w": LOAD, "mains_l2_w": LONE}, None, LOAD + LONE),
        ({"mains_l1_w": LONE, "mains_l2_w": LOAD}, None, LOAD + LONE),
        (
            {f"t{n}_kwh": 900 + (LOAD * (n == NIGHT)).cumsum() / 60_000 for n in (0, 1)},
            ["sensor.t1_kwh", "sensor.t0_kwh"],
            LOAD,
        ),
    ],
)
def test_a_part_of_the_mains_that_idles_is_no_outage(saved, columns, mains, watts):
    found = hil.read(saved(entities(**columns)), mains=mains).mains
    assert found.watts.sum() == pytest.approx(watts.sum(), rel=0.01)
    assert len(found) >= len(ROW) - 2  # counters lose the first, and the one in which they change over


def test_an_inverter_that_falls_silent_is_not_held(saved):
    solar = np.where(ROW < 350, NOON * (1 - ROW % 50 / 100), NOON[349] * 0.51)
    found = hil.detect(saved(entities(net=LOAD, solar=solar)), mains=["net", "solar"])
    assert found.mains_kwh == pytest.approx((LOAD.sum() + solar[:350].sum()) / 60_000, rel=0.01)


def test_an_outage_of_tariffs_counters_is_a_gap(saved):
    kept = abs(ROW - 700) > 100
    counts = ((900 + (LOAD * own).cumsum() / 60_000)[kept] for own in (NIGHT, ~NIGHT))
    path = saved(csv("time,T1 (kWh),T2 (kWh)", TIME[kept], *counts))
    assert "1 gap" in hil.detect(path, mains=["T1", "T2"]).understood


@pytest.mark.parametrize(
    ("header", "spelling"),
    [("Date,Timestamp", "%Y%m%d,%Y-%m-%d %H:%M"), ("Date,Run time,Time", "%Y-%m-%d,1200,%H:%M")],
)
def test_other_digits_do_not_displace_the_time(saved, header, spelling):
    path = saved(csv(f"{header},mains (W)", spelt(spelling), LOAD))
    assert np.array_equal(hil.read(path).mains.time, QUARTERS)


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("Date,Hour", "%Y%m%d,%H"),
        ("Date,Time", "%Y-%m-%d,%H%M"),
        ("Date,Time", "%d.%m.%Y,%H.%M"),
        ("Date,Time", "%m/%d/%Y,%I %p"),
        ("Time (UTC+01:00)", "%Y-%m-%d %H:%M"),
    ],
)
def test_more_spellings_give_the_local_hours(saved, header, spelling):
    hours = TIME[0] + 3600 * np.arange(96)
    path = saved(csv(f"{header},kWh", spelt(spelling, hours), LOAD[:96] / 1000))
    assert np.array_equal(hil.read(path, timezone="+01:00").mains.time, hours - 3600)


def test_gmt_beside_bst_is_a_zones_name(saved):
    path = saved("time,mains (W)\n2024-03-31 00:59:00 GMT,300\n2024-03-31 02:00:00 BST,310\n")
    assert np.diff(hil.read(path, timezone="Europe/London").mains.time) == [60]
