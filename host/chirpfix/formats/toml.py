"""TOML files that users edit: a site's settings, recipes, and descriptions of hardware."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.text import read_text

_MAX_BYTES = 1024**2
_CAUSES = {
    "extra_forbidden": "no such setting here",
    "string_pattern_mismatch": "it must be letters, digits, - and _, with / between levels",
}

Document = TypeVar("Document", bound=BaseModel)


class Section(BaseModel):
    """A TOML table. An unknown key is an error, because a misspelt setting would otherwise be ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def validated(kind: type[Document], values: object, origin: object) -> Document:
    """Check `values`. The error never repeats a value, which may be a password."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = _CAUSES.get(first["type"], first["msg"].removeprefix("Value error, "))
        key = ".".join(map(str, first["loc"]))
        raise ChirpfixError(": ".join(filter(None, [str(origin), key, cause]))) from None


def read_toml(path: Path, kind: type[Document], **given: object) -> Document:
    try:
        values = tomllib.loads(read_text(path, _MAX_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise ChirpfixError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise ChirpfixError(f"{path}: brackets are nested too deeply") from None
    return validated(kind, values | given, path)


def names_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


def read_named(name: str, kind: type[Document], folder: Path, noun: str) -> Document:
    """The file called `name` in `folder`, or the user's own if `name` ends in .toml."""
    if name.lower().endswith(".toml"):
        path = Path(name)
    elif name.lower() in names_in(folder):
        path = folder / f"{name.lower()}.toml"
    else:
        raise ChirpfixError(
            f"There is no {noun} {name!r}. Choose from {', '.join(names_in(folder))}, or give a .toml file."
        )
    return read_toml(path, kind, name=path.stem)
