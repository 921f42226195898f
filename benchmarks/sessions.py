"""The default identifier on starts that were measured on another day than its examples."""

from pathlib import Path

import polars as pl

from benchmarks.command import parser_for, publish
from benchmarks.scores import share
from benchmarks.streams import recorded
from benchmarks.tables import Table, percent
from hil.nilm.identify.library import Library

HELD_OUT = "0312_1300"
_NO_START = "Monitor-0212_1400.npz"
_UNTAUGHT = ("Microwave2", "Microwave3")  # a microwave is taught one of its programmes


class Sessions:
    """Tabanelli's starts. Each session teaches in turn, and the others are named."""

    def __init__(self, folder: Path) -> None:
        index = pl.read_csv(folder / "index.csv").filter(pl.col("file") != _NO_START)
        self._starts = [
            (
                row["session"],
                row["file"],
                row["appliance"].rstrip("123"),
                recorded(folder / row["file"]).detected(),
            )
            for row in index.iter_rows(named=True)
        ]
        self._libraries: dict[str, Library] = {}
        for session, file, device, stream in self._starts:
            if not file.startswith(_UNTAUGHT):
                known = self._libraries.get(session, Library()).examples
                self._libraries[session] = Library((*known, *stream.examples(device)))

    def named(self) -> dict[tuple[str, str, str], bool]:
        """Return whether each first on-edge is named, by the session taught, the one tested, and the file."""
        return {
            (taught, session, file): device
            == next((event.appliance for event in stream.events(library) if event.direction == "on"), None)
            for taught, library in self._libraries.items()
            for session, file, device, stream in self._starts
            if session != taught and device in library.appliances
        }


def main() -> int:
    parser = parser_for("sessions", __doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", required=True, help="holds labs/starts")
    options = parser.parse_args()
    named, rows = Sessions(options.data / "labs/starts").named(), []
    for label, held in (("The two development sessions", False), ("The third, taught or tested", True)):
        own = [right for key, right in named.items() if (HELD_OUT in key) == held]
        rows.append([label, str(len(own)), percent(share(own))])
    return publish([Table("Other sessions", ["Sessions", "Starts", "Named, %"], rows)], options.update)


if __name__ == "__main__":
    raise SystemExit(main())
