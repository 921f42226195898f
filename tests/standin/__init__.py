"""A stand-in for an NI device behind NI's gRPC server, whose relays switch the simulator."""

import sys

from tests.standin import lockstep
from tests.standin.device import StandIn, Switched

__all__ = ["STEPPED_HIL", "StandIn", "Switched"]

STEPPED_HIL = [sys.executable, lockstep.__file__]
"""The `hil` command, for a stand-in that is `stepped`."""
