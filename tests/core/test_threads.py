import threading
from itertools import count

import pytest

from chirpfix.core import threads


def test_results_come_in_order_although_later_parts_finish_first(monkeypatch):
    monkeypatch.setattr(threads, "_THREADS", 2)
    second_is_done = threading.Event()

    def work(part):
        if part == 0:
            assert second_is_done.wait(60)
        second_is_done.set()
        return part

    assert list(threads.in_threads(work, range(9))) == list(range(9))


def test_an_error_stops_the_taking_of_parts():
    parts = count()
    with pytest.raises(ZeroDivisionError):
        list(threads.in_threads(lambda part: 1 / (part - 3), parts))
    assert next(parts) < 10
