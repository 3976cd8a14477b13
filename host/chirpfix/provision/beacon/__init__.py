"""Putting MicroPython, the firmware and a site's settings on a beacon."""
