"""The surveyed ground: its spots, its radio map, and messages made up from that map."""
