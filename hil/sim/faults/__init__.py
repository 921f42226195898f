"""Timed, seeded faults of the sensor, the grid, the contacts and the network to the monitor."""
