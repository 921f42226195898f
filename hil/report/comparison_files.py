"""A comparison as JUnit, as Markdown for a pull request, and as a page."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hil.errors import InputError
from hil.formats.atomic import replacing, writing
from hil.formats.outputs import OutputKind, claim_report
from hil.report import comparison_tables as parts
from hil.report.html.comparisons import write_comparison
from hil.report.junit import AddCase, junit_report
from hil.scoring.comparison import Comparison
from hil.scoring.result import Verdict
from hil.text import plain

_MARK = "<!-- hil compare -->"
_MARKDOWN = OutputKind("an output of `hil compare`", _MARK.encode(), (".md",))
_CASES: dict[str, Verdict] = {"worse": "fail", "too few seeds": "error"}
_MOST_ROWS, _MOST_MISTAKES = 40, 30
_LONGEST_COMMENT = 60_000  # GitHub takes 65,536 characters


@contextmanager
def comparison_files(
    junit: str | Path | None, markdown: str | Path | None, report: str | Path | None
) -> Iterator[Callable[[Comparison], None]]:
    """Yield a function that writes these files. If the block is refused, none keeps an earlier verdict."""
    with junit_report(None if junit is None else Path(junit), "hil compare") as add_case:
        for path in (Path(each) for each in (markdown, report) if each is not None):
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
        comment, page = None if markdown is None else Path(markdown), claim_report(report)
        if comment:
            _MARKDOWN.claim(comment)

        def write(comparison: Comparison) -> None:
            _add_cases(add_case, comparison)
            if comment:
                _write_markdown(comment, _markdown(comparison))
            if page:
                write_comparison(page, comparison)

        try:
            yield write
        except InputError as error:
            if comment:
                _write_markdown(comment, ["### hil: not compared", _code(str(error))])
            if page:
                write_comparison(page, str(error))
            raise


def _add_cases(add_case: AddCase, comparison: Comparison) -> None:
    lines = [comparison.reason, *comparison.differences, *comparison.notes]
    lines.append(parts.regression_tally(comparison, _MOST_MISTAKES))
    for run, mistakes, command in parts.regression_lines(comparison.regressions[:_MOST_MISTAKES]):
        lines += ["", run, *mistakes, command]
    add_case("comparison", parts.VERDICTS[comparison.verdict], "\n".join(lines))
    for each in comparison.problems:
        verdict = parts.VERDICTS[each.verdict]
        add_case(
            f"{each.scenario}: {each.kind}", verdict, f"{each.scenario} {each.text}\n{each.command or ''}"
        )
    for change in comparison.changes:
        old, new, _, interval, judgement = parts.figures(change)
        text = f"{parts.metric_label(change.metric)}: {old} to {new}, {judgement}" + (
            interval and f" ({interval})"
        )
        name = ": ".join(filter(None, (change.scenario, change.metric)))
        add_case(name, _CASES.get(judgement, "pass"), text)


def _write_markdown(path: Path, blocks: Sequence[str]) -> None:
    text = _MARK
    for block in filter(None, blocks):
        text += f"\n\n{block}" if len(text) + len(block) < _LONGEST_COMMENT else ""
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def _markdown(comparison: Comparison) -> list[str]:
    facts = [*parts.problem_lines(comparison), *comparison.differences, *comparison.notes]
    blocks = [
        f"### hil: {comparison.verdict}",
        f"{_code(comparison.reason)} ({parts.comparison_facts(comparison)})",
        "\n".join(f"- {_code(line)}" for line in facts[:_MOST_ROWS]),
    ]
    for title, (headers, rows) in parts.change_tables(comparison):
        lines = [
            [header.removeprefix(">") for header in headers],
            ["---:" if header.startswith(">") else "---" for header in headers],
        ]
        for metric, *cells, judgement in rows[:_MOST_ROWS]:
            bold = "**" if judgement in ("worse", "better") else ""
            lines.append([_code(metric).replace("|", "\\|"), *cells, f"{bold}{judgement}{bold}"])
        more = f", the first {_MOST_ROWS} of {len(rows):,} rows" if rows[_MOST_ROWS:] else ""
        blocks += [f"**{_code(title)}**{more}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    blocks += [parts.LEGEND, parts.regression_tally(comparison, _MOST_MISTAKES)] if comparison.changes else []
    for run, mistakes, command in parts.regression_lines(comparison.regressions[:_MOST_MISTAKES]):
        blocks += [_code(run), "\n".join(f"    {line}" for line in (*mistakes, command) if line)]
    return blocks


def _code(text: str) -> str:
    """Return users' text as a code span, in which no link, mention or tag takes effect."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " if "`" in text else ""
    return f"{fence}{space}{plain(text)}{space}{fence}"
