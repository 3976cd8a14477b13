"""Refusing query parameters that a route would ignore. A mistyped filter would match everything."""

from collections.abc import Iterator
from typing import get_args, get_origin

from fastapi import Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError

# The guard reads `token`, and `v` only makes a picture's address unique for the browser's cache.
_ALWAYS_ALLOWED = {"token", "v"}


async def refuse_ignored_parameters(request: Request) -> None:
    """The page itself takes any, since chat and mail programs add their own to a link."""
    given = request.query_params.keys() - _ALWAYS_ALLOWED
    if not given or request.scope["path"] == "/":
        return
    takes_many = dict(_parameters(request.scope["route"].dependant))
    for name in sorted(given):
        if name not in takes_many:
            advice = f"no such parameter; this route takes {', '.join(takes_many) or 'none'}"
        elif len(request.query_params.getlist(name)) > 1 and not takes_many[name]:
            advice = "it can be given only once"
        else:
            continue
        raise RequestValidationError([{"loc": ("query", name[:100]), "msg": advice}])


def _parameters(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """The name of each, and whether it is a list."""
    for parameter in dependant.query_params:
        annotation = parameter.field_info.annotation
        yield parameter.alias, list in map(get_origin, (annotation, *get_args(annotation)))
    for dependency in dependant.dependencies:
        yield from _parameters(dependency)
