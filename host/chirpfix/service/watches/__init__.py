"""Watching the gateways, the disk and the service itself."""
