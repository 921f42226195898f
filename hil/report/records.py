"""Results as JSON, one object a line."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import to_jsonable_python

from hil.formats.labels import edge_time
from hil.formats.waveforms.inspection import Summary
from hil.messages import Event, Gap, Outage, TrueEdge
from hil.scoring.folders import FolderDetection
from hil.scoring.homes import Survey, TableResult
from hil.scoring.result import Detection, Result, Score, TeachResult
from hil.scoring.stored import RESULT_FORMAT

if TYPE_CHECKING:
    from hil.fitting.model_file import FittedModel
    from hil.runs.profile import ModelProfile
    from hil.scoring.comparison import Comparison
    from hil.sinks.totals import Update


def result_json(result: Result, files: Mapping[str, str] | None = None) -> str:
    """Return a result as JSON, with the digests of the `files` that are kept beside it."""
    return json.dumps(
        {
            "format": RESULT_FORMAT.name,
            "version": RESULT_FORMAT.version,
            "scenario": result.scenario,
            "seed": result.seed,
            "verdict": result.verdict,
            "error": result.error,
            "notes": result.notes,
            "provenance": asdict(result.provenance),
            "signal": result.signal,
            "true_edges": result.true_edges,
            "duration": result.duration,
            "rate": result.rate,
            **({"span": [result.span.start, result.span.stop]} if result.span else {}),
            **({"rig": asdict(result.rig)} if result.rig else {}),
            "phases": result.phases,
            "metrics": result.metrics,
            "appliances": result.appliances,
            "expectations": [
                {
                    "metric": check.metric,
                    **check.limit.model_dump(),
                    "value": check.value,
                    "passed": check.passed,
                }
                for check in result.checks
            ],
            "energy": [asdict(energy) for energy in result.energy],
            "gaps": [_gap(gap, result.rate) for gap in result.gaps],
            "events": [event_record(event) for event in result.events],
            **_judged(result),
            **({} if files is None else {"files": files}),
        }
    )


def _judged(scored: Result | Score) -> dict[str, object]:
    return {
        "truth": list(map(_true_edge, scored.truth)),
        "outcomes": list(map(asdict, scored.outcomes)),
        "excused": [pair.event.time for pair in scored.matching.excused],
    }


def comparison_json(comparison: "Comparison") -> str:
    """Return a comparison as JSON, in which a margin without limit is null."""
    record = {"verdict": comparison.verdict, "reason": comparison.reason, **asdict(comparison)}
    return json.dumps(to_jsonable_python(record, inf_nan_mode="null"))


def detection_json(detection: Detection) -> str:
    energy = [{"appliance": name, "estimated_watt_hours": own} for name, own in detection.watt_hours.items()]
    scored: dict[str, object] = {}
    if score := detection.score:
        scored = {"notes": score.notes, "metrics": score.metrics, "appliances": score.appliances}
        scored["true_edges"] = detection.true_edges
        scored |= _judged(score)
    return json.dumps(
        {
            "file": str(detection.file),
            "duration": detection.duration,
            "rate": detection.rate,
            **({"span": [detection.span.start, detection.span.stop]} if detection.span else {}),
            "gaps": [_gap(gap, detection.rate) for gap in detection.gaps],
            **_summary(detection.summary),
            "why_no_events": None if detection.events else detection.summary.why_quiet,
            **scored,
            **({"energy": energy} if energy else {}),
            "events": [event_record(event) for event in detection.events],
        }
    )


def folder_json(found: FolderDetection) -> str:
    columns = found.columns()
    recordings = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    shares = {"accuracy": found.accuracy, "appliances": found.appliances, "untaught": found.untaught}
    files = {"recordings": recordings, "passed_over": list(map(str, found.passed_over))}
    return json.dumps({"folder": str(found.folder), **shares, **files, "warnings": found.warnings})


def teach_json(result: TeachResult) -> str:
    learned = {"edges": Counter(example.appliance for example in result.examples)}
    unused = [{"line": label.line, "reason": reason} for label, reason in result.unused]
    return json.dumps({"file": str(result.file), **_summary(result.summary), **learned, "unused": unused})


def fit_json(fitted: "FittedModel", out: Path) -> str:
    files = {"file": str(fitted.recording), "model": str(out)} | _summary(fitted.summary)
    match = {"poor": fitted.poor, "stages": list(map(asdict, fitted.stages))}
    return json.dumps(files | match | {"standing_watts": fitted.standing_watts, "notes": fitted.notes})


def profile_json(profile: "ModelProfile") -> str:
    """Return a model's figures as JSON, without the samples that `--report` plots."""
    stages = [{k: v for k, v in asdict(s).items() if k not in ("voltage", "current")} for s in profile.stages]
    model = profile.model.model_dump(include={"description", "rated_voltage", "thermostat"})
    course = profile.course and {
        "duration": len(profile.course) * profile.course.period,
        "watt_hours": float(profile.course.watts.sum()) * profile.course.period / 3600,
    }
    return json.dumps(
        {"model": profile.name, **model, "stages": stages, "course": course, "notes": profile.notes}
    )


def table_json(result: TableResult) -> str:
    """Return a result as JSON without its rows, which `--out` and `--report` keep."""
    rows = ("estimate", "traces", "clock", "model")
    shown = {field.name: getattr(result, field.name) for field in fields(result) if field.name not in rows}
    if isinstance(result, Survey):
        shown["events"] = list(map(event_record, result.events))
    return json.dumps(shown, default=lambda value: str(value) if isinstance(value, Path) else asdict(value))


def update_json(update: "Update") -> str:
    record = event_record(update) if isinstance(update, Event) else asdict(update)
    kind = "gap" if isinstance(update, Outage) else type(update).__name__.lower()
    return json.dumps({"kind": kind, **record})


def _summary(summary: Summary) -> dict[str, object]:
    levels = {"volts": round(summary.volts, 2), "watts": round(summary.watts, 2)}
    return {"understood": summary.understood, **levels, "warnings": summary.warnings}


def _true_edge(edge: TrueEdge) -> dict[str, object]:
    return {"time": edge_time(edge)} | {key: value for key, value in asdict(edge).items() if key != "scored"}


def _gap(gap: Gap, rate: float) -> dict[str, object]:
    return {"start": gap.start / rate, "stop": gap.stop / rate, "cause": gap.cause}


def event_record(event: Event) -> dict[str, object]:
    return {field.name: getattr(event, field.name) for field in fields(Event) if field.name != "candidates"}
