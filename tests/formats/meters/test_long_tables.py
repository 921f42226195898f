"""A long table is parsed in pieces, whose plain numbers do not stay text."""

import numpy as np
import polars as pl
import pytest

from hil.errors import InputError
from hil.formats.meters import header, tables
from hil.formats.meters.reading import read_table

ROWS = range(300)
WIDE = ["time,mains,fan,note,empty", *(f"{6 * n},{100.5 + n % 7},{n % 2 * 50},ok," for n in ROWS)]
TABLES = {
    "plain": WIDE,
    "a late oddity": [
        *WIDE,
        "1800,unavailable,NaN,,",
        "# a comment",
        WIDE[0],
        "1806,1e2,0.50,,",
        "Total,5,5,,",
    ],
    "units": [WIDE[0], "s,kW,kW,,", *(f"{6 * n},0.{5 + n % 3},0.0{n % 2}0,," for n in ROWS)],
    "a last row of zeros": [*WIDE, "1800,0,0,,"],
    "a last row cut short": [*WIDE, "1800"],
    "decimal commas": ["time;mains", *(f"{6 * n};{'1.200' if n > 100 else '100,5'}" for n in ROWS)],
    "numbered channels": [
        "time,channel,value",
        *(f"{6 * n},{name},{watts + n % 7}" for n in ROWS for name, watts in (("mains", 300), ("07", 50))),
    ],
}


@pytest.fixture
def in_pieces(monkeypatch):
    return lambda: monkeypatch.setattr("hil.formats.delimited._CELLS", 40)


@pytest.mark.parametrize("lines", TABLES.values(), ids=TABLES)
def test_pieces_give_what_the_whole_does(lines, in_pieces, tmp_path):
    (path := tmp_path / "home.csv").write_text("\n".join(lines), encoding="utf-8")
    whole = read_table(path)
    in_pieces()
    pieces = read_table(path)
    assert (pieces.understood, pieces.notes) == (whole.understood, whole.notes)
    np.testing.assert_array_equal(pieces.household.mains.watts, whole.household.mains.watts)
    np.testing.assert_array_equal(pieces.household.watts, whole.household.watts)


def test_plain_numbers_are_not_held_as_text(in_pieces, tmp_path):
    (path := tmp_path / "home.csv").write_text("\n".join(WIDE), encoding="utf-8")
    in_pieces()
    with header.open_readings(path) as table:
        assert tables._frame(table, table.lines).dtypes == [
            pl.String,
            pl.Float64,
            pl.Int64,
            pl.String,
            pl.Null,
        ]


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#WERT!", "#NV", "#¡VALOR!"])
def test_a_formula_error_in_the_first_column_is_a_missing_value_and_no_comment(tmp_path, cell):
    rows = (f"{cell if 100 <= n < 200 else 50},{6 * n},{1300 if 100 <= n < 200 else 300}" for n in range(300))
    (path := tmp_path / "home.csv").write_text("\n".join(["fridge,time,mains", "#50,3,9000", *rows]))
    mains = read_table(path).household.mains
    assert len(mains) == 300 and mains.watts.sum() == 300 * 300 + 100 * 1000


def test_points_that_may_group_thousands_are_refused_beside_one_usual_whole_number(tmp_path):
    rows = (f"{6 * n};{'2.140' if n % 50 < 3 else 140}" for n in range(300))
    (path := tmp_path / "home.csv").write_text("\n".join(["time;mains", *rows]))
    with pytest.raises(InputError, match=r"may mean 2\.140 or 2140"):
        read_table(path)
