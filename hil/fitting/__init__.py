"""Fits an appliance model to one recorded switching."""
