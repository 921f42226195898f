"""The page around the plots, from the Jinja2 macros in page.html, and its colours."""

import gzip
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from html import escape
from importlib.util import find_spec
from itertools import cycle, takewhile
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup
from numpy.typing import ArrayLike

from hil.formats.atomic import replacing
from hil.text import plain

PlotSpec = dict[str, Any]
_HERE = Path(__file__).parent
_JINJA = Environment(
    loader=FileSystemLoader(_HERE),
    autoescape=True,
    trim_blocks=True,
    finalize=lambda value: value if isinstance(value, Markup) else plain(value),
)
_JINJA.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
html: "_Macros" = _JINJA.get_template("page.html").module  # type: ignore[assignment]
"""The macros, such as `html.section(title, caption, *parts)`. Each returns `Markup`."""
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
_LARGE = 3_000_000  # characters
INK, GREY, FAULT = "#26303b", "#8a94a0", "#c62f2f"
_PALETTE = (
    *("#2a6fb5", "#e08a1e", "#1f9a78", "#8659b5", "#c9619c", "#3aa9cf"),
    *("#8a6240", "#8a9a22", "#27408b", "#c7a500", "#146060", "#a58fe0"),
)


class _Macros(Protocol):
    def __getattr__(self, name: str) -> Callable[..., Markup]: ...


def macros(template: Path) -> _Macros:
    """Return the macros of another template, which escape as those of `html` do."""
    return _JINJA.from_string(template.read_text(encoding="utf-8")).module  # type: ignore[return-value]


def write_page(path: Path, title: str, facts: str, parts: Iterable[Markup]) -> None:
    body = list(parts)
    plotting: list[str | Path] = [plotly_script(), "plots.js"] * any("<figure" in part for part in body)
    if plotting and sum(map(len, body)) > _LARGE:  # it saves 3 MB, at a cost that a short run is spared
        body.append(html.gzipped(b64encode(gzip.compress(plotly_script().read_bytes(), 6, mtime=0)).decode()))
        del plotting[0]
    files = ("page.css", *plotting, "page.js")
    style, *scripts = (Markup((_HERE / file).read_text(encoding="utf-8")) for file in files)
    with replacing(path) as temporary:
        temporary.write_text(
            html.page(title, facts, Markup(_POLICY), style, body, scripts), "utf-8", newline=""
        )


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], times: Sequence[float] = ()) -> Markup:
    """Return a table, laid out as in the terminal. A list in a cell is a figure and the lines below it."""
    cells = [[cell if isinstance(cell, list) else [str(cell)] for cell in row] for row in rows]
    used = [column for column in range(len(headers)) if any(any(row[column]) for row in cells)]
    # A terminal's headers break after a dot or an underscore, or between words.
    headers = [header.replace(".\n", ".").replace("_\n", "_").replace("\n", " ") for header in headers]
    return Markup(html.table(headers, used, cells, times) if cells else "")


def figure(name: str, data: Sequence[PlotSpec], layout: PlotSpec, **extras: object) -> Markup:
    """Return a Plotly figure as JSON, which plots.js draws. Users' text in it has been through `label`."""
    return html.figure(name, {"data": data, "layout": layout, **extras})


def label(text: object, longest: int = 24) -> str:
    """Return users' text, shortened and escaped for Plotly, which reads tags, entities and `%{...}`."""
    return escape(_ends(plain(text), longest), quote=False).replace("%", "&#37;")


def labels(texts: Iterable[object], longest: int) -> list[str]:
    """Return the `label` of each of several texts, which stay distinct."""
    return [label(text, len(text)) for text in shortened(texts, longest)]


def shortened(texts: Iterable[object], longest: int) -> list[str]:
    """Return texts cut in the middle. Those that would become alike show where they differ, or stay whole."""
    whole = list(map(plain, texts))
    short = {text: _ends(text, longest) for text in whole}
    for cut, count in Counter(short.values()).items():
        alike = [text for text in short if short[text] == cut] if count > 1 else []
        shared = len([*takewhile(lambda own: len(set(own)) == 1, zip(*alike, strict=False))])
        head, first = longest // 4, shared - longest // 4
        for text in alike:
            short[text] = f"{text[:head]}…{text[first:][: longest - head - 2]}…"
    counts = Counter(short.values())
    return [short[text] if counts[short[text]] == 1 else text for text in whole]


def _ends(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[longest // 2 + 1 - longest :]}"


def packed(values: ArrayLike) -> PlotSpec:
    """Return numbers as one of Plotly's typed arrays, which are short and may hold NaN."""
    return {"dtype": "f4", "bdata": b64encode(np.asarray(values, "<f4").tobytes()).decode()}


def plotly_script() -> Path:
    """Return the path of Plotly's script, without importing the package."""
    spec = find_spec("plotly")
    if not (spec and spec.origin):
        raise ModuleNotFoundError("No module named 'plotly'")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


class Colours(dict[str | None, str]):
    """A colour for each name. Any other name, and None, is grey."""

    def __init__(self, names: Iterable[str | None]) -> None:
        super().__init__(zip(dict.fromkeys(filter(None, names)), cycle(_PALETTE)))

    def __missing__(self, name: str | None) -> str:
        return GREY


def faint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
