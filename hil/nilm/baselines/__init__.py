"""The papers' methods as they were published, to compare the defaults with."""
