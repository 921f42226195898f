"""A physical meter that answers on a serial port, in the lines of docs/firmware.md."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace

from pydantic import ValidationError

from hil.errors import InputError, PluginError, RigError, option
from hil.extras import missing_extra
from hil.messages import LINES, Edge, sign_fault
from hil.mqtt.detector import decision
from hil.pipeline import wire
from hil.pipeline.plugins.program import DECLARATION, parse_edge, parse_naming
from hil.pipeline.steps import end_of_slice
from hil.pipeline.wire import Malformed, PacketKind
from hil.pipeline.wire_json import EventAnswer, Receipt
from hil.rig.output.link import Arrival, Decision, Link, Now

BAUD = 115_200
_MOMENT = 0.1
_PIECE, _WRITE_TIMEOUT = 256, 10.0  # bytes, and the seconds that they may take
_SENDER = {"version": 1, "stream": 0, "sender": "meter"}


class SerialLink(Link):
    """One port for all lines. Each line of text becomes the answer that MQTT would have carried."""

    def __init__(self, port: str, baud: int | None, phases: Sequence[str]) -> None:
        if baud is not None and not 300 <= baud <= 100_000_000:
            raise InputError(f"{option('baud')} should be 300 to 100,000,000, not {baud}")
        encoders = wire.line_encoders(phases)
        for number, encoder in enumerate(encoders.values()):
            encoder.stream = number  # which tells the line of an example
        super().__init__(encoders)
        self._name, self._baud = port, baud or BAUD
        self.where = f"on the serial port {port}"
        self.remedy = f"; check its cable, and that it runs at {self._baud} baud"

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._asked, self._names, self._edges = PacketKind.CALL, False, 0
        self._unnamed: dict[int, tuple[str, Edge]] = {}

    @asynccontextmanager
    async def opened(self, now: Now) -> AsyncIterator[None]:
        try:
            from serial import Serial
        except ImportError:
            raise RigError(missing_extra("a serial port", "serial")) from None
        with self._explained("cannot be opened"):
            self._port = Serial(
                self._name, self._baud, timeout=_MOMENT, write_timeout=_WRITE_TIMEOUT, exclusive=True
            )
        self._inbox: asyncio.Queue[Arrival | RigError] = asyncio.Queue()
        loop, closing = asyncio.get_running_loop(), threading.Event()

        def deliver(arrival: Arrival | RigError) -> None:
            loop.call_soon_threadsafe(self._inbox.put_nowait, arrival)

        reader = threading.Thread(target=self._read, args=(now, deliver, closing), name="serial", daemon=True)
        reader.start()
        try:
            yield
        finally:
            closing.set()
            reader.join(10 * _MOMENT)
            self._port.close()

    def _read(
        self, now: Now, deliver: Callable[[Arrival | RigError], None], closing: threading.Event
    ) -> None:
        """Stamp each line as it arrives, whatever the event loop is busy with."""
        rest = b""
        with suppress(RuntimeError):  # the loop has closed
            try:
                while not closing.is_set():
                    with self._explained("was lost"):
                        rest += self._port.read(self._port.in_waiting or 1)
                    *lines, rest = rest.split(b"\n")
                    if len(rest) > wire.LONGEST_ANSWER:
                        lines, rest = [*lines, rest], b""
                    at = self._stamp(now) if lines else None
                    for line in filter(None, map(bytes.strip, lines)):
                        deliver(Arrival(line, at))
            except RigError as error:
                deliver(error)

    async def receive(self) -> Arrival | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_MOMENT):
                arrival = await self._inbox.get()
            if isinstance(arrival, RigError):
                raise arrival
            return arrival
        return None

    async def send(self, packet: bytes, again: bool) -> None:
        self._asked = PacketKind(packet[4])
        if again and self._asked != PacketKind.CALL:  # a port loses packets only while its meter starts
            return
        for start in range(0, len(packet), _PIECE):
            with self._explained("was lost"):
                await asyncio.to_thread(self._port.write, packet[start : start + _PIECE])

    async def call(self) -> None:
        await super().call()
        settled = asyncio.get_running_loop().time() + 2 * _MOMENT
        while asyncio.get_running_loop().time() < settled:  # a late meter answers each call that waited
            if arrival := await self.receive():
                self.take(arrival)

    async def ending(self, again: bool) -> bool:
        ended = await super().ending(again)
        for number, (_, edge) in self._unnamed.items() if ended else ():
            if edge.time >= 0:
                raise RigError(f"it did not name edge {number}; write `name EDGE WATTS` for an unknown one")
        return ended

    def _understand(self, arrival: Arrival) -> Decision | None:
        text, line = arrival.payload, LINES[0]
        if (first := text[:3].decode(errors="replace")) in (f"{each} " for each in LINES):
            text, line = text[3:].lstrip(), first.strip()
        try:
            match text.split():
                case _ if text == DECLARATION:
                    self._names = True
                case [b"statistic", *_]:
                    pass  # for the report of a run in lockstep
                case [b"ok"]:
                    self._accept(self._receipt(), arrival.at)
                case [b"on" | b"off" | b"name" | b"clock", *_] if not self.answers.sender:
                    pass  # from before the call
                case [b"clock", *reading]:
                    self._accept(self._reading(reading), arrival.at)
                case [b"on" | b"off", *_]:
                    return self._edge(line, parse_edge(text), arrival.at)
                case [b"name", *_]:
                    return self._named(text, arrival.at)
                case _:
                    raise Malformed(f"{text[:60].decode(errors='replace')!r} is no answer")
        except ValidationError as error:  # dropping an edge would look like a miss
            fault = error.errors()[0]
            shown = text[:60].decode(errors="replace")
            raise RigError(f"it wrote {shown!r}: {fault['loc'][0]}: {fault['msg']}") from None
        except PluginError as error:
            raise RigError(str(error)) from None
        return None

    def _receipt(self) -> Receipt:
        """Return what `ok` means, after the packet that was sent last."""
        if self._asked == PacketKind.CALL:
            self._edges, self._unnamed = 0, {}
        taught = (self._examples or 0) + (self._asked == PacketKind.EXAMPLE)
        kind = "end" if self._asked == PacketKind.END else "receipt"
        return _receipt(kind=kind, examples=taught if self._names else None)

    def _reading(self, words: list[bytes]) -> Receipt:
        try:
            return _receipt(kind="receipt", clock=float(b" ".join(words)))
        except ValueError:
            raise Malformed("a reading of its clock is not `clock SECONDS`") from None

    def _edge(self, line: str, edge: Edge, at: float | None) -> Decision | None:
        if line not in self._encoders:
            raise RigError(f"it found an edge on {line}, which is not played")
        number, self._edges = self._edges, self._edges + 1
        found = self._accept(_event(number, edge), at)
        if not (self._names and isinstance(found, Edge)):
            return (line, found) if found else None
        self._unnamed[number] = line, found
        return None

    def _named(self, text: bytes, at: float | None) -> Decision:
        naming = parse_naming(text)
        if naming.edge not in self._unnamed:
            raise RigError(
                f"it has no edge {naming.edge} to name; edges count from 0 at the call, and get one name"
                if self._names
                else "it names an edge, but did not answer the call with `hil identifier`"
            )
        line, edge = self._unnamed.pop(naming.edge)
        if fault := sign_fault(edge.time, edge.direction, naming.delta_watts):
            raise RigError(fault)
        appliance, stage, confidence = naming.label
        label = {"appliance": appliance, "stage": stage if appliance else None, "confidence": confidence}
        answer = _event(naming.edge, Edge(0.0, edge.direction, naming.delta_watts), **label)
        event = decision(answer, max(end_of_slice(at or 0), edge.detected_at))
        return line, replace(event, time=edge.time, detected_at=edge.detected_at)

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, TypeError) as error:  # pyserial's, the last once the port is closed
            cause = getattr(error.__context__, "strerror", None) or error
            raise RigError(f"the serial port {self._name} {what}: {cause}") from None


def _receipt(**told: object) -> Receipt:
    return Receipt.model_validate({**_SENDER, "start": 0, "stop": 0, "events": 0, **told})


def _event(number: int, edge: Edge, **label: object) -> EventAnswer:
    told = {"time": edge.time, "direction": edge.direction, "delta_watts": edge.delta_watts}
    return EventAnswer.model_validate({**_SENDER, "kind": "event", "number": number, **told, **label})
