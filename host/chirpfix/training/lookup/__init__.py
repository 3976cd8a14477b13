"""Building the integer lookup: its inputs, its cells and its bytes."""
