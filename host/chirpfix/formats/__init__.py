"""The files that users bring and take: tables, network logs, visits and GPX tracks in, CSV out."""
