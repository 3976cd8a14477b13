"""Stored messages: writing, reading, importing, exporting and deleting them."""
