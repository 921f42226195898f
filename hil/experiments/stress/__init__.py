"""Looks for a small scenario that breaks a monitor."""
