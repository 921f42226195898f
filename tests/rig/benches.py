"""Rigs for the tests of switches and safety."""

import uuid

from hil.rig.settings import RigFile


def rig_data(appliances, broker=None, device=None):
    """Each has a DAQ of its own name, so that parallel tests do not lock one another out."""
    inputs = {"voltage": {"channel": "ai0", "scale": 100}, "current": {"channel": "ai1", "scale": 10}}
    mqtt = {"mqtt": {"host": broker.host, "port": broker.port}} if broker else {}
    return {"daq": {"device": device or uuid.uuid4().hex, **inputs}, **mqtt, "appliances": appliances}


def rig_of(*args, **kwargs):
    return RigFile.model_validate(rig_data(*args, **kwargs))


def not_halted():
    pass
