"""Connections to an MQTT broker, and the streams of samples and events that cross it."""
