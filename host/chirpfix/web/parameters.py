"""Refusing query parameters that a route does not take. A mistyped filter would match everything."""

from collections.abc import Iterator

from fastapi import Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError

# The guard reads `token`, and `v` only makes a picture's address unique for the browser's cache.
_ALWAYS_ALLOWED = {"token", "v"}


async def refuse_unknown_parameters(request: Request) -> None:
    if given := request.query_params.keys() - _ALWAYS_ALLOWED:
        known = list(_parameter_names(request.scope["route"].dependant))
        if unknown := sorted(given.difference(known)):
            advice = f"no such parameter; this route takes {', '.join(known) or 'none'}"
            raise RequestValidationError([{"loc": ("query", unknown[0][:100]), "msg": advice}])


def _parameter_names(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _parameter_names(dependency)
