"""Plays a scenario for every combination of some settings, over several seeds."""
