"""MicroPython on the host: its unix port, and compiling firmware for it or for a board."""
