"""Importing a file without times again, when it is too short to be recognised by its readings."""

import pytest

from chirpfix.site.messages.imports import import_messages, undo_labels
from tests.site.messages.test_messages import timeless


@pytest.mark.parametrize("rows", [1, 3])
def test_a_file_of_equal_readings_is_recognised_by_its_path(site, rows):
    def store(place, path):
        import_messages(site, timeless([80] * rows, place * rows), path)
        return "".join(site.messages().table["place"])[::rows]

    assert store("a", "desk.csv") == "a"
    assert store("b", "./desk.csv") == "b"
    assert store("c", "upstairs/desk.csv") == "bc"
    assert undo_labels(site, timeless([80] * rows, "b" * rows), "desk.csv") == rows
