"""Holding messages out, and scoring a model on them."""
