"""Positions that need only the gateways' coordinates, and the rule that joins them to the survey's."""
