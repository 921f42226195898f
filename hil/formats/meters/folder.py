"""A house of UK-DALE or REDD: labels.dat, and a channel_N.dat for each meter."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from hil.errors import InputError, option
from hil.formats.meters.layout import ColumnGroup, MeterFile, TimeStyle, numbered

_MOST_BYTES = 4e9


def open_folder(path: Path) -> MeterFile:
    if not (path / "labels.dat").is_file():
        raise InputError("is a folder without labels.dat; name a table, or one house of UK-DALE or REDD")
    labels = re.findall(r"(?m)^\s*(\d+)[ \t]+(\S.*?)\s*$", (path / "labels.dat").read_text("utf-8-sig"))
    channels = numbered({int(number): label for number, label in labels})
    files = {name: file for name, n in channels.items() if (file := path / f"channel_{n}.dat").is_file()}

    def read(names: Sequence[str]) -> list[ColumnGroup]:
        if sum(files[name].stat().st_size for name in names) > _MOST_BYTES:
            raise InputError(
                f"{len(names)} channels hold over {_MOST_BYTES / 1e9:g} GB; "
                f"choose some with {option('appliances')}: {', '.join(names)}"
            )
        return [_channel(name, files[name]) for name in names]

    return MeterFile("a folder of channels", tuple(files), read, TimeStyle())


def _channel(name: str, path: Path) -> ColumnGroup:
    with path.open("rb") as file:
        try:
            schema = {"time": pl.Float64, "watts": pl.Float64}
            rows = pl.read_csv(file, has_header=False, separator=" ", schema=schema, raise_if_empty=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path.name} should hold a time and watts on each line") from error
    rows = rows.filter(pl.all_horizontal(pl.all().is_finite()))
    return ColumnGroup((name,), rows["time"].to_numpy(), rows["watts"].to_numpy()[:, None])
