import os
import sys
from pathlib import Path

import pytest

from hil.errors import InputError
from hil.formats.atomic import replacing


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(OSError(28, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path, failure, seen):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(seen), replacing(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_a_finished_write_replaces_the_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with replacing(path) as temporary:
        temporary.write_text("new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "new")]


@pytest.mark.skipif(sys.platform == "win32", reason="a pipe has no such path on Windows")
def test_a_pipe_is_refused_as_one():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "w"), pytest.raises(InputError, match="a device or a pipe"):
        replacing(Path(f"/dev/fd/{writing}")).__enter__()
