"""Where messages really came from, and what was trained on that."""
