"""Runs a monitor until it is stopped. It opens no switch, so it can switch nothing."""

import asyncio
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from dataclasses import dataclass

from hil.errors import RigError, attributed_to, option
from hil.graph import Source, run_graph_async
from hil.messages import Notice
from hil.mqtt.address import BIRTH, Address
from hil.mqtt.connection import LONGEST_PAUSE, MqttConnection
from hil.mqtt.subscription import Subscription, sample_topics
from hil.nilm.homes.protocols import LONGEST_DELAY
from hil.nilm.identify.library import Library
from hil.pipeline.chain import Pipeline
from hil.pipeline.settings import PipelineSettings
from hil.pipeline.wire import SAMPLES, STATUS
from hil.protocols import Sink
from hil.rig.alarms import warn
from hil.rig.protocols import Acquisition, Devices
from hil.runtime import run_blocking
from hil.sinks.mqtt import SamplePublisher, UpdatePublisher
from hil.sinks.plugin import plugin_sinks
from hil.sinks.totals import EnergyTotals, Status, Update
from hil.sources.live import LiveMeter, LiveWaveforms, MeterSettings, ModelCheck, acquired, until
from hil.sources.paced import Paced
from hil.sources.playback import Playback
from hil.sources.simulation import Simulation

_POLL = 0.05
_WAVEFORM_TIMEOUT = 10.0


@dataclass(frozen=True)
class MonitorSettings:
    """What a monitor watches, with which algorithms, and where it publishes."""

    source: Devices | Address | Playback | Simulation
    meter: MeterSettings | None
    library: Library | None
    pipeline: PipelineSettings
    rate: float
    duration: float
    publish: Address | None
    home_assistant: bool
    send_samples: Address | None
    speed: float = 1.0
    """How many times faster than its own pace a recording or a simulation plays."""


def watch(
    settings: MonitorSettings, tell: Callable[[Update], None], stop: threading.Event, sinks: Sequence[Sink]
) -> Status:
    """Run a monitor and return its last status. Raises `HilError` if it broke, or measured nothing."""
    with _stopping_on_signals(stop), ExitStack() as held:
        daq = None
        if not isinstance(settings.source, Address | Playback | Simulation):
            held.enter_context(settings.source.holding(daq_only=True))
            for stuck in (False, True):
                markers = settings.source.markers(settings.source.settings.appliances, stuck)
                for warning in markers.warnings().values():
                    warn(warning)
            daq = held.enter_context(settings.source.open_daq(settings.rate))
        return run_blocking(_Monitor(settings, daq, tell, stop, sinks).run)


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            hang_up = getattr(signal, "SIGHUP", None)  # which `nohup` has ignored
            ends = [hang_up] if hang_up and signal.getsignal(hang_up) == signal.SIG_DFL else []
            for number in (signal.SIGINT, signal.SIGTERM, *ends):
                previous = signal.signal(number, lambda *_: stop.set())
                restore.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)
        yield


class _Monitor:
    """Holds the connections to brokers, which outlast the graph, and checks on them and on the source."""

    def __init__(
        self,
        settings: MonitorSettings,
        daq: Acquisition | None,
        tell: Callable[[Update], None],
        stop: threading.Event,
        sinks: Sequence[Sink],
    ) -> None:
        self._settings, self._daq, self._stop, self._sinks = settings, daq, stop, sinks
        self._listeners = [tell]
        self._brokers: list[MqttConnection] = []
        self._publisher: UpdatePublisher | None = None
        self._source_counts: Callable[[], Mapping[str, int]] = (
            _message_counts if isinstance(settings.source, Address) else dict
        )
        self._why_nothing = "the samples hold no mains voltage; `hil rig check` names the cause"
        self._appliances: Sequence[str] = ()
        self._timeout = _WAVEFORM_TIMEOUT  # without an estimate, after which the source has surely stalled
        if meter := settings.meter:
            self._appliances = meter.home.model.appliances
            self._timeout = 2 * LONGEST_DELAY * meter.home.model.period
        elif settings.library and settings.pipeline.names_appliances:
            self._appliances = settings.library.appliances
        self._timeout = max(self._timeout / settings.speed, min(self._timeout, _WAVEFORM_TIMEOUT))
        stage_watts = meter.home.model.stage_watts if meter else None
        self._totals = EnergyTotals(self._appliances, stage_watts, self._timeout, self._counts, self._tell)
        if not isinstance(settings.source, Address | Playback | Simulation):
            self._totals.dry_run = settings.source.dry

    async def run(self) -> Status:
        settings = self._settings
        async with AsyncExitStack() as self._opened:
            if settings.publish:
                await self._open_publisher(settings.publish)
            sinks, sender = [self._totals, *self._sinks], None
            if address := settings.send_samples:
                sinks.append(sender := SamplePublisher(await self._connect(address, []), address.topic))
            stopped = asyncio.create_task(self._check_until_stopped())
            self._opened.callback(stopped.cancel)
            source = await self._open_source(stopped)
            learned = settings.meter.home.model if settings.meter else settings.library
            try:
                if source:
                    sinks += plugin_sinks(settings.pipeline)
                    pipeline = Pipeline(settings.pipeline, learned)
                    await run_graph_async(source, pipeline, sinks, lambda note: self._tell(Notice(note)))
                if stopped.done():
                    stopped.result()
                stopped.cancel()  # or it would take the wait for a stall
                await self._deliver(sender)
            finally:
                status = self._totals.report()
        if not self._totals.measured:
            raise RigError(f"nothing was measured: {self._why_nothing}")
        return status

    async def _deliver(self, sender: SamplePublisher | None) -> None:
        """End the samples, and send what still waits, so that the last status counts what is lost."""
        if sender:
            sender.end()
        if unsent := sum(await asyncio.gather(*(broker.flush() for broker in self._brokers))):
            self._tell(
                Notice(f"Messages that the broker did not take in time, and that are lost: {unsent:,}.")
            )
        elif sender and sender.connection.reconnections:  # a receiver may have returned later than we did
            await asyncio.sleep(2 * LONGEST_PAUSE)
            sender.end()

    async def _connect(
        self, address: Address, topics: Sequence[str], status: str | None = None
    ) -> MqttConnection:
        """Return a connection that waits for a lost broker as long as it takes."""
        connection = MqttConnection(address.broker, topics, status)
        self._brokers.append(await self._opened.enter_async_context(connection))
        return connection

    async def _open_publisher(self, address: Address) -> None:
        births = [BIRTH] if self._settings.home_assistant else []
        broker = await self._connect(address, births, f"{address.topic}/{STATUS}")
        self._publisher = publisher = UpdatePublisher(
            broker, address.topic, self._appliances, self._timeout, self._totals.dry_run
        )
        self._listeners.insert(0, publisher.publish)

        async def answer_births() -> None:
            async for message in broker:
                publisher.announce(again=message.payload == b"online")

        self._opened.callback(asyncio.create_task(answer_births()).cancel)

    async def _open_source(self, stopped: asyncio.Future[None]) -> Source | None:
        """Return the source, or None if the monitor stops before the first samples give the rate."""
        address, meter = self._settings.source, self._settings.meter
        if daq := self._daq:
            if self._totals.dry_run:
                self._tell(
                    Notice("A dry run: these are the virtual bench's appliances, and nothing is measured.")
                )
            self._source_counts = lambda: {"clipped_samples": daq.clipped_samples}
            self._totals.report()
            return LiveWaveforms("DAQ", daq.rate, daq.phases, acquired(daq), stopped)
        if isinstance(address, Playback | Simulation):
            paced = Paced(address, self._settings.speed, stopped)
            if meter:
                paced.warnings = ModelCheck(meter.home.fingerprint, meter.home.model.period).of_values
            else:
                self._source_counts = lambda: {"clipped_samples": paced.clipped}
            self._why_nothing = "too little was played"
            self._totals.report()
            return paced
        assert isinstance(address, Address)
        topic = address.topic
        broker = await self._connect(address, [topic] if meter else sample_topics(topic))
        self._totals.report()
        if meter:
            source = LiveMeter(meter, broker, stopped)
            self._source_counts = lambda: _message_counts(source.malformed, source.stale)
            self._why_nothing = (
                f"too few readings came on {topic}; a retained value is none, nor an event without the field"
            )
            return source
        if not (samples := await until(stopped, Subscription(broker, topic).open())):
            self._why_nothing = (
                f"no samples came on {topic}/{SAMPLES}; a meter's topic needs {option('model')}"
            )
            return None
        self._source_counts = lambda: (
            _message_counts(samples.malformed, samples.stale) | {"clipped_samples": samples.clipped}
        )
        return LiveWaveforms("subscriber", samples.rate, samples.phases, samples, stopped)

    async def _check_until_stopped(self) -> None:
        """Wait for a stop request or the end of the duration, checking for stalls and lost brokers."""
        deadline, told = time.monotonic() + self._settings.duration, None
        with attributed_to("monitor"):
            while not self._stop.is_set() and time.monotonic() < deadline:
                self._totals.check()
                if (trouble := next(filter(None, map(_trouble, self._brokers)), None)) != told:
                    self._tell(Notice(trouble or "The broker is back."))
                told = trouble
                if self._publisher and self._settings.home_assistant:
                    self._publisher.announce()
                await asyncio.sleep(_POLL)

    def _tell(self, update: Update) -> None:
        with attributed_to("monitor"):
            for listener in self._listeners:
                listener(update)

    def _counts(self) -> dict[str, int]:
        dropped = sum(broker.dropped_incoming + broker.dropped_outgoing for broker in self._brokers)
        return {**self._source_counts(), **({"dropped_messages": dropped} if self._brokers else {})}


def _trouble(broker: MqttConnection) -> str | None:
    if broker.refusal:
        return f"The connection to the broker is refused: {broker.refusal}. Trying again."
    return None if broker.connected else "The broker is away; trying again."


def _message_counts(malformed: int = 0, stale: int = 0) -> dict[str, int]:
    return {"malformed_messages": malformed, "stale_messages": stale}
