import csv
from pathlib import Path

import hil


class EventLog(hil.Sink):
    """Writes the monitor's events and the true edges to a CSV file, in order of time."""

    def __init__(self, *, path: str = "events.csv") -> None:
        self.path, self.rows = Path(path), []

    def on_frame(self, frame: hil.Frame) -> None:
        self.rows += [(event.time, "found", event.direction, event.appliance) for event in frame.events]

    def on_truth(self, truth: hil.TrueEdge | hil.Usage) -> None:
        if isinstance(truth, hil.TrueEdge):
            self.rows.append((truth.earliest, "true", truth.direction, truth.appliance))

    def on_end(self) -> None:
        with self.path.open("w", newline="") as file:
            csv.writer(file).writerows(sorted(self.rows, key=lambda row: row[0]))
