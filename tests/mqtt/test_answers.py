import json

import pytest

from hil.errors import RigError
from hil.messages import Gap
from hil.mqtt.detector import Answers
from hil.pipeline.wire import Encoder

SENT = Encoder(100)
list(SENT.encode(Gap(0, 1000, "ten seconds")))


def answer(kind, **fields):
    return json.dumps({"version": 1, "kind": kind, "stream": SENT.stream, "sender": "a"} | fields).encode()


def event(number, **changes):
    return answer("event", **{"number": number, "time": 1, "direction": "on", "delta_watts": 5} | changes)


def test_each_event_is_given_once_in_whatever_order_it_comes():
    answers = Answers(SENT)
    taken = [answers.take(event(number)) for number in (1, 1, 0, 1)]
    assert [each.number for each in taken if each] == [1, 0] and not answers.lost_events


def test_a_lost_last_event_shows_in_the_receipt():
    answers = Answers(SENT)
    answers.take(event(0))
    answers.take(answer("end", start=0, stop=1000, events=2))
    assert answers.lost_events == 1


def test_answers_to_another_run_and_events_from_the_future_do_not_count():
    answers = Answers(SENT)
    assert not answers.take(event(0, stream=SENT.stream + 1)) and not answers.take(event(0, time=10.01))
    assert not answers.sender and "dropped: 1. The first: its time" in answers.faults


@pytest.mark.parametrize("changes", [{"sender": "b"}, {"time": 2}])
def test_a_detector_that_starts_again_is_an_error(changes):
    answers = Answers(SENT)
    answers.take(event(0))
    with pytest.raises(RigError):
        answers.take(event(0, **changes))


@pytest.mark.parametrize(("direction", "watts"), [("on", -5), ("off", 5)])
def test_watts_that_contradict_the_direction_are_an_error(direction, watts):
    answers = Answers(SENT)
    assert answers.take(event(0, direction=direction, delta_watts=-watts))
    assert answers.take(event(1, direction=direction, delta_watts=0))
    with pytest.raises(RigError, match=f"its {direction}-edge at 1 s has .5 W; `delta_watts` should be"):
        answers.take(event(2, direction=direction, delta_watts=watts))


def test_samples_without_a_receipt_are_gaps_and_none_counts_twice():
    answers = Answers(SENT)
    for start, stop in [(100, 200), (100, 300), (600, 900), (100, 250), (0, 1001)]:
        answers.take(answer("receipt", start=start, stop=stop, events=0))
    gaps = answers.unreceived([Gap(400, 500, "overrun")])
    assert [(gap.start, gap.stop) for gap in gaps] == [(0, 100), (300, 400), (500, 600), (900, 1000)]
