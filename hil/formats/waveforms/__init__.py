"""Waveform recordings. `reading` opens any of them; each format has a module."""
