"""The commands for recordings: `teach`, `detect` and `fit`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import hil
from hil import report
from hil.cli import options
from hil.cli.output import complain, progress_bar, show, tell_written
from hil.text import plain


@options.reading_recordings
def teach(
    library: Annotated[Path, Argument(metavar="LIBRARY", help="The library to make or extend.")],
    examples: Annotated[
        list[str],
        Argument(
            metavar="[NAME=]FILE",
            help="Recordings of one appliance each; a name may repeat. Or a folder with a subfolder for "
            "each. With --truth, any recordings.",
        ),
    ],
    truth: options.TruthOption = None,
    tolerance: Annotated[
        float | None, Option(metavar="SECONDS", help="How far from its edge a label may lie: 0.5 s.")
    ] = None,
    detector: options.DetectorOption = None,
    settings: options.MethodSettings = None,
    plugin: options.PluginOption = None,
    as_json: options.JsonOption = False,
    triggered: options.TriggeredOption = False,
    **layout: Any,
) -> None:
    """Add recorded appliances to a signature library."""
    if not library.exists() and Path(str(library).partition("=")[2]).expanduser().is_file():
        raise hil.InputError(f"{library}: the library comes first, as in `hil teach home.json {library}`")
    results = hil.teach(
        library,
        list(map(_labelled, examples)) if truth else list(map(_split, examples)),
        truth=truth,
        tolerance=tolerance,
        detector=detector,
        set=options.parsed(settings),
        plugin=plugin,
        triggered=triggered,
        **layout,
    )
    if as_json:
        print(*map(report.teach_json, results), sep="\n")
        for note in report.passed_over_notes(results.passed_over):
            print(plain(note), file=sys.stderr)
    else:
        report.show_teaching(report.new_console(), library, results)


def _labelled(example: str) -> Path:
    if "=" in example and not Path(example).exists():
        raise hil.InputError(f"{example}: no such file; with --truth, leave out NAME=")
    return Path(example)


def _split(example: str) -> tuple[str, Path] | Path:
    if example and Path(example).is_dir():
        return Path(example)
    name, _, file = example.partition("=")
    if not (name and file):
        raise hil.InputError(
            f"{example}: should be NAME=FILE, as in kettle=kettle.npz, or a folder, or come with --truth"
        )
    return name, Path(file).expanduser()  # not every shell expands a ~ that follows a =


@options.reading_either
def detect(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Recordings, meter tables, or folders of subfolders.")
    ],
    library: options.LibraryFile = None,
    triggered: options.TriggeredOption = False,
    truth: options.TruthOption = None,
    tolerance: Annotated[
        float | None, Option(metavar="SECONDS", help="How far from its label an event may lie: 0.1 s.")
    ] = None,
    detector: options.DetectorOption = None,
    identifier: Annotated[
        str | None, Option(metavar="NAME", help="One of the identifiers in `hil list`.")
    ] = None,
    settings: options.MethodSettings = None,
    plugin: options.PluginOption = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each load's watts; a recording needs --library.")
    ] = None,
    page: options.ReportOption = None,
    start: options.StartOption = None,
    stop: options.StopOption = None,
    save: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Keep those seconds as a small recording, with labels.")
    ] = None,
    as_json: options.JsonOption = False,
    **layout: Any,
) -> None:
    """Find events in recordings, or recurring loads in meter tables."""
    from hil.api.checking import explaining
    from hil.formats.library import read_library
    from hil.scoring.labels import labels_files, pooled

    for flag, path in {"--report": page, "--out": out, "--save": save}.items():
        if path and len(files) > 1:
            raise hil.InputError(f"{flag} shows one file, and {len(files)} were given")
    with explaining({"library": library}):
        known = read_library(library) if library else None
    find_events = partial(
        hil.detect,
        out=out,
        report=page,
        start=start,
        stop=stop,
        save=save,
        traces=False,
        library=known,
        tolerance=tolerance,
        triggered=triggered,
        detector=detector,
        identifier=identifier,
        set=options.parsed(settings),
        plugin=plugin,
    )
    console, status = report.new_console(), 0
    detections, complaints = [], set()
    for file, labels in zip(files, labels_files(files, truth) if truth else [None] * len(files), strict=True):
        try:
            with progress_bar(file.name) as progress:
                detection = find_events(file, truth=labels, progress=progress, **layout)
        except hil.InputError as error:  # one bad file does not cost the others their results
            if str(error) not in complaints:
                complain(error)
            complaints.add(str(error))
            status = error.exit_status
            continue
        if isinstance(detection, hil.Detection):
            detections.append(detection)
            show(detection, as_json, report.detection_json, report.show_detection)
        elif isinstance(detection, hil.FolderDetection):
            show(detection, as_json, report.folder_json, report.show_folder)
            for fault in filter(None, (each.error for each in detection.recordings)):
                complain(fault)
                status = hil.InputError.exit_status
        else:
            show(detection, as_json, report.table_json, report.show_survey)
        if not as_json:
            tell_written(out, page, save)
        console.line(len(files) > 1 and not as_json)
    scores = [detection.score for detection in detections if detection.score]
    if len(scores) > 1 and not as_json:
        report.show_total(console, len(scores), pooled(scores, detections[0].named, detections[0].true_edges))
    raise Exit(status)


@options.reading_recordings
def fit(
    recording: Annotated[Path, Argument(metavar="RECORDING", help="One appliance, switched on.")],
    out: Annotated[Path, Option(metavar="MODEL.yaml", help="The appliance model to write.")],
    as_json: options.JsonOption = False,
    triggered: options.TriggeredOption = False,
    **layout: Any,
) -> None:
    """Turn a recorded switching into a simulated appliance."""
    fitted = hil.fit(recording, out=out, triggered=triggered, **layout)
    show(fitted, as_json, partial(report.fit_json, out=out), partial(report.show_fit, out=out))
