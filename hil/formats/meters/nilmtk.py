"""NILMTK's HDF5. Its metadata is pickled, so it is read as data and never loaded."""

import pickletools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError, option
from hil.extras import missing_extra
from hil.formats.meters.layout import ColumnGroup, MeterFile, TableLayout, TimeStyle, numbered

_POWER = (("power", "active"), ("power", "apparent"))


def open_nilmtk(path: Path, layout: TableLayout) -> MeterFile:
    """Among several buildings, `--mains building2` chooses one."""
    try:
        import h5py  # type: ignore[import-untyped]
        import hdf5plugin  # noqa: F401 (gives h5py the blosc filter)
    except ImportError as error:
        raise InputError(missing_extra("HDF5", "nilmtk")) from error

    with h5py.File(path) as file:
        buildings = [name for name in file if f"{name}/elec" in file]
        asked = [name for name in buildings if layout.mains == (name,)]
        if not buildings:
            raise InputError("is HDF5, but has no building in NILMTK's layout")
        if len(asked or buildings) > 1:
            raise InputError(
                f"holds several homes; choose one with {option('mains')}: {', '.join(buildings)}"
            )
        building = (asked or buildings)[0]
        try:
            labels, site = _labels(_plain_data(file[building].attrs["metadata"]))
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{building} has no readable NILMTK metadata") from error
        meters = numbered({n: label for n, label in labels.items() if f"{building}/elec/meter{n}" in file})

    def read(names: Sequence[str]) -> list[ColumnGroup]:
        with h5py.File(path) as file:
            return [_meter(name, file[f"{building}/elec/meter{meters[name]}"]) for name in names]

    mains = tuple(name for name, number in meters.items() if number in site)
    if layout.mains and not asked:
        mains = ()
    return MeterFile(f"NILMTK's {building}", tuple(meters), read, TimeStyle(), mains or None)


def _labels(metadata: Any) -> tuple[dict[int, str], list[int]]:
    """Each meter's label, and the legs of the mains: the site meters of the first one's kind."""
    meters = dict(sorted(metadata["elec_meters"].items()))
    labels = {number: f"meter{number}" for number in meters}
    for appliance in reversed(metadata.get("appliances", [])):
        labels |= dict.fromkeys(appliance["meters"], str(appliance.get("original_name", appliance["type"])))
    site = {number: meter.get("device_model") for number, meter in meters.items() if meter.get("site_meter")}
    legs = [number for number, model in site.items() if model == site[min(site)]]
    return labels | dict.fromkeys(site, "mains"), legs


def _meter(name: str, group: Any) -> ColumnGroup:
    try:
        columns = _plain_data(group.attrs["non_index_axes"])[0][1]
        column = next(columns.index(kind) for kind in _POWER if kind in columns)
        rows = group["table"][:]
        return ColumnGroup(
            (name,), rows["index"] / 1e9, rows["values_block_0"][:, [column]].astype(np.float64)
        )
    except (LookupError, ValueError, TypeError, StopIteration) as error:
        raise InputError(f"{name!r} has no readable table of power") from error


def _plain_data(pickled: bytes) -> Any:
    """The lists, dicts, text and numbers in a pickle of protocol 0. Any other object is None."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(bytes(pickled)):
        match opcode.name:
            case "MARK":
                marks.append(len(stack))
            case "DICT" | "LIST" | "TUPLE":
                start = marks.pop()
                stack[start:] = [{"DICT": dict, "LIST": list, "TUPLE": tuple}[opcode.name](stack[start:])]
            case "PUT":
                memo[argument] = stack[-1]
            case "GET":
                stack.append(memo[argument])
            case "APPEND":
                stack[-2].append(stack.pop())
            case "SETITEM":
                value, key = stack.pop(), stack.pop()
                stack[-1][key] = value
            case "REDUCE" | "BUILD":
                stack[-2:] = [None]
            case "STOP":
                break
            case _:
                stack.append(argument)
    return stack.pop()
