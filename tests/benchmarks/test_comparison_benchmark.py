from benchmarks.comparison import Monitor, verdicts


def test_the_stand_in_is_failed_when_it_is_slower_and_seldom_when_it_is_not():
    [equal], [slower] = (verdicts(each, 10, [10], 30, 60) for each in (Monitor(), Monitor(delay=0.02)))
    assert equal["worse"] < 8 and slower["worse"] == 30
