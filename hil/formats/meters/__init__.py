"""Meter tables: the one reader of the files that homes and data sets come in, and their writer."""
