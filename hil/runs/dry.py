"""The room of a dry run: a scenario's appliances and mains, or the usual ones."""

from itertools import cycle

from hil.formats.bundled import bundled
from hil.formats.document import read_document
from hil.rig.settings import RigFile
from hil.rig.virtual.room import Room
from hil.scenario.loading import Scenario
from hil.sim.connection import Connection
from hil.sim.model import ApplianceModel
from hil.sim.settings import Mains

_USUAL_MAINS = {1: Mains(), 2: Mains(voltage=120, frequency=60, phases="split"), 3: Mains(phases=3)}
_BULB = "incandescent_bulb"
_PAPER = {"LED": "led_lamp", "SCR": "display_screen", "HD": "hair_dryer", "MC": "microwave"}


def room_of(scenario: Scenario, rig: RigFile) -> Room:
    """Return a room with the appliances that the rig does not simulate. Those without wiring are running."""
    settings, wirings = scenario.settings, rig.appliances
    real = {name: model for name, model in scenario.models.items() if not _is_simulated(rig, name)}
    mains = settings.mains
    if len(mains.lines) == 1:  # the rig's other lines are live too
        mains = mains.model_copy(update={"phases": _USUAL_MAINS[len(rig.daq.phases)].phases})
    connections = {name: settings.appliances[name].phase for name in real}
    room = Room(real, mains, settings.seed, connections, settings.start_of_day)
    for name in real.keys() - wirings.keys():
        room.switch(scenario.switchings[name][0].at, name, True)
    return room


def empty_room() -> Room:
    """Return the room of a rig that plays a signal out, and so switches nothing."""
    return Room({}, Mains(), 0, {})


def usual_room(rig: RigFile) -> Room:
    """Return a room for want of a scenario: each appliance is the model that its name suggests, or a bulb."""
    files, mains = bundled("appliance_models"), _USUAL_MAINS[len(rig.daq.phases)]
    models = {}
    for name in [name for name in rig.appliances if not _is_simulated(rig, name)] or [_BULB]:
        file = files.get(_PAPER.get(name, name.lower()), files[_BULB])
        models[name] = read_document(file, ApplianceModel)
    return Room(
        models, mains, 0, {name: Connection((line,)) for name, line in zip(models, cycle(mains.lines))}
    )


def _is_simulated(rig: RigFile, name: str) -> bool:
    return name in rig.appliances and rig.appliances[name].simulated
