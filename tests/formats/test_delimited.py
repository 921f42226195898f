import pytest

from hil.errors import InputError
from hil.formats.delimited import open_table


def column(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    with open_table(path, lambda cells: cells[:2] == ["a", "b"], "a and b") as table:
        return {row.line: table.number(row.cells[0]) for row in table.rows}


@pytest.mark.parametrize("separator", ",;\t| ")
def test_rows_keep_their_lines_below_a_title_and_among_blanks(tmp_path, separator):
    text = 'My "table, 2;3\r\n\r\na_b\r\n1.5_x\r\n__\r\n# note\r\na_b\r\n 2e1_"y\r\nz"_\r\n-.5\r\n'
    assert column(tmp_path, text.replace("_", separator)) == {4: 1.5, 8: 20, 10: -0.5}


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("\N{BYTE ORDER MARK}a;b\n7,18\n1.234,5\n1 234,5", [7.18, 1234.5, 1234.5]),
        ("a;b\n7,180", [7.18]),
        ("a;b\n7,18\n1.234", [7.18, 1234]),
        ('a,b\n"7,18"\n"1,234"', [7.18, 1.234]),
        ('a,b\n7.18\n"1,234"\n"1,234,567"', [7.18, 1234, 1234567]),
        ("a,b\n1.234", [1.234]),
    ],
)
def test_the_other_numbers_settle_a_doubtful_mark(tmp_path, text, numbers):
    assert list(column(tmp_path, text).values()) == numbers


@pytest.mark.parametrize("cell", ["1,234", "nan", "inf", "1e999", "1_0", "1.2.3", "-", "1.234.5"])
def test_what_is_doubtful_or_no_finite_number_is_refused(tmp_path, cell):
    with pytest.raises(ValueError, match=r"may mean 1.234 or 1234|not a number"):
        column(tmp_path, f"a\tb\n{cell}\tx")


@pytest.mark.parametrize(
    ("text", "message"), [("", "header row with a and b"), ('<?xml version="1.0"?>', "is XML")]
)
def test_a_file_that_is_no_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        column(tmp_path, text)
