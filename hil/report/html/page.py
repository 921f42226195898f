"""The page around the plots. Every string becomes markup here, and only here."""

import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NewType

from hil.errors import InputError
from hil.files.atomic import replacing
from hil.files.outputs import OutputKind
from hil.report.terminal.layout import plain

Html = NewType("Html", str)
Json = dict[str, Any]

NOTHING = Html("")
REPORT = OutputKind("a report of hil", rb"<!doctype html>.* \xc2\xb7 hil</title>")
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"


def checked_path(report: str | Path) -> Path:
    """Return a report's path, or raise `InputError` if it may not be written."""
    path = Path(report)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the name of a --report should end in .html")
    REPORT.claim(path)
    return path


def write_page(path: Path, title: str, facts: str, parts: Iterable[Html]) -> None:
    body, here = "\n".join(filter(None, parts)), Path(__file__).parent
    head = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{_text(title)} · hil</title>
<style>{(here / "page.css").read_text(encoding="utf-8")}</style>
<main>
<header><h1>{_text(title)}</h1><p>{_text(facts)}</p></header>
{body}
</main>
"""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(head.encode())
        for script in (_plotly(), here / "page.js") if "<figure" in body else ():
            file.writelines((b"<script>", script.read_bytes(), b"</script>\n"))


def verdict(word: str, reason: str) -> Html:
    return Html(f'<p class="verdict {word}"><strong>{word.upper()}</strong> {_text(reason)}</p>')


def notes(lines: Iterable[str]) -> Html:
    return Html("".join(f'<p class="note">{_text(line)}</p>' for line in lines))


def section(title: str, caption: str, *parts: Html) -> Html:
    """Nothing, if there is nothing to show."""
    if not any(parts):
        return NOTHING
    caption = f'<p class="caption">{_text(caption)}</p>' if caption else ""
    return Html(f"<section><h2>{_text(title)}</h2>{caption}{''.join(parts)}</section>")


def beside(*parts: Html) -> Html:
    """Side by side, where the window is wide enough."""
    return Html(f'<div class="beside">{"".join(parts)}</div>') if any(parts) else NOTHING


def plots(size: Literal["small", "wide"], figures: Sequence[Html]) -> Html:
    """As many in a row as fit."""
    return Html(f'<div class="{size} plots">{"".join(figures)}</div>') if figures else NOTHING


def key(colours: Mapping[str, str]) -> Html:
    """One legend for several plots."""
    items = (f'<li style="--tone:{colour}">{_text(name)}</li>' for name, colour in colours.items())
    return Html(f'<ul class="key">{"".join(items)}</ul>') if colours else NOTHING


def tiles(figures: Iterable[Sequence[str]]) -> Html:
    """Each has a name and a value, and may have a limit and a verdict."""
    cells = "".join(
        f'<div class="{_text(word).lower()}"><dt>{_heading(name)}</dt><dd>{_text(value)}</dd>'
        f'<dd class="limit">{f"<b>{_text(word)}</b> " if word else ""}{_text(limit)}</dd></div>'
        for name, value, limit, word in figures
    )
    return Html(f'<dl class="tiles">{cells}</dl>') if cells else NOTHING


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], times: Sequence[float] = ()) -> Html:
    """Laid out as in the terminal. With `times`, each row's first cell zooms the plots to its own."""
    cells = [[_cell(cell) for cell in row] for row in rows]
    if not cells:
        return NOTHING
    for row, time in zip(cells, times, strict=False):
        row[0] = f'<button data-time="{time:.3f}">{row[0]}</button>'
    used = [column for column in range(len(headers)) if any(row[column] for row in cells)]

    def line(tag: str, texts: Sequence[str]) -> str:
        styles = {column: ' class="number"' * headers[column].startswith(">") for column in used}
        inner = "".join(f"<{tag}{style}>{texts[column]}</{tag}>" for column, style in styles.items())
        return f"<tr>{inner}</tr>"

    head = line("th", [_heading(header.removeprefix(">")) for header in headers])
    body = "".join(line("td", row) for row in cells)
    return Html(f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>')


def figure(name: str, data: Sequence[Json], layout: Json, **extras: object) -> Html:
    """A Plotly figure as JSON, which page.js draws. Users' text in it has been through `label`."""
    spec = json.dumps({"data": data, "layout": layout, **extras}, separators=(",", ":"), allow_nan=False)
    inert = spec.replace("<", "\\u003c")
    return Html(
        f'<figure data-name="{_text(name)}" style="height:{layout["height"]:d}px"></figure>'
        f'<script type="application/json">{inert}</script>'
    )


def label(text: object, longest: int = 24) -> str:
    """Plotly reads tags, entities and `%{...}` in its labels."""
    shown = plain(text)
    shown = shown if len(shown) <= longest else f"{shown[: longest - 1]}…"
    return escape(shown, quote=False).replace("%", "&#37;")


def _cell(content: object) -> str:
    """A list is a figure, and what stands below it."""
    first, *below = content if isinstance(content, list) else [content]
    return _text(first) + "".join(f"<small>{_text(line)}</small>" for line in below)


def _heading(text: str) -> str:
    """A metric's name wraps between its words."""
    return _text(text).replace("_", "_<wbr>")


def _text(text: object) -> str:
    return escape(plain(text))


def _plotly() -> Path:
    """Found without importing the package, of which only this script is used."""
    spec = find_spec("plotly")
    if not (spec and spec.origin):
        raise ModuleNotFoundError("No module named 'plotly'")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
