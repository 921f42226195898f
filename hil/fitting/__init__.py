"""Fits an appliance model, its twin, to one recorded switching."""
