"""A small actor core on asyncio: a graph of actors and bounded channels, and clocks."""

from hil.runtime.blocking import run_blocking, run_in_thread
from hil.runtime.channel import Channel, Inbox
from hil.runtime.clock import VirtualClock, WallClock
from hil.runtime.graph import Actor, Graph

__all__ = ["Actor", "Channel", "Graph", "Inbox", "VirtualClock", "WallClock", "run_blocking", "run_in_thread"]
