"""Keeps account of an outside detector's answers: which events came, and which samples it says it had."""

from collections.abc import Iterable, Iterator

from hil.errors import RigError
from hil.messages import Gap
from hil.pipeline.protocols import sign_fault
from hil.pipeline.wire import Encoder, Finding, Malformed, Receipt, decode_answer


class Answers:
    """The answers to what `sent` has encoded. Those to another stream are ignored."""

    def __init__(self, sent: Encoder) -> None:
        self.sender: str | None = None
        self.ended = False
        self.heard = self.malformed = 0
        self._sent = sent
        self._first_fault = ""
        self._findings: dict[int, Finding] = {}
        self._events_sent = 0
        self._received: list[tuple[int, int]] = []

    def take(self, payload: bytes) -> Finding | None:
        """Gives each event once, however often it comes."""
        try:
            answer = decode_answer(payload)
            if answer.stream != self._sent.stream:
                return None
            self._check(answer)
        except Malformed as fault:
            self.malformed += 1
            self._first_fault = self._first_fault or str(fault)
            return None
        self.sender = answer.sender
        self.heard += 1
        if isinstance(answer, Receipt):
            self._note(answer)
            return None
        if self._findings.setdefault(answer.number, answer) != answer:
            raise RigError(f"it sent two different events as number {answer.number}")
        self._events_sent = max(self._events_sent, answer.number + 1)
        return answer if self._findings[answer.number] is answer else None

    @property
    def lost_events(self) -> int:
        return self._events_sent - len(self._findings)

    @property
    def faults(self) -> str:
        """A sentence on the malformed messages, if there were any."""
        if not self.malformed:
            return ""
        return f"Malformed messages dropped: {self.malformed}. The first: {self._first_fault}."

    def unreceived(self, known: Iterable[Gap]) -> Iterator[Gap]:
        """What no receipt covers, apart from gaps that are already known."""
        reached, end = 0, self._sent.position
        for start, stop in sorted([*self._received, *((gap.start, gap.stop) for gap in known), (end, end)]):
            if start > reached:
                yield Gap(reached, start, "the outside detector did not receive them")
            reached = max(reached, stop)

    def _check(self, answer: Receipt | Finding) -> None:
        if self.sender not in (None, answer.sender):
            raise RigError(
                f"{self.sender} started again as {answer.sender}, or two detectors share the topic"
            )
        if isinstance(answer, Receipt):
            if not answer.start <= answer.stop <= self._sent.position:
                raise Malformed("its start and stop are not of samples that were sent")
        elif not self._sent.position or answer.time > self._sent.position / self._sent.rate:
            raise Malformed("its time, in seconds, is later than the samples that were sent")
        elif fault := sign_fault(answer.time, answer.direction, answer.delta_watts):
            raise RigError(fault)

    def _note(self, receipt: Receipt) -> None:
        self._events_sent = max(self._events_sent, receipt.events)
        self.ended |= receipt.kind == "end"
        start, stop = receipt.start, receipt.stop
        if self._received and self._received[-1][0] <= start <= self._received[-1][1]:
            start, earlier_stop = self._received.pop()
            stop = max(stop, earlier_stop)
        if start < stop:
            self._received.append((start, stop))
