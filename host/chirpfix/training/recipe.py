"""Training recipes: the TOML files in models/, or one of the user's own."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from chirpfix.core.paths import MODELS
from chirpfix.formats.toml import Section, names_in, read_named

DEFAULT_KB = 32  # the budget for a lookup, which leaves room on every beacon

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]


class Term(Section):
    """One input per gateway: how far `measure` lies above or below its `quantile` in the survey."""

    measure: Literal["presence", "level", "lag", "rssi", "snr"]
    side: Literal["above", "below"] = "above"
    quantile: Share = 0
    by_channel: bool = False
    optional: bool = False


class Augmentation(Section):
    """Random changes to every batch. Sizes in dB are in standard deviations of the survey's levels."""

    offset: Amount = 0
    lost: Share = 0
    down: Share = 0
    crossover: Share = 0
    forgotten: Share = 0
    shielded: Share = 0


class Ground(Section):
    """Synthetic messages from the radio map, as shares of what the network is trained on."""

    # Where every spot was visited many times, and where each was visited once.
    shares: tuple[Annotated[float, Field(ge=0, le=0.99)], Annotated[float, Field(ge=0, le=0.99)]] = (0, 0)
    outside: Share = 0  # of those, the share from well beyond the survey
    cells_per_position: NonNegativeInt = 6  # for the ground around each surveyed position


class Recipe(Section):
    name: str
    hidden: Annotated[list[Annotated[int, Field(ge=1, le=1024)]], Field(min_length=1, max_length=4)]
    shrink_to_fit: bool = False
    cells_per_unit: PositiveInt = 10
    terms: Annotated[list[Term], Field(min_length=1, max_length=12)]
    scale: Literal["deviation", "range"] = "deviation"
    contexts: bool = False
    epochs: PositiveInt
    steps: tuple[PositiveInt, PositiveInt] = (1, 10**9)
    batch: Annotated[int, Field(ge=1, le=4096)]
    learning_rate: PositiveFloat
    cosine_decay: bool = False
    weight_decay: Amount = 0
    evenness: Share = 0
    target_width: Amount = 0
    temperatures: Annotated[list[Annotated[float, Field(ge=0.1, le=10)]], Field(min_length=1)] = Field([1])
    augmentation: Augmentation = Augmentation()
    ground: Ground = Ground()
    # The settings that differ for a survey that is not of open ground.
    named_points: dict[str, Any] = Field({})

    @model_validator(mode="after")
    def _check_named_points(self) -> Self:
        self.for_named_points()
        return self

    def for_named_points(self) -> "Recipe":
        if not self.named_points:
            return self
        settings = self.model_dump(exclude={"named_points"})
        for name, value in self.named_points.items():
            is_table = isinstance(value, dict) and isinstance(settings.get(name), dict)
            settings[name] = settings[name] | value if is_table else value
        return Recipe(**settings)


def load_recipe(name: str) -> Recipe:
    return read_named(name, Recipe, MODELS, "recipe")


def own_settings(recipe: Recipe) -> dict[str, Any]:
    """What a model must keep of its recipe to be trained again. For one of ours, the name is enough."""
    is_ours = recipe.name in names_in(MODELS) and recipe == load_recipe(recipe.name)
    return {} if is_ours else recipe.model_dump(mode="json")
