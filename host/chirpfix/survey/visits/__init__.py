"""Visits as a user meets them: read from a file, listed and edited."""
