from types import SimpleNamespace

from sklearn.dummy import DummyRegressor

from chirpfix.evaluation import comparison
from chirpfix.simulation.floor import Floor

CLOCK = SimpleNamespace(seconds=0.0, process_time=lambda: CLOCK.seconds)


class SlowAtFirst(DummyRegressor):
    """On the made-up clock, compiling takes a second and each message a millisecond."""

    def predict(self, X):
        CLOCK.seconds += len(X) / 1000 + (not hasattr(self, "is_compiled"))
        self.is_compiled = True
        return super().predict(X)


def test_compiling_does_not_count_as_a_methods_time(monkeypatch):
    monkeypatch.setattr(comparison, "time", CLOCK)
    walk = Floor().walk(4, 5)
    assert round(comparison._run_peer("slow", SlowAtFirst(), walk, walk).us_per_message) == 1000
