"""Plays a scenario on a rig: the rehearsals, then the run, all under the guard."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from hil.bench.blocking import run_actors
from hil.bench.on_rig.conductor import HeldRig
from hil.bench.on_rig.notes import rig_facts, rig_notes
from hil.bench.on_rig.take import Take, Taken
from hil.bench.result import Result
from hil.bench.runs.play import Record, judge, needs_library
from hil.bench.runs.rehearsal import solo, solo_by_switch
from hil.bench.scenarios.loading import Scenario
from hil.bench.scoring.ledger import Ledger
from hil.bench.scoring.scorer import Observer, Progress, scorer
from hil.bench.scoring.trace import Tracer
from hil.errors import ActorError, InputError, RigError
from hil.messages import Block, Calibration, Gap, TrueEdge, Usage
from hil.nilm.identify.library import Example, Library
from hil.pipeline.chain import Monitor, monitor
from hil.pipeline.teaching import learn
from hil.rig.acquisition import Acquisition
from hil.rig.guard import guarded
from hil.rig.ni.acquisition import open_daq
from hil.rig.settings import RigFile
from hil.rig.wiring import switches
from hil.runtime import Actor, Sender, channel

if TYPE_CHECKING:
    from hil.bench.runs.outside import OutsideDetector

_NOTICEABLE = 2.0
_BACKLOG = 50
"""Blocks that may wait for the monitor before the DAQ's own buffer has to."""


def play_on_rig(
    scenario: Scenario,
    rig: RigFile,
    library: Library | None,
    record: Record | None,
    progress: Progress | None,
    outside: "OutsideDetector | None" = None,
) -> Result:
    """A rig that cannot be set up raises `RigError`. One that breaks later gives the verdict `error`."""
    # What else is wired goes off too, but nobody is asked about an appliance that has no part.
    wired = {
        name: switch
        for name, switch in switches(rig).items()
        if name in scenario.models or not rig.appliances[name].manual
    }
    if any(rig.appliances[name].manual for name in wired):
        progress = None  # a bar would draw over the prompts
    session = _Session(scenario, library, record, progress)
    if outside:
        outside.call()
    try:
        with guarded(rig, wired) as board:
            session.play(HeldRig(rig, wired, board), outside.monitor if outside else monitor)
    except (RigError, ActorError) as failure:
        if not session.started:
            raise
        return session.result(rig, str(failure))
    return session.result(rig, None)


def error_result(scenario: Scenario, error: str) -> Result:
    """Return the result of a run on a rig that raised: the verdict `error`, and nothing measured."""
    rate, ledger = scenario.settings.sensor.rate, Ledger(sorted(scenario.models))
    return judge(scenario, rate, [], Observer(1, None), ledger, None, False, error)


def _tell(text: str) -> None:
    """For what the person at the bench must hear before the result."""
    print("".join(letter if letter.isprintable() else "?" for letter in text), file=sys.stderr, flush=True)


class _Session:
    def __init__(
        self, scenario: Scenario, library: Library | None, record: Record | None, progress: Progress | None
    ) -> None:
        self.started = False
        self._scenario, self._library, self._given = scenario, library, library is not None
        self._record, self._progress = record, progress or (lambda share: None)
        self._rate, self._clipped = scenario.settings.sensor.rate, 0
        self._observer, self._ledger = Observer(1, None), Ledger(sorted(scenario.models))
        self._truth: list[TrueEdge] = []
        self._notes: list[str] = []
        self._take: Take | None = None
        self._seconds, self._seconds_done = scenario.duration, 0.0

    def play(self, rig: HeldRig, monitoring: Monitor) -> None:
        scenario = self._scenario
        for warning in rig.board.warnings:
            _tell(f"warning: {warning}")
        if needs_library(scenario):
            self._library = self._library or self._rehearse(rig)
        with self._acquiring(scenario, rig) as daq:
            self._run(rig, daq, monitoring)

    def result(self, rig: RigFile, error: str | None) -> Result:
        scenario, truth = self._scenario, sorted(self._truth, key=lambda edge: edge.earliest)
        result = judge(
            scenario, self._rate, truth, self._observer, self._ledger, self._library, self._given, error
        )
        facts = rig_facts(
            scenario, result, rig, self._take, self._clipped, self._observer.buffering, self._given
        )
        notes = () if error else rig_notes(scenario, result, facts)
        return replace(result, rig=facts, notes=(*self._notes, *result.notes, *notes))

    @contextmanager
    def _acquiring(self, scenario: Scenario, rig: HeldRig) -> Iterator[Acquisition]:
        """Starts once every appliance will have rested by its first step."""
        firsts = {
            name: own[0].at for name, own in scenario.switchings.items() if own and name in rig.switches
        }
        waits = {name: rig.board.rest_left(name) - at for name, at in firsts.items()}
        for name in filter(lambda name: waits[name] > _NOTICEABLE, waits):
            _tell(f"Waiting {waits[name]:.0f} s for the min_off of {name}.")
        rested = time.monotonic() + max(waits.values(), default=0)
        while time.monotonic() < rested:
            rig.board.check()
            time.sleep(0.05)
        with open_daq(rig.settings.daq, scenario.settings.sensor.rate) as daq:
            self.started, self._rate = True, daq.rate
            try:
                yield daq
            except BaseException:
                rig.board.halt()  # closing a lost DAQ takes seconds, which the off must not wait for
                raise
            finally:
                self._clipped += daq.clipped_samples
        self._seconds_done += scenario.duration

    def _advance(self, seconds: float) -> None:
        self._progress((self._seconds_done + seconds) / self._seconds)

    def _rehearse(self, rig: HeldRig) -> Library:
        solos = {
            name: solo_by_switch(self._scenario, name, rig.switches[name].delay)
            if name in rig.switches
            else solo(self._scenario, name)
            for name in self._scenario.models
        }
        self._seconds += sum(alone.duration for alone in solos.values())
        return Library(tuple(each for name in solos for each in self._examples(name, solos[name], rig)))

    def _examples(self, name: str, alone: Scenario, rig: HeldRig) -> list[Example]:
        blocks: list[Block | Gap] = []

        async def keep(message: Taken) -> None:
            if isinstance(message, Block | Gap):
                blocks.append(message)
                self._advance(message.stop / self._rate)

        with self._acquiring(alone, rig) as daq:
            take = Take(alone, rig, daq, None)
            run_actors([Actor(f"rehearsal of {name}", lambda: take.stream(keep))])
        if any(isinstance(block, Gap) for block in blocks):
            self._notes.append(f"Samples were lost in the rehearsal of {name}, so it may be taught badly.")
        with suppress(InputError):
            return learn(name, blocks, self._rate, alone.settings.pipeline)
        return []

    def _run(self, rig: HeldRig, daq: Acquisition, monitoring: Monitor) -> None:
        scenario, record = self._scenario, self._record or (lambda message: None)
        take = self._take = Take(scenario, rig, daq, self._library)
        self._observer = Observer(
            take.length,
            lambda share: self._advance(share * scenario.duration),
            daq.now,
            take.buffering,
            Tracer(daq.rate) if self._record else None,
        )
        record(Calibration(daq.rate, rig.settings.daq.model_dump(mode="json", exclude={"grpc"})))
        record(self._library or Library())
        sender: Sender[Block | Gap]
        sender, samples = channel(_BACKLOG)

        async def route(message: Taken) -> None:
            record(message)
            if isinstance(message, TrueEdge):
                self._truth.append(message)
            elif isinstance(message, Usage):
                self._ledger.add_truth([message])
                self._observer.observe_truth([message])
            else:
                await sender.send(message)

        async def acquire() -> None:
            await take.stream(route)
            await sender.close()

        chain, frames = monitoring(scenario.settings.pipeline, daq.rate, self._library, samples)
        run_actors([Actor("rig", acquire), *chain, *scorer(frames, [], self._observer, self._ledger)])
