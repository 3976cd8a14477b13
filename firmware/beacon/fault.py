"""Faults that the person holding the beacon can fix."""


class Fault(Exception):
    """Raised with two texts for the screen: a title of up to 17 letters, and what to check."""
