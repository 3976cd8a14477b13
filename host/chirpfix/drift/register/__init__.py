"""Checking a register of fixed devices against how they are heard."""
