"""The part that is copied to the Pi and runs there.

It uses the standard library of Python 3.9 (Raspberry Pi OS Bullseye) and nothing from the rest of chirpfix.
"""
