"""What the screen shows: its canvas, and the pages and views that are drawn on it."""
