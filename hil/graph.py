"""The one assembly under every command: a source, a pipeline for each of its phases, and sinks."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from hil.errors import ActorError, InputError, attributed_to
from hil.formats.labels import edge_time
from hil.messages import Direction, Frame, Notice, Outage, Samples, StreamInfo, TrueEdge, Truth
from hil.nilm.identify.library import Library
from hil.pipeline.chain import Pipeline
from hil.pipeline.plugins.hosts import CLOSE_TIMEOUT
from hil.pipeline.plugins.slicing import copied
from hil.pipeline.registry import TRUE_EDGES
from hil.pipeline.supply_check import SupplyCheck
from hil.protocols import Sink
from hil.runtime import Actor, Channel, Graph, Inbox, run_blocking
from hil.runtime.blas import one_blas_thread
from hil.runtime.blocking import ActorThread
from hil.scoring.matching import WIDEST_TIMED_WINDOW

SINK_TIMEOUT = 60.0
"""Seconds after which a threaded sink's call counts as hung, if its stream has ended."""


@dataclass(frozen=True)
class Stream:
    """The channels that a source writes."""

    info: StreamInfo
    samples: Sequence[Channel[Samples]]
    """A channel for each of `info.phases`. All carry the same blocks and gaps, by their indices."""
    truth: Sequence[Channel[Truth]] = ()
    """The true edges and watts. These and the notices go to sinks only."""
    notices: Sequence[Channel[Notice | Outage]] = ()
    edges: Sequence[TrueEdge] | None = None
    """The true edges, if they are known ahead of the samples."""


class Source(Protocol):
    """Where samples come from: a simulation, a rig, a file or a broker."""

    async def open(self, graph: Graph) -> Stream:
        """Add the source's actors to the graph, and return their outputs."""


class GraphSink(Sink):
    """A sink that is also given the graph, before it starts, to look at its actors and their queues."""

    graph: Graph | None = None


def run_graph(source: Source, pipeline: Pipeline | None, sinks: Sequence[Sink]) -> list[str]:
    """Run a source through a pipeline into sinks, and return the notes that a reader of the result needs."""
    notes: list[str] = []
    run_blocking(partial(run_graph_async, source, pipeline, sinks, notes.append))
    return notes


async def run_graph_async(
    source: Source, pipeline: Pipeline | None, sinks: Sequence[Sink], note: Callable[[str], None]
) -> None:
    """Do the same as `run_graph` on the running event loop, and give `note` each as soon as it is known."""
    if pipeline and pipeline.settings.names_appliances and isinstance(pipeline.learned, Library):
        sinks = [*sinks, SupplyCheck(pipeline.learned, note)]
    graph = Graph()
    async with graph.resources:
        graph.resources.enter_context(one_blas_thread())
        stream = await source.open(graph)
        samples = dict(zip(stream.info.phases, stream.samples, strict=True))
        if pipeline and pipeline.settings.detector.is_truth:
            pipeline = replace(pipeline, given_edges=_times_and_directions(stream))
        frames = [await pipeline.connect(graph, stream.info, stream.samples)] if pipeline else []
        if span := stream.info.span:
            frames = [graph.map("time span", span.crop, each) for each in frames]
        graph.optional(*stream.truth, *stream.notices, *frames)
        inboxes = [_add_sink(graph, sink, stream, samples, frames) for sink in sinks]
        await graph.run()
    for sink, inbox in zip(sinks, inboxes, strict=True):
        if inbox.dropped:
            note(f"The sink {sink.name} fell behind, and missed {inbox.dropped:,} messages.")


def _times_and_directions(stream: Stream) -> dict[str, list[tuple[float, Direction]]]:
    """Return all of the truth that ever enters a pipeline, by line. A variable load's move is no edge."""
    needs, lines = f"the detector {TRUE_EDGES} needs", stream.info.phases
    if stream.edges is None:
        raise InputError(f"{needs} a simulation, or a recording with its labels")
    edges = [each for each in stream.edges if each.scored or each.earliest == each.latest]
    for edge in edges:
        if (width := edge.latest - edge.earliest) > WIDEST_TIMED_WINDOW:
            raise InputError(
                f"{needs} exact times, but the edge at {edge_time(edge):g} s is {width:.3g} s wide"
            )
        if len(lines) > 1 and not edge.phases:
            raise InputError(f"{needs} each label's `phases`, but the one at {edge_time(edge):g} s has none")
    return {
        line: [
            (max(edge_time(each), 0), each.direction)
            for each in edges
            if len(lines) == 1 or line in each.phases
        ]
        for line in lines
    }


def _add_sink(
    graph: Graph,
    sink: Sink,
    stream: Stream,
    samples: Mapping[str, Channel[Samples]],
    frames: Sequence[Channel[Frame]],
) -> Inbox[Any]:
    """Add a sink, joined to the channels that it has methods for. One inbox takes them all."""
    routes: dict[str, dict[Channel[Any], Callable[[Any], None]]] = {
        "on_samples": {each: partial(_send_samples, sink, phase) for phase, each in samples.items()},
        "on_frame": dict.fromkeys(frames, sink.on_frame),
        "on_truth": dict.fromkeys(stream.truth, sink.on_truth),
        "on_notice": dict.fromkeys(stream.notices, sink.on_notice),
    }
    handlers: dict[Channel[Any] | None, Callable[[Any], None]] = {
        channel: handler
        for method, route in routes.items()
        if getattr(getattr(sink, method), "__func__", None) is not getattr(Sink, method)
        for channel, handler in route.items()
    }
    if isinstance(sink, GraphSink):
        sink.graph = graph
    ours = type(sink).__module__.startswith("hil.")
    threaded = stream.info.live and not sink.lossless
    inbox = Inbox(list(filter(None, handlers)), lossy=threaded)
    thread = ActorThread(sink.name) if threaded else None

    async def call(method: Callable[..., None], *arguments: object) -> None:
        if thread:
            await _wait_for_call(thread.submit(partial(method, *arguments)), sink, inbox)
        else:
            method(*arguments)

    async def run() -> None:
        await call(sink.on_start, stream.info)
        try:
            async for message in inbox:
                await call(handlers[inbox.origin], message if ours else copied(message))
        except asyncio.CancelledError:  # a recording keeps all that was measured before a failure
            for message in inbox.drain() if sink.lossless else ():
                handlers[inbox.origin](message)
            raise
        await call(sink.on_end)

    graph.resources.push(partial(_close, sink, thread))
    graph.actors.append(Actor(sink.name, run, [inbox]))
    return inbox


async def _wait_for_call(call: Future[None], sink: Sink, inbox: Inbox[Any]) -> None:
    """Wait for a threaded sink's call: without limit while the stream runs, and then for the timeout."""
    returned = asyncio.wrap_future(call)
    try:
        while not (await asyncio.wait([returned], timeout=SINK_TIMEOUT))[0]:
            if all(channel.closed for channel in inbox.channels):
                raise _hung(sink)
        returned.result()
    finally:
        returned.cancel()


def _close(sink: Sink, thread: ActorThread | None, failure: type[BaseException] | None, *_: object) -> None:
    """Close a sink. After a failure its own error is dropped, as that would hide the first."""
    with suppress(Exception) if failure else attributed_to(sink.name):
        if thread is None:
            sink.close()
            return
        closing = thread.submit(sink.close)
        thread.stop()
        if not wait([closing], CLOSE_TIMEOUT if failure else SINK_TIMEOUT).done:
            raise _hung(sink)
        closing.result()


def _hung(sink: Sink) -> ActorError:
    return ActorError(sink.name, f"it did not return within {SINK_TIMEOUT:g} s")


def _send_samples(sink: Sink, phase: str, samples: Samples) -> None:
    sink.on_samples(samples, phase)
