def test_a_simulated_file_is_scored_against_its_labels(hil):
    written = hil("simulate", "sixty_hertz", "--out", "bus.wav", "--seed", 2, "--set", "sensor.rate=3000")
    assert written.status == 0 and "at 3000 Hz" in written.out and "bus.wav.labels.csv" in written.out
    assert "missed 0" in hil("detect", "bus.wav", "--truth", "bus.wav.labels.csv").rows
    given = hil("detect", "bus.wav", "--truth", "bus.wav.labels.csv", "--detector", "true-edges")
    assert "on the true edges" in given.out and "missed 0" not in given.rows


def test_seeds_write_a_data_set(hil):
    assert "windows of" in hil("simulate", "sixty_hertz", "--seeds", 2, "--out", "set.npz").out
    refused = hil("simulate", "sixty_hertz", "--out", "set.npz")
    assert refused.status == 2 and "exists and is not a recording" in refused.err
