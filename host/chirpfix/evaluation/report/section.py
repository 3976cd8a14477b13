"""One part of the report."""

from dataclasses import dataclass, field

from chirpfix.core.anchors import are_of_anchors
from chirpfix.core.messages import Messages


@dataclass(frozen=True)
class Chart:
    caption: str
    svg: bytes


@dataclass(frozen=True)
class Section:
    """Everything is plain text. A table's first row is its heading. `advice` goes to the top of the page."""

    title: str
    text: str
    charts: list[Chart] = field(default_factory=list)
    tables: list[list[list[str]]] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sources:
    """What a fingerprint is made of, in words."""

    one: str
    some: str

    @classmethod
    def of(cls, survey: Messages) -> "Sources":
        return cls("anchor", "an anchor") if are_of_anchors(survey) else cls("gateway", "a gateway")
