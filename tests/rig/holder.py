"""A program that guards a rig, switches everything on, and then goes wrong in the way that it is told."""

import asyncio
import signal
import sys
import threading
from pathlib import Path

from hil.cli.output import complain
from hil.errors import HilError
from hil.rig import interlock as boards
from hil.rig.devices import RealDevices
from hil.rig.guard import guarded
from hil.rig.wiring import read_rig, switches

HOLDING = threading.Event()


async def interrupt():
    signal.raise_signal(signal.SIGTERM)


async def go_wrong(interlock, how):
    if how == "signal in a task":
        await asyncio.wait([asyncio.create_task(interrupt())])
    if how == "exception":
        raise ValueError("a bug")
    if how in ("blocked", "abandoned"):
        HOLDING.set()
        while True:  # in short waits, as a signal that comes just before one is handled after it
            threading.Event().wait(0.05)
    async with asyncio.timeout(0.01 if how == "timeout" else 60):
        while how != "nothing":
            interlock.check()
            await asyncio.sleep(0.01)


def main(path, how, off_deadline, alarm_delay):
    RealDevices.off_patience = float(off_deadline)
    boards.ALARM_DELAY = float(alarm_delay)
    rig = read_rig(Path(path))
    try:
        with guarded(RealDevices(rig), switches(rig)) as interlock:
            for name in rig.appliances:
                interlock.turn_on(name, 60)
            print("on", flush=True)
            asyncio.run(go_wrong(interlock, how))
    except HilError as error:
        complain(error)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be running under nohup
    if sys.argv[2] == "abandoned":
        threading.Thread(target=main, args=sys.argv[1:], daemon=True).start()
        HOLDING.wait(60)
    else:
        main(*sys.argv[1:])
