import pytest

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.simulation.floor import Floor
from chirpfix.training.recipe import load_recipe


@pytest.fixture(scope="session")
def model():
    return chirpfix.load(MODELS / "demo.cfx")


@pytest.fixture(scope="session")
def walk():
    return Floor().walk()


@pytest.fixture(scope="session")
def survey():
    return Floor().survey(20)


@pytest.fixture(scope="session")
def quick():
    """The default recipe, cut short."""
    return load_recipe("default").model_copy(update={"steps": (300, 300)})
