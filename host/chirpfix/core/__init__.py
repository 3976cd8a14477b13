"""What every other package builds on: messages, errors, geometry, paths and small file helpers."""
