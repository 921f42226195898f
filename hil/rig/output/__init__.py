"""Plays a signal out of the DAQ into a physical meter, and hears the meter's answers."""
