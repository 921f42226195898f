"""The options that several commands share."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hil.errors import InputError

_Command = Callable[..., None]

LiveOption = Annotated[
    bool, Option("--live", help="Show it in a browser as it happens, and print the address.")
]
PortOption = Annotated[int | None, Option(metavar="N", help="The port of --live: any free one.")]
DryRunOption = Annotated[
    bool, Option("--dry-run", help="Play the rig file on a virtual bench, and touch no device.")
]
FailOption = Annotated[
    list[str] | None,
    Option(
        metavar="KIND[:APPLIANCE][@SECONDS]",
        help="Have the virtual bench fail: stuck, welded, blown, reversed, overrun, underflow or "
        "lost. May repeat.",
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]
LibraryFile = Annotated[
    Path | None, Option("--library", metavar="LIBRARY", help="Name appliances with this signature library.")
]
ReportOption = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Write a page of plots, to open offline.")
]
TriggeredOption = Annotated[bool, Option("--triggered", help="Each file starts at the switch-on.")]
TruthOption = Annotated[
    list[Path] | None,
    Option(metavar="LABELS.csv", help="The true edges: once for each FILE, or once with a `file` column."),
]
ScenarioArgument = Annotated[str, Argument(metavar="SCENARIO", help="A file or a bundled name.")]
SeedOption = Annotated[int | None, Option(metavar="N", min=0, help="Replace the scenario's seed.")]
WorkersOption = Annotated[int | None, Option(metavar="N", help="Processes; by default, one a core.")]
StartOption = Annotated[float | None, Option(metavar="SECONDS", help="Judge a recording only from here on.")]
StopOption = Annotated[float | None, Option(metavar="SECONDS", help="Judge a recording only up to here.")]
DetectorOption = Annotated[str | None, Option(metavar="NAME", help="One of the detectors in `hil list`.")]
PluginOption = Annotated[
    list[Path] | None,
    Option(
        "--plugin", metavar="FILE", help="Your algorithm: a .py file of classes, or a program. May repeat."
    ),
]
ScenarioSettings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Replace a key, as in sensor.snr_db=20. May repeat."),
]
JunitOption = Annotated[Path | None, Option(metavar="FILE.xml", help="Write the verdicts as JUnit XML.")]
CaFileOption = Annotated[
    Path | None, Option(metavar="FILE", help="The certificate that signed an mqtts:// broker's.")
]
MethodSettings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, as in pipeline.detector.threshold=7. May repeat."),
]


def live_or_port(live: bool, port: int | None) -> bool | int:
    """Return --live and --port as Python's `live`."""
    if port is not None and not live:
        raise InputError("--port goes only with --live")
    return live if port is None else port


def parsed(settings: Sequence[str] | None) -> dict[str, object]:
    """Return the values of `--set` by their keys."""
    from hil.formats.document import parse_setting

    return dict(map(parse_setting, settings or []))


def _text_option(metavar: str, help: str) -> object:
    return Annotated[str | None, Option(metavar=metavar, help=help)]


_TABLE = {
    "mains": _text_option(
        "COLUMN,...", "A table's mains, or columns that add up to it; -NAME subtracts one."
    ),
    "appliances": _text_option("A,B", "A table's submeters; by default, its other columns."),
    "current": _text_option("NAME", "The column or channel of amperes; A,B adds a recording's legs."),
    "unit": _text_option("NAME", "Of the mains: W, kW, Wh, kWh, Wh-counter, kWh-counter, VA or kVA."),
    "timezone": _text_option("ZONE", "Of dates that name none, as in Europe/London."),
    "date_order": _text_option("dmy|mdy", "Whether 03/04 is in April or March."),
    "negative": _text_option("reversed|export", "Why the power is below zero."),
    "missing": _text_option("NUMBER,...", "A table's error codes, to read as gaps."),
}
_RECORDING = {
    "rate": Annotated[float | None, Option(metavar="HZ", help="The sample rate, in place of the file's.")],
    "voltage": _text_option("CHANNEL", "A recording's voltage."),
    "current": _TABLE["current"],
    "voltage_scale": Annotated[float | None, Option(metavar="FACTOR", help="Volts per stored unit.")],
    "current_scale": Annotated[float | None, Option(metavar="FACTOR", help="Amperes per stored unit.")],
    "negative": _TABLE["negative"],
}


def _offering(options: Mapping[str, object]) -> Callable[[_Command], _Command]:
    """Offer the options that say how to read a file, which the command takes as `**layout`."""

    def offer(command: _Command) -> _Command:
        *own, _ = signature(command).parameters.values()
        shared = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=options[name])
            for name in options
            if name not in signature(command).parameters
        )
        vars(command)["__signature__"] = Signature([*own, *shared])
        return command

    return offer


reading_tables = _offering(_TABLE)
reading_recordings = _offering(_RECORDING)
reading_either = _offering(_RECORDING | _TABLE)
