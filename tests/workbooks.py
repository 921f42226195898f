"""Writes the least of an .xlsx file that a reader takes."""

import zipfile


def workbook(path, *sheets):
    """Each sheet is a list of rows. A cell is text, or a number after its style: plain, date or time."""
    numbers = range(1, len(sheets) + 1)
    names = "".join(f'<sheet name="S{n}" sheetId="{n}" r:id="r{n}"/>' for n in numbers)
    links = "".join(
        f'<Relationship Id="r{n}" Type="a/worksheet" Target="worksheets/{n}.xml"/>' for n in numbers
    )
    styles = "".join(f'<xf numFmtId="{number}"/>' for number in (0, 14, 20))
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(
            "_rels/.rels",
            '<Relationships><Relationship Id="r" Type="http://schemas.openxmlformats.org/'
            'officeDocument/2006/relationships/officeDocument" Target="xl/workbook.xml"/></Relationships>',
        )
        file.writestr("xl/workbook.xml", f"<workbook><sheets>{names}</sheets></workbook>")
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        file.writestr("xl/styles.xml", f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>")
        for number, rows in zip(numbers, sheets, strict=True):
            cells = "".join(f"<row>{''.join(map(_cell, row))}</row>" for row in rows)
            file.writestr(
                f"xl/worksheets/{number}.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
            )
    return path


def _cell(value):
    if isinstance(value, str):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
    return f'<c s="{value[0]}"><v>{value[1]}</v></c>'
