"""Compares the monitor's output with the truth."""
