"""Passing positions and events on: MQTT, Home Assistant, Traccar and notifications."""
