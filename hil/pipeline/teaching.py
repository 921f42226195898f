"""Turns a recording of one appliance into examples for the signature library."""

from collections.abc import Iterable, Iterator

from hil.errors import InputError
from hil.messages import Block, Gap
from hil.nilm.identify.evidence import Cut, EvidenceCutter
from hil.nilm.identify.library import Example
from hil.nilm.identify.single_appliance import SEVERAL, several_appliances
from hil.nilm.identify.stages import SETTLING, number_stages
from hil.pipeline.chain import frames
from hil.pipeline.settings import PipelineSettings


def cut_edges(
    blocks: Iterable[Block | Gap], rate: float, settings: PipelineSettings, triggered: bool = False
) -> Iterator[Cut]:
    """Each edge that the detector finds, with evidence until it has settled."""
    cutter = EvidenceCutter(rate, SETTLING)
    return (cut for frame in frames(settings, rate, blocks, triggered) for cut in cutter.cut(frame))


def learn(
    name: str,
    blocks: Iterable[Block | Gap],
    rate: float,
    settings: PipelineSettings,
    triggered: bool = False,
    verify: bool = False,
) -> list[Example]:
    """An example for each edge of a recording in which only this appliance switches, as `verify` checks."""
    cuts = list(cut_edges(blocks, rate, settings, triggered))
    examples = number_stages(name, cuts)
    if verify and (reason := several_appliances(examples, cuts)):
        raise InputError(f"{SEVERAL.format(reason)}, one setting a file, or label the edges and give --truth")
    if not examples:
        raise InputError(
            f"nothing switches on in the recording of {name}; start recording before you switch it on, "
            "or give --triggered if the recording starts at the switch-on"
        )
    return examples
