import json
import shutil
from pathlib import Path

import pytest

RECORDING, LABELS, LIBRARY = "kept/recording.tdms", "kept/labels.csv", "kept/library.json"


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return tmp_path_factory.mktemp("run") / "kept"


@pytest.fixture(autouse=True)
def played(hil, scenario_file, kept):
    """A copy of one run. IB goes on at 1.5 s; HD on at 3 s and off at 4.5 s."""
    if not kept.exists():
        hil("run", scenario_file(), "--out", kept)
    shutil.copytree(kept, "kept")
    return json.loads((kept / "result.json").read_text())


def labels(*rows, header="time,direction,appliance"):
    Path("mine.csv").write_text("\n".join([header, *rows]))
    return "mine.csv"


def test_a_kept_run_scores_as_it_did_when_played(hil, played):
    scored = json.loads(hil("detect", RECORDING, "--library", LIBRARY, "--truth", LABELS, "--json").out)
    for edge in scored["truth"] + played["truth"]:
        del edge["phases"]
    assert scored["truth"] == [pytest.approx(edge) for edge in played["truth"]]
    assert scored["metrics"] == pytest.approx({key: played["metrics"][key] for key in scored["metrics"]})


def test_faults_are_shown_and_names_are_not_scored_without_a_library(hil):
    mine = labels("0.5,off,IB", "1.8,on,IB", "3,on,")
    done = hil("detect", RECORDING, "--truth", mine)
    assert [done.out.count(word) for word in ("near miss", "false alarm", "label_accuracy")] == [1, 1, 0]
    assert {"0.500 off IB missed", "missed 2"} <= set(done.rows)
    assert "missed 1" in hil("detect", RECORDING, "--truth", mine, "--tolerance", 0.4).rows


def test_names_match_the_librarys_in_any_letter_case_and_may_be_blank(hil):
    done = hil("detect", RECORDING, "--library", LIBRARY, "--truth", labels("1.5,on,ib", "3,on,"))
    assert "label_accuracy 1.000" in done.rows
    assert "wrong label" not in done.out


def test_a_file_column_shares_labels_out_among_recordings(hil):
    Path("copy.tdms").write_bytes(Path(RECORDING).read_bytes())
    mine = labels(f"1.5,on,{RECORDING}", "3,on,copy.tdms", "4.5,off,copy.tdms", header="time,direction,file")
    done = hil("detect", RECORDING, "copy.tdms", "--truth", mine)
    assert [row for row in done.rows if "false_alarms" in row] == [f"false_alarms {n}" for n in (2, 1, 3)]


def test_teaching_says_what_it_learned_and_what_it_could_not(hil):
    mine = labels("0.2,on,ghost", "3.3,on,dryer", "4.2,off,Dryer")
    done = hil("teach", "new.json", RECORDING, "--truth", mine)
    assert done.rows[2].startswith("dryer recording.tdms 1 2 ")
    assert {"2 0.200 on ghost matches no edge within 0.5 s", "Nothing was learned of ghost."} <= set(
        done.rows
    )
    assert f"{RECORDING}: 1 edge without a label" in done.rows
    assert sum("ms dryer" in row for row in hil("detect", RECORDING, "--library", "new.json").rows) == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("6.5,on,IB", "mine.csv:2: 6.5 s lies outside"),
        ("-1,on,IB", "mine.csv:2: -1 s lies outside"),
        ("1.5,on,=1+1", "mine.csv:2: the name"),
        ("1.5,on,", "names no appliance"),
        ("0.5,on,IB", "mine.csv:2: not learned: matches no edge"),
    ],
)
def test_labels_that_cannot_teach_make_no_library(hil, row, message):
    done = hil("teach", "new.json", RECORDING, "--truth", labels(row))
    assert (done.status, Path("new.json").exists()) == (2, False)
    assert message in done.err


def test_methods_and_their_settings_reach_the_monitor(hil):
    def events(*options):
        return json.loads(hil("detect", RECORDING, "--library", LIBRARY, "--json", *options).out)["events"]

    assert events("--detector", "adaptive-wdsdm", "--set", "pipeline.detector.threshold=1e9") == []
    assert [event["appliance"] for event in events("--identifier", "none")] == [None] * 3
    deaf = hil("teach", "new.json", f"IB={RECORDING}", "--set", "pipeline.detector={threshold: 1e9}")
    assert "nothing switches on" in deaf.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"--truth {LABELS}", "once for each recording"),
        ("--tolerance 1", "goes with --truth"),
        (f"--truth {LABELS} --truth {LABELS} --tolerance nan", "above 0"),
        ("--detector adaptive-wdsm", "did you mean 'adaptive-wdsdm'?"),
        ("--detector none", "needs a detector"),
        ("--detector adaptive-wdsdm --set pipeline.detector=none", "contradicts"),
        ("--detector adaptive-wdsdm --triggered", "takes the detector's place"),
        ("--identifier adaptive-knn", "--library"),
        ("--set pipeline.detector.treshold=7", "did you mean 'threshold'?"),
        ("--set pipeline.detector.threshold=-1", "pipeline.detector.threshold: should be greater than 0"),
        ("--set sensor.rate=1", "takes only pipeline.detector"),
    ],
)
def test_an_option_that_is_ambiguous_or_idle_is_refused_once(hil, options, message):
    done = hil("detect", RECORDING, RECORDING, *options.split())
    assert (done.status, done.out, done.err.count(message)) == (2, "", 1)


def test_a_span_counts_only_what_lies_within_or_matches_a_label_there(hil):
    words = "--truth", labels("1.5,on,"), "--start", 1, "--stop", 2.9, "--tolerance", 0.2
    scored = json.loads(hil("detect", RECORDING, *words, "--json").out)
    assert (scored["metrics"]["event_f1"], len(scored["events"])) == (1, 1)
    assert ([each["kind"] for each in scored["outcomes"]], scored["excused"]) == (["found"], [])
    words = "--truth", labels("1.4,1.6,on", "1.7,3.2,on", header="earliest,latest,direction"), "--stop", 2.5
    assert "missed 0" in hil("detect", RECORDING, *words).rows


def test_another_recordings_labels_teach_nothing(hil):
    strays = [f"{at},off,b" for at in (0.2, 0.9, 2.2, 3.7)]
    done = hil("teach", "new.json", RECORDING, "--truth", labels("1.5,on,b", *strays))
    assert done.status == 2 and "may match by chance" in done.err and not Path("new.json").exists()
    assert hil("teach", "new.json", RECORDING, "--truth", labels("1.5,on,a", *strays)).status == 0


@pytest.mark.parametrize("words", [("detect",), ("teach", "new.json")])
def test_a_folder_with_labels_asks_for_its_recordings(hil, words):
    Path("takes").mkdir()
    assert "give each of its recordings" in hil(*words, "takes", "--truth", LABELS).err
