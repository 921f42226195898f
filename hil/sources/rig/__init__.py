"""A real bench as a source, with any of the scenario's appliances simulated."""
