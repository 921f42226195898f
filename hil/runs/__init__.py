"""Whole runs on the graph: a scenario from its rehearsal to its verdict, and a live monitor."""
