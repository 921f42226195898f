"""Results as JSON, one object a line."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from hil.formats.labels import edge_time
from hil.formats.waveforms.inspection import Summary
from hil.messages import Event, Gap, TrueEdge
from hil.scoring.result import Detection, Result, TeachResult

FORMAT_VERSION = 1


def result_json(result: Result, files: Mapping[str, str] | None = None) -> str:
    """Return a result as JSON, with the digests of the `files` that are kept beside it."""
    return json.dumps(
        {
            "format": "hil-result",
            "version": FORMAT_VERSION,
            "scenario": result.scenario,
            "seed": result.seed,
            "verdict": result.verdict,
            "error": result.error,
            "notes": result.notes,
            "duration": result.duration,
            "rate": result.rate,
            **({"rig": asdict(result.rig)} if result.rig else {}),
            "metrics": result.metrics,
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
            "truth": [_true_edge(edge) for edge in result.truth],
            "events": [event_record(event) for event in result.events],
            **({} if files is None else {"files": files}),
        }
    )


def detection_json(detection: Detection) -> str:
    scored: dict[str, object] = {}
    if score := detection.score:
        scored = {"notes": score.notes, "metrics": score.metrics, "truth": list(map(_true_edge, score.truth))}
    return json.dumps(
        {
            "file": str(detection.file),
            "duration": detection.duration,
            "rate": detection.rate,
            "gaps": [_gap(gap, detection.rate) for gap in detection.gaps],
            **summary_record(detection.summary),
            "why_no_events": None if detection.events else detection.summary.why_quiet,
            **scored,
            "events": [event_record(event) for event in detection.events],
        }
    )


def lesson_json(lesson: TeachResult) -> str:
    learned = {"edges": Counter(example.appliance for example in lesson.examples)}
    unused = [{"line": label.line, "reason": reason} for label, reason in lesson.unused]
    return json.dumps(
        {"file": str(lesson.file), **summary_record(lesson.summary), **learned, "unused": unused}
    )


def summary_record(summary: Summary) -> dict[str, object]:
    levels = {"volts": round(summary.volts, 2), "watts": round(summary.watts, 2)}
    return {"understood": summary.understood, **levels, "warnings": summary.warnings}


def _true_edge(edge: TrueEdge) -> dict[str, object]:
    return {"time": edge_time(edge), **asdict(edge)}


def _gap(gap: Gap, rate: float) -> dict[str, object]:
    return {"start": gap.start / rate, "stop": gap.stop / rate, "cause": gap.cause}


def event_record(event: Event) -> dict[str, object]:
    keys = (
        "time",
        "direction",
        "appliance",
        "stage",
        "confidence",
        "delta_watts",
        "detected_at",
        "labelled_at",
    )
    return {key: getattr(event, key) for key in keys}
