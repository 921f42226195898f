import pandas as pd
import pytest

import hil
from hil.errors import InputError
from hil.formats.labels import read_labels, write_labels
from hil.messages import TrueEdge
from hil.scoring.labels import labels_of
from tests.workbooks import workbook


def edges(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    return [label.edge for label in read_labels(tmp_path / "labels.csv")]


def test_written_labels_come_back_with_their_windows(tmp_path):
    truth = [TrueEdge(1.5, 1.5, "on", 'a, "b"', 2), TrueEdge(3, 3.4, "off", None, None)]
    write_labels(tmp_path / "labels.csv", truth)
    assert [label.edge for label in read_labels(tmp_path / "labels.csv")] == truth


def test_a_spreadsheets_labels_are_read_in_order_of_time(tmp_path):
    text = "Kitchen;;;\n\nDevice;Time (s);DIRECTION;Note;Stage\nfan;9,5;Off\n;;;\nfan;2;ON;loud;1,0\n"
    assert edges(tmp_path, text) == [TrueEdge(2, 2, "on", "fan", 1), TrueEdge(9.5, 9.5, "off", "fan", None)]


def test_a_window_needs_no_time(tmp_path):
    assert edges(tmp_path, "earliest,latest,direction\n1,2,on") == [TrueEdge(1, 2, "on", None, None)]


def test_every_mistake_is_named_with_its_line(tmp_path):
    rows = {
        "1,on,fan": None,
        "1.0,ON,fan": "repeats line 2",
        "1:05,on": "seconds from the first sample",
        "#VALUE!,on": "is not a number",
        "2,up": "on or off, not 'up'",
        ",on": "needs a time",
        "3,on,fan,0": "from 1 to 99",
        "4,on,fan,1,3": "in that order",
        "5,5,on,fan,1,6": "has 6 cells",
        '6,on,"fan\n7,off,fan': "close its quotation mark",
    }
    with pytest.raises(InputError) as refusal:
        edges(tmp_path, "\n".join(["time,direction,appliance,stage,latest", *rows]))
    messages = str(refusal.value).split("\n")
    for line, (message, wanted) in enumerate(zip(messages, filter(None, rows.values()), strict=True), 3):
        assert f"labels.csv:{line}: " in message
        assert wanted in message


@pytest.mark.parametrize(
    "header", ["time (ms),direction", "time (ms) direction", "time,direction,device,appliance"]
)
def test_a_header_that_could_be_misread_is_refused(tmp_path, header):
    with pytest.raises(InputError, match=r"in seconds|two columns"):
        edges(tmp_path, f"{header}\n")


@pytest.mark.parametrize("heading", ["time_s", "Time [sec]", "time/s", "time_(s)", "Time in seconds"])
def test_a_heading_may_state_seconds_as_in_a_recording(tmp_path, heading):
    assert edges(tmp_path, f"{heading},direction\n1.5,on") == [TrueEdge(1.5, 1.5, "on", None, None)]


def test_a_row_of_units_is_passed_over_in_a_file_of_any_encoding(tmp_path):
    (tmp_path / "l.csv").write_text("time,direction,appliance\ns,-,-\n1.5,on,Café\n", "utf-16")
    [label] = read_labels(tmp_path / "l.csv")
    assert (label.line, label.edge.earliest, label.edge.appliance) == (3, 1.5, "Café")


@pytest.mark.parametrize(
    "text",
    [
        "time,direction,stage\n1,on,1\n3,off,1\n5,on,2",
        "time,direction,earliest,latest\n1,on,0.9,1.1\n3,off,2.9,3.1",
        "earliest,latest,direction\n1,2,on",
    ],
)
def test_labels_in_place_of_a_recording_or_a_table_are_refused(tmp_path, text):
    (path := tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=r"holds labels.*truth"):
        hil.detect(path)
    with pytest.raises(InputError, match=r"holds labels.*truth"):
        hil.teach(None, {"fan": path})


def test_a_meter_table_with_a_direction_is_no_labels_file(tmp_path):
    rows = (f"{1_715_558_400 + 3600 * n},{cells}\n" for n in range(9) for cells in ("import,2", "export,0.5"))
    (path := tmp_path / "home.csv").write_text("time,direction,kWh\n" + "".join(rows), encoding="utf-8")
    assert hil.read(path).mains.watts.tolist() == [1500] * 9


def test_scored_is_a_plain_yes_or_no(tmp_path):
    assert [edge.scored for edge in edges(tmp_path, "time,direction,scored\n1,on,N\n2,off,Y\n3,on,\n")] == [
        False,
        True,
        True,
    ]
    with pytest.raises(InputError, match="scored should be true or false, not 'FALSCH'"):
        edges(tmp_path, "time,direction,scored\n1,on,FALSCH\n")


def test_a_frames_numbered_appliances_and_corrected_times_are_as_in_its_columns():
    frame = pd.DataFrame({"time": [1.0], "direction": ["on"], "appliance": [7]}).set_index("time", drop=False)
    frame["time"] += 0.5
    [label] = read_labels(frame)
    assert (label.edge.earliest, label.edge.appliance) == (1.5, "7")


def test_a_mistyped_file_is_refused_unlike_an_absent_one(tmp_path):
    rows = "time,direction,file\n1,on,a.npz\n2,on,absent.npz\n"
    (path := tmp_path / "labels.csv").write_text(rows)
    assert len(labels_of(tmp_path / "a.npz", 9, path, ())[0]) == 1
    path.write_text(rows + "3,off,a\n")
    with pytest.raises(InputError, match=r"labels.csv:4: .* did you mean a.npz"):
        labels_of(tmp_path / "a.npz", 9, path, ())


def test_a_workbook_may_have_only_one_sheet_of_labels(tmp_path):
    sheet, notes = [["time", "direction"], [(0, 2), "on"]], [["Notes"], ["a"], ["b"]]
    assert len(read_labels(workbook(tmp_path / "one.xlsx", notes, sheet))) == 1
    assert len(read_labels(workbook(tmp_path / "spare.xlsx", sheet, sheet[:1]))) == 1
    assert len(read_labels(workbook(tmp_path / "units.xlsx", sheet, [sheet[0], ["s", "-"]]))) == 1
    with pytest.raises(InputError, match="sheet 'S2' and sheet 'S3' both have"):
        read_labels(workbook(tmp_path / "two.xlsx", notes, sheet, sheet))


def test_a_file_that_does_not_exist_is_named(tmp_path):
    (recording := tmp_path / "mix2.npz").touch()
    (path := tmp_path / "labels.csv").write_text("time,direction,file\n1,on,mix2.npz\n2,off,mxi2.npz")
    [_], [warning] = labels_of(recording, 9, path, ())
    assert "1 of the labels" in warning and "'mxi2.npz' in line 3" in warning
    path.write_text(path.read_text().replace("mxi2", "mix 2"))
    with pytest.raises(InputError, match=r"did you mean mix2\.npz"):
        labels_of(recording, 9, path, ())
