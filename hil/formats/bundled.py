"""The scenarios and appliance models that ship with the package."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from hil.formats.suffixes import YAML


def yaml_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in YAML)


@cache
def bundled(kind: Literal["scenarios", "appliance_models"]) -> Mapping[str, Path]:
    """Return the bundled files by name. A wheel holds them inside the package, a checkout beside it."""
    package = Path(__file__).parents[1]
    root = package / "bundled" if (package / "bundled").is_dir() else package.parent
    return {path.stem: path for path in yaml_files(root / kind)}
