"""The names that the monitor gave to a folder's recordings, against the names of their subfolders."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hil.scoring.labels import folded
from hil.scoring.result import Detection
from hil.tabular import Columns, Tabular, attributes
from hil.text import ShortRepr


@dataclass(frozen=True, repr=False)
class NamedRecording(ShortRepr):
    """A recording of one appliance, and the monitor's answer."""

    file: Path
    appliance: str
    """The name of its subfolder."""
    detection: Detection | None
    error: str | None = None
    """Why it could not be read. It then counts as wrongly named."""

    @property
    def starts(self) -> list[str | None]:
        """The names of its on-events."""
        events = self.detection.events if self.detection else ()
        return [event.appliance for event in events if event.direction == "on"]

    @property
    def named(self) -> str | None:
        """The commonest name of its on-events, or of equally common ones the first. None is unknown."""
        return next((name for name, _ in Counter(self.starts).most_common(1)), None)

    @property
    def right(self) -> bool:
        return self.named is not None and folded(self.named) == folded(self.appliance)


@dataclass(frozen=True, repr=False)
class FolderDetection(ShortRepr, Tabular):
    """What the monitor made of a folder with a subfolder for each appliance."""

    folder: Path
    recordings: tuple[NamedRecording, ...]
    passed_over: tuple[Path, ...]
    """The files that are hidden, or are no recordings."""
    untaught: tuple[str, ...]
    """The subfolders' names that the library lacks."""

    @property
    def accuracy(self) -> float:
        """The share of the recordings that were named rightly."""
        return sum(each.right for each in self.recordings) / len(self.recordings)

    @property
    def appliances(self) -> dict[str, float]:
        """That share for each appliance."""
        counts = Counter(each.appliance for each in self.recordings)
        right = Counter(each.appliance for each in self.recordings if each.right)
        return {name: right[name] / count for name, count in counts.items()}

    @property
    def warnings(self) -> tuple[str, ...]:
        """The recordings' warnings. Of those that differ only in figures, the first stands for all."""
        first: dict[str, str] = {}
        for each in self.recordings:
            for warning in each.detection.summary.warnings if each.detection else ():
                first.setdefault(re.sub(r"\d[\d.,]*", "", warning), f"First in {each.file}: {warning}")
        return tuple(first.values())

    def columns(self) -> Columns:
        files = [str(each.file) for each in self.recordings]
        return {"file": files, **attributes(self.recordings, ("appliance", "named", "right", "error"))}
