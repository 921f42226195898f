"""A trained home on disk: versioned JSON, described in docs/homes.md."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from hil.errors import InputError
from hil.formats.outputs import StoredFormat
from hil.nilm.homes.fingerprint import Fingerprint
from hil.nilm.homes.generation import GeneratingHome, Generation
from hil.nilm.homes.protocols import HomeModel
from hil.pipeline.registry import METHODS, find
from hil.text import ShortRepr, unknown

_FORMAT = StoredFormat("hil-home-model", 1, "home model", "hil train", "train it again")
HOME_MODEL = _FORMAT.kind


@dataclass(frozen=True, repr=False)
class StoredHome(ShortRepr):
    """A trained model, with the name of its method."""

    method: str
    model: HomeModel
    fingerprint: Fingerprint
    """The fingerprint of the mains that it learned from: `Fingerprint.of(household.mains)`."""


class _Document(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    method: str
    fingerprint: Fingerprint
    model: dict[str, Any]
    generation: Generation | None = None


def write_home_model(path: Path, home: StoredHome) -> None:
    stored = {"method": home.method, "fingerprint": asdict(home.fingerprint), "model": home.model.document()}
    if isinstance(home.model, GeneratingHome):
        stored["generation"] = asdict(home.model.generation)
    _FORMAT.write(path, stored)


def read_home_model(path: Path) -> StoredHome:
    with _FORMAT.validating(path):
        stored = _Document.model_validate(_FORMAT.read(path))
        if stored.method not in METHODS:
            raise InputError(f"{path}: {unknown('method', stored.method, METHODS)}")
        model = find("method", stored.method, "restore")(stored.model)
        model = GeneratingHome(model, stored.generation) if stored.generation else model
    return StoredHome(stored.method, model, stored.fingerprint)
