import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

import hil


class Forest:
    """Names each edge from its window. It learns from the library, or from the `data` of `hil simulate`."""

    def __init__(self, rate: float, library: hil.Library, data: str | None = None, sure: float = 0.3) -> None:
        rows = dict(np.load(data)) if data else vars(library.windows())
        labels = list(zip(rows["y"].tolist(), rows["stage"].tolist(), strict=True))
        self.labels, self.sure = sorted(set(labels)), sure
        self.forest = ExtraTreesClassifier(60, max_features=0.5, random_state=0)
        self.forest.fit(rows["X"], [self.labels.index(label) for label in labels])

    def identify(self, frame: hil.Frame) -> list[hil.Event]:
        events = []
        for window in frame.windows:
            odds = self.forest.predict_proba([window.features])[0]
            appliance, stage = self.labels[odds.argmax()]
            events.append(
                window.edge.named(appliance if odds.max() >= self.sure else None, stage, odds.max())
            )
        return events
