import pytest


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    """Keeps each test's markers apart from the machine's."""
    monkeypatch.setenv("HIL_STATE_DIR", str(tmp_path))
