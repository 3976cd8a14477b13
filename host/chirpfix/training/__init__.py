"""From labelled messages to an integer lookup."""
